"""The signal's posterior and Bayes factor without sampling, for flat backgrounds.

The likelihood is a polynomial in the signal and each background index, times exponentials. So the
indices integrate to incomplete gamma functions, and the polynomial's coefficients can be averaged
over each partition's bias and width on a grid, and over the efficiency by Gauss's rule.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import numpyro.distributions as dist
from scipy.special import gammainc, gammaln

from pdfbayes.models.double_beta.model import Events
from pdfbayes.models.double_beta.partitions import Partitions, Peaks
from pdfbayes.models.double_beta.shapes import peak_density

_MOST_NEAR = 60  # events; beyond, the coefficients may leave the range of floating point
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(40)


class SignalPrior(NamedTuple):
    """A density ∝ 1, 1/√S or 1/S from `low` to `high`."""

    kind: Literal["flat", "inverse_sqrt", "log_uniform"]
    low: float
    high: float

    @property
    def distribution(self) -> dist.Distribution:
        """The same, for the programs."""
        if self.kind != "inverse_sqrt":
            return (dist.Uniform if self.kind == "flat" else dist.LogUniform)(self.low, self.high)
        stretch = dist.transforms.AffineTransform(0.0, self.high, dist.constraints.unit_interval)
        return dist.TransformedDistribution(dist.Beta(0.5, 1.0), stretch)

    def log_weight(self, signal: np.ndarray) -> np.ndarray:
        """Return the log density of ln S."""
        if self.kind == "log_uniform":
            return np.full(len(signal), -np.log(np.log(self.high / self.low)))
        power = 1.0 if self.kind == "flat" else 0.5
        return np.log(power) + power * np.log(signal / self.high)


@dataclass(frozen=True)
class SignalPosterior:
    """The probability `below` each value of a grid, and the Bayes factor against no signal."""

    signal: np.ndarray
    below: np.ndarray
    mean: float
    sd: float
    log_bayes_factor: float

    def quantile(self, level: np.ndarray | float) -> np.ndarray:
        """Return the signal with this probability below it."""
        return np.interp(level, self.below, self.signal)

    def probability_below(self, signal: float) -> float:
        """Return the probability of a smaller signal."""
        return float(np.interp(signal, self.signal, self.below))


@np.errstate(all="ignore")
def signal_posterior(
    events: Events, p: Partitions, prior: SignalPrior, highest_index: float
) -> SignalPosterior | None:
    """Return the posterior for unpadded events, or None if this method cannot be sure of it."""
    e, energy = events.prepared, events.rows[:, 1]
    if len(p.lowest) > 1 or len(e.slot) > _MOST_NEAR:
        return None
    pulls, weights = np.zeros(1), np.ones(1)
    if len(p.lowest):
        low = max(p.lowest[0], -6.0)
        pulls = low + (6 - low) * (_NODES + 1) / 2
        weights = _WEIGHTS * np.exp(-(pulls**2) / 2)
        weights /= weights.sum()
    owner, unit = p.background_of[e.window], float(p.signal) or 1.0

    # Coefficients of the powers of the signal in events, for each value of the efficiency
    whole = np.ones((len(pulls), 1))
    for which in np.unique(owner[: len(e.slot)]):
        size, count, own = p.background[which], np.sum(owner == which), np.ones((len(pulls), 1))
        for slot in np.unique(e.slot[owner[: len(e.slot)] == which]):
            rows = np.flatnonzero(e.slot == slot)
            peak = e.peaks[rows[0]]
            efficiency = peak.rate + pulls * peak.rate_sigma
            typical = peak.rate * size / unit * (5 + len(e.slot)) / count
            if (averaged := _averaged(peak, energy[rows], typical)) is None:
                return None
            own = _product(own, averaged * np.vander(efficiency * size / unit, len(rows) + 1, True))
        left = count - np.arange(own.shape[1])  # the events that are background
        integrals = gammaln(left + 1) + np.log(gammainc(left + 1, highest_index * size))
        whole = _product(whole, own * np.exp(integrals - integrals[0]))

    # The grid is even in ln S: coarse where the likelihood is flat, and fine where it varies.
    knee = min(0.01 / unit, prior.high / 100)
    ends = np.clip([1e-12 * knee, knee, prior.high], prior.low, None)
    counts = np.ceil(np.diff(np.log(ends)) * [8, 48 + len(e.slot)]).astype(int)
    signal = np.append(
        np.geomspace(ends[0], ends[1], counts[0], endpoint=False),
        np.geomspace(ends[1], ends[2], counts[1] + 1),
    )
    rates = p.signal + pulls * p.signal_sigma.sum()
    expected, degree = signal * unit, whole.shape[1] - 1
    largest = np.maximum(expected, 1.0)  # to the top power, it is taken out of the polynomial
    powers = np.arange(degree + 1)[:, None]
    polynomial = whole @ np.exp(powers * np.log(expected) - degree * np.log(largest))
    exponent = np.log(polynomial) + degree * np.log(largest) - np.outer(rates, signal)
    exponent += prior.log_weight(signal)
    density = weights @ np.exp(exponent - (top := exponent.max()))
    steps = np.diff(np.log(signal))
    pieces = _log_mean(density[:-1], density[1:]) * steps
    total, middle = pieces.sum(), np.sqrt(signal[1:] * signal[:-1])
    if not (np.isfinite(total) and total > 0):
        return None
    mean = pieces @ middle / total
    sd = np.sqrt(pieces @ (middle - mean) ** 2 / total)
    below = np.append(0, np.cumsum(pieces)) / total
    return SignalPosterior(signal, below, mean, sd, top + np.log(total))


def _log_mean(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return nearly the mean of an exponential from `a` to `b`, which a power law is here."""
    return (a + b + 4 * np.sqrt(a * b)) / 6


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Multiply polynomials, row by row."""
    found = np.zeros((len(first), first.shape[1] + second.shape[1] - 1))
    for power, column in enumerate(second.T):
        found[:, power : power + first.shape[1]] += first * column[:, None]
    return found


def _averaged(peak: Peaks, energies: np.ndarray, typical: float) -> np.ndarray | None:
    """Return the coefficients of Π (1 + t × peak density), averaged over bias and width.

    At a `typical` t, every second node must give the same, and the outermost next to nothing.
    """
    lowest = max(float(peak.narrowest), -6.0)
    for count in (12, 36, 108):
        places = (np.arange(2 * count) + 0.5) / (2 * count)
        bias, pull = 12 * places[:, None] - 6, lowest + (6 - lowest) * places
        weights = np.exp(-(bias**2 + pull**2) / 2)
        terms = np.zeros((len(energies) + 1, *weights.shape))
        terms[0] = weights / weights.sum()
        for energy in energies:
            terms[1:] += terms[:-1] * peak_density(*peak.moved(energy, bias, pull))
        mass = np.tensordot(typical ** np.arange(len(terms)), terms, 1)
        mass /= mass.sum()
        if mass[[0, -1]].sum() + mass[:, -1].sum() + mass[:, 0].sum() * (lowest == -6) > 1e-3:
            return None
        if max(abs(mass[::2].sum() - 0.5), abs(mass[:, ::2].sum() - 0.5)) < 2e-3:
            return terms.sum(axis=(1, 2))
    return None
