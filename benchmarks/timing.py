"""CPU time with JAX's compilation set apart, for the benchmarks of the model zoo."""

import time
from collections.abc import Callable
from typing import Any

import jax

_compiling = [0.0]


def _note(event: str, seconds: float, **_: Any) -> None:
    if event.startswith("/jax/core/compile/") and "trace" not in event:
        _compiling[0] += seconds


jax.monitoring.register_event_duration_secs_listener(_note)


def timed(work: Callable[[], Any]) -> tuple[Any, float, float]:
    """Return the result, the CPU-seconds without lowering and compiling, and those; on one core."""
    began, _compiling[0] = time.process_time(), 0.0
    result = work()
    return result, time.process_time() - began - _compiling[0], _compiling[0]
