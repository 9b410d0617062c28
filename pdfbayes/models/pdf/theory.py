"""The cross sections that xf and α_s predict, in NumPy or JAX."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, cast

import numpy as np
from jaxtyping import Array, Float

from pdfbayes.models.pdf.data.observables import OPERATIONS, Composite, Observables
from pdfbayes.physics.evolution import ALPHA_S_NODES
from pdfbayes.physics.tables import coupling_weights

Numbers: TypeAlias = np.ndarray | Array  # prepared in NumPy, and traced within a program


class Group(NamedTuple):
    """A composite's operation, factor and operands, which are linear or quadratic forms."""

    operation: str
    factor: Float[Numbers, "bin"]
    operands: tuple[Float[Numbers, "node bin *k"], ...]


class Composites(NamedTuple):
    """The points that are not linear in xf, such as ratios and collider data, in a small basis."""

    dual: Float[Numbers, "k parton*x"]  # takes xf to the basis
    groups: tuple[Group, ...]

    @classmethod
    def prepare(
        cls,
        composites: Sequence[Composite],
        nodes: Float[np.ndarray, "node"],
        xf: Float[np.ndarray, "draw parton x"],
        precision: float,
    ) -> "Composites":
        """Set up for theories like the draws `xf`, with the α_s `nodes`; exact for the first.

        The basis holds the others to `precision` times their spread.
        """
        flat = xf.reshape(len(xf), -1)
        unit = np.median(abs(flat - flat[0]), axis=0) + 1e-6
        changes = (flat[1:] - flat[0]) / unit
        changes /= np.linalg.norm(changes, axis=1, keepdims=True)
        _, spreads, vectors = np.linalg.svd(changes, full_matrices=False)
        size = 8 * -(-(np.sum(spreads > precision * spreads[0]) + 1) // 8)
        span = np.linalg.qr(np.column_stack([flat[0] / unit, vectors.T])[:, :size]).Q.T
        basis = (span * unit).reshape(-1, *xf.shape[1:])
        weights, groups = coupling_weights(ALPHA_S_NODES, nodes), []
        for each in composites:
            forms = tuple(np.tensordot(weights, o.in_basis(basis), 1) for o in each.operands)
            groups.append(Group(each.operation, each.factor, forms))
        return cls(span / unit, tuple(groups))

    def values(
        self, xf: Float[Numbers, "... parton*x"], weights: Float[Numbers, "... node"]
    ) -> Float[Numbers, "... point"]:
        """Return the predictions, given the `weights` of the nodes of α_s."""
        c = xf @ self.dual.T

        def evaluate(form: Numbers) -> Numbers:
            terms = (c @ form.reshape(-1, c.shape[-1]).T).reshape(*c.shape[:-1], *form.shape[:-1])
            if form.ndim == 4:
                terms = (terms * c[..., None, None, :]).sum(axis=-1)
            return (weights[..., None] * terms).sum(axis=-2)

        values = [
            g.factor * OPERATIONS[g.operation](*map(evaluate, g.operands)) for g in self.groups
        ]
        return c.__array_namespace__().concatenate(values, axis=-1)


class Theory(NamedTuple):
    """Predictions of the points, or of linear combinations of them: the outputs."""

    alpha_s: Float[Numbers, "node"]  # where it is tabulated; one node if it is fixed
    modes: Float[Numbers, "mode parton*x"]  # the combinations of xf that the linear points see
    table: Float[Numbers, "output node*mode"]
    composites: Composites | None
    carry: Float[Numbers, "composite output"]  # what a unit in each of their points adds

    @classmethod
    def of(
        cls, observables: Observables, xf: Float[np.ndarray, "draw parton x"], precision: float
    ) -> "Theory":
        """Return the theory of every point; see `Composites.prepare` for `xf` and `precision`."""
        nodes, values = observables.table.alpha_s, observables.table.values.swapaxes(0, 1)
        composites, rows = None, np.empty(0)
        if observables.composites:
            composites = Composites.prepare(observables.composites, nodes, xf, precision)
            rows = np.concatenate([composite.rows for composite in observables.composites])
        carry = 1.0 * (rows[:, None] == np.arange(len(values)))
        return cls(nodes, np.eye(xf[0].size), values.reshape(len(values), -1), composites, carry)

    def __call__(
        self, xf: Float[Numbers, "... parton x"], alpha_s: Float[Numbers, "..."]
    ) -> Float[Numbers, "... output"]:
        """Interpolate the tables in α_s(M_Z), and contract them with xf at the input scale."""
        weights = coupling_weights(cast(Array, self.alpha_s), cast(Array, alpha_s))
        lead = xf.shape[:-2]
        flat = xf.reshape(*lead, -1)
        shapes = flat @ self.modes.T
        linear = (weights[..., None] * shapes[..., None, :]).reshape(*lead, -1) @ self.table.T
        if self.composites is None:
            return linear
        return linear + self.composites.values(flat, weights) @ self.carry
