"""Credible intervals and marginal modes from draws, with their Monte Carlo errors."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from pdfbayes.stats.blocks import BLOCKS, block_of, dispersion, half_samples, scatter
from pdfbayes.stats.density.antimodes import count_bounds, dips
from pdfbayes.stats.density.unimodal import unimodal_parts
from pdfbayes.stats.estimate import Estimate
from pdfbayes.stats.estimators import Chains, is_integer, quantile

Interval = list[tuple[Estimate, Estimate]]

_MOST_VALUES = 200  # beyond this, single values are too rare to be ranked by their counts


def central_interval(draws: Chains, level: float) -> Interval:
    """Return the interval that leaves equal probability on either side."""
    return [(quantile(draws, (1 - level) / 2), quantile(draws, (1 + level) / 2))]


def shape_of(draws: Chains) -> "Density | Frequencies":
    """Return the distribution of finite draws with shape (chain, draw), for modes and intervals."""
    flat = draws.ravel().astype(float)
    values, index = np.unique(flat, return_inverse=True)
    visit = np.cumsum(np.diff(flat, prepend=flat[0]) != 0)
    # A function of an integer is discrete too: chains come back to its values.
    if len(values) > 1 and visit[-1] < 3 * len(values) and not is_integer(values):
        return Density(flat)
    if len(values) <= _MOST_VALUES:
        return Frequencies(flat)
    # Each value's draws are spread up to its neighbours, so that ties do not pass for modes.
    spread = index + np.random.default_rng(0).uniform(-0.5, 0.5, visit[-1] + 1)[visit]
    ends = 2 * values[[0, -1]] - values[[1, -2]]
    knots = np.concatenate([ends[:1], values, ends[1:]])
    return Density(np.interp(spread + 1, np.arange(len(knots)), knots), values)


class Density:
    """A continuous distribution, as one smooth unimodal part for each significant mode.

    The smooth density only ranks the draws. The ends of an interval are quantiles of the draws
    themselves, so it holds its level whatever the shape. If `allowed` values are given, results
    are rounded to those.
    """

    def __init__(self, draws: np.ndarray, allowed: np.ndarray | None = None) -> None:
        self._parts = unimodal_parts(draws)
        self._sides = [
            [side for part in self._parts for side in part.sides(row)] for row in range(BLOCKS)
        ]
        self._visits, self._allowed = 1 + np.count_nonzero(np.diff(draws)), allowed

    def mode(self) -> Estimate:
        """Return the highest point; its error spans two modes if they are about as high."""
        places = np.array([part.locate(part.peaks) for part in self._parts])
        tops = np.array([part.heights.max(axis=1) for part in self._parts])
        # A part of a few draws must not win by its noise.
        highest = np.argmax(tops - scatter(tops.T)[:, None], axis=0)
        return self._estimate(places[highest, np.arange(len(highest))])

    def smallest(self, level: float) -> Interval:
        """Return the shortest set that holds `level` of the probability."""
        cut, reaches = zip(*(self._reaches(row, level) for row in range(BLOCKS)), strict=True)
        extents = np.reshape(reaches, (BLOCKS, -1, 2)).transpose(1, 2, 0)
        pieces = [
            _Piece(
                part.locate(part.peaks - down), part.locate(part.peaks + up), down[0] + up[0] > 0
            )
            for part, (down, up) in zip(self._parts, extents, strict=True)
        ]
        for (below, first), (above, second) in pairwise(zip(self._parts, pieces, strict=True)):
            last, following = below.ordered[-1], above.ordered[0]
            # A gap separates two parts if it would hold many draws at the density of the ends.
            if following > last and np.log((following - last) * self._visits / 10) + cut[0] > 0:
                continue
            touches = (
                first.used and first.high[0] >= last,
                second.used and second.low[0] <= following,
            )
            if all(touches):
                second.low, second.margins[0], first.used = first.low, first.margins[0], False
            elif any(touches):
                # One piece stops only because its part does, which no half-sample can show.
                margin = (second.low[0] - first.high[0]) / 3
                first.margins[1], second.margins[0] = margin * touches[0], margin * touches[1]
        return [
            (self._estimate(one.low, one.margins[0]), self._estimate(one.high, one.margins[1]))
            for one in pieces
            if one.used
        ]

    def _reaches(self, row: int, level: float) -> tuple[float, list[float]]:
        """Return the log density at the ends, and how far down each side the interval goes."""
        sides = self._sides[row]
        shares = np.repeat([part.shares[row] for part in self._parts], 2)
        cuts = np.unique(np.concatenate([heights for heights, _ in sides]))
        held = shares @ np.array([np.interp(cuts, *side) for side in sides])
        # Where `held` is flat, between two parts' heights, any cut gives the same interval.
        cut = float(np.interp(level, held[::-1], cuts[::-1]))
        return cut, [float(np.interp(cut, *side)) for side in sides]

    def _estimate(self, values: np.ndarray, margin: float = 0.0) -> Estimate:
        value = values[0]
        if self._allowed is not None:
            value = self._allowed[abs(self._allowed - value).argmin()]
        return Estimate(value, np.hypot(scatter(values), margin))


@dataclass
class _Piece:
    """The ends of an interval within one part for each half-sample, and their further errors."""

    low: np.ndarray
    high: np.ndarray
    used: bool
    margins: list[float] = field(default_factory=lambda: [0.0, 0.0])


class Frequencies:
    """A distribution over a few values, such as those of an integer."""

    def __init__(self, draws: np.ndarray) -> None:
        values = np.unique(draws)
        if is_integer(values):
            # One value that was never drawn stands for each gap.
            values = np.union1d(values, values[:-1] + 1)
        index, blocks = np.searchsorted(values, draws), block_of(draws.size)
        counts = np.bincount(index * BLOCKS + blocks, minlength=len(values) * BLOCKS)
        self._values, self._counts = values, half_samples() @ counts.reshape(-1, BLOCKS).T
        padded = self._counts[0] + 0.5
        low, high = count_bounds(padded / dispersion(index, blocks), len(values))
        bottoms = [bottom for _, bottom, _ in dips(low * padded, high * padded)]
        self._parts = [slice(*ends) for ends in pairwise([0, *bottoms, len(values)])]

    def mode(self) -> Estimate:
        """Return the most frequent value."""
        found = self._values[self._counts.argmax(axis=1)]
        return Estimate(found[0], float(scatter(found)))

    def smallest(self, level: float) -> Interval:
        """Return the fewest values that hold at least `level`, as runs that include their ends."""
        whole, *halves = (self._runs(counts, level) for counts in self._counts)
        # Each end is compared with the nearest end of the same kind in each half.
        moves = [abs(half[:, None] - whole).min(axis=0) for half in halves]
        errors = np.sqrt(np.mean(np.square(moves), axis=0))
        return [
            (Estimate(low, below), Estimate(high, above))
            for (low, high), (below, above) in zip(whole, errors, strict=True)
        ]

    def _runs(self, counts: np.ndarray, level: float) -> np.ndarray:
        from scipy.optimize import isotonic_regression  # slow to import, and needed only here

        # Counts are made to fall away from each peak, lest noise tear holes in the interval.
        smooth, distances = [], []
        for rows in self._parts:
            part = counts[rows].astype(float)
            peak = int(part.argmax())
            smooth += [*isotonic_regression(part[: peak + 1]).x[:-1]]
            smooth += [*isotonic_regression(part[peak:], increasing=False).x]
            distances += [*abs(np.arange(len(part)) - peak)]
        order = np.lexsort([np.array(distances), -np.array(smooth)])
        needed = np.searchsorted(np.cumsum(counts[order]), level * counts.sum()) + 1
        chosen = np.isin(np.arange(len(counts)), order[:needed])
        changes = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
        return self._values[changes.reshape(-1, 2) - np.arange(2)]
