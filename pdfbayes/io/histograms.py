"""Histograms from lists, UHI objects such as those of `hist`, ROOT files and tables."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, ValidationInfo

from pdfbayes.errors import InputError, unknown
from pdfbayes.io.cells import demand, numbers
from pdfbayes.io.sheet import Sheet, key_of, read_sheet
from pdfbayes.settings import located

_COUNTS = ("counts", "count", "n", "events", "entries")
_FILE = re.compile(r"(.*?\.[A-Za-z]\w{1,4})(?::(.+))?")


def reference(value: Any, info: ValidationInfo) -> Any:
    """Return a histogram as it is, or "file:name" with the file's absolute path."""
    if not isinstance(value, str | os.PathLike):
        return value
    whole = os.fspath(value)
    # A colon may be a drive's, and a name inside the file may have a dot.
    found = re.fullmatch(r"(.*\.root):(.+)", whole, re.I) or _FILE.fullmatch(whole)
    file, name = found.groups() if found else (whole, None)
    return str(located(Path(file), info)) + (f":{name.strip()}" if name else "")


Given = Annotated[Any, AfterValidator(reference)]  # a histogram, or "file:name" in a card


@dataclass(frozen=True)
class Histogram:
    """The bins' contents in one flat array, and their variances and edges if those are known."""

    values: np.ndarray
    variances: np.ndarray | None = None
    edges: tuple[np.ndarray, ...] | None = None  # for each axis


def histogram_of(given: Any, what: str) -> Histogram:
    """Return the histogram that a validated `Given` stands for; `what` names it in errors."""
    try:
        found = _read(given) if isinstance(given, str) else _convert(given)
    except InputError as error:
        raise InputError(f"{what}: {error}") from None
    if not (found.values.size and np.isfinite(found.values).all()):
        raise InputError(f"{what} must have a finite number in every bin.")
    return found


def axis_edges(axis: Any) -> np.ndarray | None:
    """Return the edges of a UHI axis, or None if its bins are categories."""
    # UHI promises only that a continuous axis is a sequence of (lower, upper) edges.
    bins = [axis[index] for index in range(len(axis))]
    if not bins or any(np.shape(pair) != (2,) for pair in bins):
        return None
    return np.array([bins[0][0], *(pair[1] for pair in bins)], float)


def _convert(given: Any) -> Histogram:
    if hasattr(given, "variances"):
        if getattr(given.kind, "value", given.kind) != "COUNT":
            raise InputError("it is a profile of means, and not a histogram of counts.")
        variances = given.variances()
        edges = tuple(
            np.arange(len(axis) + 1.0) if (ends := axis_edges(axis)) is None else ends
            for axis in given.axes
        )
        flat = None if variances is None else np.ravel(variances).astype(float)
        return Histogram(np.ravel(given.values()).astype(float), flat, edges)
    try:
        if isinstance(given, tuple | list) and len(given) == 2 and np.ndim(given[1]) == 1:
            counts, ends = (np.array(part, float) for part in given)
            if len(ends) == counts.size + 1:  # as numpy.histogram returns them
                return Histogram(counts, None, (ends,))
            if len(ends) == counts.size - 1:
                raise InputError("the counts must come first, as in (counts, edges).")
        return Histogram(np.ravel(np.array(given, float)))
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(f"{given!r:.60} is no list of numbers, histogram or file.") from None


def _read(text: str) -> Histogram:
    file, name = (text, "") if Path(text).exists() else text.rsplit(":", 1)
    if Path(file).suffix.lower() == ".root":
        return _from_root(Path(file), name)
    keys = (key_of(name),) if name else _COUNTS
    sheet = read_sheet(Path(file), keys)
    return Histogram(numbers(file, sheet.require(*keys)), None, edges_of(sheet))


def edges_of(sheet: Sheet) -> tuple[np.ndarray] | None:
    """Return the edges from a table's columns low and high, or from evenly spaced centres."""
    stems = ("", "x_", "energy_", "bin_")
    low, high = (sheet.find(*(stem + side for stem in stems)) for side in ("low", "high"))
    if low and high:
        starts, ends = numbers(sheet.path, low + high).reshape(2, -1)
        demand(sheet.path, high, ends > starts, "is not above the bin's lower edge")
        touching = np.isclose(starts[1:], ends[:-1], rtol=0, atol=1e-6 * (ends - starts)[1:])
        demand(sheet.path, low[1:], touching, "is not where the bin before ends")
        return (np.append(starts, ends[-1]),)
    if not (cells := sheet.find("energy", "x", "centre", "center")) or len(cells) < 2:
        return None
    centres = numbers(sheet.path, cells)
    step = (centres[-1] - centres[0]) / (len(centres) - 1)
    even = (abs(np.diff(centres) - step) < 0.02 * step) & (step > 0)
    demand(sheet.path, cells[1:], even, "breaks the even steps of the bins; give 'low' and 'high'")
    return (centres[0] + step * (np.arange(len(centres) + 1) - 0.5),)


def _from_root(path: Path, name: str) -> Histogram:
    import uproot

    try:
        with path.open("rb") as stream, uproot.open(stream) as file:
            known = file.keys(cycle=False, filter_classname="TH*")
            if name.strip("/").partition(";")[0] not in known:
                raise InputError(f"{path}: {unknown('histogram', name, known)}")
            return _convert(file[name])
    except InputError:
        raise
    except Exception as error:  # whatever the library makes of a damaged file
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"{path} is damaged, or is no ROOT file: {reason}") from error
