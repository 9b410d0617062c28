"""A source of error in a combination: its size, its correlation, and how far it is trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from pdfbayes.errors import InputError
from pdfbayes.io.covariance_matrix import Matrix
from pdfbayes.io.quoted.records import Column, Error

FEW = 40  # rows of a matrix whose algebra costs next to nothing
_NEGLIGIBLE = 1e-4  # an error on an error

Number = float | np.ndarray  # or one for each of several


class ScalePrior(NamedTuple):
    """The prior of a scale factor s on an error: s to the `power` is Gamma(`shape`, `rate`).

    An error whose shape is 0 is exact.
    """

    power: Number = 1.0
    shape: Number = 0.0
    rate: Number = 0.0

    @classmethod
    def gamma(cls, error_on_error: float) -> "ScalePrior":
        """Give s the mean 1 and this standard deviation (Cowan, DIS 2006)."""
        shape = error_on_error**-2 if error_on_error >= _NEGLIGIBLE else 0.0
        return cls(1.0, shape, shape)

    @classmethod
    def gamma_variance(cls, r: Number) -> "ScalePrior":
        """Give the Student-t with ν = 1/(2r²) of the gamma variance model (EPJC 79, 133)."""
        shape = (r >= _NEGLIGIBLE) * 0.25 / np.maximum(r, _NEGLIGIBLE) ** 2
        return cls(-2.0, shape, shape)


class CorrelationPrior(NamedTuple):
    """The prior of a correlation coefficient: Beta(`a`, `b`), stretched from `low` to `high`."""

    a: Number
    b: Number
    low: Number
    high: Number


@dataclass(frozen=True)
class ErrorSource(Error):
    """One source of error, with all that is known about it.

    Attributes
    ----------
    rho, rho_prior, matrix
        One correlation coefficient for all pairs of measurements, which is the mean of its prior
        if it has one; or else a correlation matrix.
    scale_prior, is_default
        The prior of its scale factors, and whether that is the card's own error on the error.
    shared
        Whether all measurements have one scale factor; None if that follows from the correlation.
    """

    rho: float = 0.0
    rho_prior: CorrelationPrior | None = None
    matrix: Matrix | None = None
    scale_prior: ScalePrior = ScalePrior()  # noqa: RUF009
    is_default: bool = False
    shared: bool | None = None

    @classmethod
    def of(cls, error: Error) -> "ErrorSource":
        """Return a quoted error, as independent and exact unless its file says otherwise."""
        return cls(**vars(error))

    @classmethod
    def from_covariance(cls, name: str, covariance: Matrix, origin: str) -> "ErrorSource":
        """Return the source that has this covariance matrix."""
        if (negative := np.diag(covariance) < 0).any():
            raise InputError(f"{origin}: the variance in row {negative.argmax() + 1} is negative.")
        sd = np.sqrt(np.diag(covariance))
        scale = np.where(sd > 0, sd, 1.0)
        matrix = covariance / np.outer(scale, scale)
        return replace(cls.of(Error.absolute(name, sd, -sd)), matrix=matrix)

    @property
    def is_independent(self) -> bool:
        """Whether it correlates no measurements."""
        return self.rho == 0 and self.rho_prior is None and self.matrix is None

    @property
    def is_likelihood(self) -> bool:
        """Whether unequal sides say where ln L falls by 1/2, as for a statistical error."""
        return self.kind != "systematic" and self.is_independent

    @property
    def is_scaled(self) -> Bool[np.ndarray, "measurement"]:
        """Where it has a scale factor."""
        return (self.size != 0) & (self.scale_prior.shape > 0)

    def times(self, factor: Number) -> "ErrorSource":
        """Return it scaled by factors that broadcast to the shape (side, measurement)."""
        up, down = np.array([self.up, self.down]) * factor
        return replace(self, up=up, down=down)

    def correlation(self) -> Matrix:
        """Return its correlation matrix."""
        if self.matrix is not None:
            return self.matrix
        return np.where(np.eye(len(self.up), dtype=bool), 1.0, self.rho)

    def covariance(self) -> Matrix:
        """Return the matrix of the symmetrised errors."""
        return np.outer(self.size, self.size) * self.correlation()


def low_rank(
    sources: Sequence[ErrorSource],
) -> tuple[Column, Float[np.ndarray, "measurement k"]] | None:
    """Return d and U of a total covariance diag(d) + U Uᵀ, if it has that form and that pays."""
    count = len(sources[0].up)
    if any(
        s.matrix is not None or (s.rho_prior.low if s.rho_prior else s.rho) < 0 for s in sources
    ):
        return None
    variance = np.sum([(1 - s.rho) * s.size**2 for s in sources], axis=0)
    columns = np.reshape([s.rho**0.5 * s.size for s in sources if s.rho], (-1, count)).T
    pays = not columns.size or count > max(FEW, columns.shape[1])
    return (variance, columns) if pays and variance.all() else None
