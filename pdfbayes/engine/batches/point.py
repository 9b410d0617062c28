"""The pseudo-experiments of one point of a scan, as each analysis is asked for them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import jax
import numpy as np

from pdfbayes.engine.batches import grouping
from pdfbayes.engine.batches.options import Request
from pdfbayes.engine.batches.parts import Part, Sampled, row_of, traceable
from pdfbayes.engine.batches.simulation import Simulator, Truth
from pdfbayes.engine.tree import Labels
from pdfbayes.errors import InputError, ModelError
from pdfbayes.types import Data, Model

Simulate = Callable[[np.random.Generator, Data], Data]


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

    def truth_with(self, usual: Data) -> Truth:
        """Return the truth, with the `usual` values where they apply."""
        added = {name: value for name, value in usual.items() if self.needs(name)}
        return replace(self.truth, fixed={**added, **self.truth.fixed})

    def simulated(
        self,
        model: Model,
        data: Data,
        usual: Data,
        labels: Labels | None = None,
        init: Data | None = None,
        simulate: Simulate | None = None,
    ) -> list[Part]:
        """Return the toys of a program that draws its own data, or whose data `simulate` makes."""
        request, indices, truth = self.request, self.indices, self.truth_with(usual)
        source = Simulator(model, data, truth, request.options.seed, observe=simulate is None)
        if simulate:
            true, seed = source(indices)[1], request.options.seed
            made = [
                simulate(
                    np.random.default_rng([seed, index, 2]),
                    jax.tree.map(lambda a, r=row: a[r], true),
                )
                for row, index in enumerate(indices)
            ]
            if not all(
                isinstance(each, Mapping) and each.keys() == made[0].keys() for each in made
            ):
                raise InputError(
                    "'simulate' must return {argument: value}, always of the same keys."
                )
            columns = grouping.checked({name: [each[name] for each in made] for name in made[0]})
            return grouping.split(model, data, columns, true, indices, request)
        if not (found := traceable(model, data, row_of(source(indices[:1])[0], 0))):
            raise ModelError(
                "The model needs its observed values while it is compiled. Use jax.numpy on them "
                "in place of NumPy and 'if'."
            )
        return [Sampled(*found, source, indices, request, labels or Labels(), init)]
