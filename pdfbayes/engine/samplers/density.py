"""What samplers need of a posterior, and its evaluation at many points from the host."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

# Log densities (point,) and gradients (point, parameter) at points (point, parameter).
Evaluate = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

BATCH = 16
WIDE_BATCH = 128  # for methods that need no gradients, and many points


class Density(Protocol):
    """A JAX pytree with a log density over a vector."""

    def log_density(self, z: jax.Array, jacobian: Any = 1.0) -> jax.Array:
        """Return the log density, -inf where it is undefined; `jacobian` weighs that term."""


def in_batches(function: Callable[[np.ndarray], Any], rows: np.ndarray, size: int) -> Any:
    """Apply a jitted function to any number of rows, `size` at a time so that it compiles once."""
    padded = rows[np.minimum(np.arange(-(-len(rows) // size) * size), len(rows) - 1)]
    results = [function(padded[start : start + size]) for start in range(0, len(padded), size)]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(rows)], *results)


def evaluator(density: Density, gradients: bool, jacobian: float = 1.0) -> Evaluate:
    """Return a function of many points; without `gradients` it gives zeros for them.

    A point whose gradient is not finite is of no use to a sampler, and gets -inf.
    """
    return lambda z: in_batches(partial(_evaluate, density, gradients, jacobian), z, BATCH)


def log_densities(density: Density, z: np.ndarray) -> np.ndarray:
    """Return the log density at many points of shape (point, parameter)."""
    return in_batches(partial(_log_densities, density), z, WIDE_BATCH)


@jax.jit
def _log_densities(density: Density, z: jax.Array) -> jax.Array:
    return jax.vmap(density.log_density)(z)


@partial(jax.jit, static_argnums=1)
def _evaluate(
    density: Density, gradients: bool, jacobian: float, z: jax.Array
) -> tuple[jax.Array, jax.Array]:
    log_density = partial(density.log_density, jacobian=jacobian)
    if not gradients:
        return jax.vmap(log_density)(z), jnp.zeros_like(z)
    value, gradient = jax.vmap(jax.value_and_grad(log_density))(z)
    usable = jnp.isfinite(gradient).all(axis=1) & jnp.isfinite(value)
    return jnp.where(usable, value, -jnp.inf), jnp.where(usable[:, None], gradient, 0.0)
