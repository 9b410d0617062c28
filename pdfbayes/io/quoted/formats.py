"""Choosing the reader for a file of measurements, or of their correlations."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pdfbayes.errors import InputError
from pdfbayes.io.covariance_matrix import read_matrix
from pdfbayes.io.documents import read_yaml_stream
from pdfbayes.io.quoted.gvm import from_gvm
from pdfbayes.io.quoted.hepdata import from_hepdata, matrix_from_hepdata
from pdfbayes.io.quoted.records import Quoted, joined
from pdfbayes.io.quoted.table import read_measurements

_YAML = (".yaml", ".yml")


def read_quoted(path: Path, column: str | None = None) -> Quoted:
    """Return the measurements in a table, a HEPData table or submission, or a GVM file."""
    if path.suffix.lower() not in _YAML:
        return read_measurements(path)
    documents = [each for each in read_yaml_stream(path) if isinstance(each, dict)]
    if files := [
        path.with_name(Path(str(d["data_file"])).name) for d in documents if "data_file" in d
    ]:
        tables = [from_hepdata(file, _only(file), column) for file in files]
        measured = [table for table in tables if table.errors]
        unread = ", ".join(Path(table.origin).name for table in tables if not table.errors)
        if not measured:
            raise InputError(f"{path} lists no table with errors.")
        found = joined(measured)
        note = (
            f"These tables have no errors, and are used only where the card names them: {unread}."
        )
        return replace(found, notes=found.notes + (note,) * bool(unread))
    content = _only(path, documents)
    keys = {str(key).lower() for key in content}
    if "dependent_variables" in keys:
        return from_hepdata(path, content, column)
    if "model" in keys:
        raise InputError(f"{path} is a card. Run it with: pdfbayes run {path}")
    if "data" in keys:
        return from_gvm(path, content)
    raise InputError(
        f"{path} is neither a HEPData table, with 'dependent_variables', nor a list of "
        "'measurements' under 'data'."
    )


def read_square(path: Path, labels: Sequence[str], kind: str) -> np.ndarray:
    """Return a correlation or covariance matrix from a text file or a HEPData table."""
    if path.suffix.lower() in _YAML:
        return matrix_from_hepdata(path, _only(path), len(labels))
    return read_matrix(path, len(labels), labels, kind)


def _only(path: Path, documents: list[dict] | None = None) -> dict:
    documents = documents or [each for each in read_yaml_stream(path) if isinstance(each, dict)]
    if len(documents) != 1:
        raise InputError(f"{path} must hold one table, but has {len(documents)}.")
    return documents[0]
