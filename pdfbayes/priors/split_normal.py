"""Two halves of Gaussians that meet at their common mode, for asymmetric errors."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr, ndtri
from jax.scipy.stats import norm
from numpy.typing import ArrayLike
from numpyro.distributions import Distribution

from pdfbayes.errors import InputError
from pdfbayes.priors.arguments import Floats, bounds, common_shape, is_traced, numbers, shown
from pdfbayes.priors.supports import between

# Further out than this many widths, a Gaussian's tail is below the range of floating point.
_REACH = 37.0


class SplitNormal(Distribution):
    """The density ∝ exp(-(x - mode)² / 2σ²), with σ = `minus` below the mode and `plus` above.

    It is continuous at the mode. Without truncation, [mode - minus, mode + plus] is the smallest
    68.27% interval; the mean and the median lie towards the wider side.

    Parameters
    ----------
    mode
        The most probable value before truncation.
    minus, plus
        The widths below and above the mode, both positive.
    low, high
        Where to truncate; by default nowhere.
    """

    pytree_data_fields = ("peak", "minus", "plus", "low", "high", "_support")
    pytree_aux_fields = ("is_whole",)

    def __init__(
        self,
        mode: ArrayLike,
        minus: ArrayLike,
        plus: ArrayLike,
        low: object = None,
        high: object = None,
    ) -> None:
        self.peak = numbers("mode", mode, np.isfinite, "finite")
        self.minus, self.plus = (
            numbers(name, width, lambda x: np.isfinite(x) & (x > 0), "a positive, finite width")
            for name, width in (("minus", minus), ("plus", plus))
        )
        self.is_whole = low is None and high is None
        self.low, self.high = bounds(low, high)
        shape = common_shape(
            mode=self.peak, minus=self.minus, plus=self.plus, low=self.low, high=self.high
        )
        if not is_traced(mode, minus, plus, low, high):
            gap = np.maximum(
                (self.low - self.peak) / self.plus, (self.peak - self.high) / self.minus
            )
            if np.any(gap > 30):
                raise InputError(
                    f"The range from 'low', {shown(self.low)}, to 'high', {shown(self.high)}, is "
                    f"more than 30 widths from 'mode', {shown(mode)}, and holds no probability."
                )
        self._support = between(self.low, self.high)
        super().__init__(shape)

    def log_prob(self, value: Floats, intermediates: object = None) -> Floats:
        """Return the normalised log density; it is NaN for a traced width that is not positive."""
        pull = (value - self.peak) / jnp.where(value < self.peak, self.minus, self.plus)
        whole = (self.minus + self.plus) / 2 if self.is_whole else self._moment(0, self.high)
        inside = norm.logpdf(pull) - jnp.log(whole)
        inside = jnp.where((self.minus > 0) & (self.plus > 0), inside, jnp.nan)
        return jnp.where((value < self.low) | (value > self.high), -jnp.inf, inside)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> Floats:
        """Draw by inverting the distribution function."""
        return self.icdf(jax.random.uniform(key, self.shape(sample_shape), minval=1e-17))

    def cdf(self, value: Floats) -> Floats:
        """Return the probability below `value`."""
        return self._moment(0, jnp.clip(value, self.low, self.high)) / self._moment(0, self.high)

    def icdf(self, q: Floats) -> Floats:
        """Return the value below which the probability is `q`."""
        total, left = self._moment(0, self.high), q < self.cdf(self.peak)
        # Each half is inverted from its own tail, where probabilities keep their precision.
        from_low = ndtr(self._pulls(self.low)[0]) + q * total / self.minus
        from_high = ndtr(self._pulls(self.high)[1]) + (1 - q) * total / self.plus
        pull = ndtri(jnp.where(left, from_low, from_high))
        value = self.peak + jnp.where(left, self.minus, -self.plus) * pull
        return jnp.clip(value, self.low, self.high)

    @property
    def mode(self) -> Floats:
        """The most probable value within the bounds."""
        return jnp.broadcast_to(jnp.clip(self.peak, self.low, self.high), self.batch_shape)

    @property
    def mean(self) -> Floats:
        """The mean, mode + √(2/π) (plus - minus) without truncation."""
        return self.peak + self._moment(1, self.high) / self._moment(0, self.high)

    @property
    def variance(self) -> Floats:
        """The variance, (1 - 2/π) (plus - minus)² + plus × minus without truncation."""
        total, first, second = (self._moment(order, self.high) for order in range(3))
        return second / total - (first / total) ** 2

    def _pulls(self, x: Floats) -> tuple[Floats, Floats]:
        """Return minus the number of widths by which `x` is below the mode, and above it."""
        step = x - self.peak
        below = jnp.clip(step, -_REACH * self.minus, 0.0) / self.minus
        return below, jnp.clip(-step, -_REACH * self.plus, 0.0) / self.plus

    def _moment(self, order: int, end: Floats) -> Floats:
        """Integrate (x - mode)^order φ(pull) over x from `low` to `end`."""

        def primitive(z: Floats) -> Floats:
            if order == 0:
                return ndtr(z)
            return -norm.pdf(z) if order == 1 else ndtr(z) - z * norm.pdf(z)

        (a, b), (c, d) = self._pulls(self.low), self._pulls(end)
        left = self.minus ** (order + 1) * (primitive(c) - primitive(a))
        return left + (-self.plus) ** (order + 1) * (primitive(d) - primitive(b))
