"""Fitting many data sets of one shape, each with the cheapest sampler whose checks it passes."""

import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pdfbayes.engine import modes
from pdfbayes.engine.batches.block import Code, Pilot, fit_block
from pdfbayes.engine.batches.summaries import SAMPLERS
from pdfbayes.engine.evidence.choice import automatic
from pdfbayes.engine.evidence.integral import Task
from pdfbayes.engine.fitting import kernel_for
from pdfbayes.engine.options import Options
from pdfbayes.engine.posterior import draw_posterior
from pdfbayes.engine.progress import progress_bar
from pdfbayes.engine.samplers.metric import unit_metric
from pdfbayes.engine.target.program import Target
from pdfbayes.engine.tree import Labels
from pdfbayes.engine.verdict import MAX_DIVERGENT_FRACTION, MAX_R_HAT, Verdict
from pdfbayes.errors import InputError
from pdfbayes.stats.diagnostics import diagnose

# NumPyro keeps its handlers in a global, so only one thread may trace a program.
TRACING = threading.RLock()

_MAX_INDEPENDENCE_SIZE = 10
_MAX_COMPILED_SIZE = 400  # beyond it, a matrix for each climber costs more than the engine does
_MAX_EVIDENCE_ERROR = 0.05
_BLOCK_NUMBERS = {"cpu": 2**17, "gpu": 2**25}  # of draws, in one call of the compiled code

_compiled: set[Any] = set()


class Outcome(NamedTuple):
    """Some fits' `rows`, their draws of shape (row, quantity, draw), and columns of summaries."""

    rows: np.ndarray
    draws: np.ndarray | None
    columns: dict[str, Any]
    problem: str = ""


def columns_of(verdict: Verdict) -> dict[str, Any]:
    """Return the summaries of a fit by the engine."""
    sizes = {"min_ess_bulk": verdict.min_ess_bulk, "min_ess_tail": verdict.min_ess_tail}
    checks = {"max_r_hat": verdict.max_r_hat or np.nan, "divergences": verdict.divergences}
    return sizes | checks | {"converged": verdict.converged, "sampler": SAMPLERS.index("engine")}


def survey(target: Target, options: Options, init: Mapping[str, Any] | None) -> tuple[Pilot, bool]:
    """Return the pilot for data like those of `target`, and whether that has several modes."""
    rng = np.random.default_rng([options.seed, 0, 0])
    found = modes.search(target, options.starts, init, rng)
    metric = unit_metric(found.starts[0], found.widths)
    metric = modes.place_chains(target, found, 1, rng)[0] if found.modes else metric
    if metric.mixing is not None:
        # A triangular root keeps its axes near the parameters', along which posteriors are skewed.
        metric = metric._replace(mixing=np.linalg.qr(metric.mixing.T).R.T)
    known = rng.standard_normal((3, len(found.widths))) * [[0], [3], [3]]
    for place, mode in enumerate(found.modes[:3]):
        known[place] = metric.whiten(mode.metric.centre[None])[0]
    pool = metric.whiten(found.starts)
    if target.program.roles.unnormalised:  # guesses under an improper prior reach 1e30
        pool = pool.clip(-30, 30)
    return Pilot(metric, known, np.resize(pool, (64, pool.shape[1]))), found.is_multimodal


@dataclass(frozen=True)
class Fitter:
    """The samplers for data sets that differ from the `target`'s only in some of its arrays.

    `sites` are diagnosed and returned, with the latent ones first.
    """

    target: Target
    pilot: Pilot
    options: Options
    sites: tuple[str, ...]
    evidence: bool
    init: Mapping[str, Any] | None = None

    def fit(self, rows: Sequence[Any], indices: np.ndarray, device: Any) -> Iterator[Outcome]:
        """Yield the last outcome of every fit; `rows` has a stack for each array that differs."""
        pending, stubborn = np.arange(len(indices)), []
        for rung, sampler, effort in self._rungs():
            retry = []
            for block, found in self._run(sampler, effort, rows, indices, pending, device):
                outcome, passed = self._judged(block, found, effort)
                columns = {name: values[passed] for name, values in outcome.columns.items()}
                if passed.any():
                    draws = np.asarray(outcome.draws)[passed]
                    yield Outcome(block[passed], draws, columns | {"sampler": SAMPLERS.index(rung)})
                stubborn += block[~found["is_alone"]].tolist()
                retry += block[~passed & found["is_alone"]].tolist()
            pending = np.array(retry, int)
        for row in [*stubborn, *pending]:
            data = [
                fixed if each is None else jnp.asarray(each[row], fixed.dtype)
                for fixed, each in zip(self.target.data, rows, strict=True)
            ]
            with TRACING:
                outcome = self._by_engine(Target(self.target.program, data), indices[row], row)
            yield outcome

    def _rungs(self) -> list[tuple[str, str, int]]:
        """Return each one's name, its sampler and its effort."""
        program, rungs = self.target.program, []
        if self.options.sampler != "auto" or program.layout.size > _MAX_COMPILED_SIZE:
            return []
        if program.layout.size <= _MAX_INDEPENDENCE_SIZE:
            rungs += [
                ("independence", "independence", 1),
                ("independence, longer", "independence", 3),
            ]
        return rungs + [("hmc", "hmc", 1), ("hmc, longer", "hmc", 3)] * program.differentiable

    def _run(
        self,
        sampler: str,
        effort: int,
        rows: Sequence[Any],
        indices: np.ndarray,
        pending: np.ndarray,
        device: Any,
    ) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        # R-hat needs more draws than the ESS does, the more so the more numbers it is asked of.
        few = self.target.program.layout.size <= _MAX_INDEPENDENCE_SIZE
        chains, factor = (2, 2.0) if sampler == "independence" else (4, 3.5 if few else 5.0)
        shape = chains, math.ceil(max(self.options.ess, 400) * factor / chains)
        on_cpu = device.platform == "cpu"
        code = Code(self.target.program, sampler, shape, self.sites, self.evidence, not on_cpu)
        numbers = math.prod(shape) * self.target.program.layout.size
        size = int(np.clip(_BLOCK_NUMBERS["cpu" if on_cpu else "gpu"] // numbers, 1, 4096))
        fixed, pilot = jax.device_put((self.target.data, self.pilot), device)
        # Threefry takes any two words as a key: one for the study and the rung, one for the fit.
        word = np.random.SeedSequence([self.options.seed, chains, effort]).generate_state(1)[0]
        for start in range(0, len(pending), size):
            block = pending[start : start + size]
            padded = np.resize(block, size)
            words = np.stack([np.full(size, word), indices[padded]], axis=1).astype(np.uint32)
            stacks = [None if each is None else each[padded] for each in rows]
            call = partial(fit_block, code, fixed, pilot, stacks, words, len(block), effort)
            if (known := (code, device, *(each is None for each in rows))) not in _compiled:
                with TRACING:
                    call()
                    _compiled.add(known)
            yield block, {name: np.asarray(array)[: len(block)] for name, array in call().items()}

    def _judged(
        self, block: np.ndarray, found: dict[str, np.ndarray], effort: int
    ) -> tuple[Outcome, np.ndarray]:
        """Hold every fit against the criteria of `pdfbayes.fit`."""
        values = found["values"]  # row, quantity, chain, draw
        r_hat, bulk, tail, _ = diagnose(np.moveaxis(values, (2, 3), (0, 1)), of_mean=False)
        latent = len(self.target.program.layout.shapes)
        shapes = self.shapes
        moved = ~np.isnan(r_hat[:, : sum(math.prod(shapes[s]) for s in self.sites[:latent])])
        columns = {
            "max_r_hat": np.fmax.reduce(r_hat, axis=1),
            "min_ess_bulk": np.fmin.reduce(bulk, axis=1),
            "min_ess_tail": np.fmin.reduce(tail, axis=1),
            "divergences": found["divergences"],
        }
        passed = moved.all(axis=1) & found["is_alone"] & found["is_sound"]
        passed &= columns["max_r_hat"] < MAX_R_HAT
        passed &= np.minimum(columns["min_ess_bulk"], columns["min_ess_tail"]) >= self.options.ess
        passed &= found["divergences"] <= MAX_DIVERGENT_FRACTION * effort * values[0, 0].size
        if self.evidence:
            columns |= {"log_z": found["log_z"], "log_z_error": found["error"]}
            passed &= found["error"] < _MAX_EVIDENCE_ERROR
        draws = values.reshape(*values.shape[:2], -1)
        return Outcome(block, draws, columns | {"converged": passed}), passed

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of every site's value."""
        with TRACING:
            return self.target.shapes

    def _by_engine(self, target: Target, index: int, row: int) -> Outcome:
        """Fit one data set as `pdfbayes.fit` would, with its search for modes and all it tries."""
        rng, rows = np.random.default_rng([self.options.seed, index, 1]), np.array([row])
        kernel = kernel_for(target, self.options.sampler, None)
        with progress_bar(False, "", "") as bar:
            try:
                found = modes.search(target, self.options.starts, self.init, rng)
            except InputError as error:
                return Outcome(rows, None, {}, str(error))
            posterior = draw_posterior(target, found, kernel, self.options, Labels(), rng, bar)
            verdict, columns = posterior.sample.verdict, {}
            problems = list(verdict.problems)
            if self.evidence:
                integral = automatic(Task(target, posterior.found, _MAX_EVIDENCE_ERROR, rng, bar))
                columns = {"log_z": integral.log_z, "log_z_error": integral.error}
                problems += integral.problems
        columns |= columns_of(verdict) | {"converged": not problems}
        draws = [posterior.sample.values[s].reshape(verdict.draws, -1) for s in self.sites]
        return Outcome(
            rows, np.hstack(draws).T[None].astype(float), columns, " ".join(problems[:1])
        )
