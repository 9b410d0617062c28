"""A combination's measurements and matrices, from whichever format holds them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdfbayes.errors import InputError
from pdfbayes.io.cells import numbered
from pdfbayes.io.covariance_matrix import Matrix, matched, read_matrix
from pdfbayes.io.files import MAX_CELLS, check_limit, read_bytes
from pdfbayes.io.quoted.records import Error, Quoted
from pdfbayes.io.quoted.table import from_sheet, read_measurements
from pdfbayes.io.sheet import Sheet
from pdfbayes.models.combination.data import hepdata
from pdfbayes.models.combination.data.gvm import from_gvm
from pdfbayes.models.combination.data.hepdata_files import YAML, documents_in, read_tables
from pdfbayes.models.combination.data.particle_data import read_pdg
from pdfbayes.models.combination.definiteness import MOST_CORRELATED
from pdfbayes.models.combination.settings import CombinationSettings, file_and_table
from pdfbayes.models.combination.sources import ErrorSource


def read_quoted(settings: CombinationSettings) -> Quoted:
    """Return the measurements that the settings name, each with the quantity that it measures."""
    if isinstance(settings.data[0], str):
        parts = [part for text in settings.data for part in _read(text, settings.column)]
    else:
        parts = [from_sheet(Sheet.of("'data'", settings.data, "row"), len(settings.data))]
    if settings.column and not any(isinstance(part, hepdata.Binned) for part in parts):
        raise InputError("'column' applies only to HEPData tables.")
    if settings.average:
        return _joined([replace(part, quantity=[""] * len(part.value)) for part in parts])
    quoted = _joined(hepdata.with_quantities(parts, settings.by_bin))
    for part in () if settings.expectation else parts:
        for name, values in {} if isinstance(part, hepdata.Binned) else part.variables.items():
            if len({*zip(part.quantity, values, strict=True)}) > len({*part.quantity}):
                raise InputError(
                    f"{part.origin}: rows of one quantity differ in 'bin:{name}'. Give an "
                    "'expectation' that depends on it, a column 'quantity', or average=true."
                )
    return (
        replace(quoted, quantity=[q or "others" for q in quoted.quantity])
        if any(quoted.quantity)
        else quoted
    )


def _read(text: str, column: str | None) -> Sequence[Quoted]:
    if text.startswith("pdg:"):
        return [read_pdg(text[4:])]
    path, name = file_and_table(text)
    documents = documents_in(path, read_bytes(path)) if path.suffix.lower() in YAML else None
    if documents and "model" in documents[0]:
        raise InputError(f"{path} is a card. Run it with: pdfbayes run {path}")
    if documents and "data" in documents[0]:
        return [from_gvm(path, documents)]
    tables = read_tables(path, name, documents)
    return hepdata.measurements(path, tables, column) if tables else [read_measurements(path)]


def _joined(parts: Sequence[Quoted]) -> Quoted:
    """Return the measurements of several tables; errors of the same name are one source."""
    if len(parts) == 1:
        return parts[0]
    ends = np.cumsum([0, *(len(part.value) for part in parts)])
    errors: dict[str, Error] = {}
    for part, start, end in zip(parts, ends, ends[1:], strict=False):
        for error in part.errors:
            if isinstance(error, ErrorSource) and (
                error.is_scaled.any() or not error.is_independent
            ):
                raise InputError(f"{part.origin} sets correlations, so it must be the only file.")
            if error.key not in errors:
                check_limit(part.origin, (len(errors) + 1) * ends[-1], MAX_CELLS, "errors in all")
                errors[error.key] = Error.absolute(error.name, *np.zeros((2, ends[-1])))
            whole = errors[error.key]
            whole.up[start:end], whole.down[start:end] = error.up, error.down
            whole.relative[:, start:end] = error.relative
    common = [name for name in parts[0].variables if all(name in p.variables for p in parts)]
    return Quoted(
        origin=", ".join(part.origin for part in parts[:3]) + ", ..." * (len(parts) > 3),
        places=[place for part in parts for place in part.places],
        names=numbered([name for part in parts for name in part.names]),
        aliases=[aliases for part in parts for aliases in part.aliases],
        kept=np.concatenate([part.kept for part in parts]),
        value=np.concatenate([part.value for part in parts]),
        errors=[*errors.values()],
        quantity=[quantity for part in parts for quantity in part.quantity],
        units=[unit for part in parts for unit in part.units],
        variables={name: np.concatenate([p.variables[name] for p in parts]) for name in common},
        signed=all(part.signed for part in parts),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def read_square(
    given: str | list[list[float | None]], quoted: Quoted, kind: str, owner: str
) -> Matrix:
    """Return a correlation or covariance matrix, in the order of the measurements."""
    check_limit(quoted.origin, len(quoted.value), MOST_CORRELATED, "measurements in a matrix")
    if isinstance(given, str):
        path, name = file_and_table(given)
        if not (tables := read_tables(path, name)):
            return read_matrix(path, quoted.aliases, quoted.kept, kind)
        return hepdata.matrix(path, tables, quoted, kind)
    origin = f"The {kind} matrix in {owner}"
    rows = matched(origin, [], len(given), quoted.aliases, quoted.kept)
    if np.isnan(matrix := np.array(given, float)[np.ix_(rows, rows)]).any():
        raise InputError(f"{origin} lacks numbers for measurements that are not masked.")
    return matrix
