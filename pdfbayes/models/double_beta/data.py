"""Events and partitions of a 0νββ search, from ZeroNuFit's JSON files or from tables."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from dateutil import parser
from pydantic import Field

from pdfbayes.errors import InputError, unknown
from pdfbayes.io.cells import Cell, demand, is_number, numbers
from pdfbayes.io.documents import read_json
from pdfbayes.io.sheet import Sheet, key_of, name_and_unit, read_sheet
from pdfbayes.settings import Record
from pdfbayes.types import Json

FWHM = 2.3548200450309493  # in standard deviations

Table = Path | str | list[Json]  # a file, or its rows
Window = tuple[tuple[float, ...], ...]  # its ranges in keV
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
_LABELS = ("experiment", "detector")
_REMARKS = ("part_name", "name", "comment", "note", "run", "period", "id", "event", "event_id")
# LEGEND's files list the factors of eff_tot beside it.
_FACTORS = ("psd", "qc", "lar", "active_volume", "containment")
_COLUMNS = [key for name, (others, *_) in _NUMBERS.items() for key in (name, *others)]
_COLUMNS += ["start_ts", "start", "end_ts", "end", *_LABELS, *_REMARKS]
_COLUMNS += [f"eff_{factor}{end}" for factor in _FACTORS for end in ("", "_sigma")]


class _Described(Record):
    comment: object = None
    description: object = None


class _Events(_Described):
    events: list[Json]


class _Group(_Described):
    range: list[tuple[float, float]] = Field(min_length=1)
    bkg_name: str
    model: str = "uniform"
    signal_name: Literal["gaussian", "gaussian_plus_lowetail"] = "gaussian"
    efficiency_group_name: str = "all"


class _Partitions(_Described):
    fit_groups: dict[str, _Group]
    partitions: dict[str, list[Json]]


def read_events(given: Table) -> pd.DataFrame:
    """Return `energy`, and `experiment`, `detector` and `time` as far as the file has them."""
    if isinstance(given, list):
        sheet = Sheet.of("'events'", given, "row")
    elif (path := Path(given)).suffix.lower() == ".json":
        sheet = Sheet.of(path, _Events.read(read_json(path), path).events, "event")
    else:
        sheet = read_sheet(path, ("energy", *_LABELS, *_TIMES), empty=True)
    sheet.allow("energy", *_LABELS, *_TIMES, *_REMARKS)
    _check_unit(sheet, ("energy",), "kev")
    times = sheet.find(*_TIMES)
    columns: Json = {"energy": numbers(sheet.path, sheet.require("energy")), **_labels(sheet)}
    columns["time"] = _seconds(sheet.path, times) if times else np.nan
    return pd.DataFrame(columns | {"place": _places(sheet)})


def read_partitions(given: Table) -> pd.DataFrame:
    """Return a row for each partition; `window` is None where the file gives none."""
    if isinstance(given, list):
        if not given:
            raise InputError("'partitions' has no rows.")
        return _from_table(Sheet.of("'partitions'", given, "row"))
    if (path := Path(given)).suffix.lower() != ".json":
        return _from_table(read_sheet(path, ("exposure", "detector", "eff_tot", "efficiency")))
    file, tables = _Partitions.read(read_json(path), path), []
    for name, listed in file.partitions.items():
        if name not in file.fit_groups:
            raise InputError(f"{path}: {unknown('fit group', name, file.fit_groups)}")
        if (group := file.fit_groups[name]).model.lower() not in ("uniform", "flat"):
            raise InputError(
                f"{path}, {name!r}: the model is {group.model!r}. Write 'uniform' here, and choose "
                "the shape with the card's 'background'."
            )
        sheet = Sheet.of(path, listed, f"{name!r}, partition")
        sheet.allow(*_COLUMNS)
        table = _partitions(sheet, group.signal_name != "gaussian")
        table["window"] = [checked_window(group.range, f"{path}, {name!r}: the range")] * len(table)
        tables.append(
            table.assign(background=group.bkg_name, efficiency_group=group.efficiency_group_name)
        )
    if not sum(map(len, tables)):
        raise InputError(f"{path} lists no partitions.")
    return pd.concat([table for table in tables if len(table)], ignore_index=True)


def _from_table(sheet: Sheet) -> pd.DataFrame:
    sheet.allow(*_COLUMNS, *(key for keys in _GROUPS.values() for key in keys))
    table = _partitions(sheet, bool(sheet.find("frac")))
    for name, keys in _GROUPS.items():
        cells = sheet.find(*keys) or []
        demand(sheet.path, cells, np.array([cell.text != "" for cell in cells]), "names nothing")
        table[name] = [cell.text for cell in cells] or "all"
    return table.assign(window=None)


def checked_window(ranges: Sequence[Sequence[float]], what: str) -> Window:
    """Return energy ranges in rising order, if they are apart."""
    window = tuple(sorted(map(tuple, ranges)))
    if any(low >= high for low, high in window) or (np.diff(np.ravel(window)) < 0).any():
        raise InputError(
            f"{what}, {[*map(list, ranges)]}, must be [low, high] pairs that do not overlap."
        )
    return window


def _labels(sheet: Sheet) -> dict[str, list[str] | None]:
    found = {name: sheet.find(name) for name in _LABELS}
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
    path, present = sheet.path, {*map(key_of, sheet.header)}
    columns: Json = _labels(sheet)
    # In ZeroNuFit's files a group's signal_name decides, and in tables a column 'frac' does.
    needed = ("frac", "tau", "sigma")[: 2 + sheet.noun.endswith("partition")] if tailed else ()
    if not tailed and (cells := sheet.find("frac") or sheet.find("tau") or sheet.find("sigma")):
        idle = np.array([not cell.text.strip("0.") for cell in cells])
        demand(path, cells, idle, "is for a tail, which needs 'frac', and in JSON its signal_name")
    for name, (others, default, unit) in _NUMBERS.items():
        _check_unit(sheet, (name, *others), unit)
        keys = [key for key in (name, *others) if key in present]
        if not keys and (default is None or name in needed):
            sheet.require(name)
        if not keys or (name in ("frac", "tau", "sigma") and not tailed):
            columns[name] = np.full(len(sheet.rows), default or 0.0)
            continue
        for key in reversed(keys):  # the last is the one that counts
            cells, before = sheet.require(key), columns.get(name)
            # The error of an efficiency could be relative or absolute, and so takes no percentage.
            percent = np.array([name == "eff_tot" and c.text.endswith("%") for c in cells])
            if percent.any():
                cells = [c._replace(text=c.text.removesuffix("%").strip()) for c in cells]
            values = numbers(path, cells) / np.where(percent, 100, 1)
            columns[name] = values = values / (FWHM if key.startswith("fwhm") else 1)
            demand(path, cells, (values >= 0) | (name == "bias"), "is negative")
            demand(path, cells, (values <= 1) | (name not in ("eff_tot", "frac")), "is above 1")
            if name in ("width", "tau", "sigma"):
                demand(path, cells, (values > 0) | (columns["exposure"] == 0), "must be positive")
            if before is not None:  # each may be rounded, and a FWHM taken as 2.35 widths
                same = np.isclose(values, before, 0.01, 0.008 * name.startswith("width"))
                demand(path, cells, same, f"contradicts that row's {keys[1]!r}")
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
