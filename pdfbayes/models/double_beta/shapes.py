"""The shapes of the peak and the background; they take NumPy's or JAX's functions as `xp`."""

from types import ModuleType
from typing import Literal

import jax.scipy.special
import numpy as np
import scipy.special
from jaxtyping import Array, Float

Shape = Literal["flat", "linear", "exponential"]
Values = Float[np.ndarray | Array, "..."]
Ranges = Float[np.ndarray | Array, "... range 2"]  # of a window, rising; some may be empty


def peak_density(
    x: Values, core: Values, fraction: Values | None, tau: Values, xp: ModuleType = np
) -> Values:
    """Return the density at `x` from the centre; a `fraction` of None means no low-energy tail."""
    normal = xp.exp(-((x / core) ** 2) / 2) / (core * np.sqrt(2 * np.pi))
    if fraction is None:
        return normal
    return (1 - fraction) * normal + fraction * _tail(x, core, tau, xp) / tau


def peak_below(
    x: Values, core: Values, fraction: Values | None, tau: Values, xp: ModuleType = np
) -> Values:
    """Return the share of the peak that lies below `x`."""
    normal = (scipy if xp is np else jax.scipy).special.ndtr(x / core)
    return normal if fraction is None else normal + fraction * _tail(x, core, tau, xp)


def _tail(x: Values, core: Values, tau: Values, xp: ModuleType) -> Values:
    """Return τ × the density of a normal less an exponential; in logarithms it cannot overflow."""
    log_ndtr = (scipy if xp is np else jax.scipy).special.log_ndtr
    return xp.exp((core / tau) ** 2 / 2 + x / tau + log_ndtr(-core / tau - x / core))


def scaled(energy: Values, window: Ranges) -> Values:
    """Return x, which runs from -1 to 1 over the window, gaps included."""
    low, high = window[..., 0, 0], window[..., -1, 1]
    return (2 * energy - low - high) / (high - low)


def background_mean(
    shape: Shape, slope: Values, low: Values, high: Values, xp: ModuleType = np
) -> Values:
    """Return the mean of 1 + slope × x, or of exp(slope × x), for x from `low` to `high`."""
    middle, half = slope * (low + high) / 2, slope * (high - low) / 2
    if shape != "exponential":
        return 1 + middle
    small = abs(half) < 1e-6
    safe = xp.where(small, 1.0, half)
    return xp.exp(middle) * xp.where(small, 1.0, xp.sinh(safe) / safe)


def background_below(
    shape: Shape, slope: Values, window: Ranges, energy: Values | float, xp: ModuleType = np
) -> Values:
    """Return the integral of that function over the window up to `energy`, in keV."""
    low, whole = window[..., 0], window[..., None, :, :]
    high = xp.clip(xp.asarray(energy)[..., None], low, window[..., 1])
    means = background_mean(shape, slope[..., None], scaled(low, whole), scaled(high, whole), xp)
    return ((high - low) * means).sum(axis=-1)
