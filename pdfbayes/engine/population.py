"""Population Monte Carlo for a program: from the modes to a proposal, and on to judged draws."""

import math
from concurrent.futures import Executor
from typing import Any

import numpy as np
from tqdm import tqdm

from pdfbayes.engine.modes import ModeSearch
from pdfbayes.engine.options import Options
from pdfbayes.engine.samplers import walkers
from pdfbayes.engine.samplers.mixture import Mixture, equal_mixture
from pdfbayes.engine.samplers.population import MOST_CANDIDATES, ImportanceSampler, Resampler, adapt
from pdfbayes.engine.sampling import Sample, draw_limits, enough, judged, site_values
from pdfbayes.engine.target.program import Target
from pdfbayes.engine.tree import Labels

MAX_SIZE = 50  # with more parameters a mixture seldom fits well enough to be the first choice
_MAX_MISSED = 0.01
_MOST_POINTS = 8_000_000


def find_proposal(
    target: Target, found: ModeSearch, rng: np.random.Generator, bar: tqdm
) -> Mixture:
    """Explore from the modes and the search's starts, and adapt a mixture to what is there."""
    bar.set_description("Exploring")
    prior = np.diag(found.widths)
    heaviest = max((mode.log_mass for mode in found.modes), default=0.0)
    highest = max((mode.log_density for mode in found.modes), default=0.0)
    modes = [m for m in found.modes if max(m.log_mass - heaviest, m.log_density - highest) > -30]
    starts = [(m.metric.centre, _no_wider(m.metric.root, found.widths)) for m in modes]
    # Most walkers start at modes. The rest reach what has no maximum, such as a plateau.
    free = [(z, 0.1 * prior) for z in found.starts[-(16 if modes else walkers.COUNT) :]]
    starts = starts[: walkers.COUNT - len(free)]
    groups = walkers.COUNT - len(free) if starts else 0
    labels = np.append(np.arange(groups) % max(len(starts), 1), len(starts) + np.arange(len(free)))
    centres, roots = map(np.array, zip(*starts, *free, strict=True))
    patches = walkers.explore(target, centres, roots, np.resize(labels, walkers.COUNT), rng)
    bar.set_description("Adapting", refresh=False)
    broad = equal_mixture([np.median(found.starts, axis=0)], [1.5 * prior])
    return adapt(target, patches, broad, rng, bar.update)


def _no_wider(root: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Narrow to the prior those directions in which a maximum has next to no curvature."""
    axes, lengths, _ = np.linalg.svd(root / widths[:, None])
    return widths[:, None] * axes * lengths.clip(max=1.0) if lengths.max() > 1 else root


def coverage_problems(missed: float) -> list[str]:
    """Return the problem, if any, of a proposal that has not reached that share of a posterior."""
    if missed <= _MAX_MISSED:
        return []
    return [
        f"The importance sampler did not reach about {missed:.0%} of the probability, which random "
        "walks did. Reparametrise funnels and strongly curved directions."
    ]


def sample_population(
    target: Target,
    found: ModeSearch,
    chains: int,
    options: Options,
    labels: Labels,
    rng: np.random.Generator,
    threads: Executor,
    bar: tqdm,
) -> tuple[Sample, Mixture, dict[str, Any]]:
    """Return draws that meet the criteria or a limit, their proposal, and a record of the run."""
    stream = ImportanceSampler(target, find_proposal(target, found, rng, bar), rng)
    resampler = Resampler(stream, chains)
    result, missed = _resample(target, resampler, options, labels, threads, bar)
    # A rare, large weight holds a chain for long, unless each step has many candidates.
    if not (result.verdict.converged or options.max_draws) and resampler.candidates < 50:
        resampler = Resampler(stream, chains, MOST_CANDIDATES)
        result, missed = _resample(target, resampler, options, labels, threads, bar)
    record: dict[str, Any] = {"sampler": "pmc", "components": len(stream.proposal.weights)}
    record |= {"efficiency": stream.effective / stream.count, "weighted_draws": stream.count}
    if target.program.roles.is_normalised and not target.program.roles.unclear:
        record |= {"log_z": stream.log_integral, "log_z_error": math.hypot(stream.error, missed)}
    return result, stream.proposal, record


def _resample(
    target: Target,
    resampler: Resampler,
    options: Options,
    labels: Labels,
    threads: Executor,
    bar: tqdm,
) -> tuple[Sample, float]:
    """Lengthen the chains until they converge or may not; also return the share that is missed."""
    stream, chains = resampler.stream, resampler.chains
    length, limit = draw_limits(options, chains)
    if options.max_draws is None:
        most = _MOST_POINTS * max(1.0, options.ess / 4000)
        limit = min(limit, max(length, math.ceil(most / (chains * resampler.candidates))))
    bar.set_description("Sampling", refresh=False)
    bar.reset(length)
    resampler.advance(10)
    z, lp = np.empty((chains, 0, stream.proposal.centres.shape[1])), np.empty((chains, 0))
    while True:
        bar.total = length
        while z.shape[1] < length:
            more = resampler.advance(min(length - z.shape[1], max(length // 20, 25)))
            z, lp = (np.concatenate(both, axis=1) for both in zip((z, lp), more, strict=True))
            bar.update(z.shape[1] - bar.n)
        stats = {"lp": lp, "diverging": np.zeros(lp.shape, bool)}
        problems = coverage_problems(missed := stream.missed())
        result = judged(
            target, z, site_values(target, z), stats, options, labels, threads, problems
        )
        if result.verdict.converged or length >= limit:
            return result, missed
        length = min(
            limit, max(enough(result.verdict, length, options.ess), 3 * length * bool(problems))
        )
