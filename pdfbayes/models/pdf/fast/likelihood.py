"""The likelihood of all points, reduced to the hundred or so directions that theory can move in.

A point's expectation is its theory plus the shifts of the systematic sources' biases b. For any
variance κ, Bayes' theorem under a normal prior N(0, κ) on b turns the χ² into

    χ²(theory, b) = χ²_κ(theory) + (b - b̂)ᵀ H (b - b̂) - |b|² / κ,

where χ²_κ has b integrated out, and b̂ and H are the centre and precision of b given the theory.
κ cancels from the sum. Sources with a normal prior stay integrated out, and are no part of b.
"""

import itertools
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Bool, Float

from pdfbayes.models.pdf.covariance import Errors
from pdfbayes.models.pdf.data.observables import Observables
from pdfbayes.models.pdf.sources import Sources
from pdfbayes.models.pdf.theory import Numbers, Theory
from pdfbayes.physics.tables import coupling_weights
from pdfbayes.types import PyTree

# The error, in standard errors of the data, that dropping a direction may cause for a change in the
# parameters as large as their priors allow. Posteriors are far narrower, and it enters χ² squared.
_TOLERANCE = 0.01
_PRECISION = 1e-5  # of the composites' basis


class GivenTheory(NamedTuple):
    """Normal biases given the theory: their mean is `centre` + `slope` @ amplitudes."""

    centre: Float[np.ndarray, "source"]
    slope: Float[np.ndarray, "source amplitude"]
    precision: Float[np.ndarray, "source source"]

    def mean(self, amplitudes: Float[Numbers, "... amplitude"]) -> Float[Numbers, "... source"]:
        """Return b̂."""
        return self.centre + amplitudes @ self.slope.T

    def marginal(self, keep: Bool[np.ndarray, "source"]) -> "GivenTheory":
        """Integrate out all but the biases `keep`."""
        covariance = np.linalg.inv(self.precision)[np.ix_(keep, keep)]
        precision = np.linalg.inv(covariance)
        return GivenTheory(self.centre[keep], self.slope[keep], (precision + precision.T) / 2)

    def complete(
        self,
        amplitudes: Float[np.ndarray, "draw amplitude"],
        known: Bool[np.ndarray, "source"],
        values: Float[np.ndarray, "draw known"],
        rng: np.random.Generator,
    ) -> Float[np.ndarray, "draw source"]:
        """Return all biases for each theory: `values` for those `known`, and exact draws."""
        bias, rest = np.array(self.mean(amplitudes)), ~known
        precision = self.precision[np.ix_(rest, rest)]
        pull = np.linalg.solve(precision, self.precision[np.ix_(rest, known)])
        noise = rng.standard_normal((len(bias), rest.sum()))
        bias[:, rest] += noise @ np.linalg.inv(np.linalg.cholesky(precision))
        bias[:, rest] -= (values - bias[:, known]) @ pull.T
        bias[:, known] = values
        return bias


class Likelihood(NamedTuple):
    """Theory and data as amplitudes: coordinates along the directions that matter, in errors."""

    theory: Theory
    data: Float[np.ndarray, "amplitude"]
    rest: float  # the part of χ²_κ that no theory can change
    log_norm: float  # the log likelihood where χ² is 0
    variance: float  # κ
    biases: GivenTheory  # b̂ and H
    # H again, as its diagonal blocks, so that the cost is linear in the number of experiments.
    blocks: tuple[Float[np.ndarray, "n n"], ...]

    def chi2(
        self, amplitudes: Float[Numbers, "... amplitude"], bias: Float[Numbers, "... source"] | None
    ) -> Float[Numbers, "..."]:
        """Return χ² with the theory shifted by `bias`, or χ²_κ if no bias is sampled."""
        marginal = self.rest + ((self.data - amplitudes) ** 2).sum(axis=-1)
        if bias is None:
            return marginal
        off = bias - self.biases.mean(amplitudes)
        ends = np.cumsum([len(block) for block in self.blocks])
        away = sum(
            _quadratic_form(block, off[..., end - len(block) : end])
            for block, end in zip(self.blocks, ends, strict=True)
        )
        return marginal + away - (bias**2).sum(axis=-1) / self.variance


@jax.custom_jvp
def _quadratic_form(symmetric: Float[Numbers, "n n"], v: Float[Numbers, "... n"]) -> Numbers:
    return (v * (v @ symmetric)).sum(axis=-1)


@partial(_quadratic_form.defjvp, symbolic_zeros=True)
def _quadratic_form_jvp(primals: PyTree, tangents: PyTree) -> PyTree:
    """Use the symmetry, so that value and gradient share one product."""
    (symmetric, v), (d_symmetric, d_v) = primals, tangents
    product = v @ symmetric
    change = 0.0 if isinstance(d_v, SymbolicZero) else 2 * (product * d_v).sum(axis=-1)
    if not isinstance(d_symmetric, SymbolicZero):
        change += (v * (v @ d_symmetric)).sum(axis=-1)
    return (v * product).sum(axis=-1), change


class Compressed(NamedTuple):
    """The likelihood, all biases but the linked ones, and the amplitudes of each of those."""

    likelihood: Likelihood
    biases: GivenTheory
    linked: Float[np.ndarray, "piece amplitude"]


def compress(
    observables: Observables,
    errors: Errors,
    sources: Sources,
    xf: Float[np.ndarray, "draw parton x"],
    alpha_s: Float[np.ndarray, "draw"],
) -> Compressed:
    """Return the likelihood for theories like the draws `xf` and `alpha_s`.

    At the first draw its value is exact, and for linear points its gradient.
    """
    uncertain, free, table = sources.uncertain, ~sources.linked, observables.table
    variance = 1 + np.mean(sources.error_on_error[uncertain] ** 2) if uncertain.any() else 1.0
    widths = np.where(uncertain, np.sqrt(variance), 1.0) * free
    whiten = errors.with_widths(widths).whiten
    nodes, points = table.values.shape[:2]
    weights, flat = coupling_weights(table.alpha_s, alpha_s), xf.reshape(len(xf), -1)
    data, shifts = whiten(observables.data.value), whiten(errors.shift(np.eye(len(free))).T)

    full = Theory.of(observables, xf, _PRECISION)
    units, others = whiten(np.asarray(full.carry).T), np.empty((len(xf), 0))
    if full.composites:
        others = np.asarray(full.composites.values(flat, weights))
    whitened = np.array([whiten(values) for values in table.values.reshape(nodes, points, -1)])
    pulls = data - weights[0] @ (whitened @ flat[0]) - units @ others[0]

    # The shapes of xf that matter at any α_s, as directions among the predictions at all nodes.
    frame, triangle = np.linalg.qr(whitened.reshape(nodes * points, -1))
    slope = np.outer(weights[0], pulls).ravel() @ frame
    shapes = _span(flat @ triangle.T / np.sqrt(nodes), slope[:, None])
    modes = shapes.T @ triangle
    by_node = np.hstack([*(frame @ shapes).reshape(nodes, points, -1)])
    features = (weights[:, :, None] * (flat @ modes.T)[:, None]).reshape(len(xf), -1)

    # The directions among the points in which those shapes, α_s and linked biases move the theory.
    draws = features @ by_node.T + others @ units.T
    directions = _span(draws, np.column_stack([pulls, shifts[:, ~free]]))

    gain = (widths**2 * shifts)[:, free].T
    seen = errors.correlated[:, free]
    precision = seen.T @ seen + np.diag(widths[free] ** -2.0)
    biases = GivenTheory(gain @ data, -gain @ directions, precision)
    sampled = biases.marginal(uncertain[free])
    theory = Theory(
        table.alpha_s, modes, directions.T @ by_node, full.composites, units.T @ directions
    )
    likelihood = Likelihood(
        theory=theory,
        data=data @ directions,
        rest=float(np.sum((data - directions @ (data @ directions)) ** 2)),
        log_norm=errors.with_widths(sources.normal).log_norm,
        variance=float(variance),
        biases=sampled,
        blocks=_diagonal_blocks(sampled.precision),
    )
    return Compressed(likelihood, biases, shifts[:, ~free].T @ directions)


def _diagonal_blocks(matrix: np.ndarray, least: int = 64) -> tuple[np.ndarray, ...]:
    """Cut a symmetric matrix into blocks of at `least` that size, wherever nothing is lost."""
    ends = [0]
    for end in range(least, len(matrix) - least + 1):
        if end - ends[-1] >= least and not matrix[ends[-1] : end, end:].any():
            ends.append(end)
    return tuple(matrix[a:b, a:b] for a, b in itertools.pairwise([*ends, len(matrix)]))


def _span(draws: np.ndarray, exactly: np.ndarray) -> np.ndarray:
    """Return orthonormal columns that span the first draw, `exactly`, and the draws' spread."""
    changes = draws[1:] - draws[0]
    # A few draws are absurd, as the sum rules can blow up; they count as much as a typical one.
    sizes = np.linalg.norm(changes, axis=1, keepdims=True) + 1e-300
    changes *= np.minimum(1.0, np.median(sizes) / sizes) / np.sqrt(len(changes))
    variances, mixtures = np.linalg.eigh(changes @ changes.T)
    # A multiple of 8, so that like fits share their compiled code.
    size = 8 * -(-(np.sum(variances > _TOLERANCE**2) + 1 + exactly.shape[1]) // 8)
    vectors = changes.T @ mixtures[:, : -size - 1 : -1]
    return np.linalg.qr(np.column_stack([draws[0], exactly, vectors])[:, :size]).Q
