"""A table with a row for each measurement, and a column for each source of error."""

import re
from pathlib import Path

from pdfbayes.errors import InputError
from pdfbayes.io.cells import Cell, is_number, numbered, numbers
from pdfbayes.io.quoted.records import Quoted, parse_errors, without_totals
from pdfbayes.io.sheet import Sheet, key_of, name_and_unit, read_sheet

_NAMES = ("name", "label", "measurement", "experiment")
_QUANTITIES = ("quantity", "observable")
_REMARKS = re.compile(
    r"(ignore|comment|note|remark|year|date|ref|reference|source|doi|arxiv|url|link|unit"
    r"|author|journal|id|index|no|nr|number|#)s?(:.*)?"
)
_CONDITIONS = re.compile(r"x|q2|q²|sqrt_?s|sqrt\(s\)|√s|e_?cm|run|(n_?)?(events|entries)")
_SIDE = re.compile(r"(.+?)(?:\s*([-+−])|[\s_-]+(up|down|plus|minus|hi|lo|high|low))", re.I)


def read_measurements(path: Path) -> Quoted:
    """Return the measurements in a text table or a spreadsheet."""
    return from_sheet(read_sheet(path, ["value"]))


def from_sheet(sheet: Sheet) -> Quoted:
    """Interpret the columns."""
    path, values, quantities = sheet.path, sheet.find("value"), sheet.find(*_QUANTITIES)
    if values is None:
        raise InputError(f"{path} has no column named 'value'.")
    unit = next(_unit(title) for title in sheet.header if key_of(title) == "value")
    errors: dict[str, list[Cell]] = {}
    variables, unread = {}, []
    for title, cells in sheet.columns():
        key = key_of(title)
        if key.startswith("bin:"):
            variables[name_and_unit(title)[0][4:].strip()] = numbers(path, cells)
        elif _REMARKS.fullmatch(key):
            unread += [title] * any(is_number(cell.text) for cell in cells)
        elif not title:
            raise InputError(f"{path}, {cells[0].place}: this column has no heading.")
        elif _CONDITIONS.fullmatch(key):
            raise InputError(
                f"{path}: {title!r} does not read as an error, which any other column is. Rename "
                f"it 'ignore:{title}' or, for an 'expectation', 'bin:{title}'."
            )
        elif key not in ("value", *_NAMES, *_QUANTITIES):
            name, cells = _in_units(path, title, cells, unit)
            if name.lower() in map(str.lower, errors):
                raise InputError(f"{path} has two columns for {name!r}.")
            errors[name] = cells
    value, parsed = parse_errors(path, values, {**_paired(path, errors)})
    labels = next(filter(None, map(sheet.find, _NAMES)), [Cell("", "")] * len(values))
    names = [cell.text or f"row {n}" for n, cell in enumerate(labels, 1)]
    for name, cell in zip(names, labels, strict=True):
        if key_of(name) in ("total", "sum", "mean", "average", "weighted_mean"):
            raise InputError(
                f"{path}, {cell.place}: {name!r} reads as a summary of the other rows, which would "
                "count them twice. Delete the row, or rename it if it is a measurement."
            )
    notes = tuple(f"The column '{title}' is not taken for an error." for title in unread)
    quantity = _quantities(path, quantities) if quantities else [""] * len(names)
    found = Quoted(str(path), numbered(names), value, parsed, quantity, variables, unit, notes)
    _check_units(sheet)
    return without_totals(found)


def _unit(title: str) -> str:
    """Return a heading's unit in its own letter case, which tells MeV from meV."""
    unit = name_and_unit(title)[1]
    found = re.search(re.escape(unit) + r"(?=\s*[\])]$)", title, re.I)
    return found[0] if unit and found else unit


def _in_units(path: Path | str, title: str, cells: list[Cell], unit: str) -> tuple[str, list[Cell]]:
    """Return a source's name, and its cells with any '%' of the heading moved into them."""
    name, own = name_and_unit(title)[0], _unit(title)
    if own == "%" == unit:
        raise InputError(
            f"{path}: with values in percent, {title!r} could be absolute or relative. Take the "
            "'%' out of the values' heading, and of those of absolute errors."
        )
    if own == "%":
        marked = [re.search(r"\d$", cell.text) for cell in cells]
        return name, [
            c._replace(text=c.text + "%" * bool(m)) for c, m in zip(cells, marked, strict=True)
        ]
    if own.lower() in ("", unit.lower()):
        return name, cells
    if title.endswith("]") or re.fullmatch(r"[kmgt]?ev(/c.?2?)?|[munpfµμ]?[sb]|ppm", own.lower()):
        if unit:
            raise InputError(f"{path}: {title!r} must be in percent, or in the values' {unit}.")
        raise InputError(
            f"{path}: {title!r} has a unit, so give the values' too, as in value [{own}]."
        )
    return title, cells  # as in "sys (theory)"


def _paired(path: Path | str, columns: dict[str, list[Cell]]) -> dict[str, list[Cell]]:
    """Join columns such as sys+ and sys-, or sys_up and sys_down, whatever signs they hold."""
    sides: dict[str, dict[bool, str]] = {}
    for name in columns:
        if found := _SIDE.fullmatch(name):
            is_up = (found[2] or found[3]).lower() in ("+", "up", "plus", "hi", "high")
            sides.setdefault(found[1].strip(" _").lower(), {})[is_up] = name
    joined, names = dict(columns), {name: name for name in columns}
    for stem, pair in sides.items():
        if len(pair) == 1:
            if (name := next(iter(pair.values())))[-1] in "+-−":
                raise InputError(f"{path}: the column {name!r} needs one for its other side.")
            continue  # as in "pile-up"
        if stem in map(str.lower, columns):
            raise InputError(f"{path} has {stem!r} both as one column and as two sides.")
        ups, downs = columns[pair[True]], joined.pop(pair[False])
        joined[pair[True]] = list(map(_pair, [path] * len(ups), ups, downs))
        names[pair[True]] = pair[True][: len(stem)]
    return {names[name]: cells for name, cells in joined.items()}


def _pair(path: Path | str, up: Cell, down: Cell) -> Cell:
    texts = [cell.text.replace("−", "-") if cell.text.strip("-–— ") else "0" for cell in (up, down)]
    for cell, text in zip((up, down), texts, strict=True):
        if not is_number(text.removesuffix("%").strip()):
            numbers(path, [cell])
    if texts[0].startswith("-") and texts[0].strip("-0.,%"):
        raise InputError(
            f"{path}, {up.place}: the error {up.text!r} is negative. Write signed shifts in one "
            "column, as in -0.2 +0.1."
        )
    return up._replace(text=f"+{texts[0].lstrip('+-')} -{texts[1].lstrip('+-')}")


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


def _check_units(sheet: Sheet) -> None:
    units, quantities = sheet.find("unit", "units") or [], sheet.find(*_QUANTITIES)
    seen: dict[str, str] = {}
    for row, cell in enumerate(units):
        first = seen.setdefault(quantities[row].text if quantities else "", cell.text)
        if cell.text != first:
            raise InputError(f"{sheet.path}, {cell.place}: {cell.text!r} differs from {first!r}.")
