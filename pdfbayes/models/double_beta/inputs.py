"""All that a 0νββ search is built from: its events assigned to partitions, or binned."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from jaxtyping import Float, Int
from scipy.special import gammainc

from pdfbayes.engine.tree import Labels
from pdfbayes.errors import InputError
from pdfbayes.io.cells import numbered
from pdfbayes.io.histograms import counts_of
from pdfbayes.models.double_beta.data import (
    FWHM,
    Window,
    checked_window,
    read_events,
    read_partitions,
)
from pdfbayes.models.double_beta.fast import prepare
from pdfbayes.models.double_beta.model import Priors
from pdfbayes.models.double_beta.partitions import Partitions, names_in
from pdfbayes.models.double_beta.quadrature import SignalPosterior, SignalPrior, signal_posterior
from pdfbayes.models.double_beta.settings import DoubleBetaSettings, Expected, Spectrum
from pdfbayes.types import Data

_MOST_BINS = 100_000


@dataclass(frozen=True)
class Inputs:
    """The events in the windows with their partitions, or the `counts` between `edges`; in keV."""

    partitions: Partitions
    detectors: list[str]
    backgrounds: list[str]
    efficiency_groups: list[str]
    signal_prior: SignalPrior
    background_max: float
    background_prior: Expected | None
    partition: Int[np.ndarray, " event"]
    energy: Float[np.ndarray, " event"]
    outside: int
    edges: Float[np.ndarray, " edge"] | None
    counts: Float[np.ndarray, " bin"] | None

    @property
    def arguments(self) -> Data:
        """The keyword arguments of `double_beta_model`, or with bins those of `spectrum_model`."""
        p, index = self.partitions, dist.Uniform(0.0, self.background_max)
        if given := self.background_prior:
            index = dist.TruncatedNormal(given.mean, given.sd, low=0.0)
        found: Data = {"priors": Priors(self.signal_prior.distribution, index)}
        if (edges := self.edges) is None:
            return {"events": prepare(p, self.partition, self.energy), "partitions": p, **found}
        bins = {"signal": p.signal_in(edges), "background": np.diff(edges) * p.exposure.sum()}
        sigma = float(p.signal_sigma.sum() / p.signal) if p.signal else 0.0
        shared = {"efficiency_sigma": sigma or None, "edges": edges, "shape": p.shape}
        return {"counts": self.counts, **bins, **found, **shared}

    @property
    def labels(self) -> Labels:
        """Names along the sites that are arrays."""
        axes: dict[str, tuple[str, list[str]]] = {}
        if len(self.backgrounds) > 1:
            sites = ["background", "slope"][: 1 + (self.partitions.shape != "flat")]
            axes |= dict.fromkeys(sites, ("index", self.backgrounds))
        if self.efficiency_groups:
            axes["efficiency_pull"] = "efficiency_group", self.efficiency_groups
        near = self.partitions.peaks[self.partition].is_near(self.energy)
        if names := numbered([self.detectors[k] for k in np.unique(self.partition[near])]):
            axes |= dict.fromkeys(("bias_pull", "width_pull"), ("partition", names))
        return Labels({site: [axis] for site, (axis, _) in axes.items()}, dict(axes.values()))

    @property
    def has_quadrature(self) -> bool:
        """Whether the background integrates in closed form."""
        return self.edges is None and self.partitions.shape == "flat" and not self.background_prior

    def quadrature(self, partition: np.ndarray, energy: np.ndarray) -> SignalPosterior | None:
        """Return the signal's posterior for these events, where quadrature can give it."""
        if not self.has_quadrature:
            return None
        events = prepare(self.partitions, partition, energy)
        return signal_posterior(events, self.partitions, self.signal_prior, self.background_max)

    @property
    def observed(self) -> Float[np.ndarray, " background"]:
        """The number of events of each background."""
        if self.counts is not None:
            return np.array([self.counts.sum()])
        which = self.partitions.background_of[self.partitions.window[self.partition]]
        return np.bincount(which, minlength=len(self.backgrounds))


def read(settings: DoubleBetaSettings) -> Inputs:
    """Read and check the events and partitions."""
    for given in (settings.events, settings.partitions):
        files = [Path(each) for each in given if isinstance(each, str)]
        for path in (p for i, p in enumerate(files) if any(map(p.samefile, files[:i]))):
            raise InputError(f"{path} is listed twice, which would count it twice.")
    tables = [table for table in map(read_events, settings.events) if len(table)]
    events = pd.concat(tables or [read_events([])], ignore_index=True)
    window = checked_window(settings.window or [], "'window'")
    isotope, energy = settings.nucleus, events["energy"].to_numpy()
    q = isotope.q_value
    if len(events) and not events["energy"].between(q / 100, 100 * q).any():
        raise InputError(
            f"{events['place'][0]} has the energy {energy[0]:g}, and no event is anywhere near "
            f"{q:g}. Energies must be in keV."
        )
    if settings.spectrum:
        edges, counts, outside = _binned(settings.spectrum, q, energy, window)
        table, rows, energy = _detector(settings.spectrum, edges), np.empty(0, int), energy[:0]
    else:
        table = pd.concat(map(read_partitions, settings.partitions), ignore_index=True)
        table["window"] = [window or own for own in table["window"]]
        for place in table["place"][table["window"].isna()].head(1):
            raise InputError(f"{place} has no energy range. Set 'window', as in [[1930, 2190]].")
        rows, edges, counts = _assigned(events, table), None, None
        pairs = zip(energy, table["window"].to_numpy()[rows], strict=True)
        inside = np.array([any(a <= e <= b for a, b in w) for e, w in pairs], bool)
        for number in np.flatnonzero(inside & (table["exposure"].to_numpy()[rows] == 0))[:1]:
            raise InputError(
                f"{events['place'][number]} is in a partition with no exposure: "
                f"{table['place'][rows[number]]}."
            )
        rows, energy, outside = rows[inside], energy[inside], np.sum(~inside)
    p, live = Partitions.of(table, isotope, settings.background), table["exposure"].to_numpy() > 0
    for place in table["place"][live][p.contained < 0.5].head(1):
        raise InputError(
            f"{place}: the peak of {isotope.name}, at {q:g} keV, is not in the fit window. Check "
            "'isotope', and that energies are in keV."
        )
    names = [str(name or "partition") for name in table["detector"][live]], *names_in(table)
    priors = settings.signal, settings.background_max, settings.background_prior
    data = (np.cumsum(live) - 1)[rows], energy, round(outside), edges, counts
    inputs = Inputs(*(p, *names, *priors, *data))
    _check_background(inputs)
    return inputs


def _check_background(inputs: Inputs) -> None:
    p, most = inputs.partitions, inputs.background_max
    peak = p.peaks[inputs.partition].is_near(inputs.energy).sum()
    if inputs.edges is not None and inputs.counts is not None and len(p.exposure):
        peak = inputs.counts @ p.peaks.is_near((inputs.edges[1:] + inputs.edges[:-1]) / 2)
    for name, count, size in zip(inputs.backgrounds, inputs.observed, p.background, strict=True):
        if count and not size:
            raise InputError("There are events, but no exposure.")
        far = count - peak
        if not inputs.background_prior and far > 0 and gammainc(far, most * size) < 1e-3:
            raise InputError(
                f"The background '{name}' has about {count / size:.2g} events per keV kg yr, but "
                f"its prior ends at {most:g}. Raise 'background_max'."
            )


def _assigned(events: pd.DataFrame, table: pd.DataFrame) -> np.ndarray:
    """Return the row of each event's partition; what a file leaves out matches anything."""
    labels = ["experiment", "detector"]
    keys = {name: table[name].fillna("").astype(str).str.lower().to_numpy() for name in labels}
    (start, end), found = table[["start", "end"]].to_numpy().T, np.zeros(len(events), int)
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
    given: Spectrum, q: float, energy: np.ndarray, window: Window
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the edges, the counts, and the number of events outside."""
    histogram = None if given.counts is None else counts_of(given.counts, "'spectrum.counts'")
    if len(window) > 1 or (histogram and len(histogram.edges or [0]) > 1):
        raise InputError("A binned fit takes one axis, and a 'window' without gaps.")
    if histogram and histogram.edges:
        (edges,), (low, high) = histogram.edges, window[0] if window else (-np.inf, np.inf)
        inside = (edges[:-1] >= low - 1e-9) & (edges[1:] <= high + 1e-9)
        if not inside.any():
            raise InputError("No bin of 'spectrum.counts' is in the 'window'.")
        edges = np.append(edges[:-1][inside], edges[1:][inside][-1])
        return edges, histogram.values[inside], histogram.values[~inside].sum()
    reach = given.bin_width * len(histogram.values) / 2 if histogram else 50.0
    low, high = window[0] if window else (q - reach, q + reach)
    count = len(histogram.values) if histogram else max(1, round((high - low) / given.bin_width))
    if count > _MOST_BINS:
        raise InputError(f"The spectrum would have {count} bins; the limit is {_MOST_BINS}.")
    edges = np.linspace(low, high, count + 1)
    counts = histogram.values if histogram else np.histogram(energy, edges)[0] * 1.0
    return edges, counts, 0 if histogram else len(energy) - counts.sum()


def _detector(given: Spectrum, edges: np.ndarray) -> pd.DataFrame:
    """Return the one partition of a binned fit."""
    row = {"exposure": given.exposure, "eff_tot": given.efficiency * given.enrichment}
    row |= {"eff_tot_sigma": given.efficiency_sigma * given.enrichment, "bias": 0.0, "width": 1.0}
    row |= {"bias_sigma": 0.0, "width_sigma": 0.0, "sigma": given.fwhm / FWHM}
    row |= {"frac": given.tail_fraction, "tau": given.tail_length}
    names = {"background": "all", "efficiency_group": "all", "place": "'spectrum'", "detector": ""}
    return pd.DataFrame([{**row, **names, "window": ((edges[0], edges[-1]),)}])
