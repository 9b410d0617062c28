"""The YAML layout of the GVM-Combinations toolkit (Canonero and Cowan, arXiv:2407.05322)."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import ConfigDict, Field

from pdfbayes.errors import InputError
from pdfbayes.io.cells import Cell, numbered, numbers
from pdfbayes.io.covariance_matrix import Matrix, read_matrix
from pdfbayes.io.quoted.records import Quoted, parse_errors, sides_of
from pdfbayes.models.combination.sources import ErrorSource, ScalePrior
from pdfbayes.settings import Record
from pdfbayes.types import Json


class _Part(Record):
    model_config = ConfigDict(extra="forbid")


class _Global(_Part):
    name: str = ""
    corr_dir: str = ""
    n_meas: int | None = None
    n_syst: int | None = None


class _Measurement(_Part):
    label: str
    central: str
    stat_error: str = ""


class _Data(_Part):
    measurements: list[_Measurement] = Field(min_length=1)
    stat_cov_path: str = ""


class _Shift(_Part):
    value: list[str]
    correlation: str


class _ErrorOnError(_Part):
    value: str | list[str] = "0"
    type: Literal["dependent", "independent"] = "dependent"


class _Systematic(_Part):
    name: str
    shift: _Shift
    error_on_error: _ErrorOnError = Field(_ErrorOnError(), alias="error-on-error")


class _File(_Part):
    settings: _Global = Field(_Global(), alias="global")
    data: _Data
    syst: list[_Systematic] = Field(default_factory=list)


def from_gvm(path: Path, documents: list[Json]) -> Quoted:
    """Return the measurements; the file's errors on errors are the gamma variance model's r."""
    if len(documents) > 1:
        raise InputError(f"{path} holds {len(documents)} documents, parted by '---'; give one.")
    file = _File.read(documents[0], path)
    rows, size = file.data.measurements, len(file.data.measurements)
    for key, stated, found in (
        ("n_meas", file.settings.n_meas, size),
        ("n_syst", file.settings.n_syst, len(file.syst)),
    ):
        if stated not in (None, found):
            raise InputError(f"{path}: {key} is {stated}, but the file lists {found}.")
    names = numbered([row.label for row in rows])

    places, aliases = [f"measurement {name!r}" for name in names], [[name] for name in names]

    def cells(texts: list[str], what: str) -> list[Cell]:
        if len(texts) != size:
            raise InputError(f"{path}: {what} has {len(texts)} values, for {size} measurements.")
        return [Cell(t, f"{place}, {what}") for t, place in zip(texts, places, strict=True)]

    def matrix(name: str, kind: str) -> Matrix:
        name = name.removeprefix("${global.corr_dir}/")
        return read_matrix(
            path.parent / file.settings.corr_dir / name, aliases, np.ones(size, bool), kind
        )

    labels = numbered(["stat", *(source.name for source in file.syst)])
    texts = [[row.stat_error for row in rows], *(source.shift.value for source in file.syst)]
    columns = {
        label: [sides_of(path, cell) for cell in cells(each, repr(label))]
        for label, each in zip(labels, texts, strict=True)
    }
    value, parsed = parse_errors(path, places, cells([r.central for r in rows], "central"), columns)
    errors = [ErrorSource.of(parsed[0])]
    if file.data.stat_cov_path:
        if parsed[0].size.any():
            raise InputError(f"{path} gives both stat_error and stat_cov_path. Keep one.")
        covariance = matrix(file.data.stat_cov_path, "covariance")
        errors = [ErrorSource.from_covariance("stat", covariance, str(path))]
    for source, error in zip(file.syst, parsed[1:], strict=True):
        given, trust = source.shift.correlation, source.error_on_error
        rho = {"diagonal": 0.0, "ones": 1.0}.get(given.lower())
        written = [trust.value] if isinstance(trust.value, str) else trust.value
        what = f"the error-on-error of {source.name!r}"
        r = numbers(path, cells(written * size if len(written) == 1 else written, what))
        if (r < 0).any() or (trust.type == "dependent" and np.ptp(r) > 0):
            raise InputError(f"{path}: {what} is {trust.value}; give one number, 0 or more.")
        known = replace(
            ErrorSource.of(error),
            kind="systematic",
            rho=rho or 0.0,
            matrix=matrix(given, "correlation") if rho is None else None,
            scale_prior=ScalePrior.gamma_variance(r),
            shared=trust.type == "dependent" if r.any() else None,
        )
        errors.append(known)
    return Quoted(
        origin=str(path),
        places=[f"{path}, {place}" for place in places],
        names=names,
        aliases=aliases,
        kept=np.ones(size, bool),
        value=value,
        errors=[error for error in errors if error.size.any()],
        quantity=[""] * size,
        units=[""] * size,
        signed=True,
    )
