"""A covariance or correlation matrix in a file, with or without labels on its rows and columns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pdfbayes.errors import InputError
from pdfbayes.io.cells import SEPARATORS, Cell, has_content, is_number, numbers, read_lines, split
from pdfbayes.stats.definiteness import SINGULAR, smallest_eigenvalue


def read_covariance(path: Path, size: int, labels: Sequence[str] | None = None) -> np.ndarray:
    """Return a symmetric, positive definite matrix for `size` points.

    If both the file and the points have `labels`, the matrix is put in the order of the points.
    """
    matrix = read_matrix(path, size, labels, "covariance")
    _check(path, matrix)
    return (matrix + matrix.T) / 2


def read_matrix(path: Path, size: int, labels: Sequence[str] | None, kind: str) -> np.ndarray:
    """Return any square matrix as it is written, in the order of the points' `labels`."""
    matrix, rows, columns = _parse(path, size, kind)
    if labels is not None and not {label.lower() for label in labels} & set(columns):
        columns = []  # a title that has as many words as there are points
    if labels is not None and (rows or columns):
        by_row, by_column = (
            _order(path, own, labels) for own in (rows or columns, columns or rows)
        )
        matrix = matrix[np.ix_(by_row, by_column)]
    elif rows and columns and sorted(rows) == sorted(columns) and rows != columns:
        matrix = matrix[:, _order(path, columns, rows)]
    return matrix


def _parse(path: Path, size: int, kind: str) -> tuple[np.ndarray, list[str], list[str]]:
    """Return the numbers, and the labels of the rows and columns, which may be empty."""
    lines = [(n, line) for n, line in enumerate(read_lines(path), 1) if has_content(line)]
    if not lines:
        raise InputError(f"{path} is empty; it should hold a {kind} matrix.")
    separator = max(SEPARATORS, key=lambda s: sum(_score(split(line, s)) for _, line in lines[-3:]))
    rows = [(number, split(line, separator)) for number, line in lines]
    margin = min(next((i for i, cell in enumerate(row) if cell), 0) for _, row in rows)
    rows = [(number, row[margin:]) for number, row in rows]
    # Above the matrix may stand titles, then the columns' labels.
    start = next((i for i, (_, row) in enumerate(rows) if _holds_numbers(row)), None)
    if start is None:
        raise InputError(f"{path} has no rows of numbers; it should hold a {kind} matrix.")
    top = rows[start][1]
    if len(rows) > start + 1 and _is_numeric_header(top, rows[start + 1][1]):
        start += 1
    header, body = rows[start - 1][1] if start else [], rows[start:]
    width = len(body[0][1])
    for number, row in body:
        if len(row) != width:
            raise InputError(
                f"{path}, line {number} has {len(row)} entries, but line {body[0][0]} has {width}. "
                "Give the whole square matrix, and start any comment with '#'."
            )
    first = [row[0] for _, row in body]
    labelled = not any(map(is_number, first)) or (
        width == len(body) + 1 and (_counts(first) or first == header[-len(body) :])
    )
    cells = [
        Cell(text, f"line {number}, column {index + 1}")
        for number, row in body
        for index, text in list(enumerate(row))[labelled:]
    ]
    matrix = numbers(path, cells).reshape(len(body), -1)
    if matrix.shape != (size, size):
        above = f"Line {rows[start - 1][0]} was taken for headings, not for a row of numbers."
        raise InputError(
            f"{path} has {len(matrix)} by {matrix.shape[1]} numbers, but the {kind} matrix of "
            f"the table's {size} points must be {size} by {size}. {above if start else ''}".strip()
        )
    columns = header[-matrix.shape[1] :] if len(header) in (matrix.shape[1], width) else []
    return matrix, [label.lower() for label in first if labelled], [c.lower() for c in columns]


def _score(row: list[str]) -> int:
    """Rate a way to split a row: by its numbers, but only if it leaves nothing else but a label."""
    count = sum(map(is_number, row))
    return count + (1000 * (count > 0 and all(map(is_number, row[1:]))) if len(row) > 1 else 0)


def _holds_numbers(row: list[str]) -> bool:
    return 2 * sum(map(is_number, row[1:] or row)) > len(row[1:] or row)


def _is_numeric_header(top: list[str], below: list[str]) -> bool:
    """Say whether a row of numbers labels the columns, as pandas and R write them."""
    corner = not is_number(top[0]) and (not top[0] or is_number(below[0]))
    # A first row of 1, 2, ... could be a matrix's own, but one that starts with 0 cannot.
    return corner or (_counts(top) and (top[0] == "0" or len(top) + 1 == len(below)))


def _counts(cells: list[str]) -> bool:
    return any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))


def _order(path: Path, found: list[str], wanted: Sequence[str]) -> list[int]:
    wanted = [label.lower() for label in wanted]
    for label in wanted:
        if found.count(label) != 1 or wanted.count(label) != 1:
            raise InputError(
                f"{path}: the label {label!r} must stand once among the points and once along "
                f"each side of the matrix, which has {', '.join(found[:10])}."
            )
    return [found.index(label) for label in wanted]


def _check(path: Path, matrix: np.ndarray) -> None:
    variance = np.diag(matrix)
    if (variance <= 0).any():
        point = int(np.argmax(variance <= 0))
        raise InputError(
            f"{path}: point {point + 1} has the variance {variance[point]:g}; it must be positive."
        )
    if any(np.allclose(variance, unit, rtol=1e-6) for unit in (1, 100)):
        raise InputError(
            f"{path} looks like a correlation matrix: its diagonal is all {variance[0]:g}. Give "
            "the covariance, which is each correlation times the errors of its two points."
        )
    asymmetry = abs(matrix - matrix.T) / np.sqrt(np.outer(variance, variance))
    if asymmetry.max() > 1e-6:
        i, j = np.unravel_index(asymmetry.argmax(), matrix.shape)
        raise InputError(
            f"{path} is not symmetric: row {i + 1}, column {j + 1} is {matrix[i, j]:g}, but "
            f"row {j + 1}, column {i + 1} is {matrix[j, i]:g}."
        )
    if (smallest := smallest_eigenvalue((matrix + matrix.T) / 2)) <= SINGULAR:
        raise InputError(
            f"{path} is not positive definite: its correlation matrix has the eigenvalue "
            f"{smallest:.2g}. Give more digits, include the statistical errors or, for a "
            "normalised distribution, leave out the last bin."
        )
