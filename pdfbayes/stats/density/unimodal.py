"""A smooth density for draws that have one mode, as a function of their rank.

The logarithm of the density is fitted against the probability u below a point, as a polynomial plus
multiples of log u and log(1 - u). That needs no bandwidth and no units, and it holds light tails,
power laws and hard boundaries alike.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from jaxtyping import Float, Int
from numpy.polynomial.legendre import legvander

from pdfbayes.stats.blocks import BLOCKS, block_of, half_samples, scatter
from pdfbayes.stats.density.antimodes import antimodes

_MOST_CELLS = 240
_MOST_DEGREE = 24
_LEAST_DRAWS = 12
_POINT_MASS = 1e4  # stands for an infinite log density


@dataclass(frozen=True)
class Unimodal:
    """One mode of a density. Arrays have a row for the whole sample and each half of it.

    Attributes
    ----------
    ordered
        The sorted draws.
    grid
        Probabilities within the part, from 0 to 1.
    places, heights
        The quantiles and the log density on that grid.
    shares
        The probability of the whole part.
    peaks
        The probability within the part below its highest point.
    """

    ordered: Float[np.ndarray, "draw"]
    grid: Float[np.ndarray, "node"]
    places: Float[np.ndarray, "sample node"]
    heights: Float[np.ndarray, "sample node"]
    shares: Float[np.ndarray, "sample"]
    peaks: Float[np.ndarray, "sample"]

    @classmethod
    def of(
        cls, ordered: np.ndarray, blocks: Int[np.ndarray, "draw"], totals: np.ndarray
    ) -> "Unimodal":
        """Fit sorted draws, given their blocks and the full size of each of the `half_samples`."""
        values, firsts = np.unique(ordered, return_index=True)
        cells = int(np.clip(1.5 * np.sqrt(len(values)), 2, _MOST_CELLS))
        # Cells narrow towards the ends, where the density changes fastest.
        grid = np.sin(np.linspace(0, np.pi / 2, cells + 1)) ** 2
        places, shares = np.zeros((len(totals), cells + 1)), np.zeros(len(totals))
        for row, sample in enumerate(half_samples()):
            counts = np.add.reduceat(sample[blocks], firsts, dtype=int)
            shares[row] = counts.sum() / max(totals[row], 1)
            places[row] = _quantiles(values, counts, grid) if (counts > 0).sum() > 1 else places[0]
        if len(values) == 1:
            # A value that several blocks share has a probability of its own; a stray one has none.
            height = _POINT_MASS if np.ptp(blocks) > 1 else -_POINT_MASS
            places[:], heights = values[0], np.full(places.shape, height)
        else:
            heights = _log_density(places, grid, len(values))
        peaks, tops = _peaks(heights, grid)
        heights = np.minimum(heights, tops[:, None]) + np.log(shares.clip(1e-300))[:, None]
        return cls(ordered, grid, places, heights, shares, peaks)

    def sides(self, row: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return for each side of the peak its rising log densities and the distances to them."""
        peak, heights = self.peaks[row], self.heights[row]
        found = []
        for side in (self.grid < peak, self.grid > peak):
            # Sorting irons out ripples, and the slight slope settles ties in favour of the peak.
            distances = np.sort(np.append(abs(self.grid[side] - peak), 0.0))[::-1]
            rising = np.sort(np.append(heights[side], heights.max()))
            found.append((rising - 1e-6 * distances, distances))
        return found

    def locate(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each sample's quantile at its own entry of `probabilities`."""
        rows = zip(probabilities, self.places, strict=True)
        found = np.array([np.interp(p, self.grid, places) for p, places in rows])
        # The grid is too coarse for the whole sample's value, but not for the scatter around it.
        return found - found[0] + np.quantile(self.ordered, probabilities[0].round(12).clip(0, 1))


def unimodal_parts(draws: Float[np.ndarray, "draw"]) -> list[Unimodal]:
    """Split draws, listed chain after chain, between their significant modes, and fit each."""
    order = np.argsort(draws, kind="stable")
    ordered, blocks = draws[order], block_of(draws.size)[order]
    runs = np.diff(np.flatnonzero(np.diff(draws, prepend=np.nan, append=np.nan)))
    repeats = np.repeat(runs, runs)[order]
    _, firsts, counts = np.unique(ordered, return_index=True, return_counts=True)
    # A value that chains often come back to, as of max(x, 0), is a part of its own.
    massive = (np.add.reduceat(1 / repeats, firsts) > 4.5) & (counts > draws.size / 200)
    cuts = {0, draws.size, *firsts[massive], *(firsts + counts)[massive]}
    for a, b in pairwise(sorted(cuts)):
        if ordered[a] < ordered[b - 1]:
            cuts |= {a + rank for rank in antimodes(ordered[a:b], blocks[a:b], repeats[a:b])}
    totals = half_samples() @ np.bincount(blocks, minlength=BLOCKS)
    return [Unimodal.of(ordered[a:b], blocks[a:b], totals) for a, b in pairwise(sorted(cuts))]


def _quantiles(values: np.ndarray, counts: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Interpolate between distinct values, so that repeated draws leave no cell without width."""
    present = np.flatnonzero(counts)
    ranks = np.cumsum(counts[present]) - counts[present] / 2
    return np.interp(ranks[0] + grid * (ranks[-1] - ranks[0]), ranks, values[present])


def _log_density(places: np.ndarray, grid: np.ndarray, distinct: int) -> np.ndarray:
    """Return the log density on the grid, with as many terms as the draws call for."""
    span, weights = places[0, -1] - places[0, 0], np.diff(grid)
    if distinct < _LEAST_DRAWS:
        return np.full(places.shape, -np.log(span))
    sparsity = (np.diff(places) / span / weights).clip(1e-200)
    middles = (grid[1:] + grid[:-1]) / 2
    most = int(np.clip(min(len(middles) // 4, distinct // 25), 1, _MOST_DEGREE))

    # The outermost cells reach to single far draws, so their widths say little about their middles.
    weights[[0, -1]] *= 0.05

    def terms(u: np.ndarray) -> np.ndarray:
        return np.column_stack([np.log(u), np.log1p(-u), legvander(2 * u - 1, most)])

    design, used = terms(middles), np.ones(most + 3, dtype=bool)
    while True:
        used[2:] = np.arange(most + 1) <= _degree(design, used[:2], sparsity, weights)
        found = _regress(design[:, used], sparsity, weights)
        # At a hard boundary the density is finite, and a needless logarithm would only add noise.
        logs = np.flatnonzero(used[:2])
        pulls = (abs(found[0]) / scatter(found).clip(1e-12))[: len(logs)]
        if np.all(pulls > 3):
            break
        used[logs[pulls.argmin()]] = False
    return -found @ terms(grid.clip(middles[0] / 2, 1 - middles[0] / 2))[:, used].T - np.log(span)


def _degree(design: np.ndarray, logs: np.ndarray, sparsity: np.ndarray, weights: np.ndarray) -> int:
    """Return the degree of polynomial that is needed beside the chosen `logs`, by Mallows' Cp."""
    design = np.column_stack([design[:, :2][:, logs], design[:, 2:]])
    # In an orthonormal basis each term's worth can be read off against its noise.
    triangle = np.linalg.qr(design * np.sqrt(weights)[:, None], mode="r")
    scores = (_regress(design, sparsity, weights) @ np.transpose(triangle))[:, logs.sum() :]
    gains = np.cumsum(scores[0] ** 2 - 3 * scatter(scores) ** 2)
    # Two more terms than are significant keep the bias below the error that is quoted.
    return int(gains.argmax()) + 2


def _regress(design: np.ndarray, sparsity: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Fit the logarithm of each row's expected `sparsity`: gamma regression, as for spacings."""
    weighted = design.T * weights
    found = np.linalg.solve(weighted @ design, weighted @ np.log(sparsity).T).T
    for _ in range(12):
        # The cap stops one far draw in a heavy tail from bending the whole curve.
        ratios = np.minimum(sparsity * np.exp(-found @ design.T), 4)
        # The mean of the observed and the expected curvature converges where either overshoots.
        curvature = (weighted * (1 + ratios[:, None]) / 2) @ design
        step = np.linalg.solve(curvature, ((ratios - 1) @ weighted.T)[..., None])[..., 0]
        found += step
        if np.max((step @ design.T) ** 2 @ weights) < 1e-7:
            break
    return found


def _peaks(heights: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's peak and its height; the whole's moves to an end that may be as high."""
    rows, last = np.arange(len(heights)), len(grid) - 1
    # The ends are noisy, so the search starts where the density is most surely high.
    best = (heights - 2 * scatter(heights)).argmax(axis=1)
    for _ in range(last):
        around = (best[:, None] + [0, -1, 1]).clip(0, last)
        moves = heights[rows[:, None], around].argmax(axis=1)
        if not moves.any():
            break
        best = around[rows, moves]
    inner = best.clip(1, last - 1)
    before, at, after = (heights[rows, inner + step] for step in (-1, 0, 1))
    shift = (after - before) / np.maximum(2 * (2 * at - before - after), 1e-12)
    peaks = np.interp(np.where(inner == best, best + shift, best), np.arange(len(grid)), grid)
    drops = heights[:, best[:1]] - heights
    level = drops[0] <= 2 * scatter(drops)
    open_ends = [end for end, way in ((0, level[: best[0]]), (last, level[best[0] :])) if way.all()]
    if open_ends:
        peaks[0] = grid[max(open_ends, key=lambda end: heights[0, end])]
    return peaks, heights[rows, best]
