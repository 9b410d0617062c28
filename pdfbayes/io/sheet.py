"""The one reader of tables with a header, as people type them or save them from spreadsheets."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np

from pdfbayes.errors import InputError, unknown
from pdfbayes.io.cells import SEPARATORS, Cell, has_content, is_number, numbers, read_pages, split
from pdfbayes.io.files import MAX_CELLS, check_limit
from pdfbayes.types import Data, PyTree

MASKED = {"masked": "row"}  # stands among rows for one that a NumPy mask leaves out
_MOST_TITLE_LINES, _MOST_TITLE_CHARACTERS = 2000, 200_000

Row = tuple[int, list[str]]  # its number in the file, and its cells


@dataclass(frozen=True)
class Sheet:
    """Headings, and numbered rows of as many cells; `noun` is what the numbers count."""

    path: Path | str
    header: list[str]
    rows: list[Row]
    noun: str = "line"

    @classmethod
    def of(cls, origin: Path | str, records: Sequence[Data], noun: str) -> "Sheet":
        """Return a list of ``{heading: cell}``, as cards and JSON files write tables."""
        texts = {
            number: {str(k): "" if v is None else str(v) for k, v in record.items()}
            for number, record in enumerate(records, 1)
            if record != MASKED
        }
        header = list(dict.fromkeys(title for row in texts.values() for title in row))
        check_limit(origin, len(header) * len(texts), MAX_CELLS, "cells")
        rows = [(n, [row.get(title, "") for title in header]) for n, row in texts.items()]
        return cls(origin, header, rows, noun)

    def column(self, index: int) -> list[Cell]:
        """Return the cells under one heading."""
        title = repr(self.header[index])
        return [Cell(row[index], f"{self.noun} {n}, column {title}") for n, row in self.rows]

    def columns(self) -> list[tuple[str, list[Cell]]]:
        """Return every heading with its cells, less empty columns and unheaded row numbers."""
        found = []
        for index, title in enumerate(self.header):
            texts = [row[index] for _, row in self.rows]
            if title or (any(texts) and not (index == 0 and all(map(str.isdigit, texts)))):
                found.append((title, self.column(index)))
        return found

    def find(self, *keys: str) -> list[Cell] | None:
        """Return the cells of the column that has any of these `keys`; see `key_of`."""
        places = [index for index, title in enumerate(self.header) if key_of(title) in keys]
        if len(places) > 1:
            raise InputError(f"{self.path} has two columns for {keys[0]!r}.")
        return self.column(places[0]) if places else None

    def require(self, *keys: str) -> list[Cell]:
        """Return the cells of a column that must be there."""
        found = self.find(*keys)
        if found is None and self.rows:
            raise InputError(f"{self.path} has no column '{keys[0]}'.")
        return found or []

    def allow(self, *keys: str) -> None:
        """Refuse any other column, unless its heading starts with "ignore:"."""
        others = [t for t in self.header if key_of(t) not in keys]
        for title, _ in self.columns() if others else ():
            if title in others and not key_of(title).startswith("ignore:"):
                absent = [key for key in keys if key not in map(key_of, self.header)]
                raise InputError(
                    f"{self.path}: {unknown('column', title, absent)} To leave it out, rename it "
                    f"'ignore:{title}'."
                )


def name_and_unit(text: str) -> tuple[str, str]:
    """Split "stat [pb]", "stat (%)" or "stat%" into the name and the unit."""
    if text.lower() != "sqrt(s)" and len(text) < 200:
        found = re.fullmatch(r"(.*?)(?:\[(.*)\]|\((.*)\)|(%|percent))", text, re.I)
        if found:
            unit = (found[2] or found[3] or found[4] or "").strip().lower()
            return found[1].rstrip(" _"), "%" if unit == "percent" else unit
    return text, ""


def key_of(title: str) -> str:
    """Return a heading in lower case, without its unit, and with underscores between its words."""
    return "_".join(re.findall(r"[^\s_.]+", name_and_unit(title)[0].lower()))


def read_sheet(
    path: Path, keys: Collection[str], key: Callable[[str], str] = key_of, *, empty: bool = False
) -> Sheet:
    """Return the table whose header has the most of `keys`; it may have no rows only if `empty`."""
    pages = read_pages(path)
    found = {
        name: reading
        for name, lines in pages.items()
        if (reading := _find_header(lines, keys, key))
    }
    if not found:
        wanted = f"a column named '{next(iter(keys))}'"
        wanted = wanted if len(keys) == 1 else f"any of the columns {', '.join(keys)}"
        top = [line for lines in pages.values() for line in lines[:20] if has_content(line)][:2]
        start = f" It starts with {' / '.join(top)!r:.120}." * bool(top)
        raise InputError(f"{path} has no header with {wanted}.{start}")
    if len(found) > 1:
        raise InputError(f"{path} has such a table on the sheets {', '.join(found)}. Keep one.")
    ((separator, header, lines),) = found.values()
    check_limit(path, len(header) * len(lines), MAX_CELLS, "cells")
    rows = [(number, _cells(line, separator, len(header))) for number, line in lines]
    if not (rows or empty):
        raise InputError(f"{path} has a header but no rows.")
    for number, row in rows:
        if len(row) > len(header) or (separator == " " and len(row) < len(header)):
            raise InputError(
                f"{path}, line {number} has {len(row)} cells, but the header has {len(header)}. "
                "Check for a missing heading or cell, or for decimal commas between commas."
            )
        row += [""] * (len(header) - len(row))
    sheet = Sheet(path, header, rows)
    if separator != "," and any("," in line for _, line in lines):
        _check_marks(sheet)
    return sheet


def _check_marks(sheet: Sheet) -> None:
    """Refuse 1.200 among decimal commas, even in a column that is read on its own."""
    cells = [cell for index in range(len(sheet.header)) for cell in sheet.column(index)]
    commas = (cell for cell in cells if "," in cell.text and is_number(cell.text))
    points = (cell for cell in cells if re.fullmatch(r"[-+−]?[1-9]\d{0,2}\.\d{3}", cell.text))
    if (comma := next(commas, None)) and (point := next(points, None)):
        numbers(sheet.path, [comma, point])


def _cells(line: str, separator: str, count: int) -> list[str]:
    """Split a row; a '#' that would cut it short is part of a name, as in "run #2"."""
    row = split(line, separator)
    if len(row) < count and "#" in line and separator != " ":
        whole = split(line, separator, comments=False)
        return whole if len(row) < len(whole) <= count else row
    return row


def _find_header(
    lines: list[str], keys: Collection[str], key: Callable[[str], str]
) -> tuple[str, list[str], list[tuple[int, str]]] | None:
    """Return the separator, the headings and the numbered lines below them.

    A title or a comment can hold the same words, and a line can split in several ways. So the
    reading with the most keys is taken, and of those the first that has its numbers below it.
    """
    content = [(number, line) for number, line in enumerate(lines, 1) if has_content(line)]
    readings = []
    starts = accumulate(map(len, lines[:_MOST_TITLE_LINES]), initial=0)
    for number, line, start in zip(range(1, _MOST_TITLE_LINES), lines, starts, strict=False):
        if start > _MOST_TITLE_CHARACTERS:
            break
        for separator in SEPARATORS if re.search(r"[^\W\d]", line) else ():
            header = split(line.lstrip("# "), separator)  # NumPy writes it as a comment
            places = {key(title): i for i, title in enumerate(header) if key(title) in keys}
            if not places:
                continue
            following = [text for n, text in content[: number + 20] if n > number][:20]
            below = [_cells(text, separator, len(header)) for text in following]
            first = below[0] if below else []
            rank = (
                # A comment is never the header of a table that has one of its own.
                has_content(line) and any(map(is_number, first)),
                len(places),
                any(is_number(first[i]) for i in places.values() if i < len(first)),
                has_content(line),
                # Among comments and titles it is the last that heads the rows.
                -number if has_content(line) and any(map(is_number, first)) else number,
                all(len(row) == len(header) for row in below),
            )
            readings.append((rank, number, separator, header))
    if not readings:
        return None
    _, number, separator, header = max(readings, key=lambda reading: reading[0])
    return separator, header, [(n, line) for n, line in content if n > number]


def rows_of(value: PyTree) -> PyTree:
    """Return a DataFrame or ``{heading: column}`` as a list of rows, and anything else as it is.

    A row with a masked number becomes `MASKED`.
    """
    if hasattr(value, "to_dict"):
        table = value.reset_index(drop=value.index.name is None and value.index.dtype.kind in "iu")
        table = table.rename(columns={"index": "name"}).astype(object)
        # An empty cell is a source that does not apply.
        return table.where(table.notna(), None).to_dict("records")
    if not isinstance(value, Mapping):
        return value
    given = [np.ma.array(column, ndmin=1) for column in value.values()]
    try:
        columns = np.broadcast_arrays(*(np.array(each.tolist(), object) for each in given))
    except ValueError:
        raise ValueError("its columns differ in their lengths") from None
    masked = np.zeros(len(columns[0]) if columns else 0, bool)
    for each in given:
        if np.ma.is_masked(each) and each.dtype.kind in "iuf":
            masked |= each.mask.reshape(len(each), -1).any(axis=1)
    rows = zip(masked, *columns, strict=True)
    return [MASKED if out else dict(zip(value, row, strict=True)) for out, *row in rows]
