"""Predictions as ratios of polynomials in coefficients and nuisance parameters, from JSON."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import Field

from pdfbayes.errors import InputError, unknown
from pdfbayes.io.documents import read_json
from pdfbayes.settings import Record

MEASUREMENTS = Path(__file__).with_name("measurements.csv")
POLYNOMIALS = Path(__file__).with_name("polynomials.json")


class Coefficient(Record):
    """A parameter of interest: the range of its flat prior, and its reference value."""

    range: tuple[float, float]
    standard_model: float


class _Ratio(Record):
    numerator: str
    denominator: str | None = None


class _File(Record):
    format_version: int = Field(1, le=1)
    about: object = None
    checks: dict[str, object] = Field(default_factory=dict)
    coefficients: dict[str, Coefficient] = Field(min_length=1)
    nuisances: list[str] = Field(default_factory=list)
    terms: list[str] = Field(min_length=1)
    variations: list[str] = Field(["1"], min_length=1)
    polynomials: dict[str, list[list[float]]] = Field(min_length=1)
    observables: dict[str, _Ratio] = Field(min_length=1)


@dataclass(frozen=True)
class Polynomials:
    """Sums over `values` × a monomial of the nuisances × a monomial of the coefficients.

    Attributes
    ----------
    terms, variations
        Shape (monomial, degree): each factor's place in (1, *coefficients) or (1, *nuisances).
    values
        Shape (polynomial, variation, term). The first polynomial is 1.
    observables
        The places of each one's numerator and denominator among the polynomials.
    """

    coefficients: dict[str, Coefficient]
    nuisances: list[str]
    terms: np.ndarray
    variations: np.ndarray
    values: np.ndarray
    observables: dict[str, tuple[int, int]]


def read_polynomials(path: Path) -> Polynomials:
    """Return the predictions in a file; docs/b-decays.md describes it."""
    file = _File.read(read_json(path), path)
    for name, each in file.coefficients.items():
        if not each.range[0] <= each.standard_model <= each.range[1] > each.range[0]:
            raise InputError(f"{path}: the range of {name} must rise, and hold its standard_model.")
    terms = _monomials(path, ["1", *file.terms], [*file.coefficients])
    variations = _monomials(path, ["1", *file.variations], file.nuisances)
    values = np.zeros((len(file.polynomials) + 1, len(variations), len(terms)))
    values[0, 0, 0] = 1
    for place, (name, rows) in enumerate(file.polynomials.items(), 1):
        if len(rows) != len(file.variations) or {*map(len, rows)} != {len(file.terms)}:
            raise InputError(
                f"{path}: the polynomial {name!r} needs {len(file.variations)} rows, one for each "
                f"variation, of {len(file.terms)} numbers, one for each term."
            )
        values[place, 1:, 1:] = rows
    places = {None: 0} | {name: place for place, name in enumerate(file.polynomials, 1)}
    for name, ratio in file.observables.items():
        for part in {ratio.numerator, ratio.denominator} - places.keys():
            raise InputError(f"{path}, {name!r}: {unknown('polynomial', part, file.polynomials)}")
    pairs = {n: (places[r.numerator], places[r.denominator]) for n, r in file.observables.items()}
    return Polynomials(file.coefficients, file.nuisances, terms, variations, values, pairs)


def _monomials(path: Path, texts: list[str], names: list[str]) -> np.ndarray:
    """Turn texts such as 1, C7*C9 and C7^2 into the places of their factors."""
    rows = []
    for text in texts:
        rows.append([0])
        for factor in text.replace("**", "^").split("*") if text.strip() != "1" else ():
            name, power = re.fullmatch(r"(.*?)(?:\^([1-9]))?", factor.strip(), re.S).groups()  # type: ignore[union-attr]
            if name not in names:
                raise InputError(f"{path}, in {text!r}: {unknown('parameter', name, names)}")
            rows[-1] += [names.index(name) + 1] * int(power or 1)
    degree = max(2, *map(len, rows))
    return np.array([row[1:] + [0] * (degree - len(row)) for row in rows])
