"""The bytes and text of users' files, within a limit on their size."""

import zipfile
from pathlib import Path

from pdfbayes.errors import InputError

MAX_BYTES = 64 * 2**20


def read_bytes(path: Path) -> bytes:
    """Return the content of a file."""
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    _check_size(path, len(content))
    return content


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file."""
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text; save it with that encoding, which Excel calls 'CSV UTF-8'."
        ) from error


def check_archive(path: Path) -> None:
    """Refuse a zipped file, such as a spreadsheet, that is damaged or too large once unpacked."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except zipfile.BadZipFile:
        raise InputError(f"{path} is damaged, or is no {path.suffix} file.") from None


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds more than the limit of {MAX_BYTES // 2**20} MB.")
