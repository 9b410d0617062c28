"""The bias of a systematic source whose quoted error is itself uncertain.

In units of the quoted error, b ~ N(0, s²) with s ~ Gamma(shape = rate = 1/σ_s²), which has mean 1
and standard deviation σ_s, the error on the error (G. Cowan, DIS 2006). Sampling b and s together
makes a funnel, so s is integrated out for the sampler and drawn afterwards given b.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

_NEGLIGIBLE = 1e-5

# The spline's knots are evenly spaced in √|b|, in which the density's cusp at zero is smooth.
_KNOTS = 1024
_SPACING = 16.0 / _KNOTS
_SMALLEST_BIAS = 1e-5


class BiasPrior(NamedTuple):
    """The density of each source's bias with its scale integrated out, as cubic splines."""

    coefficients: Float[np.ndarray, "spline*interval 4"]  # highest power first
    offsets: Int[np.ndarray, "source"]  # where each source's spline starts

    @classmethod
    def tabulate(cls, error_on_error: ArrayLike) -> "BiasPrior":
        """Tabulate the prior for each source's σ_s; 0 gives the unit normal."""
        distinct, which = np.unique(error_on_error, return_inverse=True)
        knots = _SPACING * np.arange(_KNOTS + 1)
        bias = np.maximum(knots**2, _SMALLEST_BIAS)
        splines = [CubicSpline(knots, _log_marginal(bias, sigma)).c.T for sigma in distinct]
        return cls(np.concatenate(splines), which * _KNOTS)

    def log_prob(self, bias: jax.Array) -> jax.Array:
        """Return the log density of each source's `bias`."""
        root = jnp.sqrt(jnp.sqrt(bias**2 + 1e-30))
        interval = jnp.minimum(root / _SPACING, _KNOTS - 1).astype(int)
        t = root - interval * _SPACING
        c = jnp.asarray(self.coefficients).at[self.offsets + interval].get(mode="clip")
        # Past the last knot, 256 errors out, go on in a straight line.
        within = jnp.minimum(t, _SPACING)
        return ((c[..., 0] * within + c[..., 1]) * within + c[..., 2]) * t + c[..., 3]


def _log_marginal(bias: np.ndarray, sigma: float) -> np.ndarray:
    """Integrate N(b | 0, s²) Gamma(s) over v = ln s with the trapezoidal rule."""
    if sigma < _NEGLIGIBLE:
        return -(bias**2 + np.log(2 * np.pi)) / 2
    shape = sigma**-2
    peak, width = _conditional_peak(bias, shape)
    nodes = np.linspace(-1, 1, 401)
    reach = np.minimum(30 * width, 16.0)
    integrand = _log_joint(peak[:, None] + reach[:, None] * nodes, bias[:, None], shape)
    # The Gamma's own normalisation cancels badly for small σ_s, so it gets the same rule.
    prior_v = 30 * sigma * nodes
    norm = logsumexp(shape * (prior_v - np.expm1(prior_v))) + np.log(30 * sigma)
    return logsumexp(integrand, axis=1) + np.log(reach) - norm - np.log(2 * np.pi) / 2


def _log_joint(v: np.ndarray, bias: np.ndarray, shape: float) -> np.ndarray:
    """Return the log density of v = ln s given b, up to a constant; it is concave."""
    return shape * (v - np.expm1(v)) - v - bias**2 * np.exp(-2 * v) / 2


def _slope(s: np.ndarray, bias: np.ndarray, shape: float) -> np.ndarray:
    return shape * (1 - s) - 1 + (bias / s) ** 2


def _conditional_peak(bias: np.ndarray, shape: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the mode of ln s given b, and the width from the curvature there."""
    # The mode solves shape s³ - (shape - 1) s² = b². Newton's method from above is monotone.
    linear, constant = 1 - 1 / shape, bias**2 / shape
    s = linear + np.cbrt(constant)
    for _ in range(6):
        s = s - (s * s * (s - linear) - constant) / (s * (3 * s - 2 * linear))
    return np.log(s), (shape * s + 2 * (bias / s) ** 2) ** -0.5


def draw_scales(
    bias: np.ndarray, error_on_error: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw each scale factor exactly, given `bias` of shape (..., source)."""
    scales = np.ones(bias.shape)
    for source in np.flatnonzero(error_on_error >= _NEGLIGIBLE):
        size = np.maximum(abs(bias[..., source]), _SMALLEST_BIAS)
        drawn = _draw_log_scale(size.ravel(), error_on_error[source] ** -2, rng)
        scales[..., source] = np.exp(drawn).reshape(size.shape)
    return scales


def _draw_log_scale(bias: np.ndarray, shape: float, rng: np.random.Generator) -> np.ndarray:
    """Draw by rejection under two tangents, which lie above a concave log density."""
    peak, width = _conditional_peak(bias, shape)
    ends = peak + np.minimum(width, 1.5) * np.array([[-1.0], [1.0]])
    heights, slopes = _log_joint(ends, bias, shape), _slope(np.exp(ends), bias, shape)
    intercepts = heights - slopes * ends
    apex = (intercepts[1] - intercepts[0]) / (slopes[0] - slopes[1])
    top = intercepts[0] + slopes[0] * apex
    left_share = slopes[1] / (slopes[1] - slopes[0])
    result, pending = np.empty(len(bias)), np.arange(len(bias))
    while pending.size:
        side = (rng.random(pending.size) > left_share[pending]).astype(int)
        drop, slack = rng.standard_exponential((2, pending.size))
        v = (apex[pending] - drop / slopes[side, pending]).clip(-100, 100)
        result[pending] = v
        pending = pending[_log_joint(v, bias[pending], shape) < top[pending] - drop - slack]
    return result
