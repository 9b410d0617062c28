"""A source of error in a combination: its size, its correlation, and how far it is trusted."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints
from scipy.special import gammaln

from pdfbayes.stats.two_sided import TwoSided


class Doubt(NamedTuple):
    """The prior of a scale factor s on an error: s to the `power` is Gamma(`shape`, `rate`)."""

    power: Any
    shape: Any
    rate: Any

    @classmethod
    def gamma(cls, error_on_error: Any) -> "Doubt":
        """Give s the mean 1 and this standard deviation (Cowan, DIS 2006)."""
        return cls(1.0, error_on_error**-2, error_on_error**-2)

    @classmethod
    def inverse_gamma(cls, shape: float, rate: float) -> "Doubt":
        """Scale the precision by a Gamma variable (D'Agostini, hep-ex/9910036)."""
        return cls(-2.0, shape, rate)

    @classmethod
    def gamma_variance(cls, r: float) -> "Doubt":
        """Give the Student-t with ν = 1/(2r²) of the gamma variance model (EPJC 79, 133)."""
        return cls(-2.0, 0.25 / r**2, 0.25 / r**2)


class Scales(Distribution):
    """Independent scale factors, each with the prior that its entries of a `Doubt` describe."""

    support = constraints.independent(constraints.positive, 1)
    pytree_data_fields = ("doubt", "log_norm")

    def __init__(self, doubt: Doubt) -> None:
        self.doubt = doubt
        power, shape, rate = doubt
        self.log_norm = np.sum(shape * np.log(rate) - gammaln(shape) + np.log(abs(power)))
        super().__init__(event_shape=np.shape(shape))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        """Draw scale factors."""
        power, shape, rate = self.doubt
        return (jax.random.gamma(key, shape, self.shape(sample_shape)) / rate) ** (1 / power)

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        """Return the joint log density."""
        power, shape, rate = self.doubt
        raised = jnp.where(power > 0, value, value**-2)
        return jnp.sum((power * shape - 1) * jnp.log(value) - rate * raised, -1) + self.log_norm


class UncertainCorrelation(NamedTuple):
    """The prior of a correlation coefficient: Beta(`a`, `b`), stretched from `low` to `high`."""

    a: Any
    b: Any
    low: Any
    high: Any

    @property
    def mean(self) -> Any:
        """The prior's mean."""
        return self.low + (self.high - self.low) * self.a / (self.a + self.b)


@dataclass(frozen=True)
class Source(TwoSided):
    """One source of error; arrays have an entry for each measurement.

    Attributes
    ----------
    correlation
        One coefficient for all pairs of measurements, its prior, or a matrix.
    doubts
        The prior of each measurement's scale factor, or None where the error is exact.
    shared
        Whether all measurements have one scale factor.
    is_likelihood
        Whether unequal sides say where ln L falls by 1/2, as for a statistical error.
    """

    correlation: float | UncertainCorrelation | np.ndarray = 0.0
    doubts: tuple[Doubt | None, ...] | None = None
    shared: bool = False
    is_likelihood: bool = False

    @property
    def is_independent(self) -> bool:
        """Whether it correlates no measurements."""
        return isinstance(self.correlation, float) and self.correlation == 0

    @property
    def typical_correlation(self) -> float | np.ndarray:
        """The coefficient, its prior's mean, or the matrix."""
        given = self.correlation
        return given.mean if isinstance(given, UncertainCorrelation) else given

    def covariance(self) -> np.ndarray:
        """Return the matrix of the symmetrised errors."""
        matrix = np.outer(self.size, self.size) * self.typical_correlation
        np.fill_diagonal(matrix, self.size**2)
        return matrix
