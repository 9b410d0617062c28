"""The forms of HERAPDF2.0 (arXiv:1506.06042) and CTEQ6 (Pumplin et al., hep-ph/0201195)."""

import jax
import jax.numpy as jnp
import numpy as np

from pdfbayes.engine.target.coordinates import Coordinates
from pdfbayes.models.pdf.forms import base
from pdfbayes.models.pdf.forms.base import EXPONENTS, STRANGE_FRACTION, Form, Modulation
from pdfbayes.models.pdf.priors import Prior
from pdfbayes.physics.sum_rules import FLAVOURS

# The bounds on E and D keep u_v and Ū positive. That on A' keeps the gluon's second term negative,
# as in the published fit.
_HERAPDF_PRIORS = {
    "B_g": Prior(0.0, 0.5, above=-1),
    "C_g": Prior(7.0, 5.0, above=0),
    "A'_g": Prior(0.25, 0.2, above=0),
    "B'_g": Prior(-0.3, 0.2, above=-1),
    "B_uv": Prior(0.9, 0.5, above=0),
    "C_uv": Prior(5.0, 4.0, above=0),
    "E_uv": Prior(10.0, 10.0, above=-1),
    "B_dv": Prior(0.9, 0.5, above=0),
    "C_dv": Prior(6.0, 4.0, above=0),
    "C_Ubar": Prior(9.0, 6.0, above=0),
    "D_Ubar": Prior(4.0, 6.0, above=-1),
    "A_Dbar": Prior(0.4, 0.4, above=0),
    "B_sea": Prior(0.0, 0.5, above=-1),
    "C_Dbar": Prior(9.0, 6.0, above=0),
}
_A, _B, _C, _D = map([*_HERAPDF_PRIORS].index, ("A'_g", "B'_g", "C_Ubar", "D_Ubar"))


def _valleys(z: jax.Array) -> jax.Array:
    """Return how ln A' and ln C_Ū follow B' and D when xg(0.001) and xŪ(0.1) stay as they are."""
    a = -jnp.exp(z[_B]) * np.log(1e-3)
    c = jnp.log(6.7 - jnp.log1p(0.1 * jnp.expm1(z[_D])) / np.log(0.9))
    unit = np.eye(len(_HERAPDF_PRIORS))
    return a * unit[_A] + c * unit[_C]


def _herapdf_terms(
    parameters: jax.Array, x: np.ndarray, modulation: Modulation
) -> tuple[jax.Array, jax.Array]:
    b_g, c_g, a_neg, b_neg, b_u, c_u, e_u, b_d, c_d, c_ubar, d_ubar, a, b, c_dbar = parameters
    low = jnp.stack([b_g, b_u, b_d, b, b, b_neg])
    high = jnp.stack([c_g, c_u, c_d, c_ubar, c_dbar, 25.0])
    g, uv, dv, ubar, dbar, negative = base.power_laws(low, high, x)
    ubar *= (1 - STRANGE_FRACTION) * (1 + d_ubar * x)
    zero = np.zeros_like(x)
    fixed = jnp.stack([-a_neg * negative, zero, zero, a * ubar, a * dbar])
    scaled = jnp.stack([g, uv * (1 + e_u * x**2), dv, zero, zero])
    factor = modulation(x)
    return fixed * factor, scaled * factor


HERAPDF = Form(
    "xg = A x^B (1-x)^C - A' x^B' (1-x)^25, xuv = A x^B (1-x)^C (1 + E x²), "
    "xdv = A x^B (1-x)^C, xŪ = A x^B (1-x)^C (1 + D x), xD̄ = A x^B (1-x)^C, "
    "with ū = d̄ as x → 0.",
    _HERAPDF_PRIORS,
    _herapdf_terms,
    acceptance=0.97,
    shear=Coordinates(lambda z: z + _valleys(z), lambda z: z - _valleys(z), lambda z: 0 * z[0]),
)


_CTEQ_PRIORS = {
    **EXPONENTS,
    "B_g": Prior(0.2, 0.3, above=-1),  # this gluon cannot turn negative, and may have to vanish
    **{f"D_{name}": Prior(0.0, 2.0) for name in FLAVOURS},
    **{f"E_{name}": Prior(3.0, 0.5) for name in FLAVOURS},
    **{f"F_{name}": Prior(0.0, 1.0) for name in FLAVOURS},
    "A_Dbar": Prior(0.4, 0.4, above=0),
}


def _cteq_terms(p: jax.Array, x: np.ndarray, modulation: Modulation) -> tuple[jax.Array, jax.Array]:
    d, e, f = p[9:24].reshape(3, len(FLAVOURS), 1)
    shapes = base.power_laws(p[np.array([0, 1, 2, 3, 3])], p[4:9], x)
    shapes *= jnp.exp(d * x + f * jnp.log1p(jnp.exp(e) * x)) * modulation(x)
    sizes = np.array([1, 1, 1, 0, 0]) + p[24] * np.array([0, 0, 0, 1 - STRANGE_FRACTION, 1])
    return base.by_sum_rule(sizes[:, None] * shapes)


CTEQ = Form(
    "xf = A x^B (1-x)^C exp(D x) (1 + exp(E) x)^F, as CTEQ used, with ū = d̄ as x → 0.",
    _CTEQ_PRIORS,
    _cteq_terms,
    acceptance=0.95,
)
