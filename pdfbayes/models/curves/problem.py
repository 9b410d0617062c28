"""A curve fit that is ready to sample, and what a user can choose about it."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator, Field, ValidationInfo

from pdfbayes.engine.target.functions import Formula
from pdfbayes.errors import InputError, unknown
from pdfbayes.io.cells import demand, numbers
from pdfbayes.io.functions import function_of, named_function
from pdfbayes.io.histograms import counts_of, reference
from pdfbayes.io.quoted.table import from_sheet
from pdfbayes.io.sheet import Sheet, key_of, read_sheet, rows_of
from pdfbayes.models.combination import problem as combination
from pdfbayes.models.combination.budget import resolve
from pdfbayes.models.combination.model import combination_model
from pdfbayes.models.combination.settings import ErrorSettings
from pdfbayes.models.curves.model import efficiency_model, histogram_model
from pdfbayes.models.curves.shapes import SHAPES

_ERROR = r"(d|e|s|u|σ|δ|err|errors?|unc|uncertainty|sigma|delta|stat|syst?)"
_SIDE = r"(l|h|[\W_].*)?"
_ALONG_X = re.compile(
    rf"{_ERROR}_?x{_SIDE}|x_?{_ERROR}{_SIDE}|x_?([-+−]|lo|hi|min|max|up|down|width).*|low|high"
)
_RENAMED = {"x": "bin:x", "y": "value"}


def _curve(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str) and ":" not in value:
        if value.lower() not in SHAPES:
            raise ValueError(unknown("curve", value, SHAPES) + " Or name your own, as in my.py:f")
        return value.lower()
    return named_function(value, info)


def _data(value: Any, info: ValidationInfo) -> Any:
    return reference(value if hasattr(value, "variances") else rows_of(value), info)


class CurveSettings(ErrorSettings):
    """See `pdfbayes.fit_points` and docs/curves.md for the meaning of each key."""

    ESS: ClassVar[float] = 2000

    kind: Literal["histogram", "points", "efficiency"]
    function: Annotated[Any, AfterValidator(_curve)]
    data: Annotated[Any, AfterValidator(_data)]
    priors: dict[str, Any] = Field(min_length=1)
    simulated: bool = False


@dataclass(frozen=True)
class Problem:
    """A program with its arguments, and the data as they are drawn.

    `points` is the combination behind a fit of points, and `edges` are a histogram's.
    """

    model: Callable[..., None]
    arguments: dict[str, Any]
    curve: Formula
    x: np.ndarray
    edges: np.ndarray | None = None
    points: combination.Problem | None = None

    def with_nodes(self, count: int) -> "Problem":
        """Return the fit of a histogram with so many nodes in each bin."""
        nodes, weights = np.polynomial.legendre.leggauss(count)
        half = np.diff(np.asarray(self.edges))[:, None] / 2
        rule = {"nodes": self.x[:, None] + half * nodes, "weights": half * weights}
        return replace(self, arguments=self.arguments | rule)


def prepare(settings: CurveSettings) -> Problem:
    """Read the data, and pair them with the curve."""
    for key in ErrorSettings.model_fields if settings.kind != "points" else ():
        if getattr(settings, key):
            raise InputError(f"'{key}' applies only to points with errors.")
    given = settings.function
    function = SHAPES[given] if isinstance(given, str) and given in SHAPES else function_of(given)
    takes = [*inspect.signature(function).parameters.values()]
    if not takes or takes[0].name in settings.priors:
        raise InputError("The function's first argument must be x, and the others its parameters.")
    inner = Formula.of(function, settings.priors, {takes[0].name: None})
    for name in settings.priors.keys() - inner.takes:
        raise InputError(
            unknown("parameter under 'priors':", name, [each.name for each in takes[1:]])
        )

    def curve(x: Any, **values: Any) -> Any:
        return inner(values | {takes[0].name: x})

    curve.__name__ = getattr(function, "__name__", "The function")
    return {"histogram": _histogram, "points": _points, "efficiency": _efficiency}[settings.kind](
        settings, curve
    )


def _sheet(data: Any, keys: tuple[str, ...]) -> Sheet:
    if isinstance(data, str):
        return read_sheet(Path(data), keys)
    if not (isinstance(data, list) and data and isinstance(data[0], dict)):
        raise InputError(f"'data' must be a table with the columns {', '.join(keys[:3])}.")
    return Sheet.of("'data'", data, "row")


def _points(settings: CurveSettings, curve: Callable[..., Any]) -> Problem:
    sheet = _sheet(settings.data, ("x", "y", "value"))
    sheet.require("x")
    for title in sheet.header:
        if _ALONG_X.fullmatch(key_of(title)):
            raise InputError(
                f"{sheet.path}: {title!r} reads as an error or a range of x, but x is taken as "
                "exact and every other column as an error of y. Rename it 'ignore:x' to leave it "
                "out, or give its effect on y, the slope times it, in a column 'spread'."
            )
    header = [
        _RENAMED[key_of(t)] + t.strip()[1:] if key_of(t) in _RENAMED else t for t in sheet.header
    ]
    quoted = from_sheet(replace(sheet, header=header))
    known = {"x": quoted.variables["x"]}
    expectation = combination.with_function(curve, settings.priors, known, quoted.quantity)
    points = combination.Problem.of(resolve(quoted, settings), settings.repair, expectation)
    return Problem(
        combination_model, points.arguments, expectation.formula, known["x"], points=points
    )


def _histogram(settings: CurveSettings, curve: Callable[..., Any]) -> Problem:
    found = counts_of(settings.data, "The histogram")
    counts, edges = found.values, found.edges
    if not edges or len(edges) > 1 or not (np.diff(edges[0]) > 0).all():
        raise InputError("The histogram needs one axis with rising edges, as in (counts, edges).")
    if (counts % 1).any() and np.isclose([counts.sum(), counts @ np.diff(edges[0])], 1, 1e-3).any():
        raise InputError("The histogram is normalised to 1, but a Poisson fit needs its counts.")
    x = (edges[0][1:] + edges[0][:-1]) / 2
    formula, priors, _ = combination.with_function(curve, settings.priors, {"x": x}, [""] * len(x))
    arguments = {"counts": counts, "curve": formula, "priors": priors}
    return Problem(histogram_model, arguments, formula, x, edges[0]).with_nodes(8)


def _efficiency(settings: CurveSettings, curve: Callable[..., Any]) -> Problem:
    sheet = _sheet(settings.data, keys := ("x", "passed", "total"))
    cells = [sheet.require(key) for key in keys]
    x, passed, total = numbers(sheet.path, [cell for column in cells for cell in column]).reshape(
        3, -1
    )
    for column, values in zip(cells[1:], (passed, total), strict=True):
        demand(sheet.path, column, (values >= 0) & (values % 1 == 0), "is not a count")
    demand(sheet.path, cells[1], passed <= total, "is more than the total")
    formula, priors, _ = combination.with_function(curve, settings.priors, {"x": x}, [""] * len(x))
    arguments = {"passed": passed.astype(int), "total": total.astype(int), "x": x}
    return Problem(efficiency_model, arguments | {"curve": formula, "priors": priors}, formula, x)
