"""The partitions of a search, and the arrays that its programs need for some events."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln

from pdfbayes.models.double_beta import shapes
from pdfbayes.models.double_beta.isotopes import Isotope

_FAR = 40.0  # standard deviations, which stand for no truncation


class Totals(NamedTuple):
    """What the likelihood needs of all partitions together.

    Attributes
    ----------
    signal, signal_sigma
        The events for a signal of 1, and their change for 1σ of each group's efficiency.
    lowest
        Shape (efficiency group,): the pull at which an efficiency reaches zero.
    background
        Shape (background,): the events for an index of 1, in keV kg yr.
    ranges, background_of
        Shapes (window, range, 2) and (window,): the windows in x, and whose slope each has.
    """

    signal: Any
    signal_sigma: Any
    lowest: Any
    background: Any
    ranges: Any
    background_of: Any


class Events(NamedTuple):
    """Every event's `window` and `x` in it. Those near the peak come first, and have the rest.

    Attributes
    ----------
    used
        0 for padding, which lets data sets of unequal length share their compiled code.
    constant
        The terms of ln L that depend on no parameter.
    offset
        Shape (near,), as are those that follow: the energy less the peak's nominal centre.
    efficiency, efficiency_sigma
        In events per kg yr, for a signal of 1.
    slot
        The place of its partition's pulls, whose truncation is at `narrowest`.
    """

    window: Any
    x: Any
    used: Any
    constant: Any
    offset: Any
    efficiency: Any
    efficiency_sigma: Any
    group: Any
    bias_sigma: Any
    width: Any
    width_sigma: Any
    core: Any
    fraction: Any
    tau: Any
    slot: Any
    narrowest: Any


@dataclass(frozen=True)
class Search:
    """The partitions that have exposure, as one array for each of their columns.

    The columns `background`, `efficiency_group` and `window` hold places in the lists below.
    """

    isotope: Isotope
    shape: str
    of: dict[str, np.ndarray]
    backgrounds: list[str]
    efficiency_groups: list[str]
    windows: np.ndarray  # (window, range, 2) in keV, padded with empty ranges
    background_of: np.ndarray  # (window,)

    @classmethod
    def make(cls, partitions: pd.DataFrame, isotope: Isotope, shape: str) -> "Search":
        """Return the search; a background with no exposure keeps its prior."""
        backgrounds = [*dict.fromkeys(partitions["background"])]
        pairs = [*dict.fromkeys(zip(partitions["background"], partitions["window"], strict=True))]
        most = max(len(window) for _, window in pairs)
        windows = np.array([[*w, *[(w[-1][1],) * 2] * (most - len(w))] for _, w in pairs], float)
        live = partitions[partitions["exposure"] > 0]
        groups = [*dict.fromkeys(live["efficiency_group"][live["eff_tot_sigma"] > 0])]
        of = {name: column.to_numpy() for name, column in live.items()}
        of["window"] = np.array(
            [*map(pairs.index, zip(of["background"], of["window"], strict=True))], int
        )
        of["background"] = np.array([*map(backgrounds.index, of["background"])], int)
        of["efficiency_group"] = np.array(
            [groups.index(g) if g in groups else 0 for g in of["efficiency_group"]], int
        )
        background_of = np.array([backgrounds.index(name) for name, _ in pairs])
        found = cls(isotope, shape, of, backgrounds, groups, windows, background_of)
        ends = windows[of["window"]]
        of["contained"] = np.diff(
            found.peak_below(ends.reshape(len(ends), 2 * most)).reshape(ends.shape)
        ).sum(axis=(1, 2))
        return found

    def peak_below(self, energy: np.ndarray) -> np.ndarray:
        """Return each partition's nominal share of the peak below energies (partition, ...)."""
        bias, width, core, fraction, tau = (
            self.of[n][:, None] for n in ("bias", "width", "sigma", "frac", "tau")
        )
        return shapes.peak_below(
            energy - self.isotope.q_value + bias, width * core, fraction, width * tau
        )

    def x(self, energy: np.ndarray, window: np.ndarray) -> np.ndarray:
        """Return energies on the scale from -1 to 1 of their windows."""
        low, high = self.windows[window, 0, 0], self.windows[window, -1, 1]
        return (2 * energy - low - high) / (high - low)

    @property
    def spans(self) -> np.ndarray:
        """Each partition's window in keV, without its gaps."""
        return np.diff(self.windows).sum(axis=(1, 2))[self.of["window"]]

    @property
    def totals(self) -> Totals:
        """The sums over partitions."""
        of, count = self.of, len(self.efficiency_groups)
        decays = self.isotope.decays * of["exposure"] * of["contained"]
        lowest, uncertain = np.full(count, -_FAR), of["eff_tot_sigma"] > 0
        ratios = -of["eff_tot"][uncertain] / of["eff_tot_sigma"][uncertain]
        np.maximum.at(lowest, of["efficiency_group"][uncertain], ratios)
        return Totals(
            np.asarray(decays @ of["eff_tot"]),
            np.bincount(of["efficiency_group"], decays * of["eff_tot_sigma"], count)[:count],
            lowest,
            np.bincount(of["background"], self.spans * of["exposure"], len(self.backgrounds)) * 1.0,
            self.x(self.windows, np.arange(len(self.windows))[:, None, None]),
            self.background_of,
        )

    def is_near(self, energy: np.ndarray, partition: np.ndarray) -> np.ndarray:
        """Say which events could be signal: elsewhere its density is below 1e-13 of the top."""
        of = {name: column[partition] for name, column in self.of.items()}
        width = of["width"] + 5 * of["width_sigma"]
        reach = 6 * of["bias_sigma"] + 8 * width * of["sigma"]
        offset = energy - self.isotope.q_value + of["bias"]
        return (offset < reach) & (offset > -reach - 30 * width * of["tau"] * (of["frac"] > 0))

    def events(
        self, energy: np.ndarray, partition: np.ndarray, sizes: tuple[int, int] | None = None
    ) -> Events:
        """Return the events' arrays, padded to `sizes`: near the peak, and elsewhere."""
        near = self.is_near(energy, partition)
        owners, slot = np.unique(partition[near], return_inverse=True)
        slots, rest = sizes or (near.sum(), (~near).sum())
        of = {name: column[partition[near]] for name, column in self.of.items()}

        def padded(values: np.ndarray, size: int, filler: float = 0) -> np.ndarray:
            return np.append(values, np.full(size - len(values), filler, values.dtype))

        def both(values: np.ndarray) -> np.ndarray:
            return np.append(padded(values[near], slots), padded(values[~near], rest))

        widths, sigmas = self.of["width"][owners], self.of["width_sigma"][owners]
        narrowest = -widths / np.maximum(sigmas, widths / _FAR)
        constant = (
            np.log(self.of["exposure"][partition]).sum() - gammaln(np.bincount(partition) + 1).sum()
        )
        window, tailed = self.of["window"][partition], self.of["frac"].any()
        return Events(
            both(window),
            both(self.x(energy, window)),
            both(np.ones(len(energy))),
            np.asarray(constant),
            padded(energy[near] - self.isotope.q_value + of["bias"], slots),
            padded(self.isotope.decays * of["eff_tot"], slots),
            padded(self.isotope.decays * of["eff_tot_sigma"], slots),
            padded(of["efficiency_group"], slots),
            padded(of["bias_sigma"], slots),
            padded(of["width"], slots, 1),
            padded(of["width_sigma"], slots),
            padded(of["sigma"], slots, 1),
            padded(of["frac"], slots) if tailed else None,
            padded(of["tau"], slots, 1),
            padded(slot, slots),
            padded(narrowest, slots if sizes else len(owners), -_FAR),
        )

    def spectrum(
        self, edges: np.ndarray, background: np.ndarray, slope: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the bins' background for draws (draw, background), and their signal of 1."""
        expected, signal = np.zeros((len(background), len(edges) - 1)), np.zeros(len(edges) - 1)
        decays = self.isotope.decays * self.of["exposure"] * self.of["eff_tot"]
        for window, (ranges, which) in enumerate(
            zip(self.windows, self.background_of, strict=True)
        ):
            inside = self.of["window"] == window
            norm = shapes.window_mean(self.shape, slope[:, which], self.x(ranges, np.array(window)))
            level = background[:, which] / norm * self.of["exposure"][inside].sum()
            for low, high in ranges:
                cut = edges.clip(low, high)
                x = self.x(cut, np.array(window))
                means = shapes.background_mean(self.shape, slope[:, which, None], x[:-1], x[1:])
                expected += level[:, None] * np.diff(cut) * means
                signal += (decays * inside) @ np.diff(self.peak_below(cut))
        return expected, signal

    def simulate(
        self, truth: Mapping[str, Any], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the energies and partitions of one pseudo-experiment's events in the windows."""
        of = self.of
        pulls = np.append(truth.get("efficiency_pull", []), 0.0)[of["efficiency_group"]]
        efficiency = (of["eff_tot"] + pulls * of["eff_tot_sigma"]).clip(0)
        means = self.isotope.decays * truth["signal"] * of["exposure"] * efficiency
        owner = np.repeat(np.arange(len(means)), rng.poisson(means))
        centre = self.isotope.q_value - rng.normal(of["bias"], of["bias_sigma"])
        width = rng.normal(of["width"], of["width_sigma"])
        while (bad := width <= 0).any():
            width[bad] = rng.normal(of["width"][bad], of["width_sigma"][bad])
        tail = rng.exponential(of["tau"][owner]) * (rng.random(len(owner)) < of["frac"][owner])
        energy = centre[owner] + width[owner] * (rng.normal(0, of["sigma"][owner]) - tail)

        # The background is a flat one over the whole span, thinned to its shape.
        which = of["background"]
        slope = np.broadcast_to(truth.get("slope", 0.0), len(self.backgrounds))[which]
        top = shapes.background_mean(self.shape, abs(slope), 1.0, 1.0)
        norm = shapes.window_mean(
            self.shape, slope, self.x(self.windows[of["window"]], of["window"][:, None, None])
        )
        low, high = self.windows[of["window"], 0, 0], self.windows[of["window"], -1, 1]
        means = (
            np.atleast_1d(truth["background"])[which] * of["exposure"] * (high - low) * top / norm
        )
        other = np.repeat(np.arange(len(means)), rng.poisson(means))
        flat = rng.uniform(low[other], high[other])
        x = self.x(flat, of["window"][other])
        kept = rng.random(len(other)) * top[other] < shapes.background_mean(
            self.shape, slope[other], x, x
        )
        energy, owner = np.append(energy, flat[kept]), np.append(owner, other[kept])
        inside = self.is_inside(energy, owner)
        return energy[inside], owner[inside]

    def is_inside(self, energy: np.ndarray, partition: np.ndarray) -> np.ndarray:
        """Say which events are in their partitions' windows."""
        ranges = self.windows[self.of["window"][partition]]
        return ((ranges[..., 0] <= energy[:, None]) & (energy[:, None] <= ranges[..., 1])).any(
            axis=1
        )
