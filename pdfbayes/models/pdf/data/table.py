"""Measurements in a table, with errors as columns, a matrix or both."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from pdfbayes.errors import InputError, unknown
from pdfbayes.io.cells import Cell, demand, numbers
from pdfbayes.io.covariance_matrix import Matrix, read_covariance
from pdfbayes.io.sheet import name_and_unit, read_sheet
from pdfbayes.models.pdf.data.data_set import DataSet, Edges, dis_kinematics, paired_bins
from pdfbayes.models.pdf.data.error_budget import Column, Growth, Reach, assemble, split_covariance
from pdfbayes.physics.dis import Kinematics, PerPoint

_GROWTHS: dict[str, Growth] = {"add": "additive", "mult": "multiplicative"}
_GROWTHS |= {name: name for name in get_args(Growth)}
_ERRORS: dict[str, tuple[Growth, Reach]] = {
    "stat": ("additive", "point"),
    "uncor": ("multiplicative", "point"),
    "sys": ("multiplicative", "set"),
    "shared": ("multiplicative", "shared"),
}
# A bare heading is a bin only if it is known to be one, so that no error is lost by a misspelling.
_VARIABLE = re.compile(
    r"[xyzqw]|[qwm]2|xf|mass|energy|sqrt_?s|bin|index"
    r"|(abs_?)?(y|m|pt|et|mt|ht|eta|phi|rapidity|cos_?theta)"
    r"(_?(l|ll|e|ee|mu|mumu|z|w|h|t|tt|ttbar|j|jj|jet|gamma|star))?"
)
_ERROR_LIKE = re.compile(r"stat|sys|err|unc|lumi|sigma|value|total|corr")
# Any other variable would make the measurement more differential than inclusive DIS is.
_INCLUSIVE = re.compile(r"(x|q2?|y|w2?|energy|sqrt_?s|bin|index)(_low|_high)?")
_CHOICES: dict[str, dict[str, str | int]] = {
    "observable": {"sigma_r": "sigma_r", "F2": "F2", "FL": "FL"},
    "exchange": {"NC": "NC", "CC": "CC", "EM": "EM"},
    "charge": {"+1": 1, "-1": -1, "1": 1, "+": 1, "-": -1, "1.0": 1, "-1.0": -1},
    "target": {"proton": "p", "deuteron": "d", "p": "p", "d": "d", "d/p": "d/p"},
}


@dataclass(frozen=True)
class Heading:
    """A column's role, and for an error how it grows and how far its correlation reaches."""

    text: str
    role: Literal["value", "error", "bin", "dis", "label", "ignore"]
    name: str
    unit: str = ""
    growth: Growth = "additive"
    reach: Reach = "point"


def _heading(path: Path, text: str) -> Heading:
    """Return the meaning of a heading; only the names of sources keep their letter case."""
    name, unit = name_and_unit(text)
    kind, *rest = (part.strip() for part in name.split(":"))
    kind = re.sub(r"[\s_-]+", "_", kind.lower()).replace("^", "").replace("²", "2")
    kind = {"uncorr": "uncor", "syst": "sys", "sqrt(s)": "sqrts"}.get(kind, kind)
    if kind in _ERRORS:
        return _error(path, text, kind, rest, unit)
    if kind.removesuffix("s") in ("ignore", "comment", "note", "remark"):
        return Heading(text, "ignore", name)
    if kind == "bin" and len(rest) == 1:
        return Heading(text, "bin", rest[0].lower(), unit)
    if not rest:
        if kind == "value":
            return Heading(text, "value", kind, unit)
        if kind in ("label", *_CHOICES):
            return Heading(text, "label" if kind == "label" else "dis", kind)
        kind = re.sub("_(min|lo)$", "_low", re.sub("_(max|hi)$", "_high", kind))
        edge = kind.endswith(("_low", "_high")) and not _ERROR_LIKE.search(kind)
        if unit != "%" and (edge or _VARIABLE.fullmatch(kind)):
            return Heading(text, "bin", kind, unit)
    raise InputError(
        f"{path}: it is not clear what the column {text!r} holds. Name it 'stat' or 'uncor' for an "
        f"independent error, 'sys:NAME' for a correlated one, 'bin:NAME' for a kinematic variable, "
        f"or 'ignore:NAME'. The other headings are value, label, {', '.join(_CHOICES)}. An "
        "asymmetric error must be symmetrised first."
    )


def _error(path: Path, text: str, kind: str, rest: list[str], unit: str) -> Heading:
    growth, reach = _ERRORS[kind]
    if rest and rest[-1].lower() in _GROWTHS:
        growth = _GROWTHS[rest.pop().lower()]
    if reach == "point" and len(rest) <= 1:
        return Heading(text, "error", ":".join([kind, *rest]), unit, growth, reach)
    if len(rest) == 1 and rest[0] and growth != "counting":
        return Heading(text, "error", rest[0], unit, growth, reach)
    raise InputError(
        f"{path}: write the column {text!r} as 'sys:NAME' or 'sys:NAME:add' if it is correlated "
        "between points, or as 'uncor' or 'uncor:add' if it is not."
    )


def read_table(
    path: str | Path,
    covariance: str | Path | None = None,
    covariance_mode: Literal["add", "replace"] | None = None,
) -> DataSet:
    """Return the measurements in a table, named after its file.

    Parameters
    ----------
    covariance
        A file with the points' covariance matrix, in the squared units of the values.
    covariance_mode
        Whether the matrix adds to the table's error columns or replaces them. It is needed when
        there are both, since either guess could be wrong without any sign of it.
    """
    path = Path(path)
    cells = _read_columns(path)
    numeric = [heading for heading in cells if heading.role in ("value", "error", "bin")]
    stripped = [_without_percent(c) if h.role == "error" else c for h in numeric for c in cells[h]]
    values = dict(zip(numeric, numbers(path, stripped).reshape(len(numeric), -1), strict=True))
    (measured,) = (heading for heading in numeric if heading.role == "value")
    value = values[measured]
    labels = next(([c.text for c in cells[h]] for h in cells if h.role == "label"), None)
    totalled = labels and len(labels) > 2 and labels[-1].lower() in ("total", "sum")
    if totalled and np.isclose(value[:-1].sum(), value[-1], rtol=1e-3, atol=0):
        raise InputError(
            f"{path}, {cells[measured][-1].place}: this row is the sum of the others, which would "
            "count them twice. Delete it."
        )
    columns = [
        Column(h.name, _absolute(path, h, cells[h], measured, values), h.growth, h.reach)
        for h in numeric
        if h.role == "error"
    ]
    if covariance is not None:
        matrix = read_covariance(Path(covariance), len(value), labels)
        columns = _beside_matrix(path, columns, matrix, covariance_mode) + split_covariance(matrix)
    elif covariance_mode is not None:
        raise InputError(f"{path}: covariance_mode is {covariance_mode!r}, but no matrix is given.")
    elif not columns:
        raise InputError(f"{path} has no errors: add a 'stat' column, or a covariance matrix.")
    variables = {heading.name: values[heading] for heading in numeric if heading.role == "bin"}
    measurements, notes = assemble(path.stem, str(path), value, columns)
    bins, targets = _bins(path, variables), _targets(path, cells, variables)
    lacks = "" if targets else f"it lacks the DIS columns x, q2, y, {', '.join(_CHOICES)}"
    return DataSet(path.stem, measurements, bins, targets, lacks, notes=notes)


def _read_columns(path: Path) -> dict[Heading, list[Cell]]:
    columns: dict[Heading, list[Cell]] = {}
    seen = set()
    for text, cells in read_sheet(path, ["value"]).columns():
        heading = _heading(path, text)
        key = (heading.role, heading.name.lower(), heading.reach)
        if key in seen and heading.role != "ignore":
            raise InputError(f"{path} has two columns for {heading.name!r}.")
        seen.add(key)
        columns[heading] = cells
    return columns


def _without_percent(cell: Cell) -> Cell:
    return cell._replace(text=cell.text.removesuffix("%").lstrip("±").strip())


def _absolute(
    path: Path, heading: Heading, cells: list[Cell], measured: Heading, at: dict[Heading, PerPoint]
) -> PerPoint:
    errors, value = at[heading], at[measured]
    if heading.unit == "%" == measured.unit:
        raise InputError(
            f"{path}: with values in percent, {heading.text!r} could be absolute or relative. "
            "Take the '%' out of the values' heading, and of those of absolute errors."
        )
    if heading.unit not in ("", "%", measured.unit):
        raise InputError(
            f"{path}: the column {heading.text!r} must be in percent, or in the units of "
            f"{measured.text!r}."
        )
    percent = np.array([heading.unit == "%" or cell.text.endswith("%") for cell in cells])
    alike = ~percent.any() | percent | (errors == 0)
    demand(path, cells, alike, "has no '%', unlike others in its column")
    if heading.reach == "point":
        demand(path, cells, errors >= 0, "is negative, but is an independent error")
    return np.where(percent, errors * value / 100, errors)


def _beside_matrix(
    path: Path, columns: list[Column], matrix: Matrix, mode: str | None
) -> list[Column]:
    """Return the error columns that count in addition to the matrix."""
    if mode not in (None, "add", "replace"):
        raise InputError(unknown("covariance_mode", mode, ("add", "replace")))
    if not columns or mode == "replace":
        return []
    if mode is None:
        raise InputError(
            f"{path} has error columns ({', '.join(c.name for c in columns[:5])}) as well as a "
            "covariance matrix. Set covariance_mode to 'replace' if the matrix includes them, or "
            "to 'add' if it does not."
        )
    quoted = np.sqrt(sum(column.errors**2 for column in columns))
    if len(quoted) > 1 and np.allclose(np.sqrt(np.diag(matrix)), quoted, rtol=0.01, atol=0):
        raise InputError(
            f"{path}: the covariance matrix's diagonal is the sum of the error columns, so 'add' "
            "would count them twice. Set covariance_mode to 'replace'."
        )
    return columns


def _bins(path: Path, variables: dict[str, PerPoint]) -> dict[str, Edges]:
    bins = paired_bins(variables, [("_low", "_high")])
    for name, edges in bins.items():
        if name.endswith(("_low", "_high")):
            raise InputError(f"{path}: the column {name!r} needs one for the bin's other edge.")
        if (reversed_edges := edges[:, 0] > edges[:, 1]).any():
            point = int(np.argmax(reversed_edges))
            raise InputError(
                f"{path}: at point {point + 1}, {name}_low is {edges[point, 0]:g}, which is above "
                f"{name}_high, {edges[point, 1]:g}."
            )
    return bins


def _targets(
    path: Path, cells: dict[Heading, list[Cell]], variables: dict[str, PerPoint]
) -> list[Kinematics]:
    chosen = {h.name: _choose(path, h.name, cells[h]) for h in cells if h.role == "dis"}
    if not chosen:
        return []
    for name in variables:
        if not _INCLUSIVE.fullmatch(name):
            raise InputError(
                f"{path} has the columns of inclusive DIS, which does not depend on {name!r}. "
                f"If the measurement does not either, name that column 'ignore:{name}'."
            )
    at = variables | chosen
    reduced = np.asarray(at.get("observable")) == "sigma_r"
    needed = ["x", "q2", "observable", "exchange", "target"]
    needed += ["y"] * bool(reduced.any())
    needed += ["charge"] * bool((reduced & (np.asarray(at.get("exchange")) != "EM")).any())
    if missing := [name for name in needed if name not in at]:
        raise InputError(f"{path} has some DIS columns, but lacks {', '.join(missing)}.")
    q2 = next(heading for heading in cells if (heading.role, heading.name) == ("bin", "q2"))
    if not re.fullmatch(r"(gev\W*[2²]\W*)?", q2.unit):
        raise InputError(f"{path}: the column {q2.text!r} must be in GeV².")
    if ((at["exchange"] == "CC") & ~reduced).any():
        raise InputError(f"{path}: with the exchange CC, the observable must be sigma_r.")
    ratio = at["target"] == "d/p"
    if ratio.any() != ratio.all():
        raise InputError(f"{path}: points with the target d/p need a table of their own.")
    common = {
        **{name: at[name] for name in ("x", "q2", "exchange", "observable")},
        "y": np.where(reduced, at.get("y", 0.0), 0.0),
        "lepton_charge": at.get("charge", -1),
    }
    neutrons = np.where(at["target"] == "p", 0.0, 0.5)
    return dis_kinematics(str(path), [neutrons, 0.0] if ratio.any() else [neutrons], **common)


def _choose(path: Path, name: str, cells: list[Cell]) -> np.ndarray:
    choices = {key.lower(): choice for key, choice in _CHOICES[name].items()}
    keys = [cell.text.lower().replace("−", "-") for cell in cells]
    for key, cell in zip(keys, cells, strict=True):
        if key not in choices:
            raise InputError(f"{path}, {cell.place}: {unknown(name, cell.text, _CHOICES[name])}")
    return np.array([choices[key] for key in keys])
