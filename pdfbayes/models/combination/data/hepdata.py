"""What HEPData's tables mean: measurements in bins, the quantities they share, and matrices."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pdfbayes.errors import InputError, unknown
from pdfbayes.io.cells import Cell, is_number, numbered, parse_numbers
from pdfbayes.io.covariance_matrix import Matrix, matched, normalised
from pdfbayes.io.files import MAX_CELLS, check_limit
from pdfbayes.io.quoted.records import (
    ABSENT,
    Column,
    Quoted,
    Sides,
    parse_errors,
    sides_of,
    without_totals,
)
from pdfbayes.io.quoted.table import SUMMARIES
from pdfbayes.models.combination.data.hepdata_files import Axis, Bin, Table, Variable

# Axes and qualifiers that say who measured or how, and not what
_HOW = re.compile(r"(decay )?(channel|experiment|collaboration|analysis|method|data ?set)s?", re.I)
_WHO = re.compile(r"(integrated )?lumi|experiment|collaboration", re.I)
_KEYWORDS = ("reactions", "observables", "cmenergies")


@dataclass(frozen=True, kw_only=True)
class Binned(Quoted):
    """The measurements of one table, with all the `conditions` that say what they measure."""

    title: str
    conditions: frozenset[str]
    bins: list[str]


def measurements(path: Path, tables: list[Table], column: str | None) -> list[Binned]:
    """Return one dependent variable of each table: the named one, or else the first with errors."""
    found, unread, columns = [], [], list[str]()
    for table in tables:
        variables = table.dependent_variables
        named = dict(zip(numbered([v.header.name for v in variables]), variables, strict=True))
        usable = [n for n, v in named.items() if any(point.errors for point in v.values)]
        usable = usable or [*named][: len(tables) == 1]  # a covariance matrix may bring its errors
        columns += named
        if not (chosen := usable if column is None else [column] * (column in named)):
            unread.append(table.name)
            continue
        part = _measurements(table, named[chosen[0]], len(tables) > 1)
        others = "; ".join(chosen[1:])
        note = f"Of {table.name}, '{chosen[0]}' is read. 'column' chooses another: "
        found.append(replace(part, notes=part.notes + (f"{note}{others}.",) * bool(others)))
    if not found:
        fault = unknown("column", column, columns) if column else "no table has errors."
        raise InputError(f"{path}: {fault}")
    lack = f"no column '{column}'" if column else "no errors"
    note = f"Tables with {lack} are used only where the card names them: {', '.join(unread)}."
    return [replace(found[0], notes=found[0].notes + (note,) * bool(unread)), *found[1:]]


def _label(point: Bin) -> str:
    ends = [normalised(end) for end in (point.low, point.high) if end]
    text = point.value if re.search(r"[^-+.\deE]", point.value) else normalised(point.value)
    return " to ".join(ends) if len(ends) == 2 else text or "".join(ends)


def _errors(origin: str, variable: Variable, rows: list[int]) -> dict[str, list[Sides]]:
    """Return the sides of each error in these rows, by its label."""
    columns: dict[str, list[Sides]] = {}
    for index, row in enumerate(rows):
        errors, place = variable.values[row].errors, f"row {row + 1}"
        default = "total" if len(errors) == 1 else "unlabelled"
        for label, error in zip(
            numbered([e.label or default for e in errors]), errors, strict=True
        ):
            if label not in columns:
                check_limit(origin, (len(columns) + 1) * len(rows), MAX_CELLS, "errors in all")
                columns[label] = [("0", "0")] * len(rows)
            if not (both := error.asymerror):
                columns[label][index] = sides_of(origin, Cell(error.symerror, place))
            elif error.symerror:
                raise InputError(f"{origin}, {place}: {label!r} has both symerror and asymerror.")
            else:
                up, down = ("0" if text in ABSENT else text for text in (both.plus, both.minus))
                columns[label][index] = up, down
    return columns


def _measurements(table: Table, variable: Variable, in_record: bool) -> Binned:
    origin, axes = table.origin, table.independent_variables
    kept = np.array([point.value.lower() not in ABSENT for point in variable.values], bool)
    if not (rows := np.flatnonzero(kept).tolist()):
        raise InputError(f"{origin} has no values.")
    values = [Cell(variable.values[row].value, f"row {row + 1}") for row in rows]
    places = [cell.place for cell in values]
    value, parsed = parse_errors(origin, places, values, _errors(origin, variable, rows))
    binned = [axis for axis in axes if not _labels_one_quantity(axis)]
    numeric = [a for a in binned if any(p.low or re.match(r"[\d<>-]", p.value) for p in a.values)]
    variables: dict[str, Column] = {}
    for name, axis in zip("xyz", numeric, strict=False):
        variables |= _coordinates(name, [axis.values[row] for row in rows])

    def describe(row: int, among: Sequence[Axis]) -> str:
        return ", ".join(f"{a.header.name} {_label(a.values[row])}".strip() for a in among)

    def aliases(index: int, row: int) -> list[str]:
        labels = [_label(axis.values[row]) for axis in axes]
        centres = [f"{variables['x'][index]:.10g}"] if "x" in variables else []
        return [", ".join(labels), *labels, *centres] if axes else []

    conditions = [str(variable.header), *(f"by {axis.header}" for axis in binned)]
    conditions += [str(each) for each in variable.qualifiers if not _WHO.match(each.name)]
    conditions += [f"{k.name} {v}" for k in table.keywords if k.name in _KEYWORDS for v in k.values]
    # Within one record, such things as the phase space often stand only in the description.
    conditions += [table.description] * in_record
    note = f"{table.name} has {np.sum(~kept)} rows without a value, which are left out."
    found = Binned(
        origin=origin,
        places=[f"{origin}, {place}" for place in places],
        names=numbered([f"{table.stem}: {describe(row, axes) or row + 1}" for row in rows]),
        aliases=[aliases(*each) for each in enumerate(rows)],
        kept=kept,
        value=value,
        errors=parsed,
        quantity=[describe(row, binned) for row in rows],
        units=[variable.header.units] * len(rows),
        variables=variables,
        signed=True,
        notes=(note,) * (not kept.all()),
        title=table.name,
        conditions=frozenset(filter(None, map(_spelling, conditions))),
        bins=[", ".join(_label(axis.values[row]) for axis in binned) for row in rows],
    )
    return without_totals(found)


def _labels_one_quantity(axis: Axis) -> bool:
    """Say whether an axis lists measurements of one thing, not reactions, bins or their mean."""
    labels = [point.value.lower() for point in axis.values]
    others = any("-->" in label or label in SUMMARIES or label[:1].isdigit() for label in labels)
    return bool(_HOW.fullmatch(axis.header.name)) and all(labels) and not others


def _coordinates(name: str, points: list[Bin]) -> dict[str, Column]:
    """Return the bins' ends, and their own values or else their middles, if all are numbers."""
    try:
        low, high = np.array([(p.low or p.value, p.high or p.value) for p in points], float).T
        given = np.array([point.value or "nan" for point in points], float)
    except ValueError:
        return {}
    centre = np.where(np.isnan(given), (low + high) / 2, given)
    return {name: centre, f"{name}_low": low, f"{name}_high": high}


def _spelling(condition: str) -> str:
    """Let letter case count only in symbols, such as B and b, and not in words or units."""
    return normalised(re.sub(r"\[.*?\]|[^\W\d_]{3,}", lambda word: word[0].lower(), condition))


def with_quantities(parts: Sequence[Quoted], by_bin: bool) -> list[Quoted]:
    """Give tables the same quantities only where they have the same conditions and bin."""
    tables = [part for part in parts if isinstance(part, Binned)]
    groups = [frozenset() if by_bin else table.conditions for table in tables]
    named: dict[tuple[frozenset[str], str], tuple[str, str]] = {}
    for table, group in zip(tables, groups, strict=True):
        for label, quantity in zip(table.bins, table.quantity, strict=True):
            named.setdefault((group, label), (table.title, quantity))
    uses, several = Counter(quantity for _, quantity in named.values()), len({*groups}) > 1
    texts = [
        f"{title}: {quantity}".removesuffix(": ")
        if uses[quantity] > 1 or (several and not quantity)
        else quantity
        for title, quantity in named.values()
    ]
    final, found = dict(zip(named, numbered(texts), strict=True)), []
    for part in parts:
        if isinstance(part, Binned):
            group = groups.pop(0)
            part = replace(part, quantity=[final[group, label] for label in part.bins])
        found.append(part)
    notes = []
    if len({label for _, label in named}) < len(named):
        notes.append(
            "Some tables have the same bins, but differ in their observable, units, qualifiers, "
            "keywords or description, so they are not averaged. If they do measure the same thing, "
            "set by_bin=true."
        )
    if any(len({*table.bins}) > 1 and not table.variables for table in tables):
        notes.append("Each label is taken for a quantity. If all measure one, set average=true.")
    return [replace(found[0], notes=(*found[0].notes, *notes)), *found[1:]]


def matrix(path: Path, tables: list[Table], quoted: Quoted, kind: str) -> Matrix:
    """Return a matrix that has a row of the table for each element, or a column for each column."""
    bare = [t for t in tables if not any(p.errors for v in t.dependent_variables for p in v.values)]
    if len(bare) != 1:
        raise InputError(
            f"{path} has {len(bare)} tables without errors. Name the one with the {kind} matrix, "
            f"as in '{path.name}:{(bare or tables)[-1].name}'."
        )
    origin, columns, axes = (
        bare[0].origin,
        bare[0].dependent_variables,
        bare[0].independent_variables,
    )
    texts = [point.value for column in columns for point in column.values]
    if len(axes) > 1 and len(axes) % 2 == 0 and len(columns) == 1:
        first, second = (
            [
                ", ".join(map(_label, points))
                for points in zip(*(a.values for a in half), strict=True)
            ]
            for half in (axes[: len(axes) // 2], axes[len(axes) // 2 :])
        )
    elif len(axes) < 2 and columns and (size := round(len(texts) ** 0.5)) ** 2 == len(texts):
        across = down = [str(i) for i in range(size)]
        if axes and len(columns) == size:
            across = down = [_label(point) for point in axes[0].values]
            # The columns are in the order of the rows, unless their names or qualifiers say not.
            names = [
                [c.header.name, *(q.value or q.name.split()[-1] for q in c.qualifiers)]
                for c in columns
            ]
            own = {normalised(label.lower()): label for label in down}
            for labels in zip(*names, strict=False):
                if {*(keys := [normalised(label.lower()) for label in labels])} == own.keys():
                    across = [own[key] for key in keys]
        first, second = [a for a in across for _ in down], down * size
    else:
        raise InputError(
            f"{origin} is no square matrix: it has {len(columns)} columns on {len(axes)} axes."
        )
    if kind == "covariance" and "%" in str(columns[0].header):
        raise InputError(f"{origin}: '{columns[0].header}' is no covariance in the values' units.")
    place = {label: i for i, label in enumerate(dict.fromkeys(first + second))}
    if len(place) ** 2 > 2 * len(texts):
        raise InputError(f"{origin} has too few elements for a matrix of its {len(place)} bins.")
    given = [i for i, text in enumerate(texts) if text.lower() not in ABSENT]
    values = parse_numbers(origin, [texts[i] for i in given], lambda i: f"element {given[i] + 1}")
    at = tuple(np.array([place[side[i]] for i in given], int) for side in (first, second))
    whole = np.full((len(place),) * 2, np.nan)
    whole[at] = values
    for i in np.flatnonzero(whole[at] != values).tolist():
        raise InputError(f"{origin}, element {given[i] + 1}: a later row gives it another value.")
    # The order of a table's elements means nothing, so only rising bins suit rows without labels.
    starts = [label.partition(" to ")[0] for label in place]
    rises = all(map(is_number, starts)) and (np.diff(parse_numbers(origin, starts, str)) > 0).all()
    aliases = quoted.aliases if rises or any(quoted.aliases) else [[n] for n in quoted.names]
    rows = matched(origin, [*place], len(place), aliases, quoted.kept)
    found = np.where(np.isnan(whole), whole.T, whole)[np.ix_(rows, rows)]  # one triangle is enough
    for i, j in np.argwhere(np.isnan(found)).tolist():
        raise InputError(f"{origin} lacks the element for {quoted.names[i]} and {quoted.names[j]}.")
    return found
