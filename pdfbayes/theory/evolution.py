"""NNLO evolution of xf and α_s from the input scale, by interpolating the shipped kernels.

A scale on a threshold belongs to the region above it, unless `flavours` says otherwise.
"""

import numpy as np
from numpy.typing import ArrayLike

from pdfbayes.errors import InputError
from pdfbayes.physics.evolution import (
    ALPHA_S_NODES,
    FROM_BASIS,
    PARTONS,
    Q_MAX,
    Q_MIN,
    REGIONS,
    SECTORS,
    TO_BASIS,
    X_NODES,
    x_weights,
)
from pdfbayes.physics.tables import INPUT_PARTONS, Table, check_coupling, coupling_weights
from pdfbayes.physics.xgrid import GRID
from pdfbayes.theory.files.evolution_tables import read_kernels

__all__ = ["PARTONS", "Evolution", "checked_x", "evolution_table", "running_coupling"]

ROUNDING = 1e-9  # a limit that was squared or printed is still in range
_FROM_INPUT = TO_BASIS[:, : len(INPUT_PARTONS)]


def checked_x(x: ArrayLike) -> np.ndarray:
    """Return `x` as a vector, or raise an `InputError` if xf is not known there."""
    x = np.ravel(np.asarray(x, dtype=float))
    for value in x[~((x >= GRID.x_min * (1 - ROUNDING)) & (x <= 1 + ROUNDING))]:
        raise InputError(f"x is {value:g}, but xf is known from {GRID.x_min:g} to 1.")
    return x.clip(GRID.x_min, 1)


def flavours_at(q: float) -> int:
    """Return the number of active flavours at `q` (GeV), which must be in range."""
    if not Q_MIN * (1 - ROUNDING) <= q <= Q_MAX * (1 + ROUNDING):
        raise InputError(
            f"Q is {q:g} GeV, but the evolution runs from {Q_MIN:.6g} to {Q_MAX:g} GeV and is "
            "never extrapolated."
        )
    return max((n for n, region in REGIONS.items() if q >= region.low), default=min(REGIONS))


def _region(q: float, flavours: int | None) -> tuple[int, np.ndarray]:
    """Return the number of flavours at `q`, and the weights of that region's nodes."""
    natural = flavours_at(q)
    if flavours not in (None, natural) and not (
        flavours == natural - 1 and q == REGIONS[natural].low
    ):
        raise InputError(f"At Q = {q:g} GeV there are {natural} flavours, not {flavours}.")
    return flavours or natural, REGIONS[flavours or natural].weights(q)


def _sectors(q: float, flavours: int | None) -> list[tuple[slice, slice, np.ndarray]]:
    """Return each sector's rows, sources and kernels (α_s node, row, source, x, input x)."""
    flavours, weights = _region(q, flavours)
    kernels = np.tensordot(weights, read_kernels(flavours).values, axes=1)
    shape = (len(ALPHA_S_NODES), -1)
    return [
        (
            rows,
            sources,
            kernels[:, stored].reshape(*shape, sources.stop - sources.start, *kernels.shape[2:]),
        )
        for rows, sources, stored in SECTORS
    ]


def _node_weights(alpha_s: np.ndarray) -> np.ndarray:
    check_coupling(alpha_s, ALPHA_S_NODES)
    return coupling_weights(ALPHA_S_NODES, alpha_s)


def evolution_table(x: ArrayLike, q: float, flavours: int | None = None) -> Table:
    """Return xf at the scale `q` (GeV), as quantities of shape (parton, x) for the `PARTONS`."""
    weights = x_weights(checked_x(x))
    values = np.zeros(
        (len(ALPHA_S_NODES), len(PARTONS), len(weights), len(INPUT_PARTONS), GRID.size)
    )
    for rows, sources, kernels in _sectors(q, flavours):
        terms = FROM_BASIS[:, rows], weights @ kernels, _FROM_INPUT[sources]
        values += np.einsum("pr,arsxn,si->apxin", *terms, optimize=True)
    return Table(values, ALPHA_S_NODES)


def running_coupling(alpha_s: ArrayLike, q: float, flavours: int | None = None) -> np.ndarray:
    """Return α_s at the scale `q` (GeV) for each value `alpha_s` of α_s(M_Z)."""
    alpha_s = np.asarray(alpha_s, dtype=float)
    flavours, weights = _region(q, flavours)
    # The change in 1/α_s hardly depends on α_s, so it interpolates far better than α_s does.
    change = weights @ (1 / read_kernels(flavours).coupling) - 1 / ALPHA_S_NODES
    return 1 / (1 / alpha_s + _node_weights(alpha_s) @ change)


class Evolution:
    """Draws of xf (draw, input parton, x node), ready to evolve, each with its own α_s(M_Z)."""

    def __init__(self, xf: np.ndarray, alpha_s: ArrayLike) -> None:
        self.alpha_s = np.broadcast_to(np.asarray(alpha_s, dtype=float), len(xf))
        # Draws of a narrow or fixed α_s need fewer combinations of the nodes than there are nodes.
        u, sizes, combinations = np.linalg.svd(_node_weights(self.alpha_s), full_matrices=False)
        needed = sizes > 1e-7 * sizes[0]
        self._combinations = combinations[needed]
        weights = np.ascontiguousarray((u * sizes)[:, needed].T)
        inputs = np.tensordot(_FROM_INPUT, xf.transpose(1, 2, 0), axes=1)
        self._sources = [
            (weights[:, None, None] * inputs[sources]).reshape(-1, len(xf))
            for _, sources, _ in SECTORS
        ]

    def on_nodes(self, q: float, flavours: int | None = None) -> np.ndarray:
        """Return xf at the scale `q` (GeV), with shape (parton, one of `X_NODES`, draw)."""
        evolved = np.empty((len(PARTONS), len(X_NODES), len(self.alpha_s)))
        for (rows, _, kernels), sources in zip(_sectors(q, flavours), self._sources, strict=True):
            matrix = np.tensordot(self._combinations, kernels, axes=1).transpose(1, 3, 0, 2, 4)
            out = evolved[rows].reshape(-1, len(self.alpha_s))
            np.matmul(matrix.reshape(-1, len(sources)), sources, out=out)
        return np.tensordot(FROM_BASIS, evolved, axes=1)

    def at(self, x: ArrayLike, q: float, flavours: int | None = None) -> np.ndarray:
        """Return xf at the scale `q` (GeV), with shape (draw, parton, x)."""
        return (x_weights(checked_x(x)) @ self.on_nodes(q, flavours)).transpose(2, 0, 1)
