"""The curves that a card can name without a Python file."""

from typing import Any

import jax.numpy as jnp
from jax.scipy.stats import norm


def line(x: Any, intercept: Any, slope: Any) -> Any:
    """Return a straight line."""
    return intercept + slope * x


def exponential(x: Any, amplitude: Any, length: Any) -> Any:
    """Return an exponential that falls from `amplitude` at 0."""
    return amplitude * jnp.exp(-x / length)


def peak(x: Any, events: Any, centre: Any, width: Any, level: Any = 0.0, slope: Any = 0.0) -> Any:
    """Return a normal peak of so many `events`, on a line that has `level` at its centre."""
    return events * norm.pdf(x, centre, width) + level + slope * (x - centre)


def turn_on(x: Any, plateau: Any, threshold: Any, width: Any) -> Any:
    """Return an efficiency that rises as an error function."""
    return plateau * norm.cdf(x, threshold, width)


SHAPES = {shape.__name__: shape for shape in (line, exponential, peak, turn_on)}
