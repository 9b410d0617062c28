"""Theory as linear maps from xf at the input scale, tabulated in the strong coupling."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pdfbayes.errors import InputError
from pdfbayes.physics.xgrid import XGrid, chebyshev_nodes, lagrange_weights

INPUT_PARTONS = ("g", "u", "ubar", "d", "dbar", "s", "sbar")


@dataclass(frozen=True)
class Scheme:
    """The input scale (GeV²) and pole masses (GeV); the defaults are HERAPDF2.0's at NNLO."""

    q0_squared: float = 1.9
    charm_mass: float = 1.43
    bottom_mass: float = 4.5


def _low_scale(alpha_s: Any) -> Any:
    """Return 1 / (1/α_s - 6), roughly α_s at 2 GeV, in which predictions are near polynomial."""
    return alpha_s / (1 - 6 * alpha_s)


def coupling_weights(nodes: Any, alpha_s: Any) -> Any:
    """Return the weights (..., node) that interpolate tables at the `nodes` to `alpha_s`."""
    return lagrange_weights(_low_scale(nodes), _low_scale(alpha_s + 0 * nodes[0]))


def coupling_nodes(low: float, high: float, n: int) -> np.ndarray:
    """Return the `n` values of α_s(M_Z) from `low` to `high` that interpolate best."""
    nodes = chebyshev_nodes(_low_scale(low), _low_scale(high), n)
    return (nodes / (1 + 6 * nodes)).round(6)


@dataclass(frozen=True)
class Table:
    """Quantities that are linear in xf at the input scale.

    Attributes
    ----------
    values
        Shape (α_s node, *quantity, input parton, x node).
    alpha_s
        The values of α_s(M_Z) at the nodes, in increasing order.
    grid
        The x nodes.
    """

    values: np.ndarray
    alpha_s: np.ndarray
    grid: XGrid

    def select(self, keep: np.ndarray) -> "Table":
        """Return the quantities that a mask or an index array picks."""
        return replace(self, values=self.values[:, keep])

    def fixed_at(self, alpha_s: float) -> "Table":
        """Return the table with a single node, at the given coupling."""
        values = np.tensordot(self._weights(np.array([alpha_s])), self.values, axes=1)
        return Table(values, np.array([alpha_s]), self.grid)

    def apply(self, xf: np.ndarray, alpha_s: ArrayLike) -> np.ndarray:
        """Return shape (draw, *quantity) for `xf` of shape (draw, input parton, x node)."""
        weights = self._weights(np.broadcast_to(alpha_s, len(xf)))
        flat = xf.reshape(len(xf), -1)
        maps = self.values.reshape(len(self.alpha_s), -1, flat.shape[1])
        total = sum(w[:, None] * flat @ map.T for w, map in zip(weights.T, maps, strict=True))
        return np.reshape(total, (len(xf), *self.values.shape[1:-2]))

    def check_coupling(self, alpha_s: ArrayLike) -> None:
        """Raise an `InputError` unless the nodes cover `alpha_s`."""
        alpha_s = np.asarray(alpha_s)
        outside = alpha_s[~((alpha_s >= self.alpha_s[0]) & (alpha_s <= self.alpha_s[-1]))]
        if outside.size:
            raise InputError(
                f"'alpha_s' is {outside[0]}, but the theory tables run from {self.alpha_s[0]} to "
                f"{self.alpha_s[-1]} and are never extrapolated."
            )

    def _weights(self, alpha_s: np.ndarray) -> np.ndarray:
        self.check_coupling(alpha_s)
        return coupling_weights(self.alpha_s, alpha_s)


@dataclass(frozen=True)
class DisTheory:
    """Predictions for points of inclusive deep-inelastic scattering.

    All but `table` are evaluated for HERAPDF2.0 at α_s(M_Z) = 0.118.

    Attributes
    ----------
    table
        The observable of each point.
    scale_shifts
        Shape (point, 2): the fractional change of a prediction when the renormalisation scale,
        and when the factorisation scale, grows by a factor of 2.
    longitudinal, f2_share
        Shape (point,): the fractions of a prediction that are its F_L and its F₂ term.
    """

    table: Table
    scale_shifts: np.ndarray
    longitudinal: np.ndarray
    f2_share: np.ndarray

    def select(self, keep: np.ndarray) -> "DisTheory":
        """Return the points that a mask or an index array picks."""
        rest = (self.scale_shifts[keep], self.longitudinal[keep], self.f2_share[keep])
        return DisTheory(self.table.select(keep), *rest)
