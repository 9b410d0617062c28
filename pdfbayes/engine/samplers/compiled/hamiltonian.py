"""Hamiltonian Monte Carlo with its whole warm-up inside the compiled code."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from blackjax.mcmc import hmc

from pdfbayes.engine.samplers.compiled.climb import LogDensity

_WINDOW = 50  # transitions between changes of the metric
_WARM_WINDOWS = 3
_MAX_STEPS = 128
_GOLDEN = (5**0.5 - 1) / 2


class _Run(NamedTuple):
    centre: jax.Array
    root: jax.Array  # u = centre + root @ v
    u: jax.Array
    log_step: jax.Array
    draws: jax.Array
    divergences: jax.Array


def sample(
    log_density: LogDensity, peak: jax.Array, key: jax.Array, shape: tuple[int, int], effort: Any
) -> tuple[jax.Array, jax.Array]:
    """Return draws of shape (chain, draw, parameter), and how many of them followed a divergence.

    More `effort` makes as many more transitions for each draw, with smaller steps. It is no
    constant, so a rerun needs no compilation. Warm-up and sampling share one loop for that reason.
    """
    size, (chains, draws) = len(peak), shape
    windows, acceptance = -(-draws // _WINDOW), 1 - 0.12 / effort
    kernel = hmc.build_kernel()

    def window(number: jax.Array, run: _Run) -> _Run:
        def whitened(v: jax.Array) -> jax.Array:
            return log_density(run.centre + run.root @ v)

        def transition(index: jax.Array, carry: tuple) -> tuple:
            state, log_step, seen, slopes, diverged = carry
            count = number * _WINDOW * effort + index
            length = jnp.pi / 2 * (0.5 + count * _GOLDEN % 1)
            steps = jnp.minimum(jnp.ceil(length / jnp.exp(log_step)), _MAX_STEPS).astype(int)
            keys = jax.random.split(jax.random.fold_in(key, count + 1), chains)
            state, info = jax.vmap(
                lambda k, s: kernel(k, s, whitened, jnp.exp(log_step), jnp.ones(size), steps)
            )(keys, state)
            error = (info.acceptance_rate.mean() - acceptance) / (2 * (1 - acceptance))
            change = jnp.clip(error / (2 + index / 2), -0.7, 0.3) * (number < _WARM_WINDOWS)
            row = index // effort
            seen, slopes = seen.at[row].set(state.position), slopes.at[row].set(state[2])
            return state, log_step + change, seen, slopes, diverged + info.is_divergent.sum()

        v = jnp.linalg.solve(run.root, (run.u - run.centre).T).T
        empty = jnp.zeros((_WINDOW, chains, size))
        first = jax.vmap(lambda v: hmc.init(v, whitened))(v), run.log_step, empty, empty, 0
        _, log_step, seen, slopes, diverged = jax.lax.fori_loop(
            0, _WINDOW * effort, transition, first
        )
        u = run.centre + seen @ run.root.T
        root = jax.lax.cond(
            number < _WARM_WINDOWS - 1,
            lambda: (
                run.root @ _correction(seen[10:].reshape(-1, size), slopes[10:].reshape(-1, size))
            ),
            lambda: run.root,
        )
        kept = run.draws.at[jnp.maximum(number - _WARM_WINDOWS, 0)].set(u)
        diverged = run.divergences + diverged * (number >= _WARM_WINDOWS)
        return _Run(run.centre, root, u[-1], log_step, kept, diverged)

    root = _curvature_root(log_density, peak)
    noise = jax.random.normal(jax.random.fold_in(key, 0), (chains, size))
    first = _Run(
        peak,
        root,
        peak + 0.3 * noise @ root.T,  # close by, as a curved valley has steep sides
        jnp.log(0.7 * size**-0.25),
        jnp.zeros((windows, _WINDOW, chains, size)),
        jnp.zeros((), int),
    )
    last = jax.lax.fori_loop(0, _WARM_WINDOWS + windows, window, first)
    return last.draws.reshape(-1, chains, size)[:draws].swapaxes(0, 1), last.divergences


def _curvature_root(log_density: LogDensity, peak: jax.Array) -> jax.Array:
    """Return a square root of the inverse Hessian, from differences of the gradient."""
    size = len(peak)
    slopes = jax.vmap(jax.grad(log_density))(peak + 1e-3 * jnp.eye(size + 1, size))
    values, vectors = jnp.linalg.eigh(jnp.nan_to_num(slopes[-1] - slopes[:-1]) / 1e-3)
    return vectors / jnp.sqrt(abs(values).clip(1e-4))


def _correction(v: jax.Array, slopes: jax.Array) -> jax.Array:
    """Return the root of the geometric mean of cov(v) and 1/cov(slopes), as `metric.refit` does."""

    def shrunk(points: jax.Array) -> jax.Array:
        count, size = points.shape
        centred = points - points.mean(axis=0)
        return (centred.T @ centred + size * jnp.diag(centred.var(axis=0) + 1e-6)) / (count + size)

    values, vectors = jnp.linalg.eigh(shrunk(slopes))
    root, inverse_root = vectors * jnp.sqrt(values), vectors / jnp.sqrt(values)
    values, vectors = jnp.linalg.eigh(root.T @ shrunk(v) @ root)
    return inverse_root @ (vectors * values**0.25)
