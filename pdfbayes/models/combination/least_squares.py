"""The classical averages: generalised least squares (BLUE), and the PDG's with its scale factor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.special import chdtrc

from pdfbayes.io.quoted.records import Column
from pdfbayes.models.combination.sources import ErrorSource, low_rank
from pdfbayes.stats.two_sided import sides


@dataclass(frozen=True)
class LeastSquares:
    """The linear fit of residuals to parameters, with symmetrised errors.

    Attributes
    ----------
    step, covariance
        The best change of the parameters, and its covariance.
    weights
        The step is this times the residuals.
    bias, precision
        For each measurement, how far it is from what the others predict, and 1/variance of that.
    """

    step: Float[np.ndarray, "parameter"]
    covariance: Float[np.ndarray, "parameter parameter"]
    weights: Float[np.ndarray, "parameter measurement"]
    bias: Column
    precision: Column
    chi2: float
    ndof: int

    @classmethod
    def of(
        cls,
        sources: Sequence[ErrorSource],
        slopes: Float[np.ndarray, "measurement parameter"],
        residual: Column,
    ) -> "LeastSquares":
        """Fit `residual` with the columns of `slopes`."""
        both = np.column_stack([slopes, residual])
        if parts := low_rank(sources):  # Woodbury's identity
            variance, columns = parts
            scaled = columns / variance[:, None]
            inner = np.linalg.solve(np.eye(columns.shape[1]) + columns.T @ scaled, scaled.T)
            diagonal = 1 / variance - np.sum(scaled * inner.T, axis=1)
            both = both / variance[:, None] - scaled @ (inner @ both)
        else:
            inverse = np.linalg.inv(sum(source.covariance() for source in sources))
            diagonal, both = np.diag(inverse), inverse @ both
        weighted, pulled = both[:, :-1], both[:, -1]
        information = slopes.T @ weighted
        unit = np.sqrt(np.diag(information))
        unit = np.outer(*[np.where(unit > 0, unit, 1.0)] * 2)
        rank = np.linalg.matrix_rank(information / unit, rtol=1e-12, hermitian=True)
        covariance = np.linalg.pinv(information / unit, rtol=1e-12, hermitian=True) / unit
        weights = covariance @ weighted.T
        step = weights @ residual
        pulled = pulled - weighted @ step
        precision = diagonal - np.sum(weighted * weights.T, axis=1)
        precision = np.where(precision > 1e-9 * diagonal, precision, 0.0)
        bias = np.divide(pulled, precision, out=np.full(len(pulled), np.nan), where=precision > 0)
        chi2 = max(float((residual - slopes @ step) @ pulled), 0.0)
        covariance = covariance if rank == len(step) else covariance * np.nan
        return cls(step, covariance, weights, bias, precision, chi2, len(residual) - int(rank))

    @property
    def p_value(self) -> float:
        """The probability of a larger χ²."""
        return float(chdtrc(self.ndof, self.chi2)) if self.ndof else np.nan

    @property
    def scale_factor(self) -> float:
        """The root of χ² per degree of freedom, or 1 if that is less."""
        return max(1.0, (self.chi2 / self.ndof) ** 0.5) if self.ndof else 1.0

    def share(self, source: ErrorSource) -> Float[np.ndarray, "parameter"]:
        """Return each parameter's error from one source; negative where its variance is."""
        parts, rho = self.weights * source.size, source.rho
        if source.matrix is not None:
            variance = np.sum(parts @ source.matrix * parts, axis=1)
        else:
            variance = rho * parts.sum(axis=1) ** 2 + (1 - rho) * np.sum(parts**2, axis=1)
        return np.sign(variance) * np.sqrt(abs(variance))


def pdg_average(value: Column, sources: Sequence[ErrorSource]) -> tuple[float, float, float]:
    """Return the mean, its scaled error and the scale factor, for independent measurements.

    As in the introduction to the Review of Particle Physics: each error is taken on the side of
    the mean, and measurements too weak to matter are left out of the scale factor.
    """
    plus, minus = sides(sources)
    error = (plus + minus) / 2
    for _ in range(100):
        mean = np.average(value, weights=error**-2)
        place = np.clip((mean - value + minus) / (plus + minus), 0, 1)
        error = np.maximum(minus + place * (plus - minus), 1e-3 * (plus + minus))
    total = np.sum(error**-2) ** -0.5
    counts = error < 3 * np.sqrt(len(value)) * total
    chi2 = np.sum(((value - mean) / error)[counts] ** 2)
    factor = max(1.0, np.sqrt(chi2 / (counts.sum() - 1))) if counts.sum() > 1 else 1.0
    return float(mean), float(factor * total), float(factor)
