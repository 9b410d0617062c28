"""What a user can choose about a combination."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from pdfbayes.io.functions import Function
from pdfbayes.io.sheet import rows_of
from pdfbayes.settings import ErrorOnError, Positive, Settings, listed, located
from pdfbayes.types import PyTree

_NAMED = {"none": 0.0, "uncorrelated": 0.0, "full": 1.0, "correlated": 1.0}


def _data(value: object, info: ValidationInfo) -> object:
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
    return _file(text, info)


def file_and_table(text: str, folder: Path = Path()) -> tuple[Path, str]:
    """Split "record.zip:Table 1"; a colon may also be a drive's, or part of either name."""
    named = re.fullmatch(r"(.*?\.(?:zip|tar|t?gz|ya?ml)):(.+)", text, re.I)
    if named and not (folder / text).exists():
        return Path(named[1]), named[2].strip()
    return Path(text), ""


def _file(text: str, info: ValidationInfo) -> str:
    path, table = file_and_table(text, info.context or Path())
    return str(located(path, info)) + f":{table}" * bool(table)


def _matrix(value: object, info: ValidationInfo) -> object:
    if isinstance(value, str | os.PathLike):
        return _file(os.fspath(value), info)
    if value is None:
        return None
    try:
        matrix: np.ndarray = np.ma.array(value, float, ndmin=2).filled(np.nan)
    except (TypeError, ValueError):
        matrix = np.full((1, 1), np.inf)
    if matrix.shape != (len(matrix),) * 2 or np.isinf(matrix).any():
        raise ValueError("it must be a file, or a square matrix as a list of rows of numbers")
    return np.ma.masked_invalid(matrix).tolist()


def _correlation(value: object, info: ValidationInfo) -> object:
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


Matrix = Annotated[PyTree, AfterValidator(_matrix)]
Correlation = Annotated[PyTree, AfterValidator(_correlation)]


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
        priors = (self.error_on_error, self.gamma_variance, self.inverse_gamma)
        if sum(prior is not None for prior in priors) > 1:
            raise ValueError(
                "it may have only one of error_on_error, gamma_variance, inverse_gamma"
            )
        if self.correlation is not None and self.covariance is not None:
            raise ValueError("it may have a correlation or a covariance, but not both")
        return self


def _by_source(value: object) -> object:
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

    data: Annotated[PyTree, AfterValidator(_data)]
    column: str | None = None
    average: bool = False
    by_bin: bool = False
    unit: str | None = None
    prior: object = "flat"
    expectation: Function | None = None
    priors: dict[str, object] = Field(default_factory=dict)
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
