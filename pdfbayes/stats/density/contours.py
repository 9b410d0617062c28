"""The density of two numbers on a grid, for its contours."""

import contourpy
import numpy as np
from jaxtyping import Bool, Float
from scipy.interpolate import RegularGridInterpolator

from pdfbayes.stats.blocks import block_of
from pdfbayes.stats.density.boundaries import Points, evident_bounds, evident_lines
from pdfbayes.stats.density.joint import JointDensity, fit_joint
from pdfbayes.stats.density.mixture import Mixture, normalised, products

_FOLDS = 8
_NODES = 160
_NOTHING = -1e4  # the log density where there is none
_MARGIN = 0.08  # scores diverge at a bound, where the density does not


class DensityGrid:
    """The log density, up to a constant, of `points` that are listed chain after chain.

    Attributes
    ----------
    optimism
        How much lower it would be at each point without that point's fold of the chains.
    """

    def __init__(self, points: Points, ess: float) -> None:
        distinct = np.unique(points @ [1, 1j]).view(float).reshape(-1, 2)
        # Chains that are slow to pass between modes still know the shape of each.
        ess = min(np.fmax(ess, max(400, len(distinct) / 20)), len(distinct))
        lines, frames = evident_lines(distinct)
        low, high = evident_bounds(points, ess)
        self._lines = np.vstack([lines, np.c_[-np.eye(2), -low], np.c_[np.eye(2), high]])
        fits = [(_fit(points @ frame.T, ess), frame) for frame in frames]
        density, frame = max(fits, key=lambda fit: fit[0].merit)
        turned = points @ frame.T
        # The grid is that of the residuals, which are `points @ matrix.T + shift`.
        self._matrix = (np.eye(2) - density.regression.slopes) @ frame
        self._shift = density.regression.slopes @ density.regression.centre
        self._inverse = np.linalg.inv(frame) @ (np.eye(2) + density.regression.slopes)
        residuals = (turned - density.regression.predict(turned)).T
        self._axes = [_axis(x, m.nodes) for x, m in zip(residuals, density.marginals, strict=True)]
        self._heights, self.optimism = _tabulate(density, self._axes, residuals)
        allowed = self._allows(self._points(_pairs(*self._axes))).reshape(self._heights.shape)
        self._areas = allowed * np.outer(*map(np.gradient, self._axes))

    def log_density(self, points: Points) -> Float[np.ndarray, "point"]:
        """Interpolate the log density."""
        read = RegularGridInterpolator(self._axes, self._heights, "linear", False, _NOTHING)
        return np.where(self._allows(points), read(points @ self._matrix.T + self._shift), _NOTHING)

    def area(self, cut: float) -> float:
        """Return about the area in which the log density reaches `cut`."""
        return float(self._areas[self._heights >= cut].sum())

    def outlines(self, cut: float) -> list[Points]:
        """Return the closed contours at `cut`, with the higher density on their left."""
        # A rim without width closes the contours that reach the grid's edge.
        x, y = (np.pad(axis, 1, mode="edge") for axis in self._axes)
        heights = np.pad(self._heights.T, 1, constant_values=2 * _NOTHING)
        way = int(np.linalg.slogdet(self._matrix).sign)
        found = contourpy.contour_generator(x, y, heights).lines(cut)
        curves = [self._points(np.asarray(curve))[::way] for curve in found]
        for *normal, end in self._lines:
            curves = [_clipped(c, c @ normal - end) for c in curves if np.any(c @ normal < end)]
        return curves

    def _points(self, residuals: Points) -> Points:
        return (residuals - self._shift) @ self._inverse.T

    def _allows(self, points: Points) -> Bool[np.ndarray, "point"]:
        return np.all(self._lines[:, :2] @ points.T <= self._lines[:, 2:], axis=0)


def _fit(points: Points, ess: float) -> JointDensity:
    low, high = evident_bounds(points, ess)
    return fit_joint(points, low, high, ess)


def _tabulate(
    density: JointDensity, axes: list[np.ndarray], draws: Float[np.ndarray, "2 draw"]
) -> tuple[Float[np.ndarray, "x y"], Float[np.ndarray, "draw"]]:
    """Return the log density on the grid, and how much each draw's fold adds to it at the draw."""
    columns = list(zip(density.marginals, axes, draws, strict=True))
    terms = products(np.column_stack([m.scores(x) for m, _, x in columns]))
    # A ridge that is thinner than the grid's cells would fall into beads.
    steps = [np.interp(x, axis, np.gradient(m.scores(axis, _MARGIN))) for m, axis, x in columns]
    blurred = terms.copy()
    blurred[:, [1, 2], [1, 2]] += np.square(steps).T / 4
    shares = normalised(density.mixture.log_terms(terms))[0]
    folds = block_of(len(terms)) % _FOLDS == np.arange(_FOLDS)[:, None]
    sums = np.array([Mixture.of(shares[:, fold], blurred[fold]).sums for fold in folds])
    whole = Mixture(sums.mean(axis=0))
    optimism = whole.log_sum(terms)
    for index, fold in enumerate(folds):
        optimism[fold] -= Mixture(np.delete(sums, index, 0).mean(axis=0)).log_sum(terms[fold])
    z = [m.scores(axis, _MARGIN) for m, axis, _ in columns]
    if not density.mixture.sums[0, 1, 2]:  # independent numbers stay so
        whole, optimism = density.mixture, 0 * optimism
    # The slight fall settles ties, as of a flat density, in favour of the centre.
    x, y = (
        m.log_density(axis) + score**2 / 2 - 1e-3 * np.log1p(((axis - x.mean()) / x.std() / 4) ** 2)
        for (m, axis, x), score in zip(columns, z, strict=True)
    )
    return whole.log_sum(products(_pairs(*z))).reshape(len(x), -1) + x[:, None] + y, optimism


def _pairs(x: Float[np.ndarray, "x"], y: Float[np.ndarray, "y"]) -> Points:
    return np.column_stack([np.repeat(x, len(y)), np.tile(y, len(x))])


def _axis(draws: Float[np.ndarray, "draw"], support: Float[np.ndarray, "node"]) -> np.ndarray:
    """Return nodes as dense as the root of the density, which resolve peaks and tails alike."""
    distinct = np.unique(draws)
    knots = np.quantile(distinct, np.sin(np.linspace(0, np.pi / 2, min(len(distinct), 400))) ** 2)
    length = np.append(0, np.cumsum(np.sqrt(np.diff(knots))))
    x = np.interp(np.linspace(0, length[-1], _NODES), length, knots)
    margin = np.ptp(x) * np.geomspace(1e-3, 0.5, 8)
    return np.unique(np.concatenate([x[0] - margin, x, x[-1] + margin]).clip(*support[[0, -1]]))


def _clipped(outline: Points, beyond: Float[np.ndarray, "point"]) -> Points:
    """Return the part of a closed curve at which the linear function `beyond` is not positive."""
    if beyond.max() <= 0:
        return outline
    crossings = np.flatnonzero(np.diff(beyond > 0))
    crossings = crossings + beyond[crossings] / -np.diff(beyond)[crossings]
    places = np.union1d(np.flatnonzero(beyond <= 0), crossings)
    places = np.append(places, places[0])
    return np.column_stack([np.interp(places, np.arange(len(outline)), v) for v in outline.T])
