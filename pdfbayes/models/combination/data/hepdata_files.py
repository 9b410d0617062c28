"""HEPData's tables as they are downloaded: YAML or CSV; alone, in one file, a folder or an archive.

See https://hepdata-submission.readthedocs.io for the format.
"""

import csv
import re
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from pdfbayes.errors import InputError, unknown
from pdfbayes.io.cells import lines_of
from pdfbayes.io.documents import check_yaml_size, parse_stream
from pdfbayes.io.files import MAX_CELLS, check_limit, read_bytes, read_members, read_text
from pdfbayes.types import Json, PyTree

YAML = (".yaml", ".yml", ".json")
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz")
_CSV = re.compile(rb"^\W{0,4}#: (table_doi|name|description|data_file|keyword \w+):", re.M)
_REMARKS = re.compile("location|(related_to_)?table_dois?|data_license|additional_resources")


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class Header(_Part):
    """The name of a variable, or with a `value` a condition under which it was measured."""

    name: str = ""
    units: str = ""
    value: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.name, self.units and f"[{self.units}]", self.value)))


class _Sides(_Part):
    plus: str = ""
    minus: str = ""


class _Error(_Part):
    label: str = ""
    symerror: str = ""
    asymerror: _Sides | None = None


class _Value(_Part):
    value: str = ""
    errors: tuple[_Error, ...] = ()


class Bin(_Part):
    """A value of an independent variable, or its range, or both."""

    value: str = ""
    low: str = ""
    high: str = ""


class Axis(_Part):
    """An independent variable."""

    header: Header = Header()
    values: list[Bin]


class Variable(_Part):
    """A dependent variable."""

    header: Header = Header()
    qualifiers: tuple[Header, ...] = ()
    values: list[_Value]


class _Keyword(_Part):
    name: str
    values: tuple[str, ...] = ()


class Table(_Part):
    """A table, with what its submission says about it."""

    origin: str
    name: str
    stem: str  # of its file, if it has one of its own
    description: str = ""
    keywords: tuple[_Keyword, ...] = ()
    independent_variables: tuple[Axis, ...] = ()
    dependent_variables: tuple[Variable, ...] = ()


def documents_in(path: Path, content: bytes) -> list[Json]:
    """Return a YAML file's documents, with keys in lower case and values as text."""

    def folded(value: PyTree) -> PyTree:
        if isinstance(value, dict):
            return {str(k).lower(): folded(v) for k, v in value.items() if v not in ("", "null")}
        return list(map(folded, value)) if isinstance(value, list) else value

    return [folded(d) for d in parse_stream(content, str(path), True) if isinstance(d, dict)]


def read_tables(path: Path, name: str, documents: list[Json] | None = None) -> list[Table]:
    """Return the table of this `name`, or else all; none if the file is not HEPData's."""
    path, members = path / "submission.yaml" if path.is_dir() else path, {}
    if path.suffix.lower() in _ARCHIVES:
        members = {
            path / n: each for n, each in read_members(path, ".yaml", ".yml", ".csv").items()
        }
        # Without a submission.yaml they are CSV files, or one YAML file. Table2 precedes Table10.
        files = sorted(members, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(9), file.name))
        files = [file for file in files if file.name == "submission.yaml"] or files
        entries = [entry for file in files for entry in _entries(file, members[file])]
    else:
        entries = _entries(path, b"" if documents else read_bytes(path), documents)
    if not entries and (name or path.suffix.lower() in YAML + _ARCHIVES):
        raise InputError(
            f"{path} holds no HEPData table, with 'dependent_variables', and no list of "
            "'measurements' under 'data'. Of HEPData's formats, YAML and CSV are read."
        )
    if name:
        names = [str(entry["name"]) for entry in entries]
        entries = [e for e in entries if _squeezed(name) in map(_squeezed, (e["name"], e["stem"]))]
        if not entries:
            raise InputError(f"{path}: {unknown('table', name, names)}")
    listed = [entry["data_file"] for entry in entries if "data_file" in entry]
    content = {file: members.get(file) or read_bytes(file) for file in listed}
    check_yaml_size(path, *map(content.__getitem__, listed))
    return [_table(entry, content) for entry in entries]


def _squeezed(name: object) -> str:
    return re.sub(r"[\s_]", "", str(name).lower())


def _entries(path: Path, content: bytes, documents: list[Json] | None = None) -> list[Json]:
    """Return the tables in a file; those that it only lists have a `data_file`."""
    if path.suffix.lower() not in YAML:
        return [_from_csv(path, read_text(path, content))] if _CSV.search(content[:100_000]) else []
    documents = documents or documents_in(path, content)
    found = [d for d in documents if d.keys() & {"data_file", "dependent_variables"}]
    for number, entry in enumerate(found, 1):
        entry.setdefault("name", path.stem if len(found) == 1 else f"Table {number}")
        entry["origin"] = str(path) if len(found) == 1 else f"{path}:{entry['name']}"
        entry["stem"] = path.stem if len(found) == 1 else entry["name"]
        if "data_file" in entry:
            file = path.parent / Path(str(entry["data_file"])).name
            entry |= {"data_file": file, "origin": str(file), "stem": file.stem}
    return found


def _table(entry: Json, content: dict[Path, bytes]) -> Table:
    if file := entry.pop("data_file", None):
        if len(documents := documents_in(file, content[file])) != 1:
            raise InputError(f"{file} must hold one table, but has {len(documents)}.")
        entry = documents[0] | entry
    try:
        table = Table.model_validate({k: v for k, v in entry.items() if not _REMARKS.fullmatch(k)})
    except ValidationError as error:
        first = error.errors()[0]
        is_unknown = first["type"] == "extra_forbidden"
        fault = "is not part of HEPData's format" if is_unknown else f"is wrong: {first['msg']}"
        key = ".".join(map(str, first["loc"]))
        raise InputError(f"{entry['origin']}: '{key}', {first['input']!r:.60}, {fault}.") from None
    lengths = {len(axis.values) for axis in table.independent_variables}
    if len(lengths | {len(each.values) for each in table.dependent_variables}) > 1:
        raise InputError(f"{table.origin}: its variables differ in their numbers of values.")
    return table


def _from_csv(path: Path, text: str) -> Json:
    """Return a table as its YAML would have it. Each dependent variable has a block of lines."""
    entry: Json = {"origin": str(path), "name": path.stem, "stem": path.stem, "keywords": []}
    check_limit(path, text.count(","), MAX_CELLS, "cells")
    if described := re.search(r'^"?#: description:(.*?)(?=^"?#: data_file:)', text, re.M | re.S):
        text = text.replace(described[0], "")  # it may run over several lines
        entry["description"] = described[1]
    blocks: list[tuple[list[Json], list[str]]] = [([], [])]
    for line in (line.strip().rstrip(",") for line in lines_of(path, text)):
        remark = re.fullmatch(r'"?#: ?(.*?)"?', line)
        if blocks[-1][1] and (remark or (not line and len(blocks[-1][1]) > 1)):
            blocks.append(([], []))
        if not remark:
            blocks[-1][1].extend([line] * bool(line))
        elif about := re.fullmatch(r"(keyword )?(\w+):(.*)", remark[1]):
            if about[1]:
                entry["keywords"].append({"name": about[2], "values": about[3].split(" | ")})
            elif about[2] in ("name", "description"):
                entry[about[2]] = about[3].strip()
        else:  # a qualifier, whose name and value may both hold commas
            blocks[-1][0].append({"name": re.sub(",+", " ", remark[1])})
    variables = [_csv_block(path, *block) for block in blocks if block[1]]
    if any(axes != variables[0][0] for axes, _ in variables):
        raise InputError(f"{path}: its blocks of lines differ in their independent variables.")
    entry["independent_variables"] = variables[0][0] if variables else []
    return entry | {"dependent_variables": [variable for _, variable in variables]}


def _csv_block(path: Path, qualifiers: list[Json], lines: list[str]) -> tuple[list[Json], Json]:
    """Read the axes, each perhaps with LOW and HIGH; then the values, and each error's + and -."""
    quote = "'" if lines[0][0] == "'" else '"'  # as older downloads have it
    try:
        header, *rows = csv.reader(lines, quotechar=quote, skipinitialspace=True)
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}.") from None
    for row in rows:
        if len(row) > len(header):
            raise InputError(f"{path}: the row {','.join(row)!r:.60} has too many cells.")
        row += [""] * (len(header) - len(row))
    header = [title.strip() for title in header]
    count = next((i for i, t in enumerate(header) if i and t[-2:] in (" +", " -")), len(header))
    labels = [title[:-2] for title in header[count::2]]
    if header[count:] != [f"{label} {sign}" for label in labels for sign in "+-"]:
        raise InputError(
            f"{path}: after {header[count - 1]!r} must come pairs such as 'stat +', 'stat -'."
        )
    axes: dict[str, list[Json]] = {}
    for index, title in enumerate(header[: count - 1]):
        stem, _, end = title.rpartition(" ")
        name, side = (stem, end.lower()) if end in ("LOW", "HIGH") else (title, "value")
        while name in axes and rows and side in axes[name][0]:
            name += " "  # the two axes of a matrix have one name
        for each, row in zip(axes.setdefault(name, [{} for _ in rows]), rows, strict=True):
            each[side] = row[index]

    def point(value: str, *sides: str) -> Json:
        errors = [
            {"label": label * (label != "error"), "asymerror": {"plus": up, "minus": down}}
            for label, up, down in zip(labels, sides[::2], sides[1::2], strict=True)
        ]
        return {"value": value, "errors": errors}

    def named(title: str) -> Json:
        found = re.fullmatch(r"(.*) \[(.*)\]\s*", title)
        return {"name": found[1], "units": found[2]} if found else {"name": title}

    values = [point(*row[count - 1 :]) for row in rows]
    variable = {"header": named(header[count - 1]), "qualifiers": qualifiers, "values": values}
    return [{"header": named(name), "values": points} for name, points in axes.items()], variable
