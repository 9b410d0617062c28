"""The number and momentum sum rules, solved for the normalisations that they fix."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import expit

# Valence quarks, and ū + c̄ and d̄ + s̄ below the charm threshold.
FLAVOURS = ("g", "uv", "dv", "Ubar", "Dbar")
Shapes = Float[Array, "flavour node"]

# A tanh-sinh rule for ∫ xf dx/x. It integrates x^a (1-x)^c to 1e-11 for a from 0.2 to 4 and c from
# 1 to 25, so that the sum rules hold for any form without a formula for its integrals.
_T = np.linspace(-4.914, 2.684, 48)
_LOGIT = -0.53 + 1.81 * np.sinh(_T)
NODES = expit(_LOGIT)
_NUMBER = (_T[1] - _T[0]) * 1.81 * np.cosh(_T) * expit(-_LOGIT)
_WEIGHTS = np.column_stack([_NUMBER, _NUMBER * NODES])


def normalisations(fixed: Shapes, scaled: Shapes) -> Float[Array, "flavour"]:
    """Return the N of each flavour for which xf = `fixed` + N `scaled` obeys the sum rules.

    They are ∫ u_v dx = 2, ∫ d_v dx = 1 and Σ ∫ xf dx = 1. N is 0 for the sea, which none fixes.
    """
    (number, momentum), (unit_number, unit_momentum) = (fixed @ _WEIGHTS).T, (scaled @ _WEIGHTS).T
    valence = (np.array([2.0, 1.0]) - number[1:3]) / unit_number[1:3]
    # Each sea antiquark comes with a quark.
    carried = momentum @ np.array([1.0, 1.0, 1.0, 2.0, 2.0]) + valence @ unit_momentum[1:3]
    gluon = (1 - carried) / unit_momentum[:1]
    return jnp.concatenate([gluon, valence, jnp.zeros(2)])


def divergent(xf: Float[np.ndarray, "flavour node"]) -> list[str]:
    """Return the flavours of `xf` whose integrals do not converge."""
    parts = abs(xf) * _WEIGHTS.T[[1, 0, 0, 1, 1]]
    good = parts[:, [0, -1]].sum(axis=1) <= 1e-4 * parts.sum(axis=1)
    return [
        name for name, ok in zip(FLAVOURS, good & np.isfinite(xf).all(1), strict=True) if not ok
    ]
