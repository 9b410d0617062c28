"""Forms x^B (1-x)^C P(x) whose parameters are values of xf, which determine the polynomial P.

Data fix xf itself at the x where they are precise, so in these parameters the posterior is nearly
normal. In polynomial coefficients it is a thin curved sheet. For the same reason the sea's
parameters are the sum that the photon sees, and the difference that it does not.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pdfbayes.engine.target.coordinates import Coordinates
from pdfbayes.models.pdf.forms.base import EXPONENTS, STRANGE_FRACTION, Form, Modulation
from pdfbayes.models.pdf.forms.residual import by_flavour
from pdfbayes.models.pdf.priors import Prior
from pdfbayes.physics.sum_rules import FLAVOURS
from pdfbayes.physics.xgrid import lagrange_weights

_TIED_BELOW = 0.01  # the x below which d̄ - ū falls as √x, as data cannot see it
_KNEE = 0.3  # the fraction of its prior mean below which a positive value is sampled in its log


class _Shape(NamedTuple):
    """A polynomial in `variable`, times x^B (1-x)^C.

    Where the polynomial can do all that the exponents would, they only curve the posterior and
    split it into modes. So above x = `edge` the power of x is fixed at `low`, and the power of 1-x
    is fixed at `high` until x^`onset` nears 1. B and C then set the extrapolation alone, and their
    priors can be wide.
    """

    variable: Callable[[np.ndarray], np.ndarray]
    nodes: tuple[float, ...]
    low: float = 0.0
    edge: float = np.inf
    high: float = 0.0
    onset: float = 1.0

    def basis(self, x: np.ndarray) -> np.ndarray:
        return lagrange_weights(self.variable(np.array(self.nodes)), self.variable(x)).T

    def logarithms(self, x: np.ndarray) -> np.ndarray:
        """Return the terms of the envelope's logarithm that 1, B and C multiply."""
        inside, beyond = np.log1p(x / self.edge), np.log1p(-(x**self.onset))
        fixed = self.low * inside + self.high * (np.log1p(-x) - beyond)
        return np.array([fixed, np.log(x) - inside, beyond])


def _form(
    formula: str,
    exponents: dict[str, Prior],
    polynomials: tuple[_Shape, _Shape, _Shape, _Shape],
    acceptance: float,
) -> Form:
    """Return the form with these `polynomials` for g, u_v, d_v and the sea."""
    g, uv, dv, sea = (polynomial.nodes for polynomial in polynomials)
    # Rows 0 to 4 are the flavours' values at their nodes; 5 and 6 stand in for the sea's.
    # The sum rules set the nodes that carry the most momentum, or the most valence quarks.
    ruled = [sum(x < below for x in nodes) for nodes, below in ((g, 0.1), (uv, 0.01), (dv, 0.01))]
    rows = []
    for row, (nodes, at) in enumerate(zip((g, uv, dv), ruled, strict=True)):
        rows += [(FLAVOURS[row], row, nodes[:at], 0), (FLAVOURS[row], row, nodes[at + 1 :], at + 1)]
    tied = sum(x < _TIED_BELOW for x in sea)
    rows += [("sea", 5, sea[:-1], 0), ("(dbar-ubar)", 6, sea[tied:-1], tied)]
    rows += [("Ubar", 3, sea[-1:], len(sea) - 1), ("Dbar", 4, sea[-1:], len(sea) - 1)]
    places = {
        f"x{name}({x})": (row, first + i, _node_prior(name, x))
        for name, row, nodes, first in rows
        for i, x in enumerate(nodes)
    }
    priors = {**exponents, "f_s": Prior(STRANGE_FRACTION, 0.1)}
    priors |= {name: prior for name, (*_, prior) in places.items()}

    each = (*polynomials, polynomials[-1])
    most = max(len(polynomial.nodes) for polynomial in each)
    node_x = np.array([np.resize(polynomial.nodes, most) for polynomial in each])
    pick, free = np.zeros((7, most, len(priors))), np.zeros((5, most, 1))
    for name, (row, column, _) in places.items():
        pick[row, column, [*priors].index(name)] = 1
    pick[6, :tied] = np.outer(np.sqrt(np.array(sea[:tied]) / sea[tied]), pick[6, tied])
    free[range(3), ruled] = 1

    def terms(p: jax.Array, x: np.ndarray, modulation: Modulation) -> tuple[jax.Array, jax.Array]:
        low, high, light = p[np.array([0, 1, 2, 3, 3])], p[4:9], 1 - p[9]

        def envelope_at(x: np.ndarray) -> jax.Array:
            rows = zip(each, np.broadcast_to(x, (len(each), x.shape[-1])), strict=True)
            fixed, small, large = np.stack([shape.logarithms(row) for shape, row in rows], axis=1)
            return jnp.exp(fixed + low[:, None] * small + high[:, None] * large) * modulation(x)

        values = pick @ p
        dbar = (values[5] + values[6]) / (light + 0.25)
        values = values[:5] + np.outer([0, 0, 0, 1, 0], np.ones(most)) * (light * dbar - values[6])
        values += np.outer([0, 0, 0, 0, 1], np.ones(most)) * dbar
        heights = values / envelope_at(node_x)
        basis = np.array([np.pad(f.basis(x), [(0, most - len(f.nodes)), (0, 0)]) for f in each])
        envelope = envelope_at(x)
        return envelope * by_flavour(heights, basis), envelope * (free * basis).sum(axis=1)

    formula += (
        " The parameters are values of xf, which determine the polynomial; xsea = xŪ + xD̄/4, and "
        "s = s̄ = f_s D̄."
    )
    knees = np.array([_KNEE * prior.mean * (prior.above == 0) for prior in priors.values()])
    return Form(formula, priors, terms, acceptance, _nearly_linear(knees))


def _node_prior(name: str, x: float) -> Prior:
    """Return a prior that is wide, but positive for the outer nodes where xf is small."""
    if name == "(dbar-ubar)":
        # It vanishes about as √x, like a valence quark, and is some five times smaller than this.
        return Prior(0.0, round(0.5 * np.sqrt(x), 3))
    if name == "g":
        return Prior(0.0, 5.0) if x < 0.1 else Prior(0.15, 0.15, above=0)
    if name in ("Ubar", "Dbar") or (name == "uv" and x < 0.01):
        return Prior(0.04, 0.03, above=0)
    return Prior(0.0, 2.0 if name == "sea" else 1.0)


def _nearly_linear(knees: np.ndarray) -> Coordinates:
    """Return coordinates for the logarithms of positive values, linear above their `knees`.

    Data constrain sums of the values, which in their logarithms would be curved valleys.
    """
    positive, knees = knees > 0, np.where(knees > 0, knees, 1.0)

    def logarithm(z: jax.Array) -> jax.Array:
        return jnp.log(knees * jax.nn.softplus(z * positive))

    return Coordinates(
        lambda z: jnp.where(positive, logarithm(z), z),
        lambda v: jnp.where(positive, jnp.log(jnp.expm1(jnp.exp(v * positive) / knees)), v),
        lambda z: jnp.sum(
            positive * (jax.nn.log_sigmoid(z * positive) + np.log(knees) - logarithm(z))
        ),
    )


def _levelled(
    nodes: tuple[float, ...], power: float, span: tuple[float, float], **envelope: float
) -> _Shape:
    """Return a shape whose variable goes as x^power over `span`, and levels off outside.

    Its polynomial keeps the sign that it has at its outer nodes, where one in x would swing.
    """
    edge, scale = span
    return _Shape(lambda x: (-np.expm1(-(x + edge) / scale)) ** power, nodes, edge=edge, **envelope)


NODAL = _form(
    "xf = E(x) P(x). The envelope E goes as x^B for x → 0 and as (1-x)^C for x → 1, and is nearly "
    "fixed where data are precise. The polynomial P is in √x for the valence quarks and in x^¼ "
    "otherwise, and levels off beyond its nodes.",
    EXPONENTS
    | {"B_uv": Prior(0.7, 0.15, above=0), "C_g": Prior(6.0, 2.0, above=0)}
    | dict.fromkeys(("C_Ubar", "C_Dbar"), Prior(8.0, 3.0, above=0)),
    (
        _levelled((1e-4, 1e-3, 0.01, 0.05, 0.15, 0.4), 0.25, (3e-5, 0.15), low=0, high=6, onset=3),
        _levelled((1e-3, 0.01, 0.06, 0.18, 0.38, 0.62), 0.5, (2e-4, 1.0), low=0.7, high=4, onset=8),
        _levelled((0.01, 0.08, 0.25, 0.5), 0.5, (3e-3, 0.4), low=0.7, high=5, onset=4),
        _levelled(
            (1e-4, 6e-4, 3e-3, 0.015, 0.07, 0.25), 0.25, (3e-5, 0.07), low=-0.2, high=8, onset=1.5
        ),
    ),
    acceptance=0.85,
)

MRST = _form(
    "xf = a x^B (1-x)^C (1 + d √x + e x), as MRST used.",
    EXPONENTS,
    (
        _Shape(np.sqrt, (1e-3, 0.03, 0.25)),
        _Shape(np.sqrt, (0.01, 0.15, 0.45)),
        _Shape(np.sqrt, (0.01, 0.1, 0.35)),
        _Shape(np.sqrt, (1e-3, 0.03, 0.25)),
    ),
    acceptance=0.95,
)
