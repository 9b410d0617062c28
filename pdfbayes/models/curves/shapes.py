"""The curves that a card can name without a Python file."""

import jax.numpy as jnp
from jax.scipy.stats import norm
from jaxtyping import Array, ArrayLike


def line(x: Array, intercept: Array, slope: Array) -> Array:
    """Return a straight line."""
    return intercept + slope * x


def exponential(x: Array, amplitude: Array, length: Array) -> Array:
    """Return an exponential that falls from `amplitude` at 0."""
    return amplitude * jnp.exp(-x / length)


def peak(
    x: Array,
    events: Array,
    centre: Array,
    width: Array,
    level: ArrayLike = 0.0,
    slope: ArrayLike = 0.0,
) -> Array:
    """Return a normal peak of so many `events`, on a line that has `level` at its centre."""
    return events * norm.pdf(x, centre, width) + level + slope * (x - centre)


def turn_on(x: Array, plateau: Array, threshold: Array, width: Array) -> Array:
    """Return an efficiency that rises as an error function."""
    return plateau * norm.cdf(x, threshold, width)


SHAPES = {shape.__name__: shape for shape in (line, exponential, peak, turn_on)}
