"""HEPData's YAML tables: measurements in bins, and flattened matrices."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from pdfbayes.errors import InputError, unknown
from pdfbayes.io.cells import Cell, is_number, numbered, numbers
from pdfbayes.io.quoted.records import Quoted, parse_errors, without_totals
from pdfbayes.settings import Record


class _Header(Record):
    name: str = ""
    units: str = ""


class _Sides(Record):
    plus: str = ""
    minus: str = ""


class _Error(Record):
    label: str = ""
    symerror: str = ""
    asymerror: _Sides | None = None

    @property
    def text(self) -> str:
        if self.asymerror is None:
            return self.symerror
        sides = (side.strip() or "0" for side in (self.asymerror.plus, self.asymerror.minus))
        return " ".join(side if side[0] in "+-−" else f"+{side}" for side in sides)


class _Value(Record):
    value: str = ""
    low: str = ""
    high: str = ""
    errors: list[_Error] = Field(default_factory=list)

    @property
    def label(self) -> str:
        parts = [self.low, self.high] if self.low and self.high else [self.value]
        return " to ".join(f"{float(p):.10g}" if _is_plain(p) else p for p in parts)


class _Variable(Record):
    header: _Header = _Header()
    values: list[_Value]


class _Table(Record):
    dependent_variables: list[_Variable] = Field(min_length=1)
    independent_variables: list[_Variable] = Field(default_factory=list)


def _is_plain(text: str) -> bool:
    return is_number(text) and not set(text) & set(",−dD")


def _table(path: Path, content: Any) -> _Table:
    table = _Table.read(content, path)
    if len({len(v.values) for v in table.dependent_variables + table.independent_variables}) > 1:
        raise InputError(f"{path}: its variables differ in their numbers of values.")
    return table


def _column(
    path: Path, columns: list[_Variable], choice: str | None
) -> tuple[_Variable, list[str]]:
    """Return the chosen column, by default the first with errors, and a note on any others."""
    named = dict(zip(numbered([column.header.name for column in columns]), columns, strict=True))
    if choice is not None:
        if choice not in named:
            raise InputError(f"{path}: {unknown('column', choice, named)}")
        return named[choice], []
    first, *others = [n for n, c in named.items() if any(v.errors for v in c.values)] or [*named][
        :1
    ]
    note = f"Of {path.name}, '{first}' is read. 'column' chooses another: {'; '.join(others)}."
    return named[first], [note] * bool(others)


def from_hepdata(path: Path, content: Any, choice: str | None) -> Quoted:
    """Return one dependent variable. Each numeric bin is a quantity; labelled rows share one."""
    table = _table(path, content)
    column, notes = _column(path, table.dependent_variables, choice)
    axes = table.independent_variables
    rows = [i for i, value in enumerate(column.values) if value.value.strip() not in ("", "-")]
    if not rows:
        raise InputError(f"{path} has no values.")
    texts: dict[str, dict[int, str]] = {}
    for row in rows:
        given = column.values[row].errors
        labels = numbered(
            [e.label or ("total" if len(given) == 1 else "unlabelled") for e in given]
        )
        for label, error in zip(labels, given, strict=True):
            texts.setdefault(label, {})[row] = error.text
    cells = {
        label: [Cell(found.get(row, ""), f"row {row + 1}, error {label!r}") for row in rows]
        for label, found in texts.items()
    }
    values = [Cell(column.values[row].value, f"row {row + 1}") for row in rows]
    value, errors = parse_errors(path, values, {**cells})

    def describe(row: int, among: list[_Variable]) -> str:
        return ", ".join(f"{v.header.name} {v.values[row].label}".strip() for v in among)

    binned = [
        v for v in axes if any(p.low or p.value[:1] in set("0123456789<>-") for p in v.values)
    ]
    variables: dict[str, np.ndarray] = {}
    for name, axis in zip("xyz", binned, strict=False):
        ends = [(p.low or p.value, p.high or p.value) for p in (axis.values[row] for row in rows)]
        if all(_is_plain(end) for pair in ends for end in pair):
            low, high = np.array(ends, float).T
            variables |= {name: (low + high) / 2, f"{name}_low": low, f"{name}_high": high}
    if skipped := len(column.values) - len(rows):
        notes.append(f"{path.name} has {skipped} rows without a value, which are left out.")
    found = Quoted(
        str(path),
        numbered([f"{path.stem}: {describe(row, axes) or row + 1}" for row in rows]),
        value,
        errors,
        [describe(row, binned) for row in rows],
        variables,
        column.header.units,
        tuple(notes),
    )
    return without_totals(found)


def matrix_from_hepdata(path: Path, content: Any, size: int) -> np.ndarray:
    """Return a matrix that has a row of the table for each element, or a column for each column."""
    table = _table(path, content)
    columns, axes = table.dependent_variables, table.independent_variables
    cells = [Cell(p.value, f"row {i}") for v in columns for i, p in enumerate(v.values, 1)]
    if len(axes) < 2 and len(cells) == size**2:
        return numbers(path, cells).reshape(size, size)
    if len(columns) > 1 or len(axes) % 2 or not axes:
        raise InputError(f"{path} is no {size} by {size} matrix: it has {len(cells)} numbers.")
    sides = [
        list(zip(*([p.label for p in v.values] for v in half), strict=True))
        for half in (axes[: len(axes) // 2], axes[len(axes) // 2 :])
    ]
    bins = list(dict.fromkeys(sides[0] + sides[1]))
    if all(len(key) == 1 and key[0].isdigit() for key in bins):
        bins.sort(key=lambda key: int(key[0]))
    elif all(_is_plain(key[0].split()[0]) for key in bins if key[0]) and len(axes) == 2:
        bins.sort(key=lambda key: float(key[0].split()[0]) if key[0] else 0.0)
    if len(bins) != size:
        raise InputError(f"{path} is a matrix of {len(bins)} bins, for {size} measurements.")
    place, matrix = {key: i for i, key in enumerate(bins)}, np.full((size, size), np.nan)
    for first, second, cell, value in zip(*sides, cells, _values(path, cells), strict=True):
        at = place[first], place[second]
        if matrix[at] != value and not np.isnan(matrix[at]):
            raise InputError(
                f"{path}, {cell.place}: an earlier row gives this element another value."
            )
        matrix[at] = value
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)  # one triangle is enough
    if np.isnan(matrix).any():
        i, j = np.argwhere(np.isnan(matrix))[0] + 1
        raise InputError(f"{path} lacks the element in row {i}, column {j} of the matrix.")
    return matrix


def _values(path: Path, cells: list[Cell]) -> np.ndarray:
    given = np.array([cell.text.strip() not in ("", "-") for cell in cells])
    values = np.full(len(cells), np.nan)
    values[given] = numbers(path, [cell for cell, has in zip(cells, given, strict=True) if has])
    return values
