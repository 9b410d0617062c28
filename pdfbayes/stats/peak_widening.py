"""A coordinate in which the sharp peak of a bias's prior is wide and smooth.

With an error on its error, a bias's density f(b) has a narrow peak at zero: from σ_s = 0.71 a cusp,
and at 1 a logarithmic pole. Samplers need tiny steps there. In the coordinate y with
dy/db = f(b) / f(√(b² + w²)) the density is f(√(b² + w²)), which is flat within about w of zero.
Far from zero, y is b plus a constant.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline

from pdfbayes.stats.scale_mixture import BiasPrior

_INTERVALS = 64


class PeakWidening(NamedTuple):
    """The map from y to b for each source.

    It is tabulated as b = y h(v), where h is a cubic spline in v = √|y| / (1 + √|y|).
    """

    prior: BiasPrior
    widths: Float[np.ndarray, "source"]  # w
    coefficients: Float[np.ndarray, "source*interval 4"]  # highest power first

    @classmethod
    def tabulate(cls, prior: BiasPrior, widths: np.ndarray) -> "PeakWidening":
        """Integrate dy/db for each source's w."""
        bias = _size(np.linspace(1e-3, 0.99, 3000))
        stretch = np.exp(-np.asarray(_log_slope(prior, widths, bias[:, None])))
        y = bias[0] * stretch[0] + cumulative_trapezoid(stretch, bias, axis=0, initial=0)
        knots = _size(np.linspace(0, 1, _INTERVALS + 1).clip(1e-3, 0.99))
        h = [np.interp(knots, column, bias / column) for column in y.T]
        return cls(prior, widths, CubicSpline(np.arange(len(knots)), h, axis=1).c.T.reshape(-1, 4))

    def bias(self, y: jax.Array) -> jax.Array:
        """Return b, for `y` of shape (source,)."""
        root = jnp.sqrt(jnp.sqrt(y**2 + 1e-30))
        place = _INTERVALS * root / (1 + root)
        interval = jnp.minimum(place, _INTERVALS - 1).astype(int)
        t, rows = place - interval, _INTERVALS * np.arange(len(y)) + interval
        c = jnp.asarray(self.coefficients).at[rows].get(mode="clip")
        return y * (((c[:, 0] * t + c[:, 1]) * t + c[:, 2]) * t + c[:, 3])

    def log_slope(self, y: jax.Array) -> jax.Array:
        """Return ln db/dy.

        It is the exact map's, not the spline's, so that it cancels the peak to the last digit.
        The spline's error then only displaces each draw of b, by about 1e-5.
        """
        return _log_slope(self.prior, self.widths, self.bias(y))

    def coordinate(self, bias: jax.Array) -> jax.Array:
        """Return y, by bisection."""

        def halve(step: jax.Array, y: jax.Array) -> jax.Array:
            return y + jnp.sign(bias - self.bias(y)) * 64 * abs(bias) * 0.5**step

        return jax.lax.fori_loop(0, 60, halve, jnp.zeros_like(bias))


def _size(v: np.ndarray) -> np.ndarray:
    return (v / (1 - v)) ** 2


@jax.jit
def _log_slope(prior: BiasPrior, widths: jax.Array, bias: jax.Array) -> jax.Array:
    return prior.log_prob(jnp.sqrt(bias**2 + widths**2 + 1e-300)) - prior.log_prob(bias)
