"""What a card asks of its pseudo-experiments, as each analysis receives it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pdfbayes.engine.batches.interface import simulated
from pdfbayes.engine.batches.options import Request
from pdfbayes.engine.batches.parts import Part
from pdfbayes.engine.batches.simulation import Truth
from pdfbayes.engine.tree import Labels


@dataclass(frozen=True)
class ScanPoint:
    """The toys of one point of a scan.

    Unless they come `from_prior`, an analysis has usual values for parameters of interest that the
    `truth` leaves open. With `shortcut` it may use an exact method in place of sampling.
    """

    indices: np.ndarray
    request: Request
    truth: Truth
    from_prior: bool = False
    shortcut: bool = True

    def needs(self, name: str) -> bool:
        """Say whether a parameter takes the analysis's usual value."""
        return not (self.from_prior or name in self.truth.fixed or name in self.truth.posterior)

    def truth_with(self, usual: Mapping[str, Any]) -> Truth:
        """Return the truth, with the `usual` values where they apply."""
        added = {name: value for name, value in usual.items() if self.needs(name)}
        return replace(self.truth, fixed={**added, **self.truth.fixed})

    def simulated(
        self,
        model: Callable[..., Any],
        data: Mapping[str, Any],
        usual: Mapping[str, Any],
        labels: Labels | None = None,
        init: Mapping[str, Any] | None = None,
    ) -> list[Part]:
        """Return the toys of a program that can draw its own data."""
        return simulated(
            model, data, self.truth_with(usual), self.indices, self.request, None, labels, init
        )
