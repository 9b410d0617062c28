"""Tables of results as text, HTML, Markdown, LaTeX and CSV."""

import html
import math
import numbers
import os
import re
import textwrap
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pdfbayes.errors import InputError, unknown
from pdfbayes.io.atomic import replacing
from pdfbayes.stats.estimate import Estimate

_LEGEND = "Parentheses give the Monte Carlo error of the last digits."
_LATEX = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After the end of a row, these would be read as its options.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "×": r"$\times$", "≤": r"$\leq$", "≥": r"$\geq$", "≈": r"$\approx$"}
    | {"→": r"$\to$", "√": r"$\surd$", "∞": r"$\infty$", "−": "$-$", "ℓ": r"$\ell$"}
    | {sign: f"$^{{{plain}}}$" for sign, plain in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-", strict=True)}
    | {sign: f"$_{{{plain}}}$" for sign, plain in zip("₀₁₂₃₄₅₆₇₈₉", "0123456789", strict=True)}
    | {
        letter: f"$\\{name.title() if letter.isupper() else name}$"
        for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
        for name in [unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")]
    }
)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A table that prints its numbers to the digits that their Monte Carlo errors support.

    Attributes
    ----------
    frame
        Its cells are text, numbers, `Estimate`s, or intervals as lists of (low, high). Columns of
        estimates need ``dtype=object``, or pandas turns them into plain floats.
    note
        A warning that goes with the table into every format.
    """

    frame: pd.DataFrame
    note: str = ""

    @property
    def legend(self) -> str:
        """What the parentheses mean, lest they pass for the posterior's width; empty if none."""
        cells = self.frame.to_numpy(dtype=object).ravel()
        values = [value for cell in cells for value in _parts(cell).values()]
        return _LEGEND * any(isinstance(v, Estimate) and v.error > 0 for v in values)

    def texts(self) -> pd.DataFrame:
        """Return the cells as they are displayed, as in 2.30(3), without any escaping."""
        return self._written(str, _number, " ∪ ")

    def values(self) -> dict[str, dict[str, Any]]:
        """Return ``{row: {column: cell}}`` for JSON, with an estimate as {value, mc_error}."""

        def cell(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return list(map(cell, value))
            if isinstance(value, Estimate):
                return {"value": float(value), "mc_error": value.error}
            return value.item() if hasattr(value, "item") else value

        cells = self.frame.astype(object)
        rows = zip(cells.index, cells.to_numpy(), strict=True)
        return {str(row): dict(zip(cells, map(cell, each), strict=True)) for row, each in rows}

    def to_markdown(self) -> str:
        """Return a pipe table."""
        rows = self._rows(_markdown, _number, " ∪ ")
        widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
        note = f"**{_markdown(self.note)}**" if self.note else ""
        return "\n\n".join(filter(None, [note, "\n".join(lines), self.legend])) + "\n"

    def to_latex(self) -> str:
        """Return a ``tabular`` environment, which needs no package."""
        head, *body = self._rows(_latex, _latex_number, r" $\cup$ ")

        def across(text: str) -> list[str]:
            return [rf"\multicolumn{{{len(head)}}}{{l}}{{{text}}} \\"]

        lines = [
            rf"\begin{{tabular}}{{{'l' * len(head)}}}",
            *(across(rf"\textbf{{{_latex(self.note)}}}") if self.note else []),
            r"\hline",
            " & ".join(head) + r" \\",
            r"\hline",
            *("{}" * row[0].startswith("[") + " & ".join(row) + r" \\" for row in body),
            r"\hline",
            *(across(rf"\footnotesize {self.legend}") if self.legend else []),
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"

    def to_csv(self) -> str:
        """Return full precision, with a column for each error and each end of an interval.

        Text that a spreadsheet would run as a formula gets a leading apostrophe.
        """
        columns = []
        for title, cells in self._labelled(self.frame).items():
            rows = [_with_errors(_parts(cell)) for cell in cells]
            for suffix in dict.fromkeys(key for row in rows for key in row) or [""]:
                values = [_inert(row.get(suffix)) for row in rows]
                columns.append(pd.Series(values, name=_inert(f"{title}{suffix}"), dtype=object))
        if self.note:
            columns.append(pd.Series([_inert(self.note)] * len(self.frame), name="note"))
        return pd.concat(columns, axis=1).to_csv(index=False, lineterminator="\n")

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the table, whole or not at all, as .md, .tex, .csv, .html or .txt."""
        path = Path(path).expanduser()
        writers = {".md": self.to_markdown, ".tex": self.to_latex, ".csv": self.to_csv}
        writers |= {".html": lambda: f"<meta charset='utf-8'>\n{self._repr_html_()}\n"}
        writers |= {".txt": lambda: f"{self!r}\n"}
        if path.suffix.lower() not in writers:
            raise InputError(unknown("suffix for a table", path.suffix, writers))
        if path.exists() and not overwrite:
            raise InputError(f"{path} already exists; pass overwrite=True to replace it.")
        with replacing(path) as partial:
            partial.write_text(writers[path.suffix.lower()](), encoding="utf-8")

    def __repr__(self) -> str:
        body = self.texts().to_string(index=self._has_labels)
        return "\n".join(filter(None, [self.note, body, self.legend]))

    def _repr_html_(self) -> str:
        note = f"<p style='font-weight: bold; color: #cf222e'>{html.escape(self.note)}</p>"
        legend = f"<p><small>{self.legend}</small></p>"
        body = self.texts().to_html(index=self._has_labels)
        # The classes stop notebooks from reading dollar signs in names as mathematics.
        return (
            f"<div class='tex2jax_ignore mathjax_ignore'>{note if self.note else ''}{body}"
            f"{legend if self.legend else ''}</div>"
        )

    @property
    def _has_labels(self) -> bool:
        return not isinstance(self.frame.index, pd.RangeIndex) or self.frame.index.name is not None

    def _labelled(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Return `cells` with the rows' labels, if there are any, as the first columns."""
        if not self._has_labels:
            return cells
        names = [name or "" for name in cells.index.names]
        return cells.reset_index(names=names, allow_duplicates=True)

    def _written(
        self, text: Callable[[str], str], number: Callable[[Any], str], union: str
    ) -> pd.DataFrame:
        def write(cell: Any) -> str:
            if isinstance(cell, list):
                return union.join(f"[{number(low)}, {number(high)}]" for low, high in cell)
            if pd.isna(cell) is True:
                return ""
            is_number = isinstance(cell, numbers.Real) and not isinstance(cell, bool)
            return number(cell) if is_number else text(str(cell))

        rows = [list(map(write, row)) for row in self.frame.astype(object).to_numpy()]
        return pd.DataFrame(rows, index=self.frame.index, columns=self.frame.columns)

    def _rows(
        self, text: Callable[[str], str], number: Callable[[Any], str], union: str
    ) -> list[list[str]]:
        """Return the heading and the rows, with every label escaped by `text`."""
        cells = self._labelled(self._written(text, number, union))
        labels = cells.shape[1] - self.frame.shape[1]
        rows = [[*(text(str(v)) for v in row[:labels]), *row[labels:]] for row in cells.to_numpy()]
        return [[text(str(title)) for title in cells.columns], *rows]


def _number(value: Any) -> str:
    if isinstance(value, Estimate):
        return value.compact()
    return str(value) if isinstance(value, numbers.Integral) else f"{value:z.6g}"


def _latex_number(value: Any) -> str:
    if math.isnan(value):
        return ""
    written = re.sub(r"e(.+)", lambda m: rf" \times 10^{{{int(m[1])}}}", _number(value))
    return "$" + written.replace("inf", r"\infty") + "$"


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))


def _markdown(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", " ".join(text.split()))
    return html.escape(escaped, quote=False)


def _parts(cell: Any) -> dict[str, Any]:
    """Return the values in a cell, by the suffixes of their columns in a CSV file."""
    if not isinstance(cell, list):
        return {"": cell}
    return {
        f" {end}{f' {count}' if count > 1 else ''}": value
        for count, piece in enumerate(cell, 1)
        for end, value in zip(("low", "high"), piece, strict=True)
    }


def listing(values: Mapping[str, str], notes: Sequence[str] = ()) -> str:
    """Return labelled results in two columns, with any notes below them."""
    width = max(map(len, values), default=0)
    lines = [f"  {label:{width}}  {value}" for label, value in values.items()]
    wrapped = [textwrap.fill(f"Note: {note}", 100, subsequent_indent="  ") for note in notes]
    return "\n".join([*lines, *[""] * bool(notes), *wrapped])


def frame_of(rows: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    """Return ``{row: {column: cell}}`` as a frame; from_dict would turn estimates to float."""
    cells = [list(row.values()) for row in rows.values()]
    return pd.DataFrame(cells, list(rows), list(next(iter(rows.values()))), dtype=object)


def _with_errors(parts: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for suffix, value in parts.items():
        if isinstance(value, Estimate):
            found |= {suffix: float(value), f"{suffix} MC error": value.error}
        elif pd.isna(value) is not True:
            found[suffix] = value
    return found


def _inert(value: Any) -> Any:
    runs = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if runs else value
