"""What a user can choose about a combination."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from pdfbayes.io.functions import Function
from pdfbayes.io.sheet import rows_of
from pdfbayes.settings import ErrorOnError, Positive, Settings, listed, located

_NAMED = {"none": 0.0, "uncorrelated": 0.0, "full": 1.0, "correlated": 1.0}


def _data(value: Any, info: ValidationInfo) -> Any:
    """Return files or a PDG identifier as a list of texts, or a table as a list of its rows."""
    entries = list(listed(rows_of(value)))
    if entries and all(isinstance(entry, Mapping) for entry in entries):
        return entries
    if not (entries and all(isinstance(entry, str | os.PathLike) for entry in entries)):
        raise ValueError("it must be a file, a list of files, a PDG identifier, or a list of rows")
    return [_file_or_identifier(os.fspath(entry), info) for entry in entries]


def _file_or_identifier(text: str, info: ValidationInfo) -> str:
    named = re.fullmatch(r"(pdg:\s*)?([A-Z]\d{3}[A-Z0-9+-]*(\.\d+)?)", text.strip(), re.I)
    if named and (named[1] or not ((info.context or Path()) / text).exists()):
        return f"pdg:{named[2].upper()}"
    return str(located(Path(text), info))


def _matrix(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str | os.PathLike):
        return str(located(Path(value), info))
    if value is None:
        return None
    try:
        matrix = np.array(value, float, ndmin=2)
    except (TypeError, ValueError):
        matrix = np.full((1, 1), np.nan)
    if matrix.ndim != 2 or not np.isfinite(matrix).all():
        raise ValueError("it must be a file, or a list of equally long rows of numbers")
    return matrix.tolist()


def _correlation(value: Any, info: ValidationInfo) -> Any:
    value = _NAMED.get(value.lower(), value) if isinstance(value, str) else value
    if isinstance(value, int | float):
        if not -1 <= value <= 1:
            raise ValueError("a correlation lies from -1 to 1")
        return float(value)
    if not isinstance(value, Mapping):
        return _matrix(value, info)
    given = {str(key).lower(): float(number) for key, number in value.items()}
    if given.keys() == {"low", "high"} and -1 <= given["low"] < given["high"] <= 1:
        return given
    if given.keys() == {"mean", "sd"} and 0 < given["sd"] ** 2 < given["mean"] * (
        1 - given["mean"]
    ):
        return given
    raise ValueError(
        "its prior must be {low, high} within -1 to 1, or {mean, sd} with sd² < mean (1 - mean)"
    )


Matrix = Annotated[Any, AfterValidator(_matrix)]
Correlation = Annotated[Any, AfterValidator(_correlation)]


class InverseGamma(Settings):
    """The Gamma prior of the factor on an error's precision; the defaults are D'Agostini's."""

    shape: Positive = 1.3
    rate: Positive = 0.6


class SourceSettings(Settings):
    """What is known about one source of error."""

    correlation: Correlation = None
    covariance: Matrix = None
    relative: bool | None = None
    error_on_error: ErrorOnError | None = None
    gamma_variance: float | None = Field(default=None, ge=0, le=2)
    inverse_gamma: InverseGamma | None = None
    scales: Literal["auto", "each", "shared"] = "auto"

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        doubts = (self.error_on_error, self.gamma_variance, self.inverse_gamma)
        if sum(doubt is not None for doubt in doubts) > 1:
            raise ValueError(
                "it may have only one of error_on_error, gamma_variance, inverse_gamma"
            )
        if self.correlation is not None and self.covariance is not None:
            raise ValueError("it may have a correlation or a covariance, but not both")
        return self


def _by_source(value: Any) -> Any:
    return (
        {str(name).strip(): each for name, each in value.items()}
        if isinstance(value, dict)
        else value
    )


class ErrorSettings(Settings):
    """How the errors of measurements are correlated, and how far they are trusted."""

    error_on_error: ErrorOnError = 0.0
    sources: Annotated[dict[str, SourceSettings], BeforeValidator(_by_source)] = Field(
        default_factory=dict
    )
    covariance: Matrix = None
    correlation: Correlation = None
    repair: bool = False


class CombinationSettings(ErrorSettings):
    """See `pdfbayes.combine` for the meaning of each key."""

    ESS: ClassVar[float] = 10_000

    data: Annotated[Any, AfterValidator(_data)]
    column: str | None = None
    average: bool = False
    unit: str | None = None
    prior: Any = "flat"
    expectation: Function | None = None
    priors: dict[str, Any] = Field(default_factory=dict)
    scan: Annotated[list[Annotated[float, Field(ge=0.01, le=1)]], BeforeValidator(listed)] = Field(
        [0.01, 0.2, 0.4, 0.6, 0.8]
    )
    refits: int = Field(12, ge=0)

    @model_validator(mode="after")
    def _one_expectation(self) -> Self:
        if bool(self.expectation) != bool(self.priors) or (self.priors and self.prior != "flat"):
            raise ValueError(
                "'expectation' goes with 'priors', one for each of its parameters. Without it, "
                "'prior' is that of mu."
            )
        return self
