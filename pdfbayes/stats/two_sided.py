"""Errors that may differ between their two sides."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class TwoSided:
    """A source's signed changes of each measurement for ±1σ. A symmetric one has down = -up."""

    name: str
    up: np.ndarray
    down: np.ndarray

    @property
    def size(self) -> np.ndarray:
        """The symmetrised error, with its sign."""
        return np.copysign((abs(self.up) + abs(self.down)) / 2, self.up - self.down)

    @property
    def is_asymmetric(self) -> np.ndarray:
        """Where the two sides differ."""
        return ~np.isclose(self.up, -self.down, rtol=1e-9, atol=0)


def sides(sources: Sequence[TwoSided]) -> tuple[np.ndarray, np.ndarray]:
    """Return each measurement's total errors upwards and downwards."""
    both = np.array([(source.up, source.down) for source in sources])
    upwards, downwards = both.max(axis=1).clip(0), both.min(axis=1).clip(max=0)
    return np.linalg.norm(upwards, axis=0), np.linalg.norm(downwards, axis=0)
