"""What every method of integration is given, and what it returns."""

from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from pdfbayes.engine.modes import ModeSearch
from pdfbayes.engine.target.program import Target


@dataclass(frozen=True)
class Task:
    """A density to integrate until the logarithm's error is at most `error`, or a limit is met."""

    target: Target
    found: ModeSearch
    error: float
    rng: np.random.Generator
    bar: tqdm


@dataclass(frozen=True)
class Integral:
    """The logarithm of an integral and its error.

    `z` holds points where the density is high, and `problems` say why not to trust the result.
    """

    method: str
    log_z: float
    error: float
    z: np.ndarray
    problems: tuple[str, ...] = ()
