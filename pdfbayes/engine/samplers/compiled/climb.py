"""Finding the maximum of one posterior among many, and whether it has a rival."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

LogDensity = Callable[[jax.Array], jax.Array]

_TOLERANCE = 2e-3  # twice the rise that is left
_DIP = 1.0  # in the log density, between two maxima that count as separate
_NEGLIGIBLE = 9.0  # a rival with e⁻⁹ of the probability changes nothing


class Peak(NamedTuple):
    """The best point, a rough covariance there, and whether it is a maximum without a rival."""

    position: jax.Array
    covariance: jax.Array
    is_alone: jax.Array


class _Climber(NamedTuple):
    u: jax.Array
    value: jax.Array
    slope: jax.Array
    inverse: jax.Array  # of minus the Hessian
    log_volume: jax.Array  # half the logarithm of its determinant
    length: jax.Array
    done: jax.Array


def climb(log_density: LogDensity, starts: jax.Array) -> Peak:
    """Run BFGS from `starts` of shape (start, parameter), in roughly whitened coordinates.

    Each iteration tries one step length for every start, so the density is compiled only once.
    """
    count, size = starts.shape

    def step(old: _Climber) -> _Climber:
        move = old.length * _times(old.inverse, old.slope)
        value, slope = jax.value_and_grad(log_density)(old.u + move)
        rise, fall = jnp.sum(move * old.slope), old.slope - slope
        better = (value > old.value + 1e-4 * rise) & jnp.isfinite(slope).all()
        overlap = jnp.sum(move * fall)
        curved = better & (overlap > 1e-3 * rise) & (rise > 0)
        # Nocedal and Wright, equation 6.17
        image = _times(old.inverse, fall) / overlap
        change = (1 + jnp.sum(fall * image)) * jnp.outer(move, move) / overlap
        change -= jnp.outer(move, image) + jnp.outer(image, move)
        inverse = jnp.where(curved, old.inverse + change, old.inverse)
        volume = old.log_volume + jnp.where(curved, jnp.log(old.length * rise / overlap) / 2, 0.0)
        # A first step is at most a few units long, and one that met no curvature was too short.
        onward = jnp.where(rise > 0, 3 * old.length, 1 / jnp.hypot(1, jnp.linalg.norm(slope) / 3))
        length = jnp.where(better, jnp.where(curved, 1.0, onward), old.length / 5)
        left = jnp.sum(slope * _times(inverse, slope))
        # At a cusp the slope stays finite, and only the lack of progress shows the top.
        stuck = ~better & ~(rise > _TOLERANCE / 100)
        u, value, slope = (
            jnp.where(better, new, kept)
            for new, kept in ((old.u + move, old.u), (value, old.value), (slope, old.slope))
        )
        new = _Climber(
            u, value, slope, inverse, volume, length, stuck | (better & (left < _TOLERANCE))
        )
        return jax.tree.map(lambda kept, fresh: jnp.where(old.done, kept, fresh), old, new)

    first = _Climber(
        starts,
        jnp.full(count, -jnp.inf),
        jnp.zeros_like(starts),
        jnp.broadcast_to(jnp.eye(size), (count, size, size)),
        jnp.zeros(count),
        jnp.ones(count),
        jnp.zeros(count, bool),
    )
    _, ends = jax.lax.while_loop(
        lambda carry: (carry[0] < 80 + 4 * size) & ~carry[1].done.all(),
        lambda carry: (carry[0] + 1, jax.vmap(step)(carry[1])),
        (0, first),
    )
    best = jnp.argmax(ends.value)
    top = jax.tree.map(lambda array: array[best], ends)
    fractions = jnp.linspace(0, 1, 10)[1:-1, None, None]
    lowest = jax.vmap(jax.vmap(log_density))(top.u + fractions * (ends.u - top.u)).min(axis=0)
    wider = jnp.maximum(ends.log_volume - top.log_volume, 0)
    matters = ends.value + wider > top.value - _NEGLIGIBLE
    rivals = ends.done & matters & (lowest < ends.value - _DIP)
    return Peak(top.u, top.inverse, top.done & jnp.isfinite(top.value) & ~rivals.any())


def _times(matrix: jax.Array, vector: jax.Array) -> jax.Array:
    return jnp.sum(matrix * vector, axis=-1)  # this fuses with its neighbours, and a dot does not
