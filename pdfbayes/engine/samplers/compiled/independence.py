"""Metropolis-Hastings from a proposal that is fitted to the whole posterior.

All candidates are evaluated at once, so with few parameters this is the cheapest exact sampler.
Along each whitened axis the proposal is a ln U - b ln(1 - U), a skewed logistic distribution. Its
exponential tails match those that a bounded parameter has in its unconstrained coordinate.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Key

from pdfbayes.engine.samplers.density import Density, Position, Scalar
from pdfbayes.engine.samplers.metric import Metric

Draws = Float[Array, "chain draw parameter"]
Uniforms = Float[Array, "parameter point"]

_ADAPTING = 384  # points in a round
_MOST_ROUNDS = 12
_WIDENING = 1.12
_STRETCH = 0.01  # of the cube, which makes the far tails heavier than any exponential
_MAX_WEIGHT = 25.0  # over the mean; a larger one shows a part that the proposal hardly reaches


class Proposal(NamedTuple):
    """The mean, a Cholesky factor of the covariance, and each axis's asymmetry from -1 to 1."""

    mean: Position
    root: Float[Array, "parameter parameter"]
    tilt: Position

    @classmethod
    def through(cls, u: Array, weights: Array, prior: Array) -> "Proposal":
        """Match the moments of weighted points; the covariance `prior` counts as one."""
        mean, effective = weights @ u, 1 / jnp.sum(weights**2)
        spread = (weights * (u - mean).T) @ (u - mean)
        root = jnp.linalg.cholesky(spread + prior / effective)
        skew = weights @ jax.scipy.linalg.solve_triangular(root, (u - mean).T, lower=True).T ** 3
        return cls(mean, root, jnp.clip(skew / 3, -0.65, 0.65) * effective / (effective + 30))

    def draw(self, uniform: Uniforms) -> tuple[Float[Array, "point parameter"], Array]:
        """Return points and their log density."""
        tilt = self.tilt[:, None]
        unit = _WIDENING / jnp.sqrt(4 * tilt**2 + jnp.pi**2 / 3 * (1 - tilt**2))
        a, b = unit * (1 - tilt), unit * (1 + tilt)
        x = a * jnp.log(uniform) - b * jnp.log(1 - uniform) - (b - a)
        slope = (a / uniform + b / (1 - uniform)) * (1 + 3 * _STRETCH * x**2)
        x, log_slope = x * (1 + _STRETCH * x**2), _log_product(slope)
        return self.mean + (self.root @ x).T, -log_slope - jnp.log(jnp.diag(self.root)).sum()


def _log_product(factors: Array) -> Array:
    """Return the sum of the rows' logarithms; a few can share one without overflow."""
    return jnp.log(factors.prod(axis=0)) if len(factors) <= 16 else jnp.log(factors).sum(axis=0)


class Weights(NamedTuple):
    """What importance weights say: the integral, its error, and whether they are to be trusted."""

    log_z: Scalar = 0.0
    error: Scalar = 0.0
    is_sound: bool | Bool[Array, ""] = True

    @classmethod
    def of(cls, log_weights: Array) -> "Weights":
        """Summarise the logarithms of the weights."""
        log_z = jax.nn.logsumexp(log_weights) - jnp.log(log_weights.size)
        weights = jnp.exp(log_weights - log_z)
        return cls(log_z, weights.std() / jnp.sqrt(weights.size), weights.max() < _MAX_WEIGHT)


def _uniforms(key: Key[Array, ""], shape: tuple[int, ...]) -> Array:
    """Return numbers strictly between 0 and 1, made once however often they are used."""
    # 64 bits cost as much as 32, so each draw serves twice.
    wide = jax.random.bits(key, (-(-math.prod(shape) // 2),), jnp.uint64)
    words = jnp.concatenate([wide >> 32, wide]).astype(jnp.uint32)[: math.prod(shape)]
    return jax.lax.optimization_barrier((words.reshape(shape) + 0.5) / 2**32)


def _weigh(
    density: Density, metric: Metric, proposal: Proposal, uniform: Uniforms
) -> tuple[Array, Array]:
    """Return whitened points of the proposal, and the logarithms of their importance weights."""
    u, log_q = jax.lax.optimization_barrier(proposal.draw(uniform))
    return u, jax.vmap(density.log_density)(metric.position(u)) - log_q + metric.log_volume


def integrate(density: Density, metric: Metric, z: Draws, key: Key[Array, ""]) -> Weights:
    """Return the integral of a density, from a proposal fitted to another sampler's draws."""
    count, size = (u := metric.whiten(z.reshape(-1, z.shape[-1]))).shape
    proposal = Proposal.through(u, jnp.full(count, 1 / count), jnp.zeros((size, size)))
    log_weights = _weigh(density, metric, proposal, _uniforms(key, (size, 2 * count)))[1]
    return Weights.of(log_weights)._replace(is_sound=True)  # those draws do not rest on them


def sample(
    density: Density, metric: Metric, key: Key[Array, ""], shape: tuple[int, int], effort: int
) -> tuple[Draws, Weights]:
    """Return draws and their proposal's weights; a triangular `metric` guesses their moments.

    More `effort` runs the chains so many times as long, and thins them. It is no constant, so a
    rerun needs no compilation.
    """
    size, (chains, draws) = len(metric.centre), shape

    def adapt(carry: tuple[int, Proposal, Array]) -> tuple[int, Proposal, Array]:
        number, proposal, _ = carry
        uniform = _uniforms(jax.random.fold_in(key, number), (size, _ADAPTING))
        u, log_weights = _weigh(density, metric, proposal, uniform)
        efficiency = 1 / jnp.sum(jax.nn.softmax(log_weights) ** 2) / _ADAPTING
        # A few large weights would shrink the proposal onto their points, so they are tempered.
        weights = jax.nn.softmax(log_weights * jnp.clip(jnp.sqrt(10 * efficiency), 0.3, 1.0))
        return number + 1, Proposal.through(u, weights, proposal.root @ proposal.root.T), efficiency

    def is_poor(carry: tuple[int, Proposal, Array]) -> Array:
        return (carry[0] <= _MOST_ROUNDS) & (carry[2] < jnp.maximum(1 - 0.2 * carry[0], 0.2))

    first = Proposal(jnp.zeros(size), 1.25 * jnp.eye(size), jnp.zeros(size))
    proposal = jax.lax.while_loop(is_poor, adapt, (1, first, jnp.zeros(())))[1]
    # A few steps for each draw leave next to no correlation, and ten more forget the start.
    thinning = 2 if size <= 2 else 3
    steps = thinning * draws + 10
    rows = jnp.arange(draws) * effort

    def step(state: tuple, candidate: tuple) -> tuple[tuple, Array]:
        number, log_weight, threshold = candidate
        accepted = log_weight - state[1] > threshold
        state = jnp.where(accepted, number, state[0]), jnp.where(accepted, log_weight, state[1])
        return state, state[0]

    def stretch(number: Array, carry: tuple) -> tuple:
        """Start the chains afresh, and keep their share of the draws."""
        kept, before = carry
        own = jax.random.fold_in(key, _MOST_ROUNDS + 1 + number)
        uniform = _uniforms(own, (size + 1, steps * chains))
        u, log_weights = _weigh(density, metric, proposal, uniform[1:])
        numbers, table, thresholds = (
            array.reshape(steps, chains)
            for array in (jnp.arange(steps * chains), log_weights, jnp.log(uniform[0]))
        )
        _, visited = jax.lax.scan(step, (numbers[0], table[0]), (numbers, table, thresholds))
        new, summary = u[visited[10 + thinning * (rows % draws)].T], Weights.of(log_weights)
        kept = jnp.where((rows // draws == number)[:, None], new, kept)
        return kept, summary._replace(is_sound=before.is_sound & summary.is_sound)

    empty = jnp.zeros((*shape, size)), Weights(jnp.zeros(()), jnp.zeros(()))
    kept, summary = jax.lax.fori_loop(0, effort, stretch, empty)
    return metric.position(kept), summary
