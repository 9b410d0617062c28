"""Telling any NumPyro sampler which coordinates to move a parameter in.

NumPyro samples a site through the bijection that belongs to its support. Choosing that bijection
leaves the site's prior, its value and its mode as they are, which a reparametrisation would not.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from numpyro.distributions import Distribution, biject_to, constraints
from numpyro.distributions.transforms import Transform

Map = Callable[[jax.Array], jax.Array]


class Coordinates(Transform):
    """A bijection from a vector of coordinates to a vector of values.

    `log_jacobian` is the logarithm of the determinant of `values`, as a function of coordinates.
    """

    domain = codomain = constraints.real_vector

    def __init__(self, values: Map, coordinates: Map, log_jacobian: Map) -> None:
        self.maps = values, coordinates, log_jacobian

    def __call__(self, x: jax.Array) -> jax.Array:
        """Return the values at the coordinates `x`."""
        return self.maps[0](x)

    def _inverse(self, y: jax.Array) -> jax.Array:
        return self.maps[1](y)

    def log_abs_det_jacobian(
        self, x: jax.Array, y: jax.Array, intermediates: object = None
    ) -> jax.Array:
        """Return the logarithm of the change in volume at the coordinates `x`."""
        return self.maps[2](x)

    def tree_flatten(self) -> tuple[object, object]:
        """Describe the transform to JAX; it has no arrays of its own."""
        return (), ((), {"maps": self.maps})


class SampledIn(Distribution):
    """The distribution `prior`, which samplers explore in the given `coordinates`."""

    pytree_data_fields = ("prior", "coordinates")

    def __init__(self, prior: Distribution, coordinates: Transform) -> None:
        self.prior, self.coordinates = prior, coordinates
        super().__init__(prior.batch_shape, prior.event_shape)

    @property
    def support(self) -> constraints.Constraint:
        """The prior's support, marked with the coordinates."""
        return _Image(self.coordinates)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        """Draw from the prior."""
        return self.prior.sample(key, sample_shape)

    def log_prob(self, value: jax.Array, intermediates: object = None) -> jax.Array:
        """Return the prior's log density."""
        return self.prior.log_prob(value)


class _Image(constraints.Constraint):
    def __init__(self, coordinates: Transform) -> None:
        self.coordinates = coordinates

    @property
    def event_dim(self) -> int:
        return self.coordinates.codomain.event_dim

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.coordinates.codomain(x)

    def feasible_like(self, prototype: jax.Array) -> jax.Array:
        return self.coordinates(jnp.zeros_like(prototype))

    def tree_flatten(self) -> tuple[object, object]:
        return (self.coordinates,), (("coordinates",), {})


biject_to.register(_Image, lambda image: image.coordinates)
