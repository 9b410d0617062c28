"""Lines, cells and numbers of the text tables that people type or save from spreadsheets."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pdfbayes.errors import InputError
from pdfbayes.io import spreadsheets
from pdfbayes.io.files import read_text

SEPARATORS = (";", ",", "|", "\t", " ")  # the last stands for any run of white space
_NUMBER = re.compile(r"[-+−]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eEdD][-+−]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+−]?[1-9][0-9]{0,2},[0-9]{3}")
# Not a comment: the mark that a spreadsheet leaves in a cell that it could not compute.
_COMMENT = r"#(?!DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!).*"
_AS_PYTHON = str.maketrans("−,dD", "-.ee")


class Cell(NamedTuple):
    """A cell's text, and its place in words, such as "line 4, column 'stat'"."""

    text: str
    place: str


def read_pages(path: Path) -> dict[str, list[str]]:
    """Return the lines of a text file, or of each sheet of a workbook."""
    if path.suffix.lower() in spreadsheets.SUFFIXES:
        return spreadsheets.read_workbook(path)
    return {"": re.split(r"\r\n?|\n", read_text(path))}


def read_lines(path: Path) -> list[str]:
    """Return the lines of a text file, or of a workbook's only sheet."""
    pages = read_pages(path)
    if len(pages) > 1:
        raise InputError(f"{path} has the sheets {', '.join(pages)}. Keep one.")
    return next(iter(pages.values()), [])


def split(line: str, separator: str, *, comments: bool = True) -> list[str]:
    """Return a line's cells, without any comment or empty cells at its end."""
    if comments and "#" in line:
        line = re.sub(r'(^"?|\s)' + _COMMENT, "", line)
    if separator == " ":
        line = re.sub(r" (?=[%\[(])", "", " ".join(line.split()))  # a unit is not a cell
    try:
        (row,) = csv.reader([line], delimiter=separator, skipinitialspace=True)
    except csv.Error:  # a cell of over 128 kB: this is not the line's separator
        row = [line]
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def has_content(line: str) -> bool:
    """Say whether a line is more than a comment, a rule or empty cells."""
    return not re.fullmatch(rf'[\s;,|"]*({_COMMENT})?|[-=+:|\s]+', line)


def is_number(text: str) -> bool:
    """Say whether `text` is a number, with a decimal point or comma."""
    return bool(_NUMBER.fullmatch(text))


def numbers(path: Path | str, cells: Sequence[Cell]) -> np.ndarray:
    """Return the values of all of a file's numeric cells, which must agree on the decimal mark."""
    for cell in cells:
        if not is_number(cell.text):
            found = f"{cell.text!r:.60} is not a number" if cell.text else "the cell is empty"
            raise InputError(
                f"{path}, {cell.place}: {found}. Write a plain number, such as 0 or 1234.5."
            )
    commas = [cell for cell in cells if "," in cell.text]
    points = [cell for cell in cells if "." in cell.text]
    if commas and (points or all(_THOUSANDS.fullmatch(cell.text) for cell in commas)):
        other = f", and {points[0].place} has {points[0].text!r}" if points else ""
        raise InputError(
            f"{path}, {commas[0].place}: the comma in {commas[0].text!r} could mark decimals or "
            f"thousands{other}. Write decimal points throughout, and no mark for thousands."
        )
    values = np.array([float(cell.text.translate(_AS_PYTHON)) for cell in cells])
    if not np.isfinite(values).all():
        cell = cells[int(np.argmin(np.isfinite(values)))]
        raise InputError(f"{path}, {cell.place}: {cell.text!r} is too large.")
    return values


def demand(path: Path | str, cells: Sequence[Cell], good: np.ndarray, fault: str) -> None:
    """Raise an error for the first of the `cells` that is not `good`."""
    if not np.all(good):
        cell = cells[int(np.argmin(good))]
        raise InputError(f"{path}, {cell.place}: {cell.text!r:.60} {fault}.")


def numbered(names: Sequence[str]) -> list[str]:
    """Tell apart names that repeat, as in "sys" and "sys (2)"."""
    seen: dict[str, int] = {}
    found = []
    for name in names:
        seen[name] = seen.get(name, 0) + 1
        found.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return found
