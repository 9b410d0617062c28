"""A run's folder: choosing one that holds no earlier results, and filling it all at once."""

import contextlib
import itertools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pdfbayes.errors import InputError
from pdfbayes.io.atomic import replacing

if TYPE_CHECKING:
    from pdfbayes.engine.result import Fit

POSTERIOR, SUMMARY, REPORT = FILES = ("posterior.nc", "summary.json", "report.html")


def choose(out: Path | None, name: str, overwrite: bool) -> Path:
    """Return the folder to write to, or say before the fit why that will not work."""
    folder = out.expanduser() if out else Path("results", name)
    if out and (folder / "study.json").exists():
        raise InputError(f"{folder} holds a study of toys. Choose another --out.")
    if _is_taken(folder) and not overwrite:
        if out:
            raise InputError(
                f"{folder} already holds results. Choose another --out, or add --overwrite."
            )
        folder = _next_free(folder)
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise InputError(f"Results cannot go to {folder}: {nearest} is not a writable folder.")
    return folder


def write(folder: Path, fit: "Fit", texts: Mapping[str, str], overwrite: bool) -> Path:
    """Write the fit and `texts`, and return the folder: a new one if another run got there first.

    Each file gets its name only when all are complete.
    """
    if _is_taken(folder) and not overwrite:
        folder = _next_free(folder)
    with contextlib.ExitStack() as staged:
        for name, text in texts.items():
            staged.enter_context(replacing(folder / name)).write_text(text, encoding="utf-8")
        fit.save(folder / POSTERIOR, overwrite=True)
    return folder


def _is_taken(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in (*FILES, "study.json"))


def _next_free(folder: Path) -> Path:
    base = folder if folder.name not in ("", "..") else folder / "results"
    numbered = (base.with_name(f"{base.name}-{n}") for n in itertools.count(2))
    return next(path for path in numbered if not os.path.lexists(path))
