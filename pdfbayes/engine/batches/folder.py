"""A study's folder: its definition, its finished chunks, and joining the folders of shards."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pdfbayes.engine.batches.summaries import Summaries
from pdfbayes.engine.storage import check_version
from pdfbayes.errors import InputError
from pdfbayes.io.archives import read_arrays
from pdfbayes.io.atomic import publish, replacing
from pdfbayes.io.documents import read_json
from pdfbayes.types import Json

DEFINITION, CHUNKS = "study.json", "chunks"


@dataclass(frozen=True)
class Shard:
    """One of `count` equal shares. Numbers run from 0 or from 1, as the last is also number 0."""

    number: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str | None) -> "Shard":
        """Read I/N."""
        found = re.fullmatch(
            r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", "0/1" if text is None else str(text)
        )
        if not (found and int(found[1]) <= int(found[2]) > 0):
            raise InputError(f"The shard is {text!r}, but must be I/N with I from 0 or 1 up to N.")
        return cls(int(found[1]), int(found[2]))

    def indices(self, size: int) -> np.ndarray:
        """Return its fits; they are spread over the study, so that shards take equally long."""
        return np.arange(self.number % self.count, size, self.count)

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"


@dataclass(frozen=True)
class Folder:
    """Where a study is kept; several shards may write to one folder at once."""

    path: Path

    def definition(self) -> Json:
        """Return the stored definition."""
        if not (self.path / DEFINITION).is_file():
            raise InputError(f"{self.path} holds no study: it has no {DEFINITION}.")
        found = read_json(self.path / DEFINITION)
        check_version(self.path, found if isinstance(found, dict) else {})
        stored = found.pop("checksum", None)
        if (stored or found["format_version"] > 1) and stored != _checksum(found):
            raise InputError(f"{self.path / DEFINITION} is damaged: its checksum does not hold.")
        return found

    def claim(self, definition: Json, shard: Shard | None) -> None:
        """Start the study here, or check that the one that is here is the same."""
        names = (DEFINITION, "posterior.nc", "summary.json", "report.html", CHUNKS)

        def present() -> list[str]:
            return [name for name in names if (self.path / name).exists()]

        text = json.dumps(definition | {"checksum": _checksum(definition)}, indent=1)
        with self._explained():
            if not present():
                publish(self.path, {DEFINITION: text.encode()}, lambda: not present())
        if DEFINITION not in present():
            raise InputError(f"{self.path} already holds {present()[0]}. Choose another folder.")
        if difference := _difference(self.definition(), definition):
            raise InputError(
                f"{self.path} holds a different study: {difference}. Choose another folder."
            )
        if shard and shard.count > 1:
            with self.writing(f"{CHUNKS}/shard-{shard.number}-of-{shard.count}") as partial:
                partial.touch()

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a path to write to, which takes the place of the file `name` when it is whole."""
        with self._explained(), replacing(self.path / name) as partial:
            yield partial

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror or error}. The finished chunks are "
                "intact. When that is mended, the same command resumes."
            ) from error

    def write(self, chunk: Summaries) -> None:
        """Keep a finished chunk."""
        texts = np.array(json.dumps({"names": chunk.names, "problems": chunk.problems}))
        with self.writing(f"{CHUNKS}/{chunk.arrays['index'][0]:09}.npz") as partial:
            np.savez(partial, texts=texts, **chunk.arrays)  # type: ignore[arg-type]

    def chunks(self) -> Iterator[tuple[Path, Summaries]]:
        """Yield the intact chunks, with each fit once. A damaged one counts as not yet made."""
        seen: set[int] = set()
        for path in sorted((self.path / CHUNKS).glob("[0-9]*.npz")):
            if not (arrays := read_arrays(path, "texts", "index")):
                continue
            texts = json.loads(arrays.pop("texts").item())
            # Two runs of one study in one folder make the same fits, in chunks that may overlap.
            new = np.array([index not in seen for index in arrays["index"].tolist()])
            seen.update(arrays["index"].tolist())
            if new.any():
                problems = {int(index): text for index, text in texts["problems"].items()}
                rows = {name: array[new] for name, array in arrays.items()}
                yield path, Summaries(texts["names"], rows, problems)

    def shards(self) -> list[Shard]:
        """Return the shards that were started here."""
        names = (path.name.split("-") for path in (self.path / CHUNKS).glob("shard-*-of-*"))
        return [Shard(int(name[1]), int(name[3])) for name in names]


def _checksum(definition: Json) -> str:
    return hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()


def _difference(old: object, new: object, key: str = "") -> str:
    """Describe the first difference between two definitions, if there is one."""
    if isinstance(old, dict) and isinstance(new, dict):
        inside = (
            _difference(old.get(name), new.get(name), f"{key}.{name}")
            for name in {**old, **new}
            if name not in ("format_version", "versions", "card")  # its paths vary by machine
        )
        return next(filter(None, inside), "")
    if key == ".probe":
        first, second = np.array(old, float), np.array(new, float)
        same = first.shape == second.shape and np.allclose(first, second, 1e-8, 0, equal_nan=True)
        return "" if same else "its model or its data differ"
    name = key.removeprefix(".identity").lstrip(".")
    return "" if old == new else f"its {name} is {old!r:.60}, and this one's {new!r:.60}"


def merge(sources: Sequence[Folder], out: Folder) -> list[Summaries]:
    """Copy the shards' chunks to `out` and return them, if they make up one whole study."""
    definition = sources[0].definition()
    owner, faults = np.full(definition["size"], -1), []
    found: list[tuple[Path, Summaries]] = []
    shards = [source.shards() for source in sources]
    for number, source in enumerate(sources):
        if difference := _difference(definition, source.definition()):
            raise InputError(f"{sources[0].path} is not the study in {source.path}: {difference}.")
        chunks = list(source.chunks())
        indices = np.concatenate([np.empty(0, int), *(c.arrays["index"] for _, c in chunks)])
        for other in set(owner[indices].tolist()) - {-1}:
            both = [s for s in shards[number] if (owner[s.indices(len(owner))] == other).any()]
            what = f"Shard {', '.join(map(str, both))} is" if both else "Fits are"
            faults.append(f"{what} doubled, in {sources[other].path} and {source.path}.")
        owner[indices], found = number, found + chunks
    faults += _missing(owner < 0, [shard for each in shards for shard in each])
    if faults:
        raise InputError(f"These folders are not one whole study. {' '.join(faults)}")
    out.claim(definition, None)
    for path, _ in found:
        if path.parent.resolve() != (out.path / CHUNKS).resolve():
            with out.writing(f"{CHUNKS}/{path.name}") as partial:
                shutil.copyfile(path, partial)
    return [chunk for _, chunk in found]


def _missing(absent: np.ndarray, started: list[Shard]) -> list[str]:
    if not absent.any():
        return []
    if len({shard.count for shard in started}) != 1:
        return [f"{absent.sum()} of the {len(absent)} fits are missing."]
    count, numbers = started[0].count, {shard.number for shard in started}
    faults = []
    for rest in np.unique(np.flatnonzero(absent) % count).tolist():
        shard = Shard(rest or count * (count in numbers), count)
        gaps = absent[shard.indices(len(absent))]
        alias = f" (or {count}/{count})" * (rest == 0 and not {0, count} & numbers)
        state = "missing" if gaps.all() else f"unfinished, with {gaps.sum()} fits missing"
        faults.append(f"Shard {shard}{alias} is {state}.")
    return faults[:50] + [f"So are {len(faults) - 50} more."] * (len(faults) > 50)
