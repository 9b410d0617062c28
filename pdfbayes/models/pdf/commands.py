"""`pdfbayes predict` and `pdfbayes export`: using a finished parton fit."""

import json
import re
import sys
from pathlib import Path

from pdfbayes.cli.run import NOT_CONVERGED
from pdfbayes.engine.result import Fit, load
from pdfbayes.errors import InputError, quietly
from pdfbayes.models.pdf.results import predictions
from pdfbayes.models.pdf.results.export import export_lhapdf

_LARGEST_MATRIX = 12  # rows of correlations that a terminal can show


def predict(folder: Path, grids: list[Path], bins: str | None, evolve: bool, as_json: bool) -> int:
    """Print the posterior of each bin, and return the exit status."""
    chosen, fit = None if bins is None else _parse_bins(bins), load(folder)
    with quietly():
        found = predictions.predict(fit, *grids, bins=chosen, evolve=evolve)
    correlations = found.correlations()
    if as_json:
        table = found.summary().assign(correlations=correlations.to_numpy().tolist())
        entries = table.reset_index(names="name").to_dict("records")
        # JSON has no NaN or infinity, so those become null.
        entries = json.loads(json.dumps(entries), parse_constant=lambda _: None)
        print("[\n" + ",\n".join(map(json.dumps, entries)) + "\n]")
        for note in found.notes:
            print(note, file=sys.stderr)
    else:
        print(found)
        if len(correlations) > _LARGEST_MATRIX:
            print("Add --json for the correlations.")
        elif len(correlations) > 1:
            correlations.columns = range(1, len(correlations) + 1)
            print("\nCorrelations:", correlations.to_string(float_format="{:.2f}".format), sep="\n")
    return _status(fit)


def export(folder: Path, lhapdf: Path, hessian: bool, members: int | None, overwrite: bool) -> int:
    """Write an LHAPDF6 set, and return the exit status."""
    fit = load(folder)
    with quietly():
        written = export_lhapdf(fit, lhapdf, hessian=hessian, members=members, overwrite=overwrite)
    print(f"Wrote {written.folder}. {written.description}")
    print(f"LHAPDF finds it if LHAPDF_DATA_PATH includes {written.folder.parent}")
    return _status(fit)


def _status(fit: Fit) -> int:
    if fit.converged:
        return 0
    print(fit.verdict, file=sys.stderr)
    return NOT_CONVERGED


def _parse_bins(text: str) -> list[int]:
    spans = [re.fullmatch(r"(\d{1,6})(?:-(\d{1,6}))?", part.strip()) for part in text.split(",")]
    ranges = [range(int(span[1]), int(span[2] or span[1]) + 1) if span else () for span in spans]
    if not all(ranges):
        raise InputError(f"--bins is {text!r}, but must list bins and ranges, as 0,4-9 does.")
    return [bin for span in ranges for bin in span]
