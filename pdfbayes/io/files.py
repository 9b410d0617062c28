"""The bytes and text of users' files and archives, within a limit on their size."""

import tarfile
import zipfile
import zlib
from pathlib import Path

from pdfbayes.errors import InputError

MAX_BYTES = 64 * 2**20
MAX_CELLS = 2_000_000
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError, ValueError)


def read_bytes(path: Path) -> bytes:
    """Return the content of a file."""
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    check_limit(path, len(content), MAX_BYTES, "bytes")
    return content


def read_text(path: Path, content: bytes | None = None) -> str:
    """Return the text of a UTF-8 file, whose `content` may have been read already."""
    try:
        return (read_bytes(path) if content is None else content).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text; save it with that encoding, which Excel calls 'CSV UTF-8'."
        ) from error


def read_members(path: Path, *suffixes: str) -> dict[str, bytes]:
    """Return the files with these endings in a zip or tar archive, less hidden ones, by name."""

    def wanted(name: str) -> bool:
        return name.lower().endswith(suffixes) and not Path(name).name.startswith(".")

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as zipped:
                listed = [each for each in zipped.infolist() if wanted(each.filename)]
                check_limit(path, sum(each.file_size for each in listed), MAX_BYTES, "bytes")
                return {each.filename: zipped.read(each) for each in listed}
        found, size = {}, 0
        with tarfile.open(path) as tar:
            for member in tar:
                # What is not wanted must be unpacked too, to get past it.
                check_limit(path, member.offset_data + member.size, 16 * MAX_BYTES, "bytes")
                if member.isfile() and wanted(member.name) and (stream := tar.extractfile(member)):
                    check_limit(path, size := size + member.size, MAX_BYTES, "bytes")
                    found[member.name] = stream.read()
        return found
    except InputError:
        raise
    except (OSError, *_DAMAGE) as error:
        reason = getattr(error, "strerror", None) or f"it is damaged, or is no {path.suffix} file"
        raise InputError(f"Cannot read {path}: {reason}.") from None


def check_limit(origin: Path | str, count: int, limit: int, things: str) -> None:
    """Refuse an input that has too many `things` to be served."""
    if count > limit:
        raise InputError(f"{origin} has more than the limit of {limit:,} {things}.")
