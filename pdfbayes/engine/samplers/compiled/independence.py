"""Metropolis-Hastings from a proposal that is fitted to the whole posterior.

All candidates are evaluated at once, so with few parameters this is the cheapest exact sampler.
Along each whitened axis the proposal is a ln U - b ln(1 - U), a skewed logistic distribution. Its
exponential tails match those that a bounded parameter has in its unconstrained coordinate.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from pdfbayes.engine.samplers.compiled.climb import LogDensity

_ADAPTING = 384  # points in a round
_MOST_ROUNDS = 12
_WIDENING = 1.12
_STRETCH = 0.01  # of the cube, which makes the far tails heavier than any exponential
_MAX_WEIGHT = 25.0  # over the mean; a larger one shows a part that the proposal hardly reaches


class Proposal(NamedTuple):
    """The mean, a Cholesky factor of the covariance, and each axis's asymmetry from -1 to 1."""

    mean: jax.Array
    root: jax.Array
    tilt: jax.Array

    @classmethod
    def through(cls, u: jax.Array, weights: jax.Array, prior: jax.Array) -> "Proposal":
        """Match the moments of weighted points; the covariance `prior` counts as one."""
        mean, effective = weights @ u, 1 / jnp.sum(weights**2)
        spread = (weights * (u - mean).T) @ (u - mean)
        root = jnp.linalg.cholesky(spread + prior / effective)
        skew = weights @ jax.scipy.linalg.solve_triangular(root, (u - mean).T, lower=True).T ** 3
        return cls(mean, root, jnp.clip(skew / 3, -0.65, 0.65) * effective / (effective + 30))

    def draw(self, uniform: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return points and their log density, for `uniform` of shape (parameter, point)."""
        tilt = self.tilt[:, None]
        unit = _WIDENING / jnp.sqrt(4 * tilt**2 + jnp.pi**2 / 3 * (1 - tilt**2))
        a, b = unit * (1 - tilt), unit * (1 + tilt)
        x = a * jnp.log(uniform) - b * jnp.log(1 - uniform) - (b - a)
        slope = (a / uniform + b / (1 - uniform)) * (1 + 3 * _STRETCH * x**2)
        x, log_slope = x * (1 + _STRETCH * x**2), _log_product(slope)
        return self.mean + (self.root @ x).T, -log_slope - jnp.log(jnp.diag(self.root)).sum()


def _log_product(factors: jax.Array) -> jax.Array:
    """Return the sum of the rows' logarithms; a few can share one without overflow."""
    return jnp.log(factors.prod(axis=0)) if len(factors) <= 16 else jnp.log(factors).sum(axis=0)


class Weighed(NamedTuple):
    """What importance weights say: the integral, its error, and whether they are to be trusted."""

    log_z: jax.Array
    error: jax.Array
    is_sound: jax.Array

    @classmethod
    def of(cls, log_weights: jax.Array) -> "Weighed":
        """Summarise the logarithms of the weights."""
        log_z = jax.nn.logsumexp(log_weights) - jnp.log(log_weights.size)
        weights = jnp.exp(log_weights - log_z)
        return cls(log_z, weights.std() / jnp.sqrt(weights.size), weights.max() < _MAX_WEIGHT)


def uniforms(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Return numbers strictly between 0 and 1, made once however often they are used."""
    # 64 bits cost as much as 32, so each draw serves twice.
    wide = jax.random.bits(key, (-(-math.prod(shape) // 2),), jnp.uint64)
    words = jnp.concatenate([wide >> 32, wide]).astype(jnp.uint32)[: math.prod(shape)]
    return jax.lax.optimization_barrier((words.reshape(shape) + 0.5) / 2**32)


def weigh(
    log_density: LogDensity, proposal: Proposal, uniform: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Return points of the proposal, and the logarithms of their importance weights."""
    u, log_q = jax.lax.optimization_barrier(proposal.draw(uniform))
    return u, jax.vmap(log_density)(u) - log_q


def sample(
    log_density: LogDensity,
    mean: jax.Array,
    covariance: jax.Array,
    key: jax.Array,
    shape: tuple[int, int],
    effort: Any,
) -> tuple[jax.Array, Weighed]:
    """Return draws of shape (chain, draw, parameter), from a first guess of their moments.

    More `effort` runs the chains so many times as long, and thins them. It is no constant, so a
    rerun needs no compilation.
    """
    size, (chains, draws) = len(mean), shape

    def adapt(carry: tuple[int, Proposal, jax.Array]) -> tuple[int, Proposal, jax.Array]:
        number, proposal, _ = carry
        uniform = uniforms(jax.random.fold_in(key, number), (size, _ADAPTING))
        u, log_weights = weigh(log_density, proposal, uniform)
        efficiency = 1 / jnp.sum(jax.nn.softmax(log_weights) ** 2) / _ADAPTING
        # A few large weights would shrink the proposal onto their points, so they are tempered.
        weights = jax.nn.softmax(log_weights * jnp.clip(jnp.sqrt(10 * efficiency), 0.3, 1.0))
        return number + 1, Proposal.through(u, weights, proposal.root @ proposal.root.T), efficiency

    first = Proposal(mean, 1.25 * jnp.linalg.cholesky(covariance), jnp.zeros(size))
    _, proposal, _ = jax.lax.while_loop(
        lambda carry: (
            (carry[0] <= _MOST_ROUNDS) & (carry[2] < jnp.maximum(1 - 0.2 * carry[0], 0.2))
        ),
        adapt,
        (1, first, jnp.zeros(())),
    )
    # A few steps for each draw leave next to no correlation, and ten more forget the start.
    thinning = 2 if size <= 2 else 3
    steps = thinning * draws + 10
    rows = jnp.arange(draws) * effort

    def step(state: tuple, candidate: tuple) -> tuple[tuple, jax.Array]:
        number, log_weight, threshold = candidate
        accepted = log_weight - state[1] > threshold
        state = jnp.where(accepted, number, state[0]), jnp.where(accepted, log_weight, state[1])
        return state, state[0]

    def stretch(number: jax.Array, carry: tuple) -> tuple:
        """Start the chains afresh, and keep their share of the draws."""
        kept, is_sound, _ = carry
        own = jax.random.fold_in(key, _MOST_ROUNDS + 1 + number)
        uniform = uniforms(own, (size + 1, steps * chains))
        u, log_weights = weigh(log_density, proposal, uniform[1:])
        numbers, table, thresholds = (
            array.reshape(steps, chains)
            for array in (jnp.arange(steps * chains), log_weights, jnp.log(uniform[0]))
        )
        _, visited = jax.lax.scan(step, (numbers[0], table[0]), (numbers, table, thresholds))
        new, weighed = u[visited[10 + thinning * (rows % draws)].T], Weighed.of(log_weights)
        kept = jnp.where((rows // draws == number)[:, None], new, kept)
        return kept, is_sound & weighed.is_sound, weighed

    empty = jnp.zeros((*shape, size)), True, Weighed(jnp.zeros(()), jnp.zeros(()), jnp.array(True))
    kept, is_sound, weighed = jax.lax.fori_loop(0, effort, stretch, empty)
    return kept, weighed._replace(is_sound=is_sound)
