"""Quadrature over the outcomes of any one-dimensional distribution, from its density alone."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, biject_to, constraints

from pdfbayes.priors.arguments import Floats
from pdfbayes.priors.supports import between

_REACH = 3.8  # sinh(sinh(3.8)) is 2e9 widths, beyond which even a Cauchy has 1e-10
_ZOOMS, _ZOOM_NODES = 12, 33


def outcome_range(distribution: Distribution) -> tuple[Floats | float, Floats | float]:
    """Return the least and the greatest outcome."""
    support = distribution.support
    if isinstance(support, type(constraints.boolean)):
        return 0.0, 1.0
    return getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)


def quadrature(distribution: Distribution, nodes: int) -> tuple[Floats, Floats, Floats]:
    """Return outcomes, their probabilities, and those of a rule with every second outcome.

    Each has shape (node, *batch). Counts are summed one by one wherever the nodes are that dense.
    """
    fixed = jax.lax.stop_gradient(distribution)
    discrete, (low, high) = distribution.support.is_discrete, outcome_range(fixed)
    transform = biject_to(between(1.0 * low, 1.0 * high + discrete))
    column = (-1,) + (1,) * len(distribution.batch_shape)

    def outcomes(z: Floats) -> tuple[Floats, Floats]:
        x = transform(z)
        log_jacobian = transform.log_abs_det_jacobian(z, x)
        return jnp.clip(jnp.floor(x), low, jnp.minimum(high, 1e15)) if discrete else x, log_jacobian

    def log_density(z: Floats) -> Floats:
        x, log_jacobian = outcomes(z)
        value = fixed.log_prob(x) + log_jacobian
        return jnp.where(jnp.isfinite(value) & ~(discrete & (x >= 1e15)), value, -jnp.inf)

    centre, width = _peak(log_density, distribution.batch_shape)
    v, step = np.linspace(-_REACH, _REACH, nodes // 2 * 2 + 1, retstep=True)
    z = centre + width * np.sinh(np.sinh(v)).reshape(column)
    x, log_jacobian = outcomes(z)
    if discrete:
        fine = _integers_covered(x)
        coarse = jnp.zeros_like(x).at[::2].set(_integers_covered(x[::2]))
    else:
        stretch = (step * np.cosh(np.sinh(v)) * np.cosh(v)).reshape(column)
        fine = jnp.exp(log_jacobian) * width * stretch
        coarse = (2 * fine).at[1::2].set(0.0)
    # Outcomes that do not count move to the peak, where gradients are finite.
    share = fixed.log_prob(x) + jnp.log(jax.lax.stop_gradient(jnp.maximum(fine, coarse)))
    counts = jnp.isfinite(share) & (share > -200) & ~(discrete & (x >= 1e15))
    x = jnp.where(counts, x, outcomes(centre)[0])
    density = jnp.exp(distribution.log_prob(x))
    return x, density * jnp.where(counts, fine, 0.0), density * jnp.where(counts, coarse, 0.0)


def _integers_covered(x: Floats) -> Floats:
    """Return the weights that sum, over all integers, straight lines between the counts `x`."""
    padded = jnp.concatenate([x[:1] - 1, x, x[-1:] + 1])
    return (padded[2:] - padded[:-2]) / 2


def _peak(log_density: Callable[[Floats], Floats], shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Return the centre and half-width of the range where the density is within e of its peak."""
    column = (-1,) + (1,) * len(shape)

    def narrowed(z: Floats) -> tuple[Floats, Floats]:
        value = log_density(z)
        near = value >= value.max(axis=0) - 1
        before, after = jnp.concatenate([z[:1], z[:-1]]), jnp.concatenate([z[1:], z[-1:]])
        return jnp.where(near, before, jnp.inf).min(0), jnp.where(near, after, -jnp.inf).max(0)

    def zoom(_: int, ends: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        return narrowed(jnp.linspace(*ends, _ZOOM_NODES))

    sizes = np.logspace(-40, 40, 81)
    everywhere = np.concatenate([-sizes[::-1], sizes]).reshape(column)
    start, end = jax.lax.fori_loop(0, _ZOOMS, zoom, narrowed(everywhere + jnp.zeros(shape)))
    return (start + end) / 2, (end - start) / 2
