"""Worker processes for hoppet, which keeps global state and ends its process on an error."""

import os
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, as_completed
from pathlib import Path
from typing import TypeVar

from loky import ProcessPoolExecutor
from tqdm.auto import tqdm

from pdfbayes.errors import InputError
from pdfbayes.runtime import core_count

Key = TypeVar("Key")
T = TypeVar("T")


def run_in_workers(tasks: Mapping[Key, Callable[[], T]], label: str) -> dict[Key, T]:
    """Return the result of each task, run on all cores.

    Unlike multiprocessing's, loky's workers do not import the user's script, so that needs no
    `__main__` guard.
    """
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "output"
        log.touch()
        workers = ProcessPoolExecutor(
            min(core_count(), len(tasks)),
            initializer=_send_output_to,
            initargs=(log,),
            env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        try:
            keys = {workers.submit(task): key for key, task in tasks.items()}
            finished = tqdm(as_completed(keys), label, len(keys), leave=False, disable=None)
            return {keys[future]: future.result() for future in finished}
        except BrokenExecutor as error:
            tail = " ".join(log.read_text(errors="replace").split())[-300:]
            raise InputError(
                f"A worker process died while building {label}: memory may have run out, or "
                f"hoppet stopped. The workers' output ends with {tail!r}."
            ) from error
        finally:
            workers.shutdown(kill_workers=True)


def _send_output_to(log: Path) -> None:
    # Fortran writes its banners to the descriptors themselves, past sys.stdout and sys.stderr.
    with log.open("ab") as stream:
        os.dup2(stream.fileno(), 1)
        os.dup2(stream.fileno(), 2)
