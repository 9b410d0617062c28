"""The user's cache of what takes long to parse or to compute."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from pdfbayes.io.archives import read_arrays, write_arrays
from pdfbayes.io.packing import pack, structured, unpack
from pdfbayes.runtime import cache_directory

T = TypeVar("T")


def cached(name: str, kind: type[T], make: Callable[[], T]) -> T:
    """Return the dataclass in the file `name`; if that is missing or damaged, make and store it."""
    path = cache_directory() / name
    if stored := read_arrays(path, "packed"):
        return structured(unpack(stored["packed"]), kind)
    made = make()
    with contextlib.suppress(OSError):
        write_arrays(path, {"packed": pack(made)})
    return made
