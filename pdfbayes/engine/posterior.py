"""Choosing a sampler for a staged program, and running it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from pdfbayes import runtime
from pdfbayes.engine.modes import ModeSearch
from pdfbayes.engine.options import Options
from pdfbayes.engine.population import MAX_SIZE, sample_population
from pdfbayes.engine.samplers.kernels import Kernel
from pdfbayes.engine.samplers.metric import Metric
from pdfbayes.engine.samplers.mixture import Mixture
from pdfbayes.engine.sampling import Run, Sample, sample_chains
from pdfbayes.engine.target.program import Target
from pdfbayes.engine.tree import Labels
from pdfbayes.types import Json

_STUCK_R_HAT = 1.1


@dataclass(frozen=True)
class Posterior:
    """Judged draws, with the shape that the sampler learnt: its `metric`, or PMC's mixture."""

    sample: Sample
    found: ModeSearch
    shape: Metric | Mixture
    record: Json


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
    small, chosen = len(found.widths) <= MAX_SIZE, options.sampler
    with ThreadPoolExecutor(runtime.core_count()) as threads:
        run = Run(target, found, options, labels, rng, bar, threads)

        def draw(pmc: bool) -> Posterior:
            sample, shape, record = sample_population(run) if pmc else sample_chains(run, kernel)
            return Posterior(sample, found, shape, record)

        if chosen != "auto" or getattr(kernel, "move", None):
            return draw(pmc=chosen == "pmc")
        first = draw(pmc := small and found.is_multimodal)
        # Without gradients there is no search, and modes show only as chains that stay apart.
        apart = (first.sample.verdict.max_r_hat or 0.0) > _STUCK_R_HAT
        stuck = small and apart and not target.program.differentiable
        if first.sample.verdict.converged or not (pmc or stuck or first.sample.missed_a_mode):
            return first
        if (second := draw(not pmc)).sample.verdict.converged:
            return second
        return replace(first, record=first.record | {"also_tried": second.record["sampler"]})
