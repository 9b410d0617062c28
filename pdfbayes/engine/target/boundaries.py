"""Counts that are certain, as none is at a rate of zero.

Their probability is 1, but NumPyro's formulas have the gradient 0/0 there. Moving the parameter
off its boundary by less than rounding can show gives the same density, with a gradient.
"""

import copy
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.typing import ArrayLike
from numpyro.distributions.discrete import ZeroInflatedProbs

from pdfbayes.types import PyTree

_TINY = 1e-150

_WRAPPERS = (
    dist.ExpandedDistribution,
    dist.Independent,
    dist.MaskedDistribution,
    ZeroInflatedProbs,
)


def off_the_boundary(distribution: dist.Distribution, value: ArrayLike) -> dist.Distribution:
    """Return the distribution, with a finite gradient wherever it makes `value` certain."""
    moved = copy.copy(distribution)

    def nudged(parameter: jax.Array, boundary: float, inside: float) -> jax.Array:
        """Keep the parameter's shape, lest one logarithm become one for each count."""
        shape = jnp.broadcast_shapes(own := jnp.shape(parameter), jnp.shape(value))
        shared = [axis for axis in range(-len(shape), 0) if -axis > len(own) or own[axis] == 1]
        empty = jnp.broadcast_to(jnp.asarray(value) == 0, shape).all(axis=shared).reshape(own)
        return jnp.where((parameter == boundary) & empty, inside, parameter)

    if isinstance(distribution, _WRAPPERS):
        if isinstance(distribution, dist.MaskedDistribution):  # it puts zeros in what it leaves out
            mask = distribution._mask
            value = jnp.where(jnp.reshape(mask, jnp.shape(mask) + (1,) * moved.event_dim), value, 0)
        moved.base_dist = off_the_boundary(distribution.base_dist, value)
    elif type(distribution) is dist.Poisson:
        moved.rate = nudged(moved.rate, 0, _TINY)
    elif type(distribution) is dist.MultinomialProbs:
        moved.probs = nudged(moved.probs, 0, _TINY)
    elif type(distribution) is dist.GeometricProbs:
        moved.probs = nudged(moved.probs, 1, 1 - 1e-16)
    elif type(distribution) is dist.NegativeBinomialProbs:
        moved.rate = 1 / nudged(moved.probs, 0, _TINY) - 1
    elif isinstance(distribution, dist.GammaPoisson):
        moved.concentration = nudged(moved.concentration, 0, _TINY)
        moved.rate = nudged(moved.rate, jnp.inf, 1 / _TINY)
    return moved


def in_forward_mode(function: Callable[[jax.Array, PyTree], PyTree]) -> Callable[..., PyTree]:
    """Return the function, differentiated by its first argument one coordinate at a time.

    NegativeBinomial2 divides by its mean before we see it. At a mean of zero only a derivative
    that is taken forwards can leave that 0/0 behind.
    """

    def tangent(primals: PyTree, tangents: PyTree) -> tuple[PyTree, PyTree]:
        slopes = jax.jacfwd(function)(*primals)
        return function(*primals), jax.tree.map(lambda slope: slope @ tangents[0], slopes)

    differentiated = jax.custom_jvp(function)
    differentiated.defjvp(tangent)
    return differentiated
