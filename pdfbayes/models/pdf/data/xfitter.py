"""xFitter's `.dat` files: a Fortran namelist that describes the columns, then rows of numbers.

The meaning of each key and column name follows xFitter's `src/read_data.f`.
"""

import contextlib
import io
import re
import warnings
from dataclasses import replace
from pathlib import Path

import f90nml
import numpy as np
from jaxtyping import Float

from pdfbayes.errors import InputError, unknown
from pdfbayes.io.cells import Cell, numbers, read_lines
from pdfbayes.models.pdf.data.data_set import DataSet, paired_bins
from pdfbayes.models.pdf.data.error_budget import Column, Growth, assemble
from pdfbayes.models.pdf.data.xfitter_reaction import Header, NoTheoryError, inclusive_dis
from pdfbayes.physics.dis import PerPoint

Named = list[tuple[str, PerPoint]]
_COLUMN_TYPES = ("Bin", "Sigma", "Error", "Flag", "Dummy")
_KEYS = (
    *("Name", "IndexDataset", "NData", "NColumn", "ColumnType", "ColumnName", "Percent"),
    *("SystScales", "ForceAdditive", "Reaction", "NInfo", "CInfo", "DataInfo", "TermName"),
    *("TermType", "TermSource", "TermInfo", "TheorExpr", "TheoryType", "TheoryInfoFile"),
    *("NTheoryFiles", "NKFactor", "KFactorNames"),
)
_EDGES = [("min", "max"), ("Min", "Max"), ("low", "high"), ("Low", "High"), ("1", "2")]
# nnpdf-data's names for the sources of the combined HERA data, so that the formats can be mixed.
_HERA_SOURCES = {
    **{f"sysHZComb{1000 + index}": f"HC_sys{index}" for index in range(1, 163)},
    **{f"proc_tb2{index}": f"HC_delta_{index}" for index in range(1, 5)},
    "proc_nrl": "HC_delta_rel",
    "proc_gp": "HC_delta_gp",
    "proc_had": "HC_delta_had",
}
_APPROXIMATED = {
    "P": "Poisson scaling (:P) of a correlated source is taken as multiplicative.",
    "O": "Offset sources (:O) are fitted like any other.",
}


def read_xfitter(path: str | Path) -> DataSet:
    """Return the points of a `.dat` file, without those whose `Flag` is 0.

    Inclusive DIS given as d²σ/dx dQ² is converted to the reduced cross section.
    """
    path = Path(path)
    header, lines = _header_and_rows(path)
    types, names = _layout(path, header)
    table, notes = _table(path, header, lines, names)
    if "flag" in types:
        used = np.rint(table[:, types.index("flag")]) != 0
        if not used.any():
            raise InputError(f"{path}: every row's Flag is 0, so there is no point to use.")
        if not used.all():
            notes.append(f"{(~used).sum()} of {len(used)} rows have Flag 0, and are left out.")
        table = table[used]
    value = table[:, types.index("sigma")]
    variables = {names[i]: table[:, i] for i, kind in enumerate(types) if kind == "bin"}
    quoted = [(names[i], table[:, i]) for i, kind in enumerate(types) if kind == "error"]
    columns = _errors(path, header, quoted, value, notes)
    try:
        (targets, to_reduced), why_no_theory = inclusive_dis(str(path), header, variables), ""
    except NoTheoryError as reason:
        targets, to_reduced, why_no_theory = [], None, str(reason)
        notes.append("The card's 'theory' and 'factor' replace all of the theory in its header.")
    if to_reduced is not None:
        value = value * to_reduced
        columns = [replace(c, errors=c.errors * to_reduced) for c in columns]
        notes.append("d²σ/dx dQ² was converted to the reduced cross section.")
    name = str(header.get("name", [""])[0] or "").strip() or path.stem
    measurements, changes = assemble(name, str(path), value, columns)
    bins, said = paired_bins(variables, _EDGES), (*dict.fromkeys(notes), *changes)
    return DataSet(name, measurements, bins, targets, why_no_theory, notes=said)


def _header_and_rows(path: Path) -> tuple[Header, list[tuple[int, str]]]:
    """Return `&Data`, each value as a list, and the numbered lines after the last namelist."""
    lines = read_lines(path)
    # Without its strings and comments, a line shows where a namelist starts or ends.
    bare = [re.sub(r"""'[^']*'|"[^"]*"|!.*|^\s*[*#].*""", "", line).strip() for line in lines]
    start = next((i for i, text in enumerate(bare) if re.match(r"&data\b", text, re.I)), None)
    ends = [i for i, text in enumerate(bare) if re.search(r"(&end|/)$", text, re.I)]
    ends = [end for end in ends if start is not None and end >= start]
    if not ends:
        raise InputError(f"{path} is not an xFitter data file: it has no &Data ... &End header.")
    # A string may span lines, but f90nml also lets an unclosed one swallow the keys after it.
    unpaired = [i + 1 for i in range(start or 0, ends[0] + 1) if re.search("['\"]", bare[i])]
    if len(unpaired) % 2:
        raise InputError(f"{path}, line {unpaired[0]} has a quotation mark without its pair.")
    text = "\n".join(line for line in lines[start : ends[0] + 1] if not re.match(r"\s*[*#]", line))
    try:
        # f90nml prints, asserts or only warns, depending on the fault.
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("error")
            parser = f90nml.Parser()
            parser.global_start_index = 1
            data = parser.reads(text + "\n")["data"]
    except Exception as error:
        raise InputError(
            f"{path}: the &Data header is not a valid Fortran namelist; check its quotes, "
            f"commas and equals signs. {error}".strip()
        ) from error
    header = {key: value if isinstance(value, list) else [value] for key, value in data.items()}
    for key in sorted(header.keys() - {key.lower() for key in _KEYS}):
        raise InputError(f"{path}: {unknown('key in &Data', key, _KEYS)}")
    opened = {i: m[0] for i, text in enumerate(bare) if (m := re.match(r"&(?!end)\w+", text, re.I))}
    for index, name in opened.items():
        if index != start and name.lower() != "&plotdesc":
            raise InputError(
                f"{path}, line {index + 1}: only &PlotDesc may join &Data, not {name}."
            )
    last = next((end for end in ends if end >= max(opened)), ends[-1])
    return header, [(i + 1, bare[i]) for i in range(last + 1, len(lines)) if bare[i]]


def _count(path: Path, header: Header, key: str) -> int:
    count = header.get(key.lower(), [None])[0]
    if type(count) is not int or count < 1:
        found = "missing" if count is None else repr(count)
        raise InputError(f"{path}: {key} is {found} in &Data, but must be a positive integer.")
    return count


def _layout(path: Path, header: Header) -> tuple[list[str], list[str]]:
    """Return the columns' types, in lower case, and their names."""
    count = _count(path, header, "NColumn")
    lists = []
    for key in ("ColumnType", "ColumnName"):
        # Like xFitter, ignore any entries beyond NColumn.
        entries = [str(e).strip() for e in header.get(key.lower(), [])[:count] if e is not None]
        if len(entries) != count:
            raise InputError(f"{path}: NColumn is {count}, but {key} has {len(entries)} entries.")
        lists.append(entries)
    types = [kind.lower() for kind in lists[0]]
    for kind in lists[0]:
        if kind.capitalize() not in _COLUMN_TYPES:
            raise InputError(f"{path}: {unknown('ColumnType', kind, _COLUMN_TYPES)}")
    if types.count("sigma") != 1 or types.count("flag") > 1:
        raise InputError(f"{path}: ColumnType must have one 'Sigma', and at most one 'Flag'.")
    return types, lists[1]


def _table(
    path: Path, header: Header, lines: list[tuple[int, str]], names: list[str]
) -> tuple[Float[np.ndarray, "row column"], list[str]]:
    """Return the first NColumn numbers of the first NData rows, as xFitter does, and notes."""
    count, width, notes = _count(path, header, "NData"), len(names), []
    if len(lines) < count:
        raise InputError(f"{path}: NData is {count}, but there are {len(lines)} rows.")
    if len(lines) > count:
        notes.append(f"NData is {count}, so the {len(lines) - count} later row(s) are not read.")
    cells: list[Cell] = []
    for number, line in lines[:count]:
        row = line.replace(",", " ").split()
        # Decimal commas would pass for further columns.
        if len(row) < width or (len(row) > width and "," in line):
            raise InputError(
                f"{path}, line {number} has {len(row)} entries, but NColumn is {width}. "
                "Numbers take a decimal point, and comments start with '*'."
            )
        if len(row) > width:
            notes.append(f"NColumn is {width}, so the later entries of a row are not read.")
        cells += map(Cell, row, (f"line {number}, column {name!r}" for name in names))
    return numbers(path, cells).reshape(count, -1), notes


def _errors(
    path: Path, header: Header, quoted: Named, value: PerPoint, notes: list[str]
) -> list[Column]:
    """Return the absolute errors, and add to `notes` what was not taken literally."""
    percents = dict(enumerate(header.get("percent", [])))
    scales = dict(enumerate(header.get("systscales", [])))
    columns = []
    sides: dict[str, dict[str, Column]] = {}
    for index, (label, errors) in enumerate(quoted):
        if label.lower() in ("ignore", "total"):
            continue
        percent, scale = percents.get(index), 1.0 if scales.get(index) is None else scales[index]
        if percent is None:
            # xFitter starts with false, but never resets it: after a file with a longer list it is
            # true, and files whose errors would otherwise exceed their values rely on that.
            excess = (abs(errors) - abs(value))[errors != 0]
            percent = bool(any(percents.values()) and excess.size and np.median(excess) > 0)
            taken = "a percentage, since it exceeds the values" if percent else "absolute"
            notes.append(f"Percent does not cover the error {label!r}, which is taken as {taken}.")
        if not isinstance(percent, bool) or not isinstance(scale, int | float):
            raise InputError(
                f"{path}: error column {index + 1}, {label!r}, needs true or false in Percent "
                f"and a number or nothing in SystScales, not {percent!r} and {scale!r}."
            )
        errors = errors * scale * (value / 100 if percent else 1)
        if growth := _independent(label):
            columns.append(Column(label, errors, growth, "point"))
            continue
        name, side, growth = _source(path, label, notes)
        if side in sides.setdefault(name, {}):
            raise InputError(f"{path}: two columns give the source {name + side!r}.")
        sides[name][side] = Column(_HERA_SOURCES.get(name, name), errors, growth, "shared")
    for name, found in sides.items():
        first = next(iter(found.values()))
        if set(found) == {"+", "-"}:
            first = replace(first, errors=(found["+"].errors - found["-"].errors) / 2)
            notes.append("Asymmetric sources were symmetrised, as half of '+' minus '-'.")
        elif set(found) != {""}:
            raise InputError(
                f"{path}: the source {name!r} needs either one column, or the pair "
                f"{name + '+'!r} and {name + '-'!r}."
            )
        columns.append(first)
    if not columns:
        raise InputError(f"{path} has no error column other than 'total' and 'ignore'.")
    if not isinstance(additive := header.get("forceadditive", [False])[0], bool):
        raise InputError(f"{path}: ForceAdditive is {additive!r}, but must be true or false.")
    return [replace(column, growth="additive") for column in columns] if additive else columns


def _independent(label: str) -> Growth | None:
    """Return how an independent error grows, or None for a correlated source."""
    # xFitter would take "Stat" for a correlated source, which nobody means.
    if re.search(r"(?i:^(stat|uncor)( const|:a)$)|uncor( const|:A)", label):
        return "additive"
    if "uncor" in label or label.lower() == "uncor":
        return "multiplicative"
    return "counting" if label.lower() == "stat" else None


def _source(path: Path, label: str, notes: list[str]) -> tuple[str, str, Growth]:
    """Split a label such as "jes:A+" into the source's name, its side and its growth."""
    label, epsilon, _ = label.partition("@eps=")
    if epsilon:
        notes.append("The file's errors on errors (@eps=) are not used.")
    side = label[-1] if label.endswith(("+", "-")) else ""
    name, *modifiers = label.removesuffix(side).split(":")
    growth: Growth = "multiplicative"
    for modifier in modifiers:
        letter = modifier[:1].upper()
        if letter not in set("AMPNCOEDT") or name.lower() == "stat":
            raise InputError(
                f"{path}: the modifier ':{modifier}' in column {label!r} is not supported. A "
                "source takes :A, :M, :P, :N, :C, :O, :E, :D or :T, and 'stat' takes :A."
            )
        if letter in "AMP":
            growth = "additive" if letter == "A" else "multiplicative"
        if letter in _APPROXIMATED:
            notes.append(_APPROXIMATED[letter])
    return name, side, growth
