"""What every reader of quoted measurements returns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from pdfbayes.errors import InputError
from pdfbayes.io.cells import Cell, numbered, numbers
from pdfbayes.stats.two_sided import TwoSided

_NUMBER = r"(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eEdD][-+−]?[0-9]+)?\s*%?"
_PAIR = re.compile(rf"([-+−])\s*({_NUMBER})[\s/;]*([-+−])\s*({_NUMBER})")
_ABSENT = ("", "-", "–", "—", "−", "--", "n/a", "na")
_TOTAL = r"(tot|total)([\W_]+(err|error|unc|uncertainty))?|err|errors?|unc|uncertainty|sigma"
_ROUNDING = 0.1  # how far a quoted total may be from the sum of its rounded parts


@dataclass(frozen=True)
class Error(TwoSided):
    """One source of error; every array has an entry for each measurement.

    Attributes
    ----------
    percent
        Where it was quoted as a percentage.
    places
        Where each entry stands in its file, for messages.
    correlation, gamma_variance, shared_scale
        What the file itself says about them, if anything.
    """

    percent: np.ndarray
    places: Sequence[str]
    correlation: float | np.ndarray = 0.0
    gamma_variance: float | np.ndarray = 0.0
    shared_scale: bool | None = None

    @classmethod
    def symmetric(cls, name: str, size: np.ndarray, place: str) -> "Error":
        """Return an absolute, symmetric error."""
        return cls(name, size, -size, np.zeros(len(size), bool), [place] * len(size))

    @property
    def kind(self) -> Literal["stat", "total", "systematic"]:
        """What the name says: statistical, not split into its parts, or else systematic."""
        if re.match(r"(e(rr(or)?)?[\W_]*)?stat(s|istical|istics|err|error)?(\W|_|$)", self.key):
            return "stat"
        return "total" if re.fullmatch(_TOTAL, self.key) else "systematic"

    @property
    def key(self) -> str:
        """The name, for comparison."""
        return self.name.lower().strip(" .")


@dataclass(frozen=True)
class Quoted:
    """Measurements; those with the same `quantity` measure the same thing.

    `origin` names their file in messages, and `variables` are known numbers, such as an energy.
    """

    origin: str
    names: list[str]
    value: np.ndarray
    errors: list[Error]
    quantity: list[str]
    variables: dict[str, np.ndarray] = field(default_factory=dict)
    unit: str = ""
    notes: tuple[str, ...] = ()


def parse_errors(
    origin: Path | str, values: Sequence[Cell], columns: dict[str, Sequence[Cell]]
) -> tuple[np.ndarray, list[Error]]:
    """Return the values, and the errors in cells such as 0.1, 2%, ±0.1 or +0.2 -0.1.

    An empty cell or a dash means that the source does not act on that measurement.
    """
    sides = {name: [_sides(cell) for cell in cells] for name, cells in columns.items()}
    flat = [side for pairs in sides.values() for pair in pairs for side in pair]
    bare = [cell._replace(text=cell.text.removesuffix("%").strip()) for cell in flat]
    parsed = numbers(origin, [*values, *bare])
    value, shifts = parsed[: len(values)], parsed[len(values) :].reshape(-1, len(values), 2)
    marked = np.array([cell.text.endswith("%") for cell in flat], bool).reshape(shifts.shape)
    # One sign serves both sides, as in +2 -1%.
    percent = marked[..., 0] | marked[..., 1]
    shifts = np.where(percent[..., None], shifts * abs(value)[:, None] / 100, shifts)
    return value, [
        Error(
            name,
            shifts[i, :, 0],
            shifts[i, :, 1],
            percent[i],
            [f"{origin}, {cell.place}" for cell in cells],
        )
        for i, (name, cells) in enumerate(columns.items())
    ]


def _sides(cell: Cell) -> tuple[Cell, Cell]:
    text = re.sub(r"^(±|\+/?-)\s*", "", cell.text.strip())
    if text.lower() in _ABSENT:
        up = down = "0"
    elif pair := _PAIR.fullmatch(text):
        up, down = pair[1] + pair[2], pair[3] + pair[4]
    else:
        up, down = text, text[1:] if text[0] in "-−" else "-" + text.removeprefix("+")
    return Cell(up, cell.place), Cell(down, cell.place)


def without_totals(quoted: Quoted) -> Quoted:
    """Drop errors that only add others up, which would count those twice."""
    errors, notes = list(quoted.errors), list(quoted.notes)
    for index, error in enumerate(errors):
        if error.kind != "total" and not re.search(r"(^|[\W_])(tot|total|sum)($|[\W_])", error.key):
            continue
        parts = [e for e in errors if e is not error and e.kind != "total"]
        parts = parts if error.kind == "total" else [e for e in parts if e.kind == "systematic"]
        summed = np.sqrt(sum((part.size**2 for part in parts), np.zeros(len(quoted.value))))
        both = (summed > 0) & (error.size != 0)
        differs = both & ~np.isclose(summed, abs(error.size), rtol=_ROUNDING, atol=0)
        if differs.any():
            row = int(differs.argmax())
            raise InputError(
                f"{error.places[row]}: '{error.name}' reads as a total, but it is "
                f"{abs(error.size[row]):g} and the other errors add up to {summed[row]:.3g}. "
                "Delete it if it is their total, and rename it if it is a source of its own."
            )
        if both.any():
            errors[index] = replace(error, up=error.up * ~both, down=error.down * ~both)
            notes.append(f"'{error.name}' adds up other errors, and is not counted again.")
    return replace(quoted, errors=[e for e in errors if e.size.any()], notes=tuple(notes))


def joined(parts: Sequence[Quoted]) -> Quoted:
    """Return the measurements of several files; errors of the same name are one source."""
    if len(parts) == 1:
        return parts[0]
    units: dict[str, Quoted] = {}
    for part in parts:
        for quantity in part.quantity if part.unit else ():
            if (other := units.setdefault(quantity, part)).unit.lower() != part.unit.lower():
                raise InputError(
                    f"{other.origin} is in {other.unit}, but {part.origin} is in {part.unit}."
                )
        for error in part.errors:
            if np.any(error.correlation) or np.any(error.gamma_variance):
                raise InputError(f"{part.origin} sets correlations, so it must be the only file.")

    def pieces(key: str) -> list[Error]:
        absent = (Error.symmetric("", np.zeros(len(p.value)), p.origin) for p in parts)
        return [
            next((e for e in part.errors if e.key == key), none)
            for part, none in zip(parts, absent, strict=True)
        ]

    errors = []
    for key, name in {e.key: e.name for part in parts for e in part.errors}.items():
        columns = zip(*((e.up, e.down, e.percent, e.places) for e in pieces(key)), strict=True)
        up, down, percent, places = map(np.concatenate, columns)
        errors.append(Error(name, up, down, percent, places.tolist()))
    common = [name for name in parts[0].variables if all(name in p.variables for p in parts)]
    return Quoted(
        ", ".join(part.origin for part in parts),
        numbered([name for part in parts for name in part.names]),
        np.concatenate([part.value for part in parts]),
        errors,
        [quantity for part in parts for quantity in part.quantity],
        {name: np.concatenate([part.variables[name] for part in parts]) for name in common},
        parts[0].unit if len({part.unit.lower() for part in parts}) == 1 else "",
        tuple(note for part in parts for note in part.notes),
    )
