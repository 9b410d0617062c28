"""A 0νββ search that is ready to sample: its events assigned to partitions, or binned."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammainc

from pdfbayes.engine.tree import Labels
from pdfbayes.errors import InputError
from pdfbayes.io.cells import numbered
from pdfbayes.io.histograms import counts_of
from pdfbayes.models.double_beta.data import FWHM, checked_window, read_events, read_partitions
from pdfbayes.models.double_beta.exact import SignalPosterior, signal_posterior
from pdfbayes.models.double_beta.model import double_beta_model, spectrum_model
from pdfbayes.models.double_beta.search import Search
from pdfbayes.models.double_beta.settings import DoubleBetaSettings, Spectrum

_MOST_BINS = 100_000


@dataclass(frozen=True)
class Problem:
    """The events in the windows with their partitions, or the `counts` between `edges`."""

    settings: DoubleBetaSettings
    search: Search
    energy: np.ndarray
    partition: np.ndarray
    outside: int
    edges: np.ndarray | None = None
    counts: np.ndarray | None = None

    @property
    def model(self) -> Callable[..., None]:
        """The NumPyro program."""
        return double_beta_model if self.edges is None else spectrum_model

    @property
    def arguments(self) -> dict[str, Any]:
        """Its keyword arguments."""
        search = self.search
        shared: dict[str, Any] = {"priors": self.settings.priors, "shape": search.shape}
        if self.edges is None or (given := self.settings.spectrum) is None:
            return {
                "events": search.events(self.energy, self.partition),
                "totals": search.totals,
                **shared,
            }
        flat, signal = search.spectrum(self.edges, np.ones((1, 1)), np.zeros((1, 1)))
        sigma = given.efficiency_sigma / given.efficiency if given.efficiency else 0
        shared |= {"efficiency_sigma": sigma or None, "edges": self.edges}
        return {"counts": self.counts, "signal": signal, "background": flat[0], **shared}

    @property
    def labels(self) -> Labels:
        """Names along the sites that are arrays."""
        search = self.search
        axes: dict[str, tuple[str, list[str]]] = {}
        if len(search.backgrounds) > 1:
            sites = ["background", "slope"][: 1 + (search.shape != "flat")]
            axes |= dict.fromkeys(sites, ("index", search.backgrounds))
        if search.efficiency_groups:
            axes["efficiency_pull"] = "efficiency_group", search.efficiency_groups
        if len(owners := np.unique(self.partition[search.is_near(self.energy, self.partition)])):
            names = numbered([str(name or "partition") for name in search.of["detector"][owners]])
            axes |= dict.fromkeys(("bias_pull", "width_pull"), ("partition", names))
        return Labels({site: [axis] for site, (axis, _) in axes.items()}, dict(axes.values()))

    @property
    def has_shortcut(self) -> bool:
        """Whether the background integrates in closed form."""
        return (
            self.edges is None
            and self.search.shape == "flat"
            and not self.settings.background_prior
        )

    def exact(
        self, energy: np.ndarray, partition: np.ndarray, totals: Any = None
    ) -> SignalPosterior | None:
        """Return the signal's posterior for these events, where quadrature can give it."""
        if not self.has_shortcut:
            return None
        events, settings = self.search.events(energy, partition), self.settings
        return signal_posterior(
            events, totals or self.search.totals, settings.signal, settings.background_max
        )

    @property
    def observed(self) -> np.ndarray:
        """The number of events of each background."""
        if self.counts is not None:
            return np.array([self.counts.sum()])
        return np.bincount(
            self.search.of["background"][self.partition], minlength=len(self.search.backgrounds)
        )


def prepare(settings: DoubleBetaSettings) -> Problem:
    """Read and check the events and partitions."""
    for given in (settings.events, settings.partitions):
        files = [Path(each) for each in given if isinstance(each, str)]
        for path in (p for i, p in enumerate(files) if any(map(p.samefile, files[:i]))):
            raise InputError(f"{path} is listed twice, which would count it twice.")
    tables = [table for table in map(read_events, settings.events) if len(table)]
    events = pd.concat(tables, ignore_index=True) if tables else None
    window = settings.window and checked_window(settings.window, "'window'")
    q = settings.nucleus.q_value
    if events is not None and not events["energy"].between(q / 100, 100 * q).any():
        raise InputError(
            f"{events['place'][0]} has the energy {events['energy'][0]:g}, and no event "
            "is anywhere "
            f"near {q:g}. Energies must be in keV."
        )
    problem = (
        _binned(settings, settings.spectrum, events, window)
        if settings.spectrum
        else _unbinned(settings, events, window)
    )
    search, most = problem.search, settings.background_max
    for place in search.of["place"][search.of["contained"] < 0.5][:1]:
        raise InputError(
            f"{place}: the peak of {search.isotope.name}, at {search.isotope.q_value:g} "
            "keV, is not "
            "in the fit window. Check 'isotope', and that energies are in keV."
        )
    peak = search.is_near(problem.energy, problem.partition).sum()
    if problem.edges is not None and problem.counts is not None and len(search.spans):
        centres = (problem.edges[1:] + problem.edges[:-1]) / 2
        peak = problem.counts @ search.is_near(centres, np.zeros(len(centres), int))
    for name, count, size in zip(
        search.backgrounds, problem.observed, search.totals.background, strict=True
    ):
        if count and not size:
            raise InputError("There are events, but no exposure.")
        far = count - peak
        if not settings.background_prior and far > 0 and gammainc(far, most * size) < 1e-3:
            raise InputError(
                f"The background '{name}' has about {count / size:.2g} events per keV kg yr, but "
                f"its prior ends at {most:g}. Raise 'background_max'."
            )
    return problem


def _unbinned(settings: DoubleBetaSettings, events: pd.DataFrame | None, window: Any) -> Problem:
    table = pd.concat(map(read_partitions, settings.partitions), ignore_index=True)
    if window:
        table["window"] = [window] * len(table)
    for place in table["place"][table["window"].isna()].head(1):
        raise InputError(f"{place} has no energy range. Set 'window', as in [[1930, 2190]].")
    search = Search.make(table, settings.nucleus, settings.background)
    if events is None:
        return Problem(settings, search, np.empty(0), np.empty(0, int), 0)
    rows, energy = _assigned(events, table), events["energy"].to_numpy()
    live = (table["exposure"] > 0).to_numpy()
    windows = table["window"].to_numpy()[rows]
    inside = np.array(
        [any(a <= e <= b for a, b in w) for e, w in zip(energy, windows, strict=True)]
    )
    for number in np.flatnonzero(inside & ~live[rows])[:1]:
        raise InputError(
            f"{events['place'][number]} is in a partition with no exposure: "
            f"{table['place'][rows[number]]}."
        )
    partition = (np.cumsum(live) - 1)[rows[inside]]
    return Problem(settings, search, energy[inside], partition, int((~inside).sum()))


def _assigned(events: pd.DataFrame, table: pd.DataFrame) -> np.ndarray:
    """Return the row of each event's partition; what a file leaves out matches anything."""
    labels = ["experiment", "detector"]
    keys = {name: table[name].fillna("").astype(str).str.lower().to_numpy() for name in labels}
    start, end, found = (
        table["start"].to_numpy(),
        table["end"].to_numpy(),
        np.zeros(len(events), int),
    )
    for names, group in events.fillna(dict.fromkeys(labels, "")).groupby(labels):
        same = np.ones(len(table), bool)
        for label, name in zip(labels, names, strict=True):
            same &= (keys[label] == name.lower()) | (keys[label] == "") | (name == "")
        rows, time = np.flatnonzero(same), group["time"].to_numpy(float)[:, None]
        holds = ~((time < start[rows]) | (time > end[rows]))
        for number in np.flatnonzero(holds.sum(axis=1) != 1)[:1]:
            event, owners = group.iloc[number], table["place"].to_numpy()[rows[holds[number]]]
            who = " ".join(filter(None, names)) or "the search"
            if len(owners):
                fault = f"is in {len(owners)} partitions, among them {owners[0]} and {owners[1]}"
            elif len(rows):
                fault = f"is in no partition: none of {who} covers its time, {event['time']:.0f}"
            else:
                fault = f"is in no partition: there is none of {who}"
            raise InputError(f"{event['place']}, at {event['energy']:g} keV, {fault}.")
        found[group.index] = rows[holds.argmax(axis=1)]
    return found


def _binned(
    settings: DoubleBetaSettings, given: Spectrum, events: pd.DataFrame | None, window: Any
) -> Problem:
    histogram = None if given.counts is None else counts_of(given.counts, "'spectrum.counts'")
    if (window and len(window) > 1) or (histogram and len(histogram.edges or [0]) > 1):
        raise InputError("A binned fit takes one axis, and a 'window' without gaps.")
    if histogram and histogram.edges:
        (edges,), (low, high) = histogram.edges, window[0] if window else (-np.inf, np.inf)
        inside = (edges[:-1] >= low - 1e-9) & (edges[1:] <= high + 1e-9)
        if not inside.any():
            raise InputError("No bin of 'spectrum.counts' is in the 'window'.")
        counts, outside = histogram.values[inside], histogram.values[~inside].sum()
        edges = np.append(edges[:-1][inside], edges[1:][inside][-1])
    else:
        q = settings.nucleus.q_value
        reach = given.bin_width * len(histogram.values) / 2 if histogram else 50.0
        low, high = window[0] if window else (q - reach, q + reach)
        count = (
            len(histogram.values) if histogram else max(1, round((high - low) / given.bin_width))
        )
        if count > _MOST_BINS:
            raise InputError(f"The spectrum would have {count} bins; the limit is {_MOST_BINS}.")
        edges, energy = (
            np.linspace(low, high, count + 1),
            [] if events is None else events["energy"],
        )
        counts = histogram.values if histogram else np.histogram(energy, edges)[0] * 1.0
        outside = 0 if histogram else len(energy) - counts.sum()
    row = {"exposure": given.exposure, "eff_tot": given.efficiency * given.enrichment}
    row |= {"eff_tot_sigma": given.efficiency_sigma * given.enrichment, "bias": 0.0, "width": 1.0}
    row |= {"bias_sigma": 0.0, "width_sigma": 0.0, "sigma": given.fwhm / FWHM}
    row |= {"frac": given.tail_fraction, "tau": given.tail_length}
    names = {"background": "all", "efficiency_group": "all", "place": "'spectrum'", "detector": ""}
    table = pd.DataFrame([{**row, **names, "window": ((edges[0], edges[-1]),)}])
    search = Search.make(table, settings.nucleus, settings.background)
    return Problem(settings, search, np.empty(0), np.empty(0, int), round(outside), edges, counts)
