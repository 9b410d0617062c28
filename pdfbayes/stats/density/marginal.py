"""The density of one number at all values, from the unimodal fits to its draws."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtri, softmax

from pdfbayes.stats.density.unimodal import Unimodal, unimodal_parts

# The log likelihood of the effective draws that a parameter must gain: between AIC's and BIC's
PENALTY = 2.5

_NODES, _TAIL_NODES = 256, 256
_TAIL_POWER = 4  # the lowest whole power with a finite variance
_TAIL_DRAWS = 5  # beyond so many, draws say nothing about a shape


class Marginal(NamedTuple):
    """A normalised density at increasing `nodes`, and about how many parameters were fitted."""

    nodes: Float[np.ndarray, "node"]
    heights: Float[np.ndarray, "node"]
    size: int

    def log_density(self, x: Float[np.ndarray, "n"]) -> Float[np.ndarray, "n"]:
        """Return the log density, which is -inf beyond the bounds."""
        return np.interp(x, self.nodes, np.log(self.heights), -np.inf, -np.inf)

    def scores(self, x: Float[np.ndarray, "n"], margin: float = 0.0) -> Float[np.ndarray, "n"]:
        """Return the values of a unit normal that have the same probability below them.

        At a bound where the density does not fade, that probability levels off at `margin`.
        """
        masses = np.diff(self.nodes) * (self.heights[1:] + self.heights[:-1]) / 2
        below = np.append(0, np.cumsum(masses))
        is_hard = self.heights[[0, -1]] > 0.3 * np.interp([0.1, 0.9], below, self.heights)
        u, (low, high) = np.interp(x, self.nodes, below), margin * is_hard + 1e-7
        u = u + low * np.exp(-u / low) - high * np.exp((u - 1) / high)
        return ndtri(u.clip(1e-7, 1 - 1e-7))


def fit_marginal(draws: Float[np.ndarray, "draw"], low: float, high: float, ess: float) -> Marginal:
    """Fit `draws`, listed chain after chain and worth `ess` independent ones, within the bounds."""
    parts = [part for part in unimodal_parts(draws) if part.ordered[0] < part.ordered[-1]]
    found = _with_tails([_curve(part, ess) for part in parts], low, high, 6 * len(parts))
    # A normal or flat density is kept unless the draws speak against it, as it has less noise.
    pulls = (draws - draws.mean()) / draws.std()
    fits = [found, normal(draws, low, high, max(4, abs(pulls).max()))]
    if np.isfinite(high - low):
        fits.append(Marginal(np.linspace(low, high, _NODES), np.full(_NODES, 1 / (high - low)), 0))
    return max(fits, key=lambda fit: ess * fit.log_density(draws).mean() - PENALTY * fit.size)


def normal(draws: Float[np.ndarray, "draw"], low: float, high: float, reach: float = 4) -> Marginal:
    """Fit a normal density that is cut at the bounds, with power laws beyond `reach` widths."""
    mean, sd = draws.mean(), draws.std()
    x = np.linspace(max(low, mean - reach * sd), min(high, mean + reach * sd), 2 * _NODES + 1)[1::2]
    terms = np.array([(x - mean) / sd, ((x - mean) / sd) ** 2 - 1])
    factors = np.array([0.0, -0.5])
    for _ in range(30):  # Newton's method, as the log likelihood is concave
        shares = softmax(factors @ terms)
        step = np.linalg.lstsq(np.cov(terms, aweights=shares, bias=True), terms @ shares)[0]
        factors -= step / (1 + np.sqrt(gain := abs(step @ terms @ shares)))
        if gain < 1e-10:
            break
    heights = shares.clip(1e-100) / (x[1] - x[0])
    slopes = np.log(heights[[1, -2]] / heights[[0, -1]]) / (x[1] - x[0])
    return _with_tails([_Curve(x, heights, slopes.clip(0.5 / sd))], low, high, 2)


class _Curve(NamedTuple):
    """The density around one mode, and the rates at which its logarithm falls into the tails."""

    nodes: Float[np.ndarray, "node"]
    heights: Float[np.ndarray, "node"]
    rates: Float[np.ndarray, "2"]


def _curve(part: Unimodal, ess: float) -> _Curve:
    """Turn a density at each rank into one at each value, by integrating dx = du / f(u)."""
    from scipy.ndimage import gaussian_filter1d  # slow to import

    tail = min(_TAIL_DRAWS / (ess * part.shares[0]), 0.1)
    angle = np.arcsin(np.sqrt(tail))
    u = np.sin(np.linspace(angle, np.pi / 2 - angle, _NODES)) ** 2
    heights = np.exp(PchipInterpolator(part.grid, part.heights[0])(u))
    places = np.interp(u, part.grid, part.places[0])
    expected = part.shares[0] * np.diff(u) * 2 / (heights[1:] + heights[:-1])
    # The integral's errors would add up, so a broad correction holds it to the draws' quantiles.
    smooth = partial(gaussian_filter1d, sigma=_NODES / 10)
    stretch = smooth(np.diff(places) / smooth(expected)) / smooth(expected / smooth(expected))
    nodes = np.append(0, np.cumsum(expected * stretch))
    # It is anchored where the quantiles are known best.
    nodes += np.average(places - nodes, weights=(heights / heights.max()) ** 2 / (u * (1 - u)))
    kept = (nodes >= part.ordered[0]) & (nodes <= part.ordered[-1])
    nodes, heights = nodes[kept], (heights / np.append(stretch, stretch[-1]))[kept]
    return _Curve(nodes, heights, heights[[0, -1]] / (tail * part.shares[0]))


def _with_tails(curves: list[_Curve], low: float, high: float, size: int) -> Marginal:
    """Continue each curve as a power law, to the bounds or half-way to the next curve."""
    middles = [(first.nodes[-1] + second.nodes[0]) / 2 for first, second in pairwise(curves)]
    pieces = [np.array(curve[:2]) for curve in curves]
    for (x, f, rates), ends in zip(curves, pairwise([low, *middles, high]), strict=True):
        for end, inner, bound in ((0, 1, ends[0]), (-1, -2, ends[1])):
            step, room, rate = x[end] - x[inner], abs(bound - x[end]), rates[end]
            if rate * room < 2.5:  # the draws reach the bound, and have no tail there
                if bound in middles:
                    continue
                rate = np.clip(np.log(f[inner] / f[end]) / abs(step), 0.0, rate)
            scale = min((_TAIL_POWER - 1) / rate if rate else np.inf, 1e9 * room)
            reach = min(room, 1e9 * scale)
            distances = scale * np.expm1(np.linspace(0, np.log1p(reach / scale), _TAIL_NODES + 1))
            nodes = np.clip(x[end] + np.sign(step) * distances, *ends)
            nodes[-1] = bound if reach == room else nodes[-1]
            pieces.append(np.array([nodes, f[end] * (1 + distances / scale) ** -_TAIL_POWER]))
    nodes, heights = np.hstack(pieces)
    nodes, kept = np.unique(nodes, return_index=True)
    return Marginal(nodes, heights[kept] / np.trapezoid(heights[kept], nodes), size)
