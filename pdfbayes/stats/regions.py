"""Smallest credible regions in two dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Bool
from numpy.typing import ArrayLike

from pdfbayes.errors import InputError
from pdfbayes.stats.density.boundaries import Points
from pdfbayes.stats.density.contours import DensityGrid
from pdfbayes.stats.density.joint import is_degenerate
from pdfbayes.stats.diagnostics import diagnose
from pdfbayes.stats.estimate import Estimate
from pdfbayes.stats.estimators import Chains, is_integer, quantile

_MOST_FITTED = 25_000  # further draws only set the contours


@dataclass(frozen=True, eq=False)
class Region:
    """The smallest region that holds a share `level` of a posterior in two dimensions.

    Attributes
    ----------
    area
        In the product of the two units.
    outlines
        Closed curves, each with shape (vertex, 2). They run anticlockwise around each piece of
        the region, and clockwise around each hole.
    """

    level: float
    area: Estimate
    outlines: list[Points] = field(repr=False)
    _grid: DensityGrid = field(repr=False)
    _cut: float = field(repr=False)

    @property
    def pieces(self) -> int:
        """The number of separate pieces."""
        return sum(_signed_area(outline) > 0 for outline in self.outlines)

    def contains(self, x: ArrayLike, y: ArrayLike) -> Bool[np.ndarray, "..."]:
        """Say which points are inside; `x` and `y` are broadcast against each other."""
        points = np.stack(np.broadcast_arrays(x, y), axis=-1).astype(float)
        with np.errstate(invalid="ignore"):
            inside = self._grid.log_density(points.reshape(-1, 2)) >= self._cut
        return inside.reshape(points.shape[:-1])[()]


def smallest_regions(x: Chains, y: Chains, levels: Sequence[float]) -> list[Region]:
    """Return a region for each level, bounded by a contour of the fitted density.

    The contour is set by draws that were left out of the mixture, so that it holds its level of
    the posterior and not only of these draws. An integer n stands for n ± ½.
    """
    rng = np.random.default_rng(0)
    if is_degenerate(np.column_stack([x.ravel(), y.ravel()])):
        raise InputError("The draws lie on a line, so they have no two-dimensional region.")
    chains = np.stack([_continuous(x, rng), _continuous(y, rng)], axis=-1)
    points, step = chains.reshape(-1, 2), -(-x.size // _MOST_FITTED)
    worth = diagnose(chains[:, ::step])
    grid = DensityGrid(points[::step], np.fmax(worth.ess_bulk, worth.ess_tail).min())
    seen, unseen = np.tile(grid.log_density(points), (2, 1))
    unseen[::step] -= grid.optimism
    regions = []
    for level in levels:
        found = quantile(unseen.reshape(x.shape), 1 - level)
        flattered = float(np.quantile(seen, 1 - level))
        cut = min(found, flattered)
        noise = (grid.area(cut - 2 * found.error) - grid.area(cut + 2 * found.error)) / 4
        # Noise in the shape costs area. It also flatters the draws that made the shape, and the
        # truly smallest area lies about half-way to the area that would do for those.
        excess = (grid.area(cut) - grid.area(flattered)) / 2
        outlines = grid.outlines(cut)
        area = Estimate(sum(map(_signed_area, outlines)), np.hypot(noise, excess))
        regions.append(Region(level, area, outlines, grid, cut))
    return regions


def _continuous(draws: Chains, rng: np.random.Generator) -> Chains:
    """Spread out integers, and give a little width to other values that many draws share."""
    _, index, counts = np.unique(draws, return_inverse=True, return_counts=True)
    shared = counts[index] > max(1, 0.005 * draws.size)
    width = 1.0 if is_integer(draws) else 0.05 * draws.std() * shared
    return draws + width * rng.uniform(-0.5, 0.5, draws.shape)


def _signed_area(outline: Points) -> float:
    x, y = (outline - outline[0]).T
    return float(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2
