"""The nodes in x on which parton distributions enter the theory tables."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import ArrayLike
from scipy.special import lambertw

AnyArray = TypeVar("AnyArray", np.ndarray, Array)
Selection = Bool[np.ndarray, "all"] | Int[np.ndarray, "kept"]
# Distributions are polynomials in u = ln(1/x) + STRETCH (1 - x), which resolves both ends.
STRETCH = 2.0


def lagrange_weights(nodes: AnyArray, points: AnyArray) -> AnyArray:
    """Return W, of shape (*points, nodes), with W @ f(nodes) the polynomial through them."""
    same = np.eye(len(nodes))
    factors = (points[..., None, None] - nodes) / (nodes[:, None] - nodes + same)
    return (same + (1 - same) * factors).prod(axis=-1)


def chebyshev_nodes(low: float, high: float, n: int) -> Float[np.ndarray, "n"]:
    """Return the `n` Chebyshev-Lobatto points of an interval, both ends included."""
    return low + (high - low) * (1 - np.cos(np.linspace(0, np.pi, n))) / 2


def _stretched(x: ArrayLike) -> Float[np.ndarray, "*x"]:
    return -np.log(x) + STRETCH * (1 - np.asarray(x))


@dataclass(frozen=True)
class XGrid:
    """One Chebyshev interpolant of xf on [x_min, 1] that vanishes at x = 1.

    Smooth distributions converge geometrically in `size`. From x = 1e-5, 32 nodes give an absolute
    error of a few 1e-6, where piecewise polynomials would need several times as many.
    """

    x_min: float
    size: int

    @property
    def _u(self) -> Float[np.ndarray, "x_node+1"]:
        return chebyshev_nodes(float(_stretched(self.x_min)), 0.0, self.size + 1)

    @property
    def nodes(self) -> Float[np.ndarray, "x_node"]:
        """The `size` nodes in increasing order; x = 1 is left out."""
        return lambertw(STRETCH * np.exp(STRETCH - self._u[:-1])).real / STRETCH

    def weights(self, x: ArrayLike) -> Float[np.ndarray, "*x x_node"]:
        """Return W with xf(x) = W @ xf(nodes); zero for x >= 1."""
        return lagrange_weights(self._u, _stretched(np.minimum(x, 1.0)))[..., :-1]


GRID = XGrid(x_min=1e-7, size=44)  # that of every fit, table and stored result
