"""Pseudo-experiments of the 0νββ search."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from pdfbayes.engine.batches.options import Request
from pdfbayes.engine.batches.parts import Given, Part, Rebuilt, Sampled
from pdfbayes.engine.batches.point import ScanPoint
from pdfbayes.engine.batches.simulation import Simulator
from pdfbayes.engine.batches.summaries import KEPT_DRAWS, LEVELS, SAMPLERS, Summaries, gathered
from pdfbayes.errors import InputError
from pdfbayes.models.double_beta.model import double_beta_model
from pdfbayes.models.double_beta.problem import Problem, prepare
from pdfbayes.models.double_beta.settings import DoubleBetaSettings

_MOST_EVENTS = 1e6


def toys(settings: DoubleBetaSettings, point: ScanPoint) -> list[Part]:
    """Return the toys; by default they have no signal, and the background of the data."""
    problem = prepare(settings)
    sizes, usual = problem.search.totals.background, {"signal": 0.0}
    if point.needs("background"):
        if not (settings.background_prior or problem.observed.any()):
            raise InputError(
                "There are no events to take the background from. Set toys.truth.background."
            )
        index = np.divide(problem.observed, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
        usual["background"] = (
            settings.background_prior.mean if settings.background_prior else index.squeeze()
        )
    usual |= {"slope": 0.0} if settings.background != "flat" else {}
    point = replace(
        point, request=replace(point.request, null=point.request.null or {"signal": 0.0})
    )
    if settings.spectrum:
        return point.simulated(problem.model, problem.arguments, usual, problem.labels)
    if point.request.null != {"signal": 0.0}:
        raise InputError("The null model of an unbinned search is that without a signal.")
    # Each toy has partitions of its own near the peak, so the real ones' pulls play no part.
    empty = replace(problem, energy=np.empty(0), partition=np.empty(0, int))
    seed = point.request.options.seed
    truths = Simulator(empty.model, empty.arguments, point.truth_with(usual), seed, observe=False)
    request = replace(point.request, keep=point.request.keep or ("signal",))
    return [Unbinned(empty, truths, point.indices, request, point.shortcut)]


@dataclass
class Unbinned(Rebuilt):
    """Toys of varying length: by quadrature where it applies, and else padded to a few sizes."""

    problem: Problem
    truths: Simulator
    indices: np.ndarray
    request: Request
    shortcut: bool

    @property
    def _is_exact(self) -> bool:
        return self.shortcut and self.problem.has_shortcut and self.request.keep == ("signal",)

    def chunk_size(self, device: Any) -> int:
        """Return a number of fits that takes about a second."""
        return 400 if self._is_exact else 50

    def probe(self) -> list[float]:
        """Return the sums over partitions, and the first toy's truth."""
        numbers = jax.tree.leaves((self.problem.search.totals, self.truths(self.indices[:1])[1]))
        return np.concatenate([np.ravel(each) for each in numbers]).tolist()

    def fit(self, indices: np.ndarray, cargo: Any, device: Any) -> Summaries:
        """Simulate and fit."""
        search, truth = self.problem.search, self.truths(indices)[1]
        totals, by_size, exact = search.totals, {}, {}  # type: ignore[var-annotated]
        expected = (
            truth["signal"] * totals.signal
            + truth["background"].reshape(len(indices), -1) @ totals.background
        )
        if (
            expected.max() > _MOST_EVENTS
            or min(truth["signal"].min(), truth["background"].min()) < 0
        ):
            raise InputError(f"The true rates must give from 0 to {_MOST_EVENTS:g} events.")
        for row, index in enumerate(indices):
            rng = np.random.default_rng([self.request.options.seed, index, 2])
            energy, partition = search.simulate({n: v[row] for n, v in truth.items()}, rng)
            if self._is_exact and (found := self.problem.exact(energy, partition, totals)):
                exact[row] = found, rng
                continue
            near = int(search.is_near(energy, partition).sum())
            sizes = _room(near, 2), _room(len(energy) - near, 128)
            by_size.setdefault(sizes, {})[row] = search.events(energy, partition, sizes)
        chunks = [self._described(exact, indices, truth["signal"])] if exact else []
        for sizes, events in by_size.items():
            rows, stacks = [*events], jax.tree.map(lambda *a: np.stack(a), *events.values())
            cargo = {"events": stacks}, {name: values[rows] for name, values in truth.items()}
            chunks.append(self._sampled(sizes).fit(indices[rows], cargo, device))
        return gathered(chunks)

    def _described(
        self, exact: dict[int, Any], indices: np.ndarray, signal: np.ndarray
    ) -> Summaries:
        found = Summaries.blank(["signal"], indices[[*exact]], self.request.draws, True)
        for place, (row, (posterior, rng)) in enumerate(exact.items()):
            columns = {"mean": posterior.mean, "sd": posterior.sd, "truth": signal[row]}
            columns |= {"quantiles": posterior.quantile(LEVELS), "converged": True}
            columns |= {
                "rank": posterior.probability_below(signal[row]),
                "sampler": SAMPLERS.index("exact"),
            }
            columns |= {"log_bayes_factor": posterior.log_bayes_factor, "log_bayes_factor_error": 0}
            if self.request.draws:
                columns["draws"] = posterior.quantile(rng.random(KEPT_DRAWS))
            found.fill(np.array([place]), **columns)
        return found

    @cached_property
    def _by_size(self) -> dict[tuple[int, int], Sampled]:
        return {}

    def _sampled(self, sizes: tuple[int, int]) -> Sampled:
        """Return the fitter of one size; its pilot is made up, so as to depend on no toy."""
        if sizes not in self._by_size:
            search, data = self.problem.search, self.problem.arguments
            count = min(sizes[1], int(search.totals.background.sum() * 1e-3) + 1) * bool(
                len(search.spans)
            )
            partition = np.arange(count) % max(len(search.spans), 1)
            energy = search.windows[search.of["window"][partition], -1, 1]
            far = ~search.is_near(energy, partition)
            events = jax.tree.map(
                lambda a: np.asarray(a)[None], search.events(energy[far], partition[far], sizes)
            )
            source = Given(first := np.zeros(1, int), {"events": events}, {})
            del data["events"]
            made = Sampled(
                double_beta_model, data, source, first, self.request, self.problem.labels
            )
            self._by_size.setdefault(sizes, made)
        return self._by_size[sizes]


def _room(count: int, least: int) -> int:
    """Return `least` times the smallest power of 4 that holds `count`."""
    return least if count <= least else _room(count, 4 * least)
