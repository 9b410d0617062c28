"""The YAML layout of the GVM-Combinations toolkit (Canonero and Cowan, arXiv:2407.05322)."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from pdfbayes.errors import InputError
from pdfbayes.io.cells import Cell, numbered, numbers
from pdfbayes.io.covariance_matrix import read_matrix
from pdfbayes.io.quoted.records import Error, Quoted, parse_errors
from pdfbayes.settings import Record


class _Global(Record):
    corr_dir: str = ""
    n_meas: int | None = None
    n_syst: int | None = None


class _Measurement(Record):
    label: str
    central: str
    stat_error: str = ""


class _Data(Record):
    measurements: list[_Measurement] = Field(min_length=1)
    stat_cov_path: str = ""


class _Shift(Record):
    value: list[str]
    correlation: str


class _Doubt(Record):
    value: str | list[str] = "0"
    type: Literal["dependent", "independent"] = "dependent"


class _Systematic(Record):
    name: str
    shift: _Shift
    doubt: _Doubt = Field(_Doubt(), alias="error-on-error")


class _File(Record):
    settings: _Global = Field(_Global(), alias="global")
    data: _Data
    syst: list[_Systematic] = Field(default_factory=list)


def from_gvm(path: Path, content: Any) -> Quoted:
    """Return the measurements; the file's errors on errors are the gamma variance model's r."""
    file = _File.read(content, path)
    rows, size = file.data.measurements, len(file.data.measurements)
    for key, stated, found in (
        ("n_meas", file.settings.n_meas, size),
        ("n_syst", file.settings.n_syst, len(file.syst)),
    ):
        if stated not in (None, found):
            raise InputError(f"{path}: {key} is {stated}, but the file lists {found}.")
    names = numbered([row.label for row in rows])

    def cells(texts: list[str], what: str) -> list[Cell]:
        if len(texts) != size:
            raise InputError(f"{path}: {what} has {len(texts)} values, for {size} measurements.")
        return [Cell(t, f"measurement {n!r}, {what}") for t, n in zip(texts, names, strict=True)]

    def matrix(name: str, kind: str) -> np.ndarray:
        name = name.removeprefix("${global.corr_dir}/")
        return read_matrix(path.parent / file.settings.corr_dir / name, size, names, kind)

    labels = numbered(["stat", *(source.name for source in file.syst)])
    texts = [[row.stat_error for row in rows], *(source.shift.value for source in file.syst)]
    columns = {label: cells(each, repr(label)) for label, each in zip(labels, texts, strict=True)}
    value, (stat, *parsed) = parse_errors(
        path, cells([r.central for r in rows], "central"), {**columns}
    )
    if file.data.stat_cov_path:
        stat = from_covariance("stat", matrix(file.data.stat_cov_path, "covariance"), str(path))
    errors = [stat]
    for source, error in zip(file.syst, parsed, strict=True):
        given, doubt = source.shift.correlation, source.doubt
        named = {"diagonal": 0.0, "ones": 1.0}.get(given.lower())
        written = [doubt.value] if isinstance(doubt.value, str) else doubt.value
        what = f"the error-on-error of {source.name!r}"
        r = numbers(path, cells(written * size if len(written) == 1 else written, what))
        if (r < 0).any() or (doubt.type == "dependent" and np.ptp(r) > 0):
            raise InputError(f"{path}: {what} is {doubt.value}; give one number, 0 or more.")
        correlation = matrix(given, "correlation") if named is None else named
        shared = doubt.type == "dependent" if r.any() else None
        errors.append(
            replace(error, correlation=correlation, gamma_variance=r, shared_scale=shared)
        )
    return Quoted(str(path), names, value, [e for e in errors if e.size.any()], [""] * size)


def from_covariance(name: str, covariance: np.ndarray, origin: str) -> Error:
    """Return the source of error that has this covariance matrix."""
    if (negative := np.diag(covariance) < 0).any():
        raise InputError(f"{origin}: the variance in row {negative.argmax() + 1} is negative.")
    sd = np.sqrt(np.diag(covariance))
    scale = np.where(sd > 0, sd, 1.0)
    return replace(
        Error.symmetric(name, sd, origin), correlation=covariance / np.outer(scale, scale)
    )
