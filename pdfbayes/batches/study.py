"""A study: all the fits to make, and running them on threads, devices or any executor."""

import hashlib
import itertools
import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import jax
import numpy as np
from threadpoolctl import threadpool_limits

from pdfbayes import runtime
from pdfbayes.batches.parts import Part
from pdfbayes.batches.summaries import Summaries
from pdfbayes.errors import InputError, unknown

_MOST_IN_FLIGHT = 1024  # on another's executor, whose number of workers is not known

Chunk = tuple[int, np.ndarray]  # a part's number, and some of its indices

_received: dict[bytes, "Study"] = {}
_receiving = threading.Lock()


@dataclass(frozen=True)
class Study:
    """Parts that between them have the fits 0 to `size` - 1.

    Attributes
    ----------
    identity
        In JSON's types, everything that defines the study and that the parts' probes do not show.
    scan
        ``{name: value at each point}``; the points have equally many fits, one after the other.
    """

    parts: list[Part]
    identity: dict[str, Any]
    scan: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """The number of fits."""
        return sum(len(part.indices) for part in self.parts)

    def probe(self) -> list[float | None]:
        """Return numbers that tell this study from one with another model or other data."""
        some = self.parts[:: -(-len(self.parts) // 8)]
        return [v if np.isfinite(v) else None for part in some for v in part.probe()]


def devices(kind: str) -> list[Any]:
    """Return the devices of a `kind`: "cpu", "gpu", or "auto" for the GPUs if there are any."""
    if kind not in ("auto", "cpu", "gpu"):
        raise InputError(unknown("device", kind, ("auto", "cpu", "gpu")))
    try:
        return jax.local_devices(backend=None if kind == "auto" else kind)
    except RuntimeError:
        raise InputError(
            "A GPU was asked for, but JAX finds none. Check nvidia-smi, and install the 'cuda' "
            "extra: pip install '.[cuda]'"
        ) from None


def run(
    study: Study,
    wanted: np.ndarray,
    device: str,
    executor: Executor | None,
    chunk_size: int | None,
) -> Iterator[Summaries]:
    """Yield the summaries of the `wanted` fits, a chunk at a time as they finish."""
    local = devices("auto" if executor else device)
    if executor:
        payload = cloudpickle.dumps(study)
        chunks = _chunks(study, wanted, local[0], chunk_size, 16)
        calls: Iterator[tuple] = ((_work_remotely, payload, chunk, device) for chunk in chunks)
        yield from _finishing(executor, calls, _MOST_IN_FLIGHT)
        return
    # A GPU's chunks are diagnosed on the host, so it takes several threads to keep one busy.
    workers = max(runtime.core_count(), len(local))
    chunks = _chunks(study, wanted, local[0], chunk_size, workers)
    calls = ((_work, study, chunk, each) for chunk, each in zip(chunks, itertools.cycle(local)))
    with threadpool_limits(1), ThreadPoolExecutor(workers) as threads:
        yield from _finishing(threads, calls, workers + 1)


def _chunks(
    study: Study, wanted: np.ndarray, device: Any, size: int | None, workers: int
) -> Iterator[Chunk]:
    left = len(wanted)
    for number, part in enumerate(study.parts):
        indices = part.indices[np.isin(part.indices, wanted)]
        while len(indices):
            # The last chunks are smaller, so that the workers finish together.
            count = size or min(part.chunk_size(device), max(left // (2 * workers), 16))
            chunk, indices = indices[:count], indices[count:]
            left -= len(chunk)
            yield number, chunk


def _finishing(executor: Executor, calls: Iterator[tuple], most: int) -> Iterator[Summaries]:
    running: set[Future] = set()
    try:
        while running := running | {
            executor.submit(*call) for call in itertools.islice(calls, most - len(running))
        }:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for future in sorted(done, key=lambda future: future.exception() is not None):
                yield future.result()
    finally:
        for future in running:
            future.cancel()


def _work(study: Study, chunk: Chunk, device: Any) -> Summaries:
    with jax.default_device(device):
        return study.parts[chunk[0]].fit(chunk[1], device)


def _work_remotely(payload: bytes, chunk: Chunk, device: str) -> Summaries:
    """Fit a chunk in a worker, which keeps the last study with its compiled code."""
    runtime.use_compilation_cache()
    with _receiving:
        if (digest := hashlib.sha256(payload).digest()) not in _received:
            _received.clear()
            _received[digest] = cloudpickle.loads(payload)
        study = _received[digest]
    local = devices(device)
    with threadpool_limits(1):
        return _work(study, chunk, local[chunk[1][0] % len(local)])
