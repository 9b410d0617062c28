"""Fitting many data sets of one shape, each with the cheapest sampler whose checks it passes."""

import math
import threading
from collections.abc import Iterator
from contextlib import nullcontext
from operator import itemgetter

import jax
import numpy as np
from jax import Device
from tqdm import tqdm

from pdfbayes.engine import modes
from pdfbayes.engine.batches.block import Code, Fitted, Own, Pilot, fit_block, key_words, with_row
from pdfbayes.engine.batches.options import Request
from pdfbayes.engine.batches.summaries import SAMPLERS, Indices, Summaries
from pdfbayes.engine.evidence.choice import automatic
from pdfbayes.engine.evidence.integral import Task
from pdfbayes.engine.fitting import kernel_for
from pdfbayes.engine.posterior import draw_posterior
from pdfbayes.engine.target.program import Target
from pdfbayes.engine.tree import Labels
from pdfbayes.engine.verdict import Criteria
from pdfbayes.errors import InputError, unknown
from pdfbayes.stats.diagnostics import diagnose
from pdfbayes.types import Data

# NumPyro keeps its handlers in a global, so only one thread may trace a program.
TRACING = threading.RLock()

_MAX_INDEPENDENCE_SIZE = 10
_MAX_COMPILED_SIZE = 400  # beyond it, a matrix for each start costs more than the engine does
_MAX_EVIDENCE_ERROR = 0.05
_BLOCK_NUMBERS = {"cpu": 2**17, "gpu": 2**25}  # of draws, in one call of the compiled code


class Fitter:
    """The samplers for data sets that differ from the `target`'s only in some of its arrays."""

    def __init__(self, target: Target, request: Request, labels: Labels, init: Data | None) -> None:
        self.target, self.request, self.init, program = target, request, init, target.program
        self._search()
        keep = program.names if request.keep is None else request.keep
        for name in set(keep) - set(program.names):
            raise InputError(unknown("site to keep", name, program.names))
        # The parameters are diagnosed, whether they are kept or not.
        self._sites, shapes = tuple(dict.fromkeys([*program.latent, *keep])), target.shapes
        numbers = [(site, index) for site in self._sites for index in np.ndindex(shapes[site])]
        self._is_latent = [site in program.latent for site, _ in numbers]
        self._is_kept = [site in keep for site, _ in numbers]
        self._site_of = [site for site, _ in numbers if site in keep]
        self._names = [labels.element(site, index) for site, index in numbers if site in keep]
        self._traced: set[tuple[Code, Device]] = set()

    def _search(self) -> None:
        """Search the target's own data for modes, from which the other fits start."""
        rng = np.random.default_rng([self.request.options.seed, 0, 0])
        found = modes.search(self.target, self.request.options.starts, self.init, rng)
        metric = modes.place_chains(self.target, found, 1, rng)[0]
        if metric.mixing is not None:
            # A triangular root keeps its axes near the parameters', along which posteriors skew.
            metric = metric._replace(mixing=np.linalg.qr(metric.mixing.T).R.T)
        known = rng.standard_normal((3, len(found.widths))) * [[0], [3], [3]]
        for place, mode in enumerate(found.modes[:3]):
            known[place] = metric.whiten(mode.metric.centre)
        pool = np.resize(metric.whiten(found.starts), (64, len(found.widths)))
        if self.target.program.roles.unnormalised:  # guesses under an improper prior reach 1e30
            pool = pool.clip(-30, 30)
        self._pilot, self.is_multimodal = Pilot(metric, known, pool), found.is_multimodal

    def fit(self, indices: Indices, own: Own, truth: Data, device: Device) -> Summaries:
        """Make the fits; a request with a null model gets ln Z in place of its Bayes factors."""
        found = Summaries.blank(self._names, indices, self.request.draws, bool(self.request.null))
        for site in truth.keys() & self._site_of:
            columns = np.equal(self._site_of, site)
            found.arrays["truth"][:, columns] = np.reshape(truth[site], (len(indices), -1))
        pending = np.arange(len(indices))
        for sampler, effort in self._attempts():
            retry: list[int] = []
            for rows, fitted in self._blocks(sampler, effort, own, indices, pending, device):
                passed = self._enter(found, rows, fitted, sampler, effort)
                retry += rows[~passed & fitted.has_one_mode].tolist()
            pending = np.array(retry, int)
        for row in np.flatnonzero(~found.arrays["converged"]).tolist():
            with TRACING:
                self._by_engine(found, row, with_row(self.target, own, row))
        return found

    def _attempts(self) -> list[tuple[str, int]]:
        """Return the compiled samplers to try in turn, each with its effort."""
        size, smooth = self.target.program.layout.size, self.target.program.differentiable
        if self.request.options.sampler != "auto" or size > _MAX_COMPILED_SIZE:
            return []
        samplers = ["independence"] * (size <= _MAX_INDEPENDENCE_SIZE) + ["hmc"] * smooth
        return [(sampler, effort) for sampler in samplers for effort in (1, 3)]

    def _blocks(
        self, sampler: str, effort: int, own: Own, indices: Indices, rows: Indices, device: Device
    ) -> Iterator[tuple[Indices, Fitted]]:
        options, size = self.request.options, self.target.program.layout.size
        # R-hat needs more draws than the ESS does, the more so the more numbers it is asked of.
        few, on_cpu = size <= _MAX_INDEPENDENCE_SIZE, device.platform == "cpu"
        chains, factor = (2, 2.0) if sampler == "independence" else (4, 3.5 if few else 5.0)
        shape = chains, math.ceil(max(options.ess, 400) * factor / chains)
        code = Code(sampler, shape, self._sites, bool(self.request.null), not on_cpu)
        room = _BLOCK_NUMBERS["cpu" if on_cpu else "gpu"] // (math.prod(shape) * size)
        room = min(max(room, 1), 4096)
        target, pilot = jax.device_put((self.target, self._pilot), device)
        for start in range(0, len(rows), room):
            padded = np.resize(block := rows[start : start + room], room)
            words = key_words([options.seed, chains, effort], indices[padded])
            stacks = [None if each is None else each[padded] for each in own]
            with nullcontext() if (code, device) in self._traced else TRACING:
                fitted = fit_block(target, code, pilot, stacks, words, len(block), effort)
            self._traced.add((code, device))
            yield block, jax.tree.map(itemgetter(slice(len(block))), jax.device_get(fitted))

    def _enter(
        self, found: Summaries, rows: Indices, fitted: Fitted, sampler: str, effort: int
    ) -> np.ndarray:
        """Enter the fits that meet the criteria of `pdfbayes.fit`, and say which do."""
        draws = np.asarray(fitted.values)
        r_hat, bulk, tail, _ = diagnose(np.moveaxis(draws, (2, 3), (0, 1)), of_mean=False)
        passed = np.asarray(fitted.has_one_mode & fitted.weights.is_sound)
        passed &= ~np.isnan(r_hat[:, self._is_latent]).any(axis=1)  # a parameter that never moved
        r_hat, (bulk, tail) = np.fmax.reduce(r_hat, axis=1), np.fmin.reduce([bulk, tail], axis=2)
        divergent = np.asarray(fitted.divergences) / (effort * draws[0, 0].size)
        failed = Criteria(self.request.options.ess).failures(r_hat, np.fmin(bulk, tail), divergent)
        passed &= ~failed.any(axis=0)
        columns = {"max_r_hat": r_hat, "min_ess_bulk": bulk, "min_ess_tail": tail}
        columns["divergences"] = fitted.divergences
        if self.request.null:
            log_z, error, _ = fitted.weights
            columns |= {"log_bayes_factor": log_z, "log_bayes_factor_error": error}
            passed &= error < _MAX_EVIDENCE_ERROR
        method = SAMPLERS.index(sampler + ", longer" * (effort > 1))
        columns = {name: values[passed] for name, values in columns.items()}
        found.fill(rows[passed], converged=True, sampler=method, **columns)
        found.describe(rows[passed], draws.reshape(*draws.shape[:2], -1)[passed][:, self._is_kept])
        return passed

    def _by_engine(self, found: Summaries, row: int, target: Target) -> None:
        """Fit one data set as `pdfbayes.fit` would, with its search for modes and all it tries."""
        options = self.request.options
        rng = np.random.default_rng([options.seed, found.arrays["index"][row], 1])
        kernel = kernel_for(target, options.sampler, None)
        try:
            search = modes.search(target, options.starts, self.init, rng)
        except InputError as error:
            found.fail(row, str(error))
            return
        bar = tqdm(disable=True)
        sample = draw_posterior(target, search, kernel, options, Labels(), rng, bar).sample
        draws = [sample.values[site].reshape(sample.verdict.draws, -1) for site in self._sites]
        found.enter(row, sample.verdict, np.hstack(draws).T[self._is_kept])
        if self.request.null:
            integral = automatic(Task(target, search, _MAX_EVIDENCE_ERROR, rng, bar))
            found.fill(row, log_bayes_factor=integral.log_z, log_bayes_factor_error=integral.error)
            for problem in integral.problems:
                found.fail(row, problem)
