"""The prior of the systematic sources' biases, and the coordinates in which to sample them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints

from pdfbayes.engine.target.coordinates import Coordinates, SampledIn
from pdfbayes.stats.peak_widening import PeakWidening
from pdfbayes.stats.scale_mixture import BiasPrior


class UncertainErrors(Distribution):
    """Independent biases b ~ N(0, s²), with each s ~ Gamma(mean 1, sd σ_s) integrated out."""

    support = constraints.real_vector
    pytree_data_fields = ("error_on_error", "table")

    def __init__(self, error_on_error: Any, table: BiasPrior) -> None:
        self.error_on_error, self.table = error_on_error, table
        super().__init__(event_shape=jnp.shape(error_on_error))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        """Draw biases."""
        shape, (scale_key, bias_key) = self.shape(sample_shape), jax.random.split(key)
        variance = jnp.maximum(self.error_on_error, 1e-5) ** 2
        scale = variance * jax.random.gamma(scale_key, 1 / variance, shape)
        return scale * jax.random.normal(bias_key, shape)

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        """Return the joint log density."""
        return self.table.log_prob(value).sum(axis=-1)


class Biases(NamedTuple):
    """Each source's σ_s, its tabulated prior, and the coordinate that widens that prior's peak."""

    error_on_error: Any
    table: BiasPrior
    widening: PeakWidening

    @classmethod
    def prepare(cls, error_on_error: np.ndarray, precision: np.ndarray) -> "Biases":
        """Set up for biases that would have this posterior `precision` under a normal prior."""
        # The less the data say about a bias, the more it keeps its prior's peak. Where they say
        # much, widening would bend their constraint. This choice affects only the speed.
        kept = np.diag(precision) ** -1 / np.mean(1 + error_on_error**2)
        table = BiasPrior.tabulate(error_on_error)
        widths = np.minimum(2.5 * error_on_error, 1.5) * np.sqrt(kept)
        return cls(error_on_error, table, PeakWidening.tabulate(table, widths))

    def prior(self, centre: jax.Array) -> Distribution:
        """Return the prior, to be sampled in z = y(b) - `centre`.

        Data tie the biases to the theory along a thin curved sheet. With `centre` the best bias
        for the theory at hand, z is nearly independent of the theory.
        """
        coordinates = Coordinates(
            lambda z: self.widening.bias(centre + z),
            lambda b: self.widening.coordinate(b) - centre,
            lambda z: jnp.sum(self.widening.log_slope(centre + z)),
        )
        return SampledIn(UncertainErrors(self.error_on_error, self.table), coordinates)
