"""Warming up and sampling until the convergence criteria hold or a limit is reached."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np
from tqdm import tqdm

from pdfbayes.engine.modes import REAL_WEIGHT, ModeSearch
from pdfbayes.engine.options import Options
from pdfbayes.engine.samplers.chains import CHUNK, Chains
from pdfbayes.engine.samplers.density import in_batches
from pdfbayes.engine.samplers.warmup import Tuning, first_tuning, warm_up
from pdfbayes.engine.target.program import Target
from pdfbayes.engine.target.sites import Values
from pdfbayes.engine.tree import Labels
from pdfbayes.engine.verdict import MAX_DIVERGENT_FRACTION, MAX_R_HAT, Verdict, judge
from pdfbayes.stats.diagnostics import Diagnostics, diagnose

_ATTEMPTS = 3
_FIRST_DRAWS = 250
_DEFAULT_MAX_DRAWS = 5000


@dataclass(frozen=True)
class Sample:
    """The draws that count; every array starts with the axes (chain, draw)."""

    z: np.ndarray
    values: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]
    diagnostics: dict[str, Diagnostics]
    verdict: Verdict
    missed_a_mode: bool = False


@jax.jit
def _values(target: Target, z: jax.Array) -> tuple[Values, Values]:
    return jax.vmap(target.values)(z), target.observed(z[0])


def site_values(target: Target, z: np.ndarray) -> dict[str, np.ndarray]:
    """Return the latent and deterministic sites at points `z` of shape (..., parameter)."""
    flat = in_batches(lambda z: _values(target, z)[0], z.reshape(-1, z.shape[-1]), 200)
    return {n: flat[n].reshape(z.shape[:-1] + flat[n].shape[1:]) for n in target.program.names}


def observed_values(target: Target, z: np.ndarray) -> dict[str, np.ndarray]:
    """Return the observed sites at the point `z`."""
    return jax.device_get(_values(target, np.tile(z, (200, 1)))[1])


def sample(
    target: Target,
    chains: Chains,
    found: ModeSearch,
    options: Options,
    labels: Labels,
    threads: Executor,
    bar: tqdm,
) -> tuple[Sample, dict[str, float]]:
    """Return the final draws and the tuning behind them.

    An attempt whose first draws diverge or barely mix is thrown away, and the next one warms up
    for longer, with smaller steps if there were divergences.
    """
    first, limit = draw_limits(options, chains.count)
    tuning, warm_up_draws = first_tuning(chains), 0
    acceptance = options.acceptance or (0.9 if tuning.hamiltonian else 0.23 + 0.21 / chains.size)
    for attempt in range(_ATTEMPTS):
        bar.set_description("Warming up", refresh=False)
        bar.reset(200 * 2**attempt)
        tuning, made = warm_up(chains, tuning, acceptance, 2**attempt, partial(_tick, bar))
        warm_up_draws += made
        bar.set_description("Sampling", refresh=False)
        bar.reset(0)
        run = _Run(target, chains, tuning, found, options, labels, threads)
        result = run.extend(first, bar)
        while not result.verdict.converged and run.length < limit and not result.missed_a_mode:
            verdict = result.verdict
            diverges = verdict.divergences > 2 * MAX_DIVERGENT_FRACTION * verdict.draws
            stalls = verdict.min_ess_bulk < 0.02 * verdict.draws
            if attempt < _ATTEMPTS - 1 and (diverges or stalls):
                break
            if verdict.divergences > MAX_DIVERGENT_FRACTION * limit * chains.count:
                break
            result = run.extend(min(limit, enough(verdict, run.length, options.ess)), bar)
        diverged = result.stats["diverging"].mean() > MAX_DIVERGENT_FRACTION
        if (
            result.verdict.converged
            or result.missed_a_mode
            or (run.length >= limit and not diverged)
        ):
            break
        if diverged and attempt < _ATTEMPTS - 1:
            acceptance = 1 - (1 - acceptance) / 4
    used = {"acceptance": acceptance, "step_size": tuning.step_size, "path_length": tuning.length}
    return result, used | {"warm_up_draws": warm_up_draws}


def draw_limits(options: Options, chains: int) -> tuple[int, int]:
    """Return how many draws each chain makes before the first check, and at most."""
    wanted = math.ceil(options.ess / chains)
    limit = options.max_draws or max(_DEFAULT_MAX_DRAWS, 20 * wanted)
    return min(limit, max(_FIRST_DRAWS, wanted, math.ceil(4000 / chains))), limit


def judged(
    target: Target,
    z: np.ndarray,
    values: dict[str, np.ndarray],
    stats: dict[str, np.ndarray],
    options: Options,
    labels: Labels,
    threads: Executor | None,
    problems: list[str],
) -> Sample:
    """Return draws with their diagnostics, and a verdict that includes other `problems`."""
    values = {name: values[name] for name in target.program.names}
    each = threads.map if threads else map
    diagnostics = dict(zip(values, each(diagnose, values.values()), strict=True))
    # The diagnostics skip parameters that are constant or not finite.
    moved = target.program.layout.split(np.ptp(z, axis=(0, 1)) > 0)
    frozen = [
        f"The parameter '{name}' never moved, or left the range of floating point. Check that "
        "its posterior is proper, and wider than 1e-14 of its value."
        for name in moved
        if not (np.all(moved[name]) and np.isfinite(values[name]).all())
    ]
    verdict = judge(diagnostics, stats["diverging"], options.ess, labels, problems + frozen)
    return Sample(z, values, stats, diagnostics, verdict)


def _tick(bar: tqdm, n: int) -> None:
    bar.total = max(bar.total or 0, bar.n + n)
    bar.update(n)


def enough(verdict: Verdict, length: int, ess: float) -> int:
    """Estimate the chain length that meets the criteria; R-hat - 1 falls as 1/length."""
    shortfall = max(
        ess / max(min(verdict.min_ess_bulk, verdict.min_ess_tail), 1.0),
        ((verdict.max_r_hat or np.inf) - 1) / (MAX_R_HAT - 1),
    )
    return CHUNK * math.ceil(length * np.clip(1.15 * shortfall, 1.3, 4.0) / CHUNK)


class _Run:
    """Draws made with one fixed tuning."""

    def __init__(
        self,
        target: Target,
        chains: Chains,
        tuning: Tuning,
        found: ModeSearch,
        options: Options,
        labels: Labels,
        threads: Executor,
    ) -> None:
        self.target, self.chains, self.tuning, self.found = target, chains, tuning, found
        self.options, self.labels, self.threads = options, labels, threads
        self.length = 0
        self._parts: list[tuple] = []

    def extend(self, length: int, bar: tqdm) -> Sample:
        """Sample until each chain has `length` draws, and judge them all."""
        bar.total = length
        while self.length < length:
            transitions = np.arange(self.length, min(self.length + CHUNK, length))
            state, info = self.chains.advance(
                self.tuning.step_size, self.tuning.counts(transitions)
            )
            z = self.chains.metric.position(state.position)
            stats = {"lp": state.logdensity, **info._asdict()}
            self._parts.append((z, site_values(self.target, z), stats))
            self.length += len(transitions)
            bar.update(len(transitions))
        self._parts = [jax.tree.map(lambda *a: np.concatenate(a, axis=1), *self._parts)]
        z, values, stats = self._parts[0]
        missed = self._missed_modes(z.reshape(-1, z.shape[-1]))
        checks = (self.options, self.labels, self.threads, missed)
        return replace(judged(self.target, z, values, stats, *checks), missed_a_mode=bool(missed))

    def _missed_modes(self, z: np.ndarray) -> list[str]:
        weights, shares = self.found.weights, self.found.shares(z[:: max(1, len(z) // 4000)])
        # Laplace weights are rough, so only a mode that is all but empty counts as missed.
        missed = np.flatnonzero((weights >= REAL_WEIGHT) & (shares < weights / 10))
        if not missed.size:
            return []
        heaviest = self.found.modes[missed[0]].metric.centre
        sampled = self.found.modes[shares.argmax()].metric
        values = site_values(self.target, np.array([heaviest, sampled.centre]))
        apart = self.target.program.layout.split(abs(heaviest - sampled.centre) / sampled.widths)
        name = max(apart, key=lambda name: np.max(apart[name], initial=0.0))
        there, here = (np.array2string(v, precision=4, threshold=6) for v in values[name])
        return [
            f"The chains missed {missed.size} of the {len(weights)} separate modes that the search "
            f"found, with about {weights[missed].sum():.0%} of the probability. One is at {name} = "
            f"{there}; the chains are near {name} = {here}. Weigh them with sampler='pmc'. If that "
            "fails, break the symmetry with a constraint, fit each mode under a prior that "
            "excludes the others, or pass a proposal that jumps between them."
        ]
