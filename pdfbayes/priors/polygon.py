"""Densities that are linear within cells, with their exact distribution functions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from numpyro.distributions import Distribution, constraints

from pdfbayes.priors.arguments import Floats, Scalar, Vector, array_module


class Polygon(NamedTuple):
    """A normalised density that is linear in each cell. It may jump at edges, and be zero."""

    edges: Float[jax.Array | np.ndarray, "cell+1"]
    left: Vector  # the density at the cell's left end, times the cell's width
    right: Vector
    below: Vector  # the probability below each edge
    above: Vector  # not 1 - below, which would lose a thin upper tail to rounding

    @classmethod
    def through(cls, edges: Vector, left: Vector, right: Vector) -> "Polygon":
        """Normalise the density with the heights `left` and `right` at the ends of each cell."""
        xp = array_module(edges, left, right)
        left, right = left * xp.diff(edges), right * xp.diff(edges)
        mass, zero = (left + right) / 2, xp.zeros(1)
        below = xp.concatenate([zero, xp.cumsum(mass)])
        above = xp.concatenate([xp.cumsum(mass[::-1])[::-1], zero])
        return cls(edges, *(array / below[-1] for array in (left, right, below, above)))

    def log_density(self, x: Floats) -> Floats:
        """Return the log density at `x`."""
        _, _, height, width = self._place(x)
        empty = (height <= 0) | (x < self.edges[0]) | (x > self.edges[-1])
        return jnp.where(empty, -jnp.inf, jnp.log(jnp.where(empty, 1.0, height) / width))

    def tails(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the probabilities below and above `x`."""
        cell, along, height, _ = self._place(x)
        _, left, right, below, above = map(jnp.asarray, self)
        return (
            below[cell] + along * (left[cell] + height) / 2,
            above[cell + 1] + (1 - along) * (right[cell] + height) / 2,
        )

    def quantile(self, below: Floats, above: Floats) -> Floats:
        """Return the value with these probabilities on either side; the smaller one decides."""
        edges, left, right, from_left, from_right = map(jnp.asarray, self)
        rising, last = below <= above, len(left) - 1
        # Searching from the right skips the cells that hold nothing.
        up = jnp.searchsorted(from_left, below, "right") - 1
        down = last + 1 - jnp.searchsorted(from_right[::-1], above, "right")
        cell = jnp.clip(jnp.where(rising, up, down), 0, last)
        mass = jnp.where(rising, below - from_left[cell], above - from_right[cell + 1])
        total = left[cell] + right[cell]
        near = jnp.where(rising, left[cell], right[cell]) / total
        root = jnp.sqrt(jnp.maximum(near**2 + 2 * (1 - 2 * near) * mass / total, 1e-300))
        # The margin keeps rounding from moving a value into an empty neighbour.
        start, end = edges[cell], edges[cell + 1]
        step = 2 * mass / total / (near + root) * (end - start)
        inner = jnp.nextafter(*jax.lax.stop_gradient((end, start)))
        return jnp.clip(jnp.where(rising, start + step, end - step), start, inner)

    def moment(self, order: int, about: Scalar | float) -> Floats:
        """Return the mean of (x - `about`)^order; Simpson's rule is exact up to order 2."""
        a, b = self.edges[:-1] - about, self.edges[1:] - about
        middle = 2 * (self.left + self.right) * ((a + b) / 2) ** order
        return (self.left * a**order + middle + self.right * b**order).sum() / 6

    def _place(self, x: Floats) -> tuple[jax.Array, ...]:
        """Return the cell of `x`, how far along it is, density × width there, and the width."""
        edges, left, right = map(jnp.asarray, self[:3])
        x = jnp.where(x < edges[0], edges[0], jnp.where(x > edges[-1], edges[-1], x))
        cell = jnp.clip(jnp.searchsorted(edges, x, "right") - 1, 0, len(left) - 1)
        width = edges[cell + 1] - edges[cell]
        along = (x - edges[cell]) / width
        return cell, along, left[cell] + (right[cell] - left[cell]) * along, width


class Piecewise(Distribution):
    """The distribution of one number whose density is a `Polygon`."""

    pytree_data_fields: tuple[str, ...] = ("polygon", "low", "high", "_support")

    def __init__(
        self, polygon: Polygon, low: Scalar, high: Scalar, support: constraints.Constraint
    ) -> None:
        self.polygon, self.low, self.high, self._support = polygon, low, high, support
        super().__init__()

    def log_prob(self, value: Floats, intermediates: object = None) -> Floats:
        """Return the normalised log density."""
        return self.polygon.log_density(value)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> Floats:
        """Draw by inverting the distribution function."""
        return self.icdf(jax.random.uniform(key, sample_shape))

    def cdf(self, value: Floats) -> Floats:
        """Return the probability below `value`."""
        return self.polygon.tails(value)[0]

    def icdf(self, q: Floats) -> Floats:
        """Return the value below which the probability is `q`."""
        return self.polygon.quantile(q, 1 - q)

    @property
    def mean(self) -> Floats:
        """The mean."""
        return self.polygon.moment(1, 0.0)

    @property
    def variance(self) -> Floats:
        """The variance."""
        return self.polygon.moment(2, self.mean)
