"""Closure tests of the parton fit as a batch, to be resumed, sharded or sent to a cluster."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pdfbayes.engine.batches.fitter import TRACING
from pdfbayes.engine.batches.options import Request
from pdfbayes.engine.batches.parts import Part, Rebuilt
from pdfbayes.engine.batches.point import ScanPoint
from pdfbayes.engine.batches.summaries import Summaries, gathered
from pdfbayes.errors import InputError, ModelError, unknown
from pdfbayes.models.pdf.closure.truth import Study, World
from pdfbayes.models.pdf.settings import PdfSettings
from pdfbayes.physics.evolution import ALPHA_S_NODES

_KEYS = ("partons", "understate", "alpha_s")


def toys(settings: PdfSettings, point: ScanPoint) -> list[Part]:
    """Return the closure test; its truth has the keys partons, understate and alpha_s."""
    truth = point.truth.fixed
    for key in truth.keys() - {*_KEYS}:
        raise InputError(unknown("key under 'toys.truth':", key, _KEYS))
    if point.from_prior or point.truth.posterior or point.request.null or point.request.keep:
        raise InputError(
            "The PDF fit's toys come from fixed partons, and take no 'posterior', 'null' or 'keep'."
        )
    coupling = truth.get("alpha_s")
    if coupling is not None and (
        isinstance(settings.alpha_s, float)
        or not (isinstance(coupling, float) and ALPHA_S_NODES[0] <= coupling <= ALPHA_S_NODES[-1])
    ):
        raise InputError("A true alpha_s must be within the tables, and needs a fit with it free.")
    study = Study.parse(
        {"truth": truth.get("partons", "published"), "understate": truth.get("understate")}
    )
    return [Closures(settings, study, coupling, point.indices, point.request)]


@dataclass
class Closures(Rebuilt):
    """Each data set has its own least-squares fit and compression, and then the whole engine."""

    settings: PdfSettings
    study: Study
    coupling: float | None
    indices: np.ndarray
    request: Request

    @cached_property
    def _world(self) -> World:
        return World.of(self.study, self.settings)

    def chunk_size(self, device: Any) -> int:
        """Return 1, as a fit takes seconds."""
        return 1

    def probe(self) -> list[float]:
        """Return sums over the real data."""
        value = self._world.problem.observables.data.value
        return [float(len(value)), value.sum(), value @ value]

    def fit(self, indices: np.ndarray, cargo: Any, device: Any) -> Summaries:
        """Simulate and fit."""
        with TRACING:
            return gathered([self._one(index) for index in indices])

    def _one(self, index: int) -> Summaries:
        world, row = self._world, np.zeros(1, int)
        data, true, options = world.toy(self.request.options, index, self.coupling)
        true = true.drop(["alpha_s"] * (world.problem.priors.alpha_s is None))
        found = Summaries.blank([*true.index], np.array([index]), self.request.draws, False)
        found.fill(row, truth=true.to_numpy())
        try:
            fit, draws = world.fit(world.problem.with_data(data), options)
            found.enter(0, fit.verdict, draws[true.index].to_numpy().T)
        except ModelError as error:  # no least-squares fit
            found.fail(0, str(error))
        return found
