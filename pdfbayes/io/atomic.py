"""Writing files so that an interruption or a full disk leaves either all of them or none."""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from filelock import SoftFileLock

from pdfbayes.errors import InputError

_LOCK_SECONDS = 30  # others hold the lock only while they rename a few files


@contextlib.contextmanager
def _staged(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, and afterwards remove it and any folders left empty."""
    new_folders = [folder for folder in path.parents if not folder.exists()]
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
    finally:
        with contextlib.suppress(OSError):
            partial.unlink(missing_ok=True)
            for folder in new_folders:
                folder.rmdir()


def _flush(path: Path) -> None:
    """Wait for the disk: a network file system may report only now that it is full."""
    with path.open("rb+") as stream:
        os.fsync(stream.fileno())


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which takes the place of `path` if the block succeeds."""
    with _staged(path) as partial:
        yield partial
        _flush(partial)
        partial.replace(path)


def publish(folder: Path, contents: Mapping[str, bytes], may: Callable[[], bool]) -> bool:
    """Write files that get their names together, if `may` still allows it then; say whether it did.

    Of several processes that publish to one folder at once, each sees all that the others did.
    """
    with contextlib.ExitStack() as stack:
        partials = {name: stack.enter_context(_staged(folder / name)) for name in contents}
        for name, partial in partials.items():
            try:
                partial.write_bytes(contents[name])
                _flush(partial)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(folder / name)) from None
        # Exclusive creation works on every file system, where flock and hard links do not.
        with SoftFileLock(folder / ".pdfbayes.lock", timeout=_LOCK_SECONDS):
            if allowed := may():
                for name, partial in partials.items():
                    partial.replace(folder / name)
    return allowed


def save_file(path: str | os.PathLike[str], content: bytes, overwrite: bool) -> None:
    """Write a user's file whole or not at all, and over another only with `overwrite`."""
    file = Path(path).expanduser()
    if not publish(file.parent, {file.name: content}, lambda: overwrite or not file.exists()):
        raise InputError(f"{file} already exists; pass overwrite=True to replace it.")
