"""Events and partitions of a 0νββ search, from ZeroNuFit's JSON files or from tables."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from dateutil import parser
from pydantic import Field

from pdfbayes.errors import InputError, unknown
from pdfbayes.io.cells import Cell, demand, is_number, numbers
from pdfbayes.io.documents import read_json
from pdfbayes.io.sheet import Sheet, key_of, name_and_unit, read_sheet
from pdfbayes.settings import Record

FWHM = 2.3548200450309493  # in standard deviations

Table = Path | str | list[dict[str, Any]]  # a file, or its rows
_TIMES = ("timestamp", "time", "date")
# By column: its other names, its default if it has one, and its unit.
_NUMBERS: dict[str, tuple[tuple[str, ...], float | None, str]] = {
    "exposure": ((), None, "kgyr|kgy|kgyear"),
    "eff_tot": (("efficiency",), None, ""),
    "eff_tot_sigma": (("efficiency_sigma",), 0.0, ""),
    "bias": ((), 0.0, "kev"),
    "bias_sigma": ((), 0.0, "kev"),
    "width": (("fwhm",), None, "kev"),
    "width_sigma": (("fwhm_sigma",), 0.0, "kev"),
    "frac": ((), 0.0, ""),
    "tau": ((), 1.0, "kev"),
    "sigma": ((), 1.0, "kev"),
}
_GROUPS = {"background": ("bkg_name", "background"), "efficiency_group": ("efficiency_group_name",)}
_OTHERS = ["experiment", "detector", "start_ts", "start", "end_ts", "end", "part_name", "name"]
_OTHERS += ["comment", "note", *(key for keys in _GROUPS.values() for key in keys)]


class _Group(Record):
    range: list[tuple[float, float]] = Field(min_length=1)
    bkg_name: str
    model: str = "uniform"
    signal_name: str = "gaussian"
    efficiency_group_name: str = "all"


class _Partitions(Record):
    fit_groups: dict[str, _Group]
    partitions: dict[str, Any]


def read_events(given: Table) -> pd.DataFrame:
    """Return `energy`, and `experiment`, `detector` and `time` as far as the file has them."""
    if isinstance(given, list):
        sheet = Sheet.of("'events'", _records("'events'", given, "its rows"), "row")
    elif (path := Path(given)).suffix.lower() == ".json":
        content = read_json(path)
        listed = content.get("events") if isinstance(content, dict) else None
        sheet = Sheet.of(path, _records(path, listed, "'events'"), "event")
    else:
        sheet = read_sheet(path, ("energy", "experiment", "detector", *_TIMES), empty=True)
    _check_unit(sheet, ("energy",), "kev")
    times = sheet.find(*_TIMES)
    columns = {"energy": numbers(sheet.path, sheet.require("energy")), **_labels(sheet)}
    columns["time"] = _seconds(sheet.path, times) if times else np.nan
    return pd.DataFrame(columns | {"place": _places(sheet)})


def read_partitions(given: Table) -> pd.DataFrame:
    """Return a row for each partition; `window` is None where the file gives none."""
    if isinstance(given, list):
        if not given:
            raise InputError("'partitions' has no rows.")
        return _from_table(
            Sheet.of("'partitions'", _records("'partitions'", given, "its rows"), "row")
        )
    if (path := Path(given)).suffix.lower() != ".json":
        return _from_table(read_sheet(path, ("exposure", "detector", "eff_tot", "efficiency")))
    file, tables = _Partitions.read(read_json(path), path), []
    for name, listed in file.partitions.items():
        if name not in file.fit_groups:
            raise InputError(f"{path}: {unknown('fit group', name, file.fit_groups)}")
        group, shapes = file.fit_groups[name], ("gaussian", "gaussian_plus_lowEtail")
        if group.signal_name not in shapes:
            raise InputError(
                f"{path}, {name!r}: {unknown('signal_name', group.signal_name, shapes)}"
            )
        if group.model.lower() not in ("uniform", "flat"):
            raise InputError(
                f"{path}, {name!r}: the model is {group.model!r}. Write 'uniform' here, and choose "
                "the shape with the card's 'background'."
            )
        sheet = Sheet.of(path, _records(path, listed, repr(name)), f"{name!r}, partition")
        table = _partitions(sheet, group.signal_name != "gaussian")
        table["window"] = [checked_window(group.range, f"{path}, {name!r}: the range")] * len(table)
        tables.append(
            table.assign(background=group.bkg_name, efficiency_group=group.efficiency_group_name)
        )
    if not sum(map(len, tables)):
        raise InputError(f"{path} lists no partitions.")
    return pd.concat([table for table in tables if len(table)], ignore_index=True)


def _from_table(sheet: Sheet) -> pd.DataFrame:
    known = [*(key for name, (more, *_) in _NUMBERS.items() for key in (name, *more)), *_OTHERS]
    for title, _ in sheet.columns():
        if key_of(title) not in known and not key_of(title).startswith("ignore:"):
            absent = [key for key in known if not sheet.find(key)]
            raise InputError(f"{sheet.path}: {unknown('column', title, absent)}")
    table = _partitions(sheet, bool(sheet.find("frac")))
    for name, keys in _GROUPS.items():
        cells = sheet.find(*keys) or []
        demand(sheet.path, cells, np.array([cell.text != "" for cell in cells]), "names nothing")
        table[name] = [cell.text for cell in cells] or "all"
    return table.assign(window=None)


def checked_window(ranges: Sequence[Sequence[float]], what: str) -> tuple[tuple[float, ...], ...]:
    """Return energy ranges in rising order, if they are apart."""
    window = tuple(sorted(map(tuple, ranges)))
    if any(low >= high for low, high in window) or (np.diff(np.ravel(window)) < 0).any():
        raise InputError(
            f"{what}, {[*map(list, ranges)]}, must be [low, high] pairs that do not overlap."
        )
    return window


def _records(path: Path | str, listed: Any, what: str) -> list[dict[str, Any]]:
    if not (isinstance(listed, list) and all(isinstance(each, dict) for each in listed)):
        raise InputError(f"{path} must have a list of objects under {what}.")
    return listed


def _labels(sheet: Sheet) -> dict[str, Any]:
    found = {name: sheet.find(name) for name in ("experiment", "detector")}
    return {name: [c.text for c in cells] if cells else None for name, cells in found.items()}


def _check_unit(sheet: Sheet, keys: tuple[str, ...], unit: str) -> None:
    for title in sheet.header:
        given = re.sub(r"[\s·*.]", "", name_and_unit(title)[1])
        if key_of(title) in keys and given and not re.fullmatch(unit, given):
            raise InputError(
                f"{sheet.path}: the column {title!r} has another unit than is read. Energies are "
                "in keV, exposures in kg yr, and efficiencies are fractions."
            )


def _partitions(sheet: Sheet, tailed: bool) -> pd.DataFrame:
    path, columns = sheet.path, _labels(sheet)
    for name, (others, default, unit) in _NUMBERS.items():
        _check_unit(sheet, (name, *others), unit)
        of_tail = name in ("frac", "tau", "sigma")
        needed = (
            default is None
            or (tailed and name in ("frac", "tau"))
            or (tailed and sheet.noun.endswith("partition") and of_tail)
        )
        cells = sheet.require(name, *others) if needed else sheet.find(name, *others)
        if cells is None or (of_tail and not tailed):
            columns[name] = np.full(len(sheet.rows), default)
            continue
        # The error of an efficiency could be relative or absolute, and so takes no percentage.
        percent = np.array([name == "eff_tot" and cell.text.endswith("%") for cell in cells], bool)
        bare = [
            c._replace(text=c.text[:-1].strip()) if p else c
            for c, p in zip(cells, percent, strict=True)
        ]
        values = numbers(path, bare) / np.where(percent, 100, 1)
        demand(path, cells, (values >= 0) | (name == "bias"), "is negative")
        demand(path, cells, (values <= 1) | (name not in ("eff_tot", "frac")), "is above 1")
        columns[name] = values / (
            FWHM if others[:1] and "fwhm" in others[0] and sheet.find(*others) else 1
        )
        if name in ("width", "tau", "sigma"):
            demand(path, cells, (values > 0) | (columns["exposure"] == 0), "must be positive")
    for name, default in (("start", -np.inf), ("end", np.inf)):
        cells = sheet.find(f"{name}_ts", name)
        columns[name] = _seconds(path, cells) if cells else np.full(len(sheet.rows), default)
    demand(path, cells or [], columns["end"] >= columns["start"], "is before the start")
    return pd.DataFrame(columns | {"place": _places(sheet)})


def _places(sheet: Sheet) -> list[str]:
    return [f"{sheet.path}, {sheet.noun} {number}" for number, _ in sheet.rows]


def _seconds(path: Path | str, cells: list[Cell]) -> np.ndarray:
    """Return Unix times, from numbers or from dates, which are in UTC unless they say otherwise."""
    if all(is_number(cell.text) for cell in cells):
        return numbers(path, cells)
    readings = []
    for cell in cells:
        try:
            if is_number(cell.text):
                raise ValueError
            starts = (datetime(2001, 1, 1, tzinfo=UTC), datetime(2002, 2, 2, tzinfo=UTC))
            orders = (False, False) if re.match(r"\d{4}", cell.text) else (False, True)
            both = [
                parser.parse(cell.text, default=d, dayfirst=o)
                for d, o in zip(starts, orders, strict=True)
            ]
        except (ValueError, OverflowError):
            both = []
        if len(set(both)) != 1:
            raise InputError(
                f"{path}, {cell.place}: {cell.text!r:.60} is not clearly a time. Write all of them "
                "as Unix seconds, or all as in 2018-03-01 14:30."
            )
        readings.append(both[0].timestamp())
    return np.array(readings)
