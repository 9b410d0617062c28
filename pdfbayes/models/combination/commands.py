"""`pdfbayes combine`: a combination with no card."""

from pathlib import Path

from pdfbayes.registry import Command
from pdfbayes.types import Json


def combine(tables: list[str], error_on_error: str | None) -> tuple[str, Json, list[str]]:
    """Combine the measurements in a table with the columns name, value, stat and systematics."""
    changes = [] if error_on_error is None else [f"error_on_error={error_on_error}"]
    return Path(tables[0]).stem.replace(":", "-"), {"model": "combination", "data": tables}, changes


_ARGUMENTS: Json = {
    "tables": {
        "nargs": "+",
        "metavar": "TABLE",
        "help": "CSV, workbook, HEPData, or a PDG identifier",
    },
    "--error-on-error": {"metavar": "X", "help": "of every systematic error; by default 0"},
}
COMMANDS = [Command(combine, _ARGUMENTS, "makes")]
