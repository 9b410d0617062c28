"""The data of a curve fit, and the curve that they are paired with."""

import inspect
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from jaxtyping import Array, Float, Int
from numpyro.distributions import Distribution

from pdfbayes.engine.target.functions import Formula
from pdfbayes.errors import InputError, unknown
from pdfbayes.io.cells import demand, numbers
from pdfbayes.io.files import check_limit
from pdfbayes.io.functions import function_of
from pdfbayes.io.histograms import counts_of
from pdfbayes.io.quoted.table import from_sheet
from pdfbayes.io.sheet import Sheet, key_of, read_sheet
from pdfbayes.models.combination.budget import MOST_ROWS, resolve
from pdfbayes.models.combination.expectations import Function
from pdfbayes.models.combination.problem import Inputs as Points
from pdfbayes.models.combination.problem import Problem
from pdfbayes.models.combination.settings import ErrorSettings
from pdfbayes.models.curves.model import Curve
from pdfbayes.models.curves.settings import CurveSettings
from pdfbayes.models.curves.shapes import SHAPES
from pdfbayes.priors.written import distribution
from pdfbayes.types import Data, Json

MOST_BINS = 20_000
_ERROR = r"(d|e|s|u|σ|δ|err|errors?|unc|uncertainty|sigma|delta|stat|syst?)"
_SIDE = r"(l|h|[\W_].*)?"
_ALONG_X = re.compile(
    rf"{_ERROR}_?x{_SIDE}|x_?{_ERROR}{_SIDE}|x_?([-+−]|lo|hi|min|max|up|down|width).*|low|high"
)
_RENAMED = {"x": "bin:x", "y": "value"}


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """A curve, or the name of a built-in one, with its priors and data as they are stored.

    Attributes
    ----------
    counts, width, nodes
        A histogram around the centres `x`, and the number of quadrature nodes in each bin.
    passed, total
        The trials of an efficiency.
    points
        The combination behind a fit of points, less its function.
    """

    function: str | Curve
    priors: dict[str, Distribution]
    x: Float[np.ndarray, "point"]
    counts: Float[np.ndarray, "point"] | None = None
    width: Float[np.ndarray, "point"] | float = 0.0
    nodes: int = 8
    passed: Int[np.ndarray, "point"] | None = None
    total: Int[np.ndarray, "point"] | None = None
    points: Points | None = None

    @cached_property
    def curve(self) -> Curve:
        """The function, checked, as ``curve(x, **values)``; it picks its own among the values."""
        function = SHAPES[self.function] if isinstance(self.function, str) else self.function
        takes = [*inspect.signature(function).parameters]
        if not takes or takes[0] in self.priors:
            raise InputError(
                "The function's first argument must be x, and the others its parameters."
            )
        inner = Formula.of(function, self.priors, {takes[0]: None})
        for name in self.priors.keys() - inner.takes:
            raise InputError(unknown("parameter under 'priors':", name, takes[1:]))

        def curve(x: Array, **values: Array) -> Array:
            return inner(values | {takes[0]: x})

        curve.__name__ = getattr(function, "__name__", "The function")
        Function.of(curve, self.priors, {"x": self.x}, [""] * len(self.x))
        return curve

    @cached_property
    def combination(self) -> Problem | None:
        """The points with the curve for their expectation."""
        given = self.points and replace(self.points, function=self.curve, priors=self.priors)
        return Problem.of(given) if given else None

    @property
    def rule(self) -> Data:
        """The `nodes` and `weights` of Gauss and Legendre in a histogram's bins."""
        nodes, weights = np.polynomial.legendre.leggauss(self.nodes)
        half = np.reshape(self.width, (-1, 1)) / 2
        return {"nodes": self.x[:, None] + half * nodes, "weights": half * weights}


def read(settings: CurveSettings) -> Inputs:
    """Read the data."""
    for key in ErrorSettings.model_fields if settings.kind != "points" else ():
        if getattr(settings, key):
            raise InputError(f"'{key}' applies only to points with errors.")
    given = settings.function
    reader = {"histogram": _histogram, "points": _points, "efficiency": _efficiency}[settings.kind]
    return Inputs(
        function=given if isinstance(given, str) and given in SHAPES else function_of(given),
        priors={name: distribution(name, prior) for name, prior in settings.priors.items()},
        **reader(settings),
    )


def _sheet(data: object, keys: tuple[str, ...]) -> Sheet:
    if isinstance(data, str):
        sheet = read_sheet(Path(data), keys)
    elif isinstance(data, list) and data and all(isinstance(row, dict) for row in data):
        sheet = Sheet.of("'data'", data, "row")
    else:
        raise InputError(f"'data' must be a table with the columns {', '.join(keys[:3])}.")
    check_limit(sheet.path, len(sheet.rows), MOST_ROWS, "rows")
    if not sheet.rows:
        raise InputError("'data' has only masked rows.")
    return sheet


def _points(settings: CurveSettings) -> Json:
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
    given = len(settings.data) if isinstance(settings.data, list) else None
    quoted = from_sheet(replace(sheet, header=header), given)
    if len({*quoted.quantity}) > 1 or len(quoted.variables) > 1:
        raise InputError(f"{sheet.path}: a curve has one quantity, which depends on x alone.")
    x = quoted.variables["x"]
    # A matrix may know the points by x, unless that could be taken for the numbers of its rows.
    if (np.diff(np.sort(x)) != 1).any() or x.min() not in (0, 1):
        aliases = [[*own, f"{at:.10g}"] for own, at in zip(quoted.aliases, x, strict=True)]
        quoted = replace(quoted, aliases=aliases)
    return {"x": x, "points": resolve(quoted, settings)}


def _histogram(settings: CurveSettings) -> Json:
    given, masked = settings.data, np.zeros(1, bool)
    if isinstance(given, tuple | list) and len(given) == 2 and np.ma.isMaskedArray(given[0]):
        given, masked = (given[0].filled(0), given[1]), np.ma.getmaskarray(given[0])
    found = counts_of(given, "The histogram")
    counts, edges = found.values, found.edges
    if not edges or len(edges) > 1 or not ((width := np.diff(edges[0])) > 0).all():
        raise InputError("The histogram needs one axis with rising edges, as in (counts, edges).")
    if (counts % 1).any() and np.isclose([counts.sum(), counts @ width], 1, 1e-3).any():
        raise InputError("The histogram is normalised to 1, but a Poisson fit needs its counts.")
    check_limit("The histogram", len(counts), MOST_BINS, "bins")
    if not (kept := np.broadcast_to(~masked, len(counts))).any():
        raise InputError("The histogram has only masked bins.")
    return {"x": (edges[0][:-1] + width / 2)[kept], "counts": counts[kept], "width": width[kept]}


def _efficiency(settings: CurveSettings) -> Json:
    sheet = _sheet(settings.data, keys := ("x", "passed", "total"))
    cells = [sheet.require(key) for key in keys]
    sheet.allow(*keys, "efficiency", "eff", "failed", "name", "label", "comment", "note")
    flat = [cell for column in cells for cell in column]
    x, passed, total = numbers(sheet.path, flat).reshape(3, -1)
    for column, values in zip(cells[1:], (passed, total), strict=True):
        demand(sheet.path, column, (values >= 0) & (values % 1 == 0), "is not a count")
    demand(sheet.path, cells[1], passed <= total, "is more than the total")
    return {"x": x, "passed": passed.astype(int), "total": total.astype(int)}
