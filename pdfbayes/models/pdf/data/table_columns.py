"""What each column of a table of measurements means, from its heading."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pdfbayes.errors import InputError
from pdfbayes.io.sheet import name_and_unit
from pdfbayes.models.pdf.data.error_budget import Growth

DIS_COLUMNS = ("observable", "exchange", "charge", "target")
_GROWTHS: dict[str, Growth] = {
    "add": "additive",
    "mult": "multiplicative",
    "counting": "counting",
    "additive": "additive",
    "multiplicative": "multiplicative",
}
_ERRORS: dict[str, tuple[Growth, Literal["point", "set", "shared"]]] = {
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


@dataclass(frozen=True)
class Heading:
    """A column's role, and for an error how it grows and how far its correlation reaches."""

    text: str
    role: Literal["value", "error", "bin", "dis", "label", "ignore"]
    name: str
    unit: str = ""
    growth: Growth = "additive"
    reach: Literal["point", "set", "shared"] = "point"


def parse_heading(path: Path, text: str) -> Heading:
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
        if kind in ("label", *DIS_COLUMNS):
            return Heading(text, "label" if kind == "label" else "dis", kind)
        kind = re.sub("_(min|lo)$", "_low", re.sub("_(max|hi)$", "_high", kind))
        edge = kind.endswith(("_low", "_high")) and not _ERROR_LIKE.search(kind)
        if unit != "%" and (edge or _VARIABLE.fullmatch(kind)):
            return Heading(text, "bin", kind, unit)
    raise InputError(
        f"{path}: it is not clear what the column {text!r} holds. Name it 'stat' or 'uncor' for an "
        f"independent error, 'sys:NAME' for a correlated one, 'bin:NAME' for a kinematic variable, "
        f"or 'ignore:NAME'. The other headings are value, label, {', '.join(DIS_COLUMNS)}. An "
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
