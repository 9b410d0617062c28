"""A table with a row for each measurement, and a column for each source of error."""

import re
from pathlib import Path

import numpy as np

from pdfbayes.errors import InputError
from pdfbayes.io.cells import Cell, demand, is_number, numbered, numbers
from pdfbayes.io.quoted.labels import kind_of
from pdfbayes.io.quoted.records import (
    ABSENT,
    Quoted,
    Sides,
    parse_errors,
    same_unit,
    sides_of,
    without_totals,
)
from pdfbayes.io.sheet import Sheet, key_of, name_and_unit, read_sheet

SUMMARIES = ("total", "sum", "mean", "average", "weighted_mean", "combined", "combination")
_NAMES = ("name", "label", "measurement", "experiment")
_QUANTITIES = ("quantity", "observable")
_REMARKS = re.compile(
    r"(ignore|comment|note|remark|year|date|ref|reference|source|doi|arxiv|url|link|unit"
    r"|author|journal|id|index|no|nr|number|#)s?(:.*)?"
)
_NO_ERRORS = re.compile(
    r"x|q2|q²|sqrt_?s|sqrt\(s\)|√s|e_?cm|energy|run|(n_?)?(events|entries)|var|cov(ariance)?|rho"
    r"|correlation|weights?|pull|chi2|scale_factor|error_on_error|flag|used?|(in|ex)cluded?|mask"
    r"|(upper_|lower_)?limit|low(er)?|high|upper|min|max|cl"
)
_UNIT = re.compile(
    r"[kmgt]?ev(/c.?2?)?|[munpfµμ]?[sb](\W*1\W?)?|ppm|‰|.*(10\W+\d|[x×] ?10|\de-?\d).*"
)
_SIDE = re.compile(r"(.+?)(?:\s*([-+−])|[\s_-]+(up|down|plus|minus|hi|lo|high|low))", re.I)


def read_measurements(path: Path) -> Quoted:
    """Return the measurements in a text table or a spreadsheet."""
    return from_sheet(read_sheet(path, ["value"]))


def from_sheet(sheet: Sheet, given: int | None = None) -> Quoted:
    """Interpret the columns; of so many `given` rows, those that the sheet lacks were masked."""
    path, values, quantities = sheet.path, sheet.find("value"), sheet.find(*_QUANTITIES)
    if not values:
        fault = "no column named 'value'" if sheet.rows else "only masked rows"
        raise InputError(f"{path} has {fault}.")
    unit = next(_unit(title) for title in sheet.header if key_of(title) == "value")
    errors: dict[str, tuple[str, bool, list[Cell]]] = {}
    variables, notes = {}, []
    for title, cells in sheet.columns():
        key = key_of(title)
        if key.startswith("bin:"):
            variables[name_and_unit(title)[0][4:].strip()] = numbers(path, cells)
        elif _REMARKS.fullmatch(key):
            has_numbers = any(is_number(cell.text) for cell in cells)
            notes += [f"The column '{title}' is not taken for an error."] * has_numbers
        elif not title:
            raise InputError(f"{path}, {cells[0].place}: this column has no heading.")
        elif _NO_ERRORS.fullmatch(key):
            raise InputError(
                f"{path}: {title!r} does not read as an error, which any other column is. Rename "
                f"it 'ignore:{title}' or, for an 'expectation', 'bin:{title}'."
            )
        elif key not in ("value", *_NAMES, *_QUANTITIES):
            name, percent = _in_units(path, title, unit)
            if name.lower() in errors:
                raise InputError(f"{path} has two columns for {name!r}.")
            errors[name.lower()] = name, percent, cells
    rows = [f"{sheet.noun} {number}" for number, _ in sheet.rows]
    value, parsed = parse_errors(path, rows, values, _paired(path, errors))
    labels = next(filter(None, map(sheet.find, _NAMES)), [Cell("", "")] * len(values))
    fault = (
        "reads as a summary of the other rows, which would count them twice. Delete the row, or "
        "rename it if it is a measurement"
    )
    demand(path, labels, np.array([key_of(c.text) not in SUMMARIES for c in labels]), fault)
    if units := sheet.find("unit", "units") or []:
        agree = [not (unit and cell.text) or same_unit(unit, cell.text) for cell in units]
        demand(path, units, np.array(agree), f"is not the values' unit, {unit}")
    present = [number - 1 for number, _ in sheet.rows] if given else [*range(len(rows))]
    kept = np.isin(np.arange(given or len(rows)), present)
    notes += [f"{np.sum(~kept)} rows with masked entries are left out."] * (not kept.all())
    names = [cell.text or f"row {n + 1}" for n, cell in zip(present, labels, strict=True)]
    quantity = _quantities(path, quantities) if quantities else [""] * len(rows)
    found = Quoted(
        origin=str(path),
        places=[f"{path}, {row}" for row in rows],
        names=numbered(names),
        aliases=[[*filter(None, (c.text, q))] for c, q in zip(labels, quantity, strict=True)],
        kept=kept,
        value=value,
        errors=parsed,
        quantity=quantity,
        units=[cell.text or unit for cell in units] or [unit] * len(rows),
        variables=variables,
        notes=tuple(notes),
    )
    return without_totals(found)


def _unit(title: str) -> str:
    """Return a heading's unit in its own letter case, which tells MeV from meV."""
    unit = name_and_unit(title)[1]
    found = re.search(re.escape(unit) + r"(?=\s*[\])]$)", title, re.I)
    return found[0] if unit and found else unit


def _in_units(path: Path | str, title: str, unit: str) -> tuple[str, bool]:
    """Return a source's name, and whether its heading makes its numbers percentages."""
    name, own = name_and_unit(title)[0], _unit(title)
    if own == "%" == unit:
        raise InputError(
            f"{path}: with values in percent, {title!r} could be absolute or relative. Take the "
            "'%' out of the values' heading, and of those of absolute errors."
        )
    if own in ("", "%") or same_unit(own, unit):
        return name, own == "%"
    if title.endswith("]") or _UNIT.fullmatch(own.lower()):
        if unit:
            raise InputError(f"{path}: {title!r} must be in percent, or in the values' {unit}.")
        raise InputError(
            f"{path}: {title!r} has a unit, so give the values' too, as in value [{own}]."
        )
    return title, False  # as in "sys (theory)"


def _paired(
    path: Path | str, columns: dict[str, tuple[str, bool, list[Cell]]]
) -> dict[str, list[Sides]]:
    """Join columns such as sys+ and sys-, or sys_up and sys_down, whatever signs they hold."""
    stems: dict[str, dict[bool, str]] = {}
    for key in columns:
        if found := _SIDE.fullmatch(key):
            is_up = (found[2] or found[3]) in ("+", "up", "plus", "hi", "high")
            if stems.setdefault(found[1].strip(" _"), {}).setdefault(is_up, key) != key:
                raise InputError(f"{path} has two columns for one side of {found[1]!r}.")
    names = {key: name for key, (name, _, _) in columns.items()}
    sides = {
        key: [sides_of(path, c, percent) for c in cells]
        for key, (_, percent, cells) in columns.items()
    }
    for stem, pair in stems.items():
        if len(pair) == 1:
            name = names[next(iter(pair.values()))]
            if name[-1] in "+-−" or kind_of(stem) != "systematic" or stem in ("sys", "syst"):
                raise InputError(f"{path}: the column {name!r} needs one for its other side.")
            continue  # as in "pile-up"
        if stem in columns:
            raise InputError(f"{path} has {stem!r} both as one column and as two sides.")
        for is_up, key in pair.items():
            texts = [cell.text.lower().removesuffix("%").strip() for cell in columns[key][2]]
            good = [t in ABSENT or is_number(t) for t in texts]
            demand(path, columns[key][2], np.array(good), "is not a number")
            signed = [is_up and re.match(r"[-−].*[1-9]", text) for text in texts]
            fault = "is negative. Write signed shifts in one column, as in -0.2 +0.1"
            demand(path, columns[key][2], ~np.array(signed, bool), fault)
        both = zip(sides[pair[True]], sides.pop(pair[False]), strict=True)
        sides[pair[True]] = [(up, "-" + down.lstrip("+-−")) for (up, _), (down, _) in both]
        names[pair[True]] = names[pair[True]][: len(stem)]
    return {names[key]: each for key, each in sides.items()}


def _quantities(path: Path | str, cells: list[Cell]) -> list[str]:
    """Return the quantities; their case counts, as in m and M, but a slip must not split one."""
    spellings: dict[str, str] = {}
    for cell in cells:
        if not cell.text:
            raise InputError(f"{path}, {cell.place}: the cell is empty. Name the quantity.")
        first = spellings.setdefault(cell.text.lower(), cell.text)
        if first != cell.text and len(re.findall(r"[^\W\d_]", first)) > 2:
            raise InputError(
                f"{path}, {cell.place}: {cell.text!r} differs from {first!r} only in its letter "
                "case. Spell one quantity one way, and give another a name of its own."
            )
    return [cell.text for cell in cells]
