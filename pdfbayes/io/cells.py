"""Lines, cells and numbers of the text tables that people type or save from spreadsheets."""

import csv
import re
from collections.abc import Callable, Sequence
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from pdfbayes.errors import InputError
from pdfbayes.io import spreadsheets
from pdfbayes.io.files import MAX_CELLS, check_limit, read_text

_MAX_LINE = 1_000_000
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
    return {"": lines_of(path, read_text(path))}


def lines_of(path: Path, text: str) -> list[str]:
    """Return the lines of a file's text."""
    check_limit(path, max(text.count("\n"), text.count("\r")), MAX_CELLS, "lines")
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    check_limit(path, max(map(len, lines)), _MAX_LINE, "characters in a line")
    return lines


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


def numbers(path: Path | str, cells: Sequence[Cell]) -> Float[np.ndarray, "cell"]:
    """Return the values of all of a file's numeric cells, which must agree on the decimal mark."""
    return parse_numbers(path, [cell.text for cell in cells], lambda index: cells[index].place)


def parse_numbers(
    path: Path | str, texts: list[str], place: Callable[[int], str]
) -> Float[np.ndarray, "cell"]:
    """Do what `numbers` does, for so many texts that a `place` is worked out only for a fault."""
    for text in filterfalse(_NUMBER.fullmatch, texts):
        found = f"{text!r:.60} is not a number" if text else "the cell is empty"
        raise InputError(
            f"{path}, {place(texts.index(text))}: {found}. Write a plain number, such as 0 or "
            "1234.5."
        )
    if commas := [text for text in texts if "," in text]:
        point = next((text for text in texts if "." in text), None)
        if point or all(map(_THOUSANDS.fullmatch, commas)):
            other = f", and {place(texts.index(point))} has {point!r}" if point else ""
            raise InputError(
                f"{path}, {place(texts.index(commas[0]))}: the comma in {commas[0]!r} could mark "
                f"decimals or thousands{other}. Write decimal points throughout, and no mark for "
                "thousands."
            )
    try:
        values = np.array(texts, float)
    except ValueError:
        values = np.array([text.translate(_AS_PYTHON) for text in texts], float)
    for index in np.flatnonzero(np.isinf(values)).tolist():
        raise InputError(f"{path}, {place(index)}: {texts[index]!r} is too large.")
    return values


def demand(
    path: Path | str, cells: Sequence[Cell], good: Bool[np.ndarray, "cell"], fault: str
) -> None:
    """Raise an error for the first of the `cells` that is not `good`."""
    if not np.all(good):
        cell = cells[int(np.argmin(good))]
        raise InputError(f"{path}, {cell.place}: {cell.text!r:.60} {fault}.")


def numbered(names: Sequence[str]) -> list[str]:
    """Tell apart names that repeat, as in "sys" and "sys (2)"."""
    seen: dict[str, int] = {}
    for name in names:
        unused, seen[name] = name, seen.get(name, 0) + 1
        while seen[name] > 1 and unused in seen:
            unused = f"{name} ({seen[name]})"
            seen[name] += unused in seen
        seen.setdefault(unused, 1)
    return [*seen]
