"""A covariance or correlation matrix in a file, with or without labels on its rows and columns."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Int

from pdfbayes.errors import InputError
from pdfbayes.io.cells import SEPARATORS, has_content, is_number, parse_numbers, read_lines, split
from pdfbayes.io.files import check_limit
from pdfbayes.stats.definiteness import SINGULAR, smallest_eigenvalue

Matrix = Float[np.ndarray, "n n"]
Aliases = Sequence[Sequence[str]]  # for each point, the labels by which a matrix may know it

_NUMBER = re.compile(r"(?<![\w.])-?[0-9]+\.?[0-9]*(?:e[-+]?[0-9]+)?(?![0-9.])")


def read_covariance(path: Path, size: int, labels: Sequence[str] | None = None) -> Matrix:
    """Return a symmetric, positive definite matrix for `size` points.

    If both the file and the points have `labels`, the matrix is put in the order of the points.
    """
    aliases = [[label] for label in labels] if labels else [[]] * size
    matrix = read_matrix(path, aliases, np.ones(size, bool), "covariance")
    _check(path, matrix)
    return (matrix + matrix.T) / 2


def read_matrix(path: Path, aliases: Aliases, kept: Bool[np.ndarray, "given"], kind: str) -> Matrix:
    """Return any square matrix as it is written, but in the order of the points; see `matched`."""
    matrix, rows, columns, is_prose = _parse(path, (len(aliases), len(kept)), kind)
    rows, columns = ([label.lower() for label in side] for side in (rows, columns))
    known = {normalised(alias.lower()) for each in aliases for alias in each}
    if rows and sorted(rows) == sorted(columns):
        matrix, columns = matrix[:, np.argsort(columns)[np.argsort(np.argsort(rows))]], rows
    elif not known & {*map(normalised, columns)} and (rows or is_prose):
        columns = []  # a title that has as many words as there are points
    sides = (rows or columns, columns or rows)
    return matrix[np.ix_(*(matched(path, side, len(matrix), aliases, kept) for side in sides))]


def normalised(label: str) -> str:
    """Return a label with its numbers, brackets and any range "[25.0, 45]" spelt in one way."""
    words = re.sub(r"[\s,;\[\]()]+", " ", _NUMBER.sub(lambda n: f"{float(n[0]):z.10g}", label))
    ends = re.fullmatch(r"(-?[0-9.e+-]*?[0-9]) ?(?:to|-|–| ) ?(-?[0-9][0-9.e+-]*)", words.strip())
    return f"{ends[1]} to {ends[2]}" if ends else words.strip()


def matched(
    origin: Path | str,
    labels: list[str],
    size: int,
    aliases: Aliases,
    kept: Bool[np.ndarray, "given"],
) -> Int[np.ndarray, "point"]:
    """Return each point's row in a matrix of this `size`, whose `labels` may be none.

    Rows are found by label. They are taken in turn only if the matrix numbers them, or if it or the
    points have no labels. It may then also have rows for the points that were not `kept`.
    """
    keys = [normalised(label.lower()) for label in labels]
    own = [[normalised(alias.lower()) for alias in each if alias] for each in aliases]
    ends = [[float(n) for n in _NUMBER.findall(key)] for key in keys]
    rows = {f"{np.mean(e):z.10g}": i for i, e in enumerate(ends) if " to " in keys[i] and e}
    rows |= {key: i for i, key in enumerate(keys)}
    uses = Counter(alias for each in own for alias in set(each))
    found = [next((rows[a] for a in each if uses[a] == 1 and a in rows), -1) for each in own]
    # ROOT numbers its bins as "0 to 1" or "0.5 to 1.5", but so may a real axis.
    pattern = r"(bin ?)?\d+" + r"|\S+ to \S+" * (not any(" to " in k and k in uses for k in keys))
    starts = np.array(
        [e[0] for e, k in zip(ends, keys, strict=True) if e and re.fullmatch(pattern, k)]
    )
    counts = any(np.array_equal(np.sort(starts), np.arange(size) + n) for n in (0, 0.5, 1))
    is_whole = len(set(found) - {-1}) == len(own) and len(set(keys)) == size
    if is_whole and not (counts and size > len(kept)):
        return np.array(found)
    if keys and any(own) and not counts:
        label = next(iter(aliases[found.index(-1) if -1 in found else 0]), "")
        raise InputError(
            f"{origin}: the label {label!r} must stand once among the points and once along each "
            f"side of the matrix, which has {', '.join(labels[:10])}."
        )
    if size not in (len(kept), len(own)):
        raise InputError(f"{origin} has {size} by {size} numbers, for {len(own)} measurements.")
    order = np.argsort(starts) if counts else np.arange(size)
    return order[kept] if size == len(kept) else order


def _parse(
    path: Path, sizes: tuple[int, int], kind: str
) -> tuple[Matrix, list[str], list[str], bool]:
    """Return the numbers, any labels of the rows and columns, and whether spaces part them."""
    lines = [(n, line) for n, line in enumerate(read_lines(path), 1) if has_content(line)]
    if not lines:
        raise InputError(f"{path} is empty; it should hold a {kind} matrix.")
    check_limit(path, len(lines), sizes[1] + 1000, f"lines for a matrix of {sizes[1]} points")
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
    size, count = sizes[0], width - labelled
    if len(body) != count or count not in sizes:
        above = f"Line {rows[start - 1][0]} was taken for headings, not for a row of numbers."
        raise InputError(
            f"{path} has {len(body)} by {count} numbers, but the {kind} matrix of the table's "
            f"{size} points must be {size} by {size}. {above if start else ''}".strip()
        )
    texts = [text for _, row in body for text in row[labelled:]]
    values = parse_numbers(
        path, texts, lambda i: f"line {body[i // count][0]}, column {i % count + labelled + 1}"
    )
    columns = header[-count:] if len(header) in (count, width) else []
    return (
        values.reshape(count, count),
        first if labelled else [],
        columns,
        separator == " " or count == 1,
    )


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


def _check(path: Path, matrix: Matrix) -> None:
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
