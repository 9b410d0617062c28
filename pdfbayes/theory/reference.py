"""The distributions for which scale variations and the shares of F₂ and F_L are evaluated.

They are HERAPDF2.0's at NNLO (H1 and ZEUS, arXiv:1506.06042), as xFitter's example fit stores them.
"""

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.special import beta

ALPHA_S = 0.118
_STRANGE_FRACTION = 0.4

# Each distribution is a sum of terms A x^B (1-x)^C, with a row (A, B, C) for each.
_U_VALENCE = np.array([[1, 0.810476, 4.823512], [9.921366, 2.810476, 4.823512]])
_D_VALENCE = np.array([[1, 1.029995, 4.846279]])
_UP_SEA = np.array([[1, -0.1273, 7.059694], [1.548098, 0.8727, 7.059694]])
_DOWN_SEA = np.array([[1, -0.1273, 9.586246]])
_SEA_SIZE = 0.26883
_GLUON = np.array([[1, -0.061953, 5.562367]])
_NEGATIVE_GLUON = np.array([[-0.166092, -0.3831, 25]])


def _moment(terms: np.ndarray, n: int) -> float:
    """Return the number of partons for `n` = 0, and their momentum for 1."""
    return float(terms[:, 0] @ beta(terms[:, 1] + n, terms[:, 2] + 1))


def input_partons(x: ArrayLike) -> Float[np.ndarray, "input_parton *x"]:
    """Return xf at the input scale."""
    column = np.minimum(x, 1.0)[..., None]

    def shape(terms: np.ndarray) -> np.ndarray:
        return (column ** terms[:, 1] * (1 - column) ** terms[:, 2]) @ terms[:, 0]

    a_u, a_d = 2 / _moment(_U_VALENCE, 0), 1 / _moment(_D_VALENCE, 0)
    a_light = (1 - _STRANGE_FRACTION) * _SEA_SIZE
    others = [(a_u, _U_VALENCE), (a_d, _D_VALENCE), (1, _NEGATIVE_GLUON)]
    others += [(2 * a_light, _UP_SEA), (2 * _SEA_SIZE, _DOWN_SEA)]
    a_g = (1 - sum(a * _moment(terms, 1) for a, terms in others)) / _moment(_GLUON, 1)
    g = a_g * shape(_GLUON) + shape(_NEGATIVE_GLUON)
    ubar, dbar = a_light * shape(_UP_SEA), a_light * shape(_DOWN_SEA)
    u, d = a_u * shape(_U_VALENCE) + ubar, a_d * shape(_D_VALENCE) + dbar
    s = _STRANGE_FRACTION * _SEA_SIZE * shape(_DOWN_SEA)
    return np.array([g, u, ubar, d, dbar, s, s])
