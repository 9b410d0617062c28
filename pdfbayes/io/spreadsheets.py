"""Excel and OpenDocument workbooks, as the lines of text that their sheets display."""

import csv
import io
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pdfbayes.errors import InputError
from pdfbayes.io.files import MAX_CELLS, check_limit, read_members

if TYPE_CHECKING:
    from openpyxl.cell import Cell

SUFFIXES = (".xlsx", ".xlsm", ".ods", ".xls")

Rows = Iterable[list[str]]


def read_workbook(path: Path) -> dict[str, list[str]]:
    """Return each sheet that is not empty, with a tab-separated line for every row."""
    if path.suffix.lower() == ".xls":
        raise InputError(f"{path} has Excel's old format. Save it as .xlsx or as CSV.")
    # Counting the tags takes a hundredth of the time that the libraries need to read them.
    parts, tags = read_members(path, "").values(), (b"<c ", b"<c>", b"<table:table-cell")
    check_limit(path, sum(part.count(tag) for part in parts for tag in tags), MAX_CELLS, "cells")
    sheets = _open_document(path) if path.suffix.lower() == ".ods" else _excel(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # about styles, which are not read
            found = {name: _lines(path, rows) for name, rows in sheets}
    except InputError:
        raise
    except Exception as error:  # whatever the libraries make of a damaged file
        raise InputError(f"{path} is damaged, or is no workbook: {error}") from error
    return {name: lines for name, lines in found.items() if any(map(str.strip, lines))}


def _lines(path: Path, rows: Rows) -> list[str]:
    stream, count = io.StringIO(), 0
    writer = csv.writer(stream, delimiter="\t", lineterminator="\n")
    for row in rows:
        check_limit(path, count := count + max(len(row), 1), MAX_CELLS, "cells")
        writer.writerow(" ".join(cell.split()) for cell in row)
    return stream.getvalue().split("\n")


def _text(value: object, is_percent: bool) -> str:
    """Write a cell's value; one shown as 2% is stored as 0.02, and must not pass for that."""
    if is_percent and value is not None and not isinstance(value, str | bool):
        return f"{100 * float(str(value)):.14g}%"
    return "" if value is None else str(value)


def _excel(path: Path) -> Iterator[tuple[str, Rows]]:
    import openpyxl

    def text(cell: "Cell", written: "Cell") -> str:
        # A formula that was never calculated has no value, and must not pass for an empty cell.
        value = written.value if cell.value is None and cell.data_type == "n" else cell.value
        return _text(value, "%" in (cell.number_format or ""))

    with path.open("rb") as stream:
        values, formulas = (
            openpyxl.load_workbook(stream, read_only=True, data_only=flag) for flag in (True, False)
        )
        for sheet, twin in zip(values.worksheets, formulas.worksheets, strict=True):
            sheet.reset_dimensions()
            twin.reset_dimensions()
            pairs = zip(sheet.iter_rows(), twin.iter_rows(), strict=True)
            yield sheet.title, (list(map(text, *pair)) for pair in pairs)


def _open_document(path: Path) -> Iterator[tuple[str, Rows]]:
    import odfdo

    for table in odfdo.Document(path).body.tables:
        table.rstrip(aggressive=True)
        check_limit(path, table.width * table.height, MAX_CELLS, "cells")
        rows = (row.traverse() for row in table.traverse())
        yield str(table.name), ([_text(c.value, c.type == "percentage") for c in r] for r in rows)
