"""The ranges of priors, and the coordinates in which samplers explore them."""

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to, constraints
from numpyro.distributions.transforms import Transform

from pdfbayes.priors.arguments import Floats, is_traced
from pdfbayes.priors.polygon import Polygon


def between(low: Floats | float, high: Floats | float) -> constraints.Constraint:
    """Return the support from `low` to `high`, as one of NumPyro's own where there is one."""
    if is_traced(low, high):
        return _Range(low, high)
    below, above = np.isfinite(low), np.isfinite(high)
    if below.any() != below.all() or above.any() != above.all():
        return _Range(low, high)
    if below.all():
        return constraints.interval(low, high) if above.all() else constraints.greater_than_eq(low)
    return constraints.less_than_eq(high) if above.all() else constraints.real


class _Range(constraints.interval):
    """An interval for each element, of which any end may be infinite."""

    def feasible_like(self, prototype: Floats) -> Floats:
        return biject_to(self)(jnp.zeros_like(prototype))


class _ToRange(Transform):
    """NumPyro's bijection for each element's kind of range: identity, exponential or logistic."""

    def __init__(self, support: _Range) -> None:
        self.support = support

    @property
    def codomain(self) -> constraints.Constraint:
        return self.support

    def _ends(self) -> tuple[jax.Array, ...]:
        """Return which ends are finite, and the ends with harmless stand-ins for the others."""
        low, high = self.support.lower_bound, self.support.upper_bound
        below, above = jnp.isfinite(low), jnp.isfinite(high)
        return below, above, jnp.where(below, low, 0.0), jnp.where(above, high, 0.0)

    def __call__(self, x: Floats) -> Floats:
        below, above, low, high = self._ends()
        step = jnp.exp(jnp.where(below ^ above, x, 0.0))
        inside = low + (high - low) * jax.nn.sigmoid(x)
        return jnp.select([below & above, below, above], [inside, low + step, high - step], x)

    def _inverse(self, y: Floats) -> Floats:
        below, above, low, high = self._ends()
        up, down = jnp.log(jnp.where(below, y - low, 1.0)), jnp.log(jnp.where(above, high - y, 1.0))
        return jnp.select([below & above, below, above], [up - down, up, down], y)

    def log_abs_det_jacobian(self, x: Floats, y: Floats, intermediates: object = None) -> Floats:
        below, above, low, high = self._ends()
        width = jnp.where(below & above, high - low, 1.0)
        inside = jnp.log(width) + jax.nn.log_sigmoid(x) + jax.nn.log_sigmoid(-x)
        return jnp.select([below & above, below | above], [inside, x], 0.0)

    def tree_flatten(self) -> tuple[tuple[object, ...], object]:
        return (self.support,), (("support",), {})


class FilledBins(_Range):
    """A histogram's range, which samplers explore in the logit of the distribution function.

    In that coordinate the prior has no steps, which would spoil the energy of a Hamiltonian path,
    and no empty bins for a chain to be trapped between.
    """

    def __init__(self, low: Floats, high: Floats, polygon: Polygon) -> None:
        super().__init__(low, high)
        self.polygon = polygon

    def tree_flatten(self) -> tuple[tuple[object, ...], object]:
        """Return the arrays and their names, for JAX."""
        fields = ("lower_bound", "upper_bound", "polygon")
        return tuple(getattr(self, field) for field in fields), (fields, {})


class _ToFilledBins(_ToRange):
    support: FilledBins

    def __call__(self, x: Floats) -> Floats:
        return self.support.polygon.quantile(jax.nn.sigmoid(x), jax.nn.sigmoid(-x))

    def _inverse(self, y: Floats) -> Floats:
        below, above = self.support.polygon.tails(y)
        return jnp.log(below) - jnp.log(above)

    def log_abs_det_jacobian(self, x: Floats, y: Floats, intermediates: object = None) -> Floats:
        return jax.nn.log_sigmoid(x) + jax.nn.log_sigmoid(-x) - self.support.polygon.log_density(y)


biject_to.register(_Range, _ToRange)
biject_to.register(FilledBins, _ToFilledBins)
