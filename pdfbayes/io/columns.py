"""Named columns of numbers in a table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pdfbayes.errors import InputError
from pdfbayes.io.cells import numbers
from pdfbayes.io.sheet import read_sheet


def read_columns(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the columns whose headings are among `names`, in any letter case.

    A column of whole numbers gives integers.
    """
    sheet = read_sheet(path, list(dict.fromkeys(name.lower() for name in names)), str.lower)
    places = _places(path, sheet.header, names)
    cells = [cell for place in places.values() for cell in sheet.column(place)]
    columns = numbers(path, cells).reshape(len(places), -1)
    return {name: _whole(column) for name, column in zip(places, columns, strict=True)}


def _places(path: Path, header: list[str], names: Sequence[str]) -> dict[str, int]:
    places: dict[str, int] = {}
    for name in names:
        exact = [index for index, cell in enumerate(header) if cell == name]
        loose = [i for i, c in enumerate(header) if c.lower() == name.lower() and c not in names]
        if len(exact or loose) > 1:
            raise InputError(f"{path} has two columns for {name!r}.")
        places |= dict.fromkeys([name], *(exact or loose)) if exact or loose else {}
    return places


def _whole(column: np.ndarray) -> np.ndarray:
    is_whole = (column == np.round(column)).all() and abs(column).max() < 2**31
    return column.astype(int) if is_whole else column
