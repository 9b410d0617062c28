"""NumPy archives of plain arrays, for caches and chunks; their checksums reveal any damage."""

import zipfile
from pathlib import Path

import numpy as np

from pdfbayes.io.atomic import replacing
from pdfbayes.types import Data


def write_arrays(path: Path, arrays: Data) -> None:
    """Write an archive whole or not at all."""
    with replacing(path) as partial:
        np.savez(partial, allow_pickle=False, **arrays)


def read_arrays(path: Path, *names: str) -> dict[str, np.ndarray] | None:
    """Return all arrays, or None if the archive is missing, damaged or lacks any of the `names`."""
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
            return dict(stored) if set(names) <= set(stored) else None
    except (OSError, ValueError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile):
        return None
