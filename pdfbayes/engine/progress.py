"""Progress bars for terminals and notebooks."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm


@contextmanager
def progress_bar(
    show: bool | None, title: str, unit: str, total: int | None = None
) -> Iterator[tqdm]:
    """Yield a bar that is shown if asked for, or by default in terminals and notebooks."""
    with warnings.catch_warnings():
        # Without ipywidgets tqdm warns, and then draws a text bar that serves just as well.
        warnings.filterwarnings("ignore", "IProgress not found")
        from tqdm import auto
    if show is None:
        show = sys.stderr.isatty() or "ipykernel" in sys.modules
    with auto.tqdm(desc=title, unit=unit, total=total, leave=False, disable=not show) as bar:
        yield bar
