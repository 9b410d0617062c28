"""A Poisson distribution for real spectra: fractional counts, empty bins and rates that reach 0."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from numpyro.distributions import Poisson, constraints
from scipy.special import gammaincinv

_TINY = 1e-150
_FLOOR = 1e-40  # events; so few that even a fraction of a count rules a negative rate out


class Counts(Poisson):
    """The Poisson density, continued to the fractional counts of Asimov data."""

    support = constraints.nonnegative

    def __init__(self, rate: Any) -> None:
        super().__init__(rate, validate_args=False)

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        """Return the log density, whose gradient is finite at a rate of 0 too."""
        inside = value * jnp.log(self.rate + _TINY) - self.rate
        return inside - jnp.where(value >= 0, gammaln(value + 1.0), jnp.inf)


def positive(rate: jax.Array) -> jax.Array:
    """Return `rate`, or where it is not positive a tiny one that still rises with it."""
    return jnp.where(rate > _FLOOR, rate, _FLOOR / (2 - jnp.minimum(rate, _FLOOR) / _FLOOR))


def poisson_errors(counts: np.ndarray) -> np.ndarray:
    """Return the lengths below and above counts of Garwood's 68% intervals, for error bars."""
    low = np.nan_to_num(gammaincinv(counts, 0.15865))
    return np.array([(counts - low).clip(0), gammaincinv(counts + 1, 0.84135) - counts])
