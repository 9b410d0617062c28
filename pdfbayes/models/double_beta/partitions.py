"""The partitions of a search as arrays, with the spectrum that they expect."""

from dataclasses import dataclass, field
from types import ModuleType
from typing import Self

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from pdfbayes.models.double_beta import shapes
from pdfbayes.models.double_beta.isotopes import Isotope
from pdfbayes.models.double_beta.shapes import Shape, Values

FAR = 40.0  # standard deviations, which stand for no truncation
Column = Float[np.ndarray, " partition"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Peaks:
    """The signal's peak in each partition, with energies in keV.

    `rate` is in events per kg yr at a signal of 1, and `group` is the place of the pull that moves
    it. The peak is at `centre`, Q less the bias. `width` multiplies both `core` and `tail_length`.
    """

    rate: Column
    rate_sigma: Column
    group: Int[np.ndarray, " partition"]
    centre: Column
    bias_sigma: Column
    width: Column
    width_sigma: Column
    narrowest: Column  # the pull at which the width reaches 0
    core: Column
    tail_fraction: Column | None
    tail_length: Column

    def __getitem__(self, rows: Values | int | tuple) -> Self:
        return jax.tree.map(lambda column: column[rows], self)

    def moved(
        self, energy: Values, bias_pull: Values | float = 0, width_pull: Values | float = 0
    ) -> tuple[Values, Values, Values | None, Values]:
        """Return the arguments of `shapes.peak_density` and `shapes.peak_below`."""
        width = self.width + self.width_sigma * width_pull
        x = energy - self.centre + self.bias_sigma * bias_pull
        return x, width * self.core, self.tail_fraction, width * self.tail_length

    def is_near(self, energy: Values) -> Bool[np.ndarray, " event"]:
        """Say which events could be signal: elsewhere its density is below 1e-13 of the top."""
        width, offset = self.width + 5 * self.width_sigma, np.asarray(energy - self.centre)
        reach = 6 * self.bias_sigma + 8 * width * self.core
        tail = 0 if self.tail_fraction is None else self.tail_length * (self.tail_fraction > 0)
        return (offset < reach) & (offset > -reach - 30 * width * tail)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Partitions:
    """The partitions that have exposure, in kg yr, and the windows in which they are fitted.

    Attributes
    ----------
    contained
        The share of the nominal peak that is in the window.
    window, background_of
        The place of each partition's window, and that of each window's background.
    lowest
        The pull at which an efficiency of the group reaches zero.
    signal, signal_sigma, background
        Sums over partitions: the events at a signal of 1, their change for 1σ of each group's
        efficiency, and the events at an index of 1.
    """

    shape: Shape = field(metadata={"static": True})
    q_value: float
    exposure: Column
    peaks: Peaks
    contained: Column
    window: Int[np.ndarray, " partition"]
    windows: Float[np.ndarray, "window range 2"]
    x: Float[np.ndarray, "2 window range"]  # their ends, from -1 to 1
    background_of: Int[np.ndarray, " window"]
    lowest: Float[np.ndarray, " group"]
    signal: Float[np.ndarray, ""]
    signal_sigma: Float[np.ndarray, " group"]
    background: Float[np.ndarray, " background"]

    @classmethod
    def of(cls, table: pd.DataFrame, isotope: Isotope, shape: Shape) -> Self:
        """Return those of a table from `read_partitions`; an unused background keeps its prior."""
        backgrounds, groups = names_in(table)
        pairs = [*zip(map(backgrounds.index, table["background"]), table["window"], strict=True)]
        places = {pair: place for place, pair in enumerate(dict.fromkeys(pairs))}
        most = max(len(window) for _, window in places)
        windows = np.array([[*w, *[(w[-1][1],) * 2] * (most - len(w))] for _, w in places], float)
        table = table.assign(window=[places[pair] for pair in pairs])[table["exposure"] > 0]
        of = {name: column.to_numpy() for name, column in table.items()}
        group = pd.Index(groups).get_indexer(of["efficiency_group"]).clip(0)
        peaks = Peaks(
            rate=isotope.decays * of["eff_tot"],
            rate_sigma=isotope.decays * of["eff_tot_sigma"],
            group=group,
            centre=isotope.q_value - of["bias"],
            narrowest=-of["width"] / np.maximum(of["width_sigma"], of["width"] / FAR),
            core=of["sigma"],
            tail_fraction=of["frac"] if of["frac"].any() else None,
            tail_length=of["tau"],
            **{name: of[name] for name in ("bias_sigma", "width", "width_sigma")},
        )
        exposure, window, ranges = of["exposure"], of["window"], windows[of["window"]]
        contained = np.diff(shapes.peak_below(*peaks[:, None, None].moved(ranges))).sum(axis=(1, 2))
        lowest, uncertain = np.full(len(groups), -FAR), peaks[peaks.rate_sigma > 0]
        np.maximum.at(lowest, uncertain.group, -uncertain.rate / uncertain.rate_sigma)
        background_of, spans = np.array([b for b, _ in places]), np.diff(ranges).sum(axis=(1, 2))
        x = np.asarray(shapes.scaled(windows.transpose(2, 0, 1), windows[:, None]))
        return cls(
            *(shape, isotope.q_value, exposure, peaks, contained),
            *(window, windows, x, background_of, lowest),
            np.asarray(exposure * contained @ peaks.rate),
            np.bincount(group, exposure * contained * peaks.rate_sigma)[: len(groups)] * 1.0,
            np.bincount(background_of[window], spans * exposure, len(backgrounds)) * 1.0,
        )

    def levels(self, index: Values, slope: Values, xp: ModuleType = np) -> Values:
        """Return each window's events per keV kg yr at x = 0, for the backgrounds' parameters."""
        which, (low, high) = self.background_of, self.x
        if self.shape == "flat":
            return index[..., which]
        means = shapes.background_mean(self.shape, slope[..., which, None], low, high, xp)
        return index[..., which] * (high - low).sum(axis=-1) / ((high - low) * means).sum(axis=-1)

    def background_in(
        self, edges: Values, index: Values, slope: Values, xp: ModuleType = np
    ) -> Values:
        """Return the background in bins, for parameters of shape (..., background)."""
        exposure = np.bincount(self.window, self.exposure, len(self.windows))
        levels, found = self.levels(index, slope, xp) * exposure, xp.zeros(())
        for w, (window, which) in enumerate(zip(self.windows, self.background_of, strict=True)):
            own = slope[..., which, None] if self.shape != "flat" else np.zeros(1)
            below = shapes.background_below(self.shape, own, window, edges, xp)
            found = found + levels[..., w, None] * xp.diff(below)
        return found

    def signal_in(self, edges: Float[np.ndarray, " edge"]) -> Float[np.ndarray, " bin"]:
        """Return the events in bins at a signal of 1, for the nominal peaks."""
        below, peaks = np.zeros(len(edges)), self.peaks[:, None]
        for low, high in self.windows[self.window].transpose(1, 2, 0)[..., None]:
            shares = shapes.peak_below(*peaks.moved(edges.clip(low, high)))
            below += (self.exposure * self.peaks.rate) @ shares
        return np.diff(below).clip(0)  # of rounding errors


def names_in(table: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Return those of the backgrounds, and of the groups that have an uncertain efficiency."""
    groups = table["efficiency_group"][(table["exposure"] > 0) & (table["eff_tot_sigma"] > 0)]
    return [*dict.fromkeys(table["background"])], [*dict.fromkeys(groups)]
