"""Choosing a sampler for a staged program, and running it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from pdfbayes import runtime
from pdfbayes.engine import modes, population
from pdfbayes.engine.modes import ModeSearch
from pdfbayes.engine.options import Options
from pdfbayes.engine.samplers.chains import Chains, default_chains
from pdfbayes.engine.samplers.kernels import HMC, Kernel, Metropolis
from pdfbayes.engine.samplers.metric import Metric
from pdfbayes.engine.samplers.mixture import Mixture
from pdfbayes.engine.sampling import Sample, sample
from pdfbayes.engine.target.program import Target
from pdfbayes.engine.tree import Labels

# With more parameters a random walk is too slow to be worth choosing for the sake of a wall.
_MAX_WALK_SIZE = 30
_STUCK_R_HAT = 1.1


@dataclass(frozen=True)
class Posterior:
    """Judged draws, with the shape that the sampler learnt: its `metric`, or PMC's mixture."""

    sample: Sample
    found: ModeSearch
    shape: Metric | Mixture
    record: dict[str, Any]


def draw_posterior(
    target: Target,
    found: ModeSearch,
    kernel: Kernel | None,
    options: Options,
    labels: Labels,
    rng: np.random.Generator,
    bar: tqdm,
) -> Posterior:
    """Sample with `kernel`, with PMC if the options name it, or else with what suits the modes."""
    count, small = options.chains or default_chains(), len(found.widths) <= population.MAX_SIZE

    def by_chains() -> Posterior:
        metric, z, walled = modes.place_chains(target, found, count, rng)
        chosen = kernel or (Metropolis() if walled and z.shape[1] <= _MAX_WALK_SIZE else HMC())
        chains = Chains(target, chosen, metric, z, int(rng.integers(2**32)), threads)
        result, tuning = sample(target, chains, found, options, labels, threads, bar)
        return Posterior(result, found, chains.metric, tuning | {"sampler": chosen.name})

    def by_population() -> Posterior:
        result, proposal, record = population.sample_population(
            target, found, count, options, labels, rng, threads, bar
        )
        return Posterior(result, found, proposal, record)

    with ThreadPoolExecutor(runtime.core_count()) as threads:
        if options.sampler == "pmc":
            return by_population()
        if options.sampler != "auto" or getattr(kernel, "move", None):
            return by_chains()
        if small and found.is_multimodal:
            first, other = by_population(), by_chains
        else:
            first, other = by_chains(), by_population
            # Without gradients there is no search, and modes show only as chains that stay apart.
            apart = (first.sample.verdict.max_r_hat or 0.0) > _STUCK_R_HAT
            stuck = small and apart and not target.program.differentiable
            if not (first.sample.missed_a_mode or stuck):
                return first
        if first.sample.verdict.converged:
            return first
        second = other()
        if second.sample.verdict.converged:
            return second
        return replace(first, record=first.record | {"also_tried": second.record["sampler"]})
