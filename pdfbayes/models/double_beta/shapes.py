"""The shapes of the peak and the background; they take NumPy's or JAX's functions as `xp`."""

from typing import Any

import jax.scipy.special
import numpy as np
import scipy.special


def _special(xp: Any) -> Any:
    return scipy.special if xp is np else jax.scipy.special


def _tail(x: Any, core: Any, tau: Any, xp: Any) -> Any:
    """Return τ × the density of a normal less an exponential; in logarithms it cannot overflow."""
    return xp.exp((core / tau) ** 2 / 2 + x / tau + _special(xp).log_ndtr(-core / tau - x / core))


def peak_density(x: Any, core: Any, fraction: Any, tau: Any, xp: Any = np) -> Any:
    """Return the density at `x` from the centre; a `fraction` of None means no low-energy tail."""
    normal = xp.exp(-((x / core) ** 2) / 2) / (core * np.sqrt(2 * np.pi))
    if fraction is None:
        return normal
    return (1 - fraction) * normal + fraction * _tail(x, core, tau, xp) / tau


def peak_below(x: Any, core: Any, fraction: Any, tau: Any) -> np.ndarray:
    """Return the share of the peak that lies below `x`."""
    return scipy.special.ndtr(x / core) + fraction * _tail(x, core, tau, np)


def background_mean(shape: str, slope: Any, low: Any, high: Any, xp: Any = np) -> Any:
    """Return the mean of 1 + slope × x, or of exp(slope × x), from `low` to `high`.

    x runs from -1 to 1 over the fit window, gaps included.
    """
    middle, half = slope * (low + high) / 2, slope * (high - low) / 2
    if shape != "exponential":
        return 1 + middle
    small = abs(half) < 1e-6
    safe = xp.where(small, 1.0, half)
    return xp.exp(middle) * xp.where(small, 1.0, xp.sinh(safe) / safe)


def window_mean(shape: str, slope: Any, ranges: Any, xp: Any = np) -> Any:
    """Return that mean over a window; `ranges` has shape (..., range, 2), some perhaps empty."""
    low, high = ranges[..., 0], ranges[..., 1]
    means = background_mean(shape, xp.asarray(slope)[..., None], low, high, xp)
    return ((high - low) * means).sum(axis=-1) / (high - low).sum(axis=-1)
