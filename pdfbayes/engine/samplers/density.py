"""What samplers need of a posterior, and its evaluation at many points from the host."""

from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pdfbayes.types import PyTree

# Code that serves both single fits, on the host, and compiled batches takes either kind of array.
Either: TypeAlias = np.ndarray | Array
Scalar: TypeAlias = float | Float[Either, ""]
Vector: TypeAlias = Float[np.ndarray, " parameter"]
Points: TypeAlias = Float[np.ndarray, "point parameter"]
PerPoint: TypeAlias = Float[np.ndarray, " point"]
Roots: TypeAlias = Float[np.ndarray, "point parameter parameter"]  # square roots of covariances
ChainDraws: TypeAlias = Float[np.ndarray, "chain draw parameter"]
Position: TypeAlias = Float[Array, " parameter"]
Evaluate: TypeAlias = Callable[[Points], tuple[PerPoint, Points]]  # log densities and gradients

BATCH = 16
WIDE_BATCH = 128  # for methods that need no gradients, and many points


class Density(Protocol):
    """A JAX pytree with a log density over a vector."""

    def log_density(self, z: Position, jacobian: float = 1.0) -> Float[Array, ""]:
        """Return the log density, -inf where it is undefined; `jacobian` weighs that term."""


def in_batches(function: Callable[[np.ndarray], PyTree], rows: np.ndarray, size: int) -> PyTree:
    """Apply a jitted function to any number of rows, `size` at a time so that it compiles once."""
    padded = rows[np.minimum(np.arange(-(-len(rows) // size) * size), len(rows) - 1)]
    results = [function(padded[start : start + size]) for start in range(0, len(padded), size)]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(rows)], *results)


def evaluator(density: Density, gradients: bool, jacobian: float = 1.0) -> Evaluate:
    """Return a function of many points; without `gradients` it gives zeros for them."""
    return lambda z: in_batches(partial(_evaluate, density, gradients, jacobian), z, BATCH)


def log_densities(density: Density, z: Points) -> PerPoint:
    """Return the log density at many points."""
    return in_batches(partial(_log_densities, density), z, WIDE_BATCH)


def evaluate(
    density: Density, gradients: bool, jacobian: float, z: Float[Array, "point parameter"]
) -> tuple[Float[Array, " point"], Float[Array, "point parameter"]]:
    """Trace log densities and gradients; a point whose gradient is not finite gets -inf."""
    log_density = partial(density.log_density, jacobian=jacobian)
    if not gradients:
        return jax.vmap(log_density)(z), jnp.zeros_like(z)
    value, gradient = jax.vmap(jax.value_and_grad(log_density))(z)
    usable = jnp.isfinite(gradient).all(axis=1) & jnp.isfinite(value)
    return jnp.where(usable, value, -jnp.inf), jnp.where(usable[:, None], gradient, 0.0)


_evaluate = jax.jit(evaluate, static_argnums=1)
_log_densities = jax.jit(lambda density, z: jax.vmap(density.log_density)(z))
