"""The joint prior of a workspace's constrained parameters, and the coordinates to sample it in."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints
from scipy.special import gammainc, gammaln, ndtr, xlogy

from pdfbayes.engine.target.coordinates import Coordinates, SampledIn
from pdfbayes.models.template.parameters import Parameter
from pdfbayes.stats.scale_mixture import BiasPrior

_TRIES = 64  # draws, of which the first within the bounds is taken
_UNBOUNDED = 200.0  # standard deviations


class Constraints(Distribution):
    """Normal and Gamma priors within bounds; normal ones may be correlated, or uncertain.

    A Poisson constraint term is, as a function of its parameter, a Gamma density.
    """

    doubt: Any
    table: Any
    count: Any
    rate: Any
    support = constraints.real_vector
    pytree_data_fields = (
        *("peak", "sd", "low", "high", "count", "rate"),
        *("doubt", "table", "root", "whitening", "log_norm"),
    )

    def __init__(
        self,
        parameters: Sequence[Parameter],
        error_on_error: Mapping[str, float],
        correlation: np.ndarray | None,
    ) -> None:
        def joined(part: Any) -> np.ndarray:
            return np.concatenate(
                [np.broadcast_to(part(p), p.init.shape)[~p.fixed] for p in parameters]
            )

        self.peak, self.sd = joined(lambda p: p.moments[0]), joined(lambda p: p.moments[1])
        doubt = joined(lambda p: error_on_error.get(p.name, 0.0))
        self.doubt, self.table = (doubt, BiasPrior.tabulate(doubt)) if doubt.any() else (None, None)
        # The usual bounds of ±5 would cut off the very tails that an error on the error adds.
        opened = (doubt > 0) & joined(lambda p: p.kind.endswith("sys") and not p.has_own_bounds)
        self.low = np.where(opened, -_UNBOUNDED, joined(lambda p: p.low))
        self.high = np.where(opened, _UNBOUNDED, joined(lambda p: p.high))
        poisson = joined(lambda p: p.constraint == "poisson")
        count, rate = poisson * joined(lambda p: p.centre), poisson * joined(lambda p: p.width)
        self.count, self.rate = (count, rate) if poisson.any() else (None, None)
        self.low = np.where(poisson, self.low.clip(0), self.low)
        self.root = None if correlation is None else np.linalg.cholesky(correlation)
        self.whitening = None if self.root is None else np.linalg.inv(self.root)

        ends = np.array([self.low, self.high])
        below = np.where(
            poisson, gammainc(count + 1, rate * ends.clip(0)), ndtr((ends - self.peak) / self.sd)
        )
        scales = np.where(
            poisson, gammaln(count + 1) - xlogy(count + 1, rate + ~poisson), np.log(self.sd)
        )
        self.log_norm = np.sum(np.log(np.diff(below, axis=0)) + scales)
        self.log_norm += 0 if self.root is None else np.log(np.diag(self.root)).sum()
        super().__init__(event_shape=self.peak.shape)

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        """Return the joint log density."""
        pulls = (value - self.peak) / self.sd
        pulls = pulls if self.whitening is None else pulls @ self.whitening.T
        terms = (
            -(pulls**2 + np.log(2 * np.pi)) / 2
            if self.table is None
            else self.table.log_prob(pulls)
        )
        if self.rate is not None:
            gamma = self.count * jnp.log(jnp.where(self.rate > 0, value, 1.0)) - self.rate * value
            terms = jnp.where(self.rate > 0, gamma, terms)
        inside = (value >= self.low) & (value <= self.high)
        return jnp.where(inside, terms, -jnp.inf).sum(axis=-1) - self.log_norm

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        """Draw by rejection."""

        def attempt(carry: tuple) -> tuple:
            number, found, good = carry
            keys, shape = jax.random.split(jax.random.fold_in(key, number), 3), found.shape
            pulls = jax.random.normal(keys[0], shape)
            pulls = pulls if self.root is None else pulls @ self.root.T
            if self.doubt is not None:
                variance = jnp.maximum(self.doubt, 1e-5) ** 2
                pulls *= variance * jax.random.gamma(keys[1], 1 / variance, shape)
            new = self.peak + self.sd * pulls
            if self.rate is not None:
                gamma = jax.random.gamma(keys[2], self.count + 1, shape)
                new = jnp.where(
                    self.rate > 0, gamma / jnp.where(self.rate > 0, self.rate, 1.0), new
                )
            inside = (new > self.low) & (new < self.high)
            if self.root is not None:  # correlated ones stand or fall together
                tied = jnp.count_nonzero(self.root @ self.root.T, axis=0) > 1
                inside &= ~tied | (inside | ~tied).all(axis=-1, keepdims=True)
            return number + 1, jnp.where(inside & ~good, new, found), good | inside

        middle = jnp.broadcast_to((self.low + self.high) / 2, self.shape(sample_shape))
        first = 0, middle, jnp.zeros(middle.shape, bool)
        return jax.lax.while_loop(lambda c: (c[0] < _TRIES) & ~c[2].all(), attempt, first)[1]

    def in_coordinates(self) -> Distribution:
        """Return the prior, to be sampled in coordinates that bend only near the bounds.

        Data hold combinations of parameters to thin sheets, which a logistic map would curve.
        """
        soft = jnp.minimum(self.sd, (self.high - self.low) / 4) / 2
        span = (self.high - self.low) / soft

        def values(z: jax.Array) -> jax.Array:
            t = z + (self.peak - self.low) / soft
            return jnp.minimum(
                self.low + soft * (jax.nn.softplus(t) - jax.nn.softplus(t - span)), self.high
            )

        def coordinates(value: jax.Array) -> jax.Array:
            y = (value - self.low) / soft
            t = y + jnp.log(-jnp.expm1(-y)) - jnp.log(-jnp.expm1(y - span))
            return t - (self.peak - self.low) / soft

        def log_jacobian(z: jax.Array) -> jax.Array:
            t = z + (self.peak - self.low) / soft
            rest = jnp.log(-soft * jnp.expm1(-span))
            return jnp.sum(rest - jax.nn.softplus(-t) - jax.nn.softplus(t - span))

        return SampledIn(self, Coordinates(values, coordinates, log_jacobian))
