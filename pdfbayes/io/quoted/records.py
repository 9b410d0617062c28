"""What every reader of quoted measurements returns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from jaxtyping import Bool, Float

from pdfbayes.errors import InputError
from pdfbayes.io.cells import Cell, parse_numbers
from pdfbayes.io.quoted.labels import (
    Kind,
    is_no_error,
    is_quoted_apart,
    is_sum,
    kind_of,
    says_relative,
)
from pdfbayes.stats.two_sided import TwoSided

Column = Float[np.ndarray, "measurement"]
Sides = tuple[str, str]  # the texts of an error's signed shifts, up and down

_NUMBER = r"(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eEdD][-+−]?[0-9]+)?\s*%?"
_PAIR = re.compile(rf"([-+−])\s*({_NUMBER})[\s/;]*([-+−])\s*({_NUMBER})")
ABSENT = ("", "-", "–", "—", "−", "--", "n/a", "na")
_ROUNDING = 0.1  # how far a quoted total may be from the sum of its rounded parts


@dataclass(frozen=True)
class Error(TwoSided):
    """One source of error; it is `relative` where its up or down side is a percentage."""

    relative: Bool[np.ndarray, "2 measurement"]
    kind: Kind

    @classmethod
    def absolute(cls, name: str, up: Column, down: Column) -> "Error":
        """Return an error in the units of the values."""
        return cls(name, up, down, np.zeros((2, len(up)), bool), kind_of(name))

    @property
    def key(self) -> str:
        """The name, for comparison."""
        return self.name.lower().strip(" .")


@dataclass(frozen=True, kw_only=True)
class Quoted:
    """Measurements; those with the same `quantity` measure the same thing.

    Attributes
    ----------
    origin, places
        Their file, and where each stands in it, for messages.
    aliases
        For each, the labels by which a matrix may know it.
    kept
        Which of the rows that were given are among them.
    variables
        Known numbers, such as an energy.
    signed
        Whether their format gives even uncorrelated errors a sign.
    """

    origin: str
    places: list[str]
    names: list[str]
    aliases: list[list[str]]
    kept: Bool[np.ndarray, "given"]
    value: Column
    errors: Sequence[Error]
    quantity: list[str]
    units: list[str]
    variables: dict[str, Column] = field(default_factory=dict)
    signed: bool = False
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        first: dict[str, int] = {}
        for row, unit in enumerate(self.units):
            other = first.setdefault(self.quantity[row], row) if unit else row
            if not same_unit(unit, self.units[other]):
                raise InputError(
                    f"{self.places[row]} is in {unit}, but {self.places[other]} is in "
                    f"{self.units[other]}. Convert one of them."
                )

    def place(self, error: Error, row: int) -> str:
        """Say where one measurement's error stands."""
        return f"{self.places[row]}, column {error.name!r}"


Some = TypeVar("Some", bound=Quoted)


def same_unit(first: str, second: str) -> bool:
    """Compare units in any letter case, as HEPData writes GEV; but MeV is not meV."""
    return first.lower() == second.lower() and {first[:3], second[:3]} != {"MeV", "meV"}


def sides_of(origin: Path | str, cell: Cell, percent: bool = False) -> Sides:
    """Split 0.1, 2%, ±0.1 or +0.2 -0.1; with `percent` they are percentages without the sign."""
    text = cell.text.strip()
    if text[:1] in "±+-−" and (pair := _PAIR.fullmatch(text)):
        up, down = pair[1] + pair[2].strip(), pair[3] + pair[4].strip()
        if not percent and down[-1] == "%" != up[-1] and up.strip("+-−0.,"):
            raise InputError(
                f"{origin}, {cell.place}: in {text!r} the '%' could be meant for both sides. Write "
                "it twice, or give the sides a column each."
            )
    elif text.lower() in ABSENT:  # the source does not act on this measurement
        return "0", "0"
    else:
        up = text.removeprefix("±").removeprefix("+/-").removeprefix("+-").strip()
        down = up[1:] if up[:1] in "-−" else "-" + up.removeprefix("+")
    return (up.rstrip("%") + "%", down.rstrip("%") + "%") if percent else (up, down)


def parse_errors(
    origin: Path | str, rows: list[str], values: Sequence[Cell], columns: Mapping[str, list[Sides]]
) -> tuple[Column, list[Error]]:
    """Return the values and their errors; `rows` say where each measurement stands."""
    count, names = len(values), [*columns]
    texts = [text for pairs in columns.values() for pair in pairs for text in pair]

    def place(index: int) -> str:
        source, row = divmod((index - count) // 2, count)
        return values[index].place if index < count else f"{rows[row]}, column {names[source]!r}"

    bare = [text[:-1].strip() if text[-1:] == "%" else text for text in texts]
    parsed = parse_numbers(origin, [cell.text for cell in values] + bare, place)
    value, shifts = parsed[:count], parsed[count:].reshape(-1, count, 2).mT
    percent = np.array([text[-1:] == "%" for text in texts], bool).reshape(-1, count, 2).mT
    for name, sizes, marked in zip(names, shifts, percent, strict=True):
        if is_no_error(name) or (says_relative(name) and sizes[~marked].any()):
            raise InputError(
                f"{origin}: {name!r} does not read as a standard deviation in the units of the "
                "values. Give that, or percentages with their '%'. To leave a table's column out, "
                f"rename it 'ignore:{name}'."
            )
    shifts = np.where(percent, shifts * abs(value) / 100, shifts)
    fields = zip(names, shifts[:, 0], shifts[:, 1], percent, map(kind_of, names), strict=True)
    return value, [Error(*each) for each in fields]


def without_totals(quoted: Some) -> Some:
    """Drop errors that only add others up, which would count those twice."""
    errors, notes = list(quoted.errors), list(quoted.notes)
    for index, total in enumerate(errors):
        if not is_sum(total.name):
            continue
        others = [e for e in errors if e is not total and e.kind != "total"]
        alike = others if total.kind == "total" else [e for e in others if e.kind == total.kind]
        inner = [e for e in alike if not is_quoted_apart(e.name)]
        if apart := [e.name for e in alike if not inner]:
            notes.append(f"'{total.name}' is taken not to include {', '.join(apart)}.")
        # A label such as "total without lumi" does not say its kind, so each reading is tried.
        readings = (inner, alike, [e for e in others if not is_quoted_apart(e.name)], others)
        sums = np.sqrt([sum((e.size**2 for e in r), np.zeros(len(total.up))) for r in readings])
        both = (sums[0] > 0) & (total.size != 0)
        differs = both & ~np.isclose(sums, abs(total.size), rtol=_ROUNDING, atol=0)
        if differs.any(axis=1).all():
            row = int(differs[1].argmax())
            raise InputError(
                f"{quoted.place(total, row)}: '{total.name}' reads as a total, but it is "
                f"{abs(total.size[row]):g} and the other errors add up to {sums[1, row]:.3g}. "
                "Delete it if it is their total, and rename it if it is a source of its own."
            )
        if both.any():
            errors[index] = replace(total, up=total.up * ~both, down=total.down * ~both)
            notes.append(f"'{total.name}' adds up other errors, and is not counted again.")
    return replace(quoted, errors=[e for e in errors if e.size.any()], notes=tuple(notes))
