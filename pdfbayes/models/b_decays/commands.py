"""`pdfbayes polynomials`: computing the predictions of the rare B-decay fit."""

import importlib.util
import json
from pathlib import Path

from pdfbayes.errors import InputError
from pdfbayes.io.atomic import replacing
from pdfbayes.registry import Command
from pdfbayes.types import Json


def polynomials(file: Path, measurements: Path | None, overwrite: bool) -> int:
    """Compute the predictions of the rare B-decay fit; needs the 'flavio' extra."""
    if file.exists() and not overwrite:
        raise InputError(f"{file} already exists. Add --overwrite to replace it.")
    if not importlib.util.find_spec("flavio"):
        raise InputError(
            "Computing polynomials needs the 'flavio' extra: pip install 'pdfbayes[flavio]'"
        )
    import numpy as np

    from pdfbayes.engine.progress import progress_bar
    from pdfbayes.io.quoted.table import read_measurements
    from pdfbayes.models.b_decays.build import build
    from pdfbayes.models.b_decays.polynomials import MEASUREMENTS

    quoted = read_measurements(measurements or MEASUREMENTS)
    total = np.linalg.norm([error.size for error in quoted.errors], axis=0)
    names = np.array(quoted.quantity)
    errors = {name: total[names == name].min() for name in quoted.quantity}
    with progress_bar(None, "flavio", " points") as bar:
        content = build(errors, bar.update)
    with replacing(file) as partial:
        text = json.dumps(content, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
        partial.write_text(text.replace("]],", "]],\n") + "\n", encoding="utf-8")
    print(f"Wrote {file}.")
    return 0


_ARGUMENTS: Json = {
    "file": {"type": Path, "metavar": "FILE", "help": "the JSON file to write"},
    "--measurements": {"type": Path, "metavar": "TABLE", "help": "by default those of 2012"},
    "--overwrite": {"action": "store_true", "help": "replace the file"},
}
COMMANDS = [Command(polynomials, _ARGUMENTS)]
