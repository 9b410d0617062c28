"""How DGLAP evolution is tabulated: the basis in which it is sparse, and its nodes in x and Q."""

import itertools
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from pdfbayes.physics.tables import INPUT_PARTONS, Scheme, coupling_nodes
from pdfbayes.physics.xgrid import GRID, chebyshev_nodes, lagrange_weights

PARTONS = (*INPUT_PARTONS, "c", "cbar", "b", "bbar")
PDG_IDS = (21, 2, -2, 1, -1, 3, -3, 4, -4, 5, -5)
ALPHA_S_NODES = coupling_nodes(0.095, 0.130, 6)
Q_MIN, Q_MAX, LAMBDA = float(np.sqrt(Scheme().q0_squared)), 1e5, 0.25  # GeV

# Σ and V are summed over the three light flavours only, so no row changes at a threshold.
_BASIS = {
    "g": [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
    "Σ": [0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0],
    "c+": [0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0],
    "b+": [0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1],
    "V": [0, 1, -1, 1, -1, 1, -1, 0, 0, 0, 0],
    "c-": [0, 0, 0, 0, 0, 0, 0, 1, -1, 0, 0],
    "b-": [0, 0, 0, 0, 0, 0, 0, 0, 0, 1, -1],
    "T3": [0, 1, 1, -1, -1, 0, 0, 0, 0, 0, 0],
    "T8": [0, 1, 1, 1, 1, -2, -2, 0, 0, 0, 0],
    "V3": [0, 1, -1, -1, 1, 0, 0, 0, 0, 0, 0],
    "V8": [0, 1, -1, 1, -1, -2, 2, 0, 0, 0, 0],
}
TO_BASIS = np.array([*_BASIS.values()], dtype=float)
FROM_BASIS = np.linalg.inv(TO_BASIS)

# The sectors that evolve apart: the rows of the basis that they fill, the rows at the input scale
# that feed them, and their kernels, one for each pair of those. T8 shares T3's, and V8 V3's.
SECTORS = (
    (slice(0, 4), slice(0, 2), slice(0, 8)),
    (slice(4, 7), slice(4, 5), slice(8, 11)),
    (slice(7, 8), slice(7, 8), slice(11, 12)),
    (slice(8, 9), slice(8, 9), slice(11, 12)),
    (slice(9, 10), slice(9, 10), slice(12, 13)),
    (slice(10, 11), slice(10, 11), slice(12, 13)),
)
KERNELS = 13

# Evolved distributions span twelve decades, which one polynomial cannot follow to a relative
# accuracy, so they have one in ln x between each pair of these edges.
_X_EDGES, _X_DEGREES = (GRID.x_min, 1e-3, 0.1, 0.5, 1.0), (17, 13, 12, 14)
_X_PIECES = [
    chebyshev_nodes(np.log(low), np.log(high), degree + 1)
    for (low, high), degree in zip(itertools.pairwise(_X_EDGES), _X_DEGREES, strict=True)
]
X_NODES = np.exp(np.concatenate([piece[:-1] for piece in _X_PIECES])).clip(GRID.x_min)


def x_weights(x: ArrayLike) -> Float[np.ndarray, "x node"]:
    """Return W with xf(x) = W @ xf(`X_NODES`) for an evolved xf."""
    x = np.ravel(x)
    weights = np.zeros((len(x), len(X_NODES) + 1))
    pieces, first = np.searchsorted(_X_EDGES[1:-1], x), 0
    for index, nodes in enumerate(_X_PIECES):
        here = pieces == index
        weights[here, first : first + len(nodes)] = lagrange_weights(nodes, np.log(x[here]))
        first += len(nodes) - 1
    return weights[:, :-1]  # xf vanishes at x = 1


def log_log(q2: ArrayLike) -> Float[np.ndarray, "*q"]:
    """Return ln ln(Q²/Λ²), in which evolution is nearly linear, for Q² in GeV²."""
    return np.log(np.log(np.divide(q2, LAMBDA**2)))


@dataclass(frozen=True)
class Region:
    """The scales (GeV) with one number of flavours, and how many nodes in ln ln Q² span them."""

    low: float
    high: float
    size: int

    @property
    def _t(self) -> Float[np.ndarray, "q_node"]:
        return chebyshev_nodes(float(log_log(self.low**2)), float(log_log(self.high**2)), self.size)

    @property
    def nodes(self) -> Float[np.ndarray, "q_node"]:
        """The scales of the nodes in increasing order, both ends included."""
        return (LAMBDA * np.exp(np.exp(self._t) / 2)).clip(self.low, self.high)

    def weights(self, q: ArrayLike) -> Float[np.ndarray, "*q q_node"]:
        """Return the weights that interpolate to the scales `q`."""
        return lagrange_weights(self._t, np.asarray(log_log(np.square(q))))


REGIONS = {
    3: Region(Q_MIN, Scheme().charm_mass, 4),
    4: Region(Scheme().charm_mass, Scheme().bottom_mass, 9),
    5: Region(Scheme().bottom_mass, Q_MAX, 11),
}
