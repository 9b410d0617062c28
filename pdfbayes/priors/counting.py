"""The reference prior for the signal of a counting experiment with an uncertain background.

With the background's Gamma prior integrated out, the count k has the probabilities pₖ(s) of a
Poisson plus a negative binomial. The reference prior is the Jeffreys prior of that model
(D. Casadei, arXiv:1108.4270). As ∂pₖ/∂s = pₖ₋₁ - pₖ, the information is Σ (pₖ₋₁ - pₖ)² / pₖ.
"""

from functools import lru_cache

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from scipy import fft, special
from scipy.interpolate import CubicSpline

from pdfbayes.errors import InputError
from pdfbayes.priors.arguments import Floats, Scalar, is_traced, non_negative, numbers, shown
from pdfbayes.priors.formula import Normalised, Unnormalised

_SPACING = 0.125
_MAX_COUNTS = 2**22


def counting_reference(
    background: float, background_sd: float, high: float = np.inf
) -> Normalised | Unnormalised:
    """Return the reference prior for the expected signal count s in n ~ Poisson(s + b).

    Parameters
    ----------
    background, background_sd
        The mean and standard deviation of the Gamma prior of b, in events. For a standard
        deviation of 0 the prior is ∝ 1/√(s + b).
    high
        The largest signal. If it is finite the prior is normalised. Otherwise it is an
        ``ImproperUniform`` with its own density, which cannot be drawn from.
    """
    mean, sd = non_negative("background", background), non_negative("background_sd", background_sd)
    end = numbers("high", high, lambda x: x > 0, "positive")
    for name, value in {"background": mean, "background_sd": sd, "high": end}.items():
        if is_traced(value):
            raise InputError(f"'{name}' must be a constant, and not a traced value or parameter.")
        if value.ndim:
            raise InputError(f"'{name}' is {shown(value)}, but must be a single number.")
    if mean == 0 and sd > 0:
        raise InputError(f"'background' is 0, so 'background_sd' must be 0 too, not {shown(sd)}.")
    formula = Partial(log_density, mean + sd**2, *_spline(float(mean), float(sd)))
    return (Normalised if np.isfinite(end) else Unnormalised)(formula, np.zeros(()), end)


def log_density(
    variance: Scalar, unit: float, coefficients: Floats, signal: Scalar
) -> tuple[Scalar, Scalar]:
    """Return ln √I, as the Gaussian approximation 1/√(s + variance) and a spline for the rest."""
    place = jnp.minimum(jnp.log1p(signal / unit) / _SPACING, len(coefficients))
    cell = jnp.clip(place.astype(int), 0, len(coefficients) - 1)
    rest = jnp.polyval(jnp.asarray(coefficients)[cell], place - cell)
    return rest - jnp.log(signal + variance) / 2, jnp.zeros(())


@lru_cache(maxsize=64)
def _spline(mean: float, sd: float) -> tuple[float, np.ndarray]:
    """Return a unit of signal, and ½ ln(I × variance) as a cubic spline in ln(1 + s / unit)."""
    if sd <= 1e-8 * mean:
        return 1.0, np.zeros((1, 4))
    # The prior changes from about p₁/p₀ at s = 0 until the signal's noise hides the background's.
    unit, far = mean**2 / (mean + sd**2), 1e3 * (1 + mean + sd**2 + (sd**2 / mean) ** 2)
    knots = np.arange(np.ceil(np.log1p(far / unit) / _SPACING) + 1)
    signals = unit * np.expm1(_SPACING * knots)
    rest = [np.log(_information(s, mean, sd) * (s + mean + sd**2)) / 2 for s in signals]
    return unit, CubicSpline(knots, rest).c.T


def _information(signal: float, mean: float, sd: float) -> float:
    """Sum over counts, whose probabilities come from their characteristic function by an FFT.

    Where they vary slowly, counts are taken in strides, so large rates cost no more than small.
    """
    shape, scale = (mean / sd) ** 2, sd**2 / mean

    def log_characteristic(frequency: np.ndarray) -> np.ndarray:
        shift = special.expm1(-1j * frequency)
        return signal * shift - shape * special.log1p(-scale * shift)

    trials = np.geomspace(1e-12, np.pi, 200)
    highest = trials[log_characteristic(trials).real < -60].min(initial=np.pi)
    stride, span = np.pi / highest, 24 * np.sqrt(signal + mean + sd**2) + 25 * scale + 30
    if span / stride > _MAX_COUNTS:
        raise InputError(
            f"'background_sd' is {shown(sd)}, which is too wide for a 'background' of "
            f"{shown(mean)}: the sum would need more than {_MAX_COUNTS} counts."
        )
    half = fft.next_fast_len(int(span / stride / 2) + 1, real=True)
    frequencies = np.linspace(0, highest, half + 1)
    characteristic = np.exp(log_characteristic(frequencies))
    p = fft.irfft(characteristic)
    slope = fft.irfft(characteristic * special.expm1(-1j * frequencies))
    above_noise = p > 1e-12 * p.max()
    return float(np.sum(slope[above_noise] ** 2 / p[above_noise]))
