"""The distribution of a list of events, which gives an extended, unbinned likelihood."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Float
from numpyro.distributions import Distribution, constraints


class PoissonProcess(Distribution):
    """Rows of (partition, energy in keV), of which those with a partition of -1 are empty.

    `density` and `below` take partitions and energies, and give the expected events per keV and
    below that energy. A draw with more events than `rows` is all NaN.
    """

    support = constraints.real_matrix

    def __init__(
        self, expected: Float[Array, " partition"], density: Callable, below: Callable, rows: int
    ) -> None:
        self.expected, self.density, self.below = expected, density, below
        super().__init__(event_shape=(rows, 2))

    def log_prob(self, value: ArrayLike, intermediates: object = None) -> Array:
        """Return Σ_partitions [-expected - ln N! + Σ_events ln density]."""
        partition, energy = jnp.asarray(value).T
        k, used = partition.astype(int), partition >= 0
        counts = jnp.zeros(len(self.expected)).at[k].add(used * 1.0)
        terms = jnp.log(jnp.where(used, self.density(k, energy), 1.0))
        return terms.sum() - jnp.sum(self.expected + gammaln(counts + 1))

    def sample(self, key: Array | None, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw each partition's number of events, and their energies by bisection."""
        assert key is not None
        keys, rows = (
            jax.random.split(key, sample_shape[0] if sample_shape else 2),
            self.event_shape[0],
        )
        if sample_shape:
            return jax.vmap(lambda key: self.sample(key, sample_shape[1:]))(keys)
        ends = jnp.cumsum(jax.random.poisson(keys[0], self.expected))
        k, top = jnp.searchsorted(ends, jnp.arange(rows), side="right"), jnp.full(rows, 2.0**20)
        goal = jax.random.uniform(keys[1], (rows,)) * self.below(k, top)

        def halve(n: int, energy: Array) -> Array:
            return energy + jnp.where(self.below(k, energy) < goal, top, -top) * 0.5**n

        energy = jax.lax.fori_loop(2, 50, halve, top / 2)
        found = jnp.where(k < len(ends), jnp.array([k, energy]), jnp.array([[-1], [0]]))
        return jnp.where(ends[-1] <= rows, found.T, jnp.nan)
