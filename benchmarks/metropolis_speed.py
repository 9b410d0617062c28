"""The speed of `sampler="metropolis"`, beside emcee. Run it on an idle machine.

    python benchmarks/metropolis_speed.py [--ess N]

A rate is the smallest bulk ESS of any parameter per CPU-second. Both run until that ESS is reached.
Our time counts the mode search, warm-up and diagnostics, and in the first fit compilation too.
emcee gets a vectorised NumPy density and starts in the posterior. The exit status is 1 if the
target is missed with compilation left out.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import emcee
import numpy as np
from threadpoolctl import threadpool_limits

import pdfbayes as pb
from pdfbayes.stats.diagnostics import diagnose

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import targets

TARGET, WALKERS = 10, 128


def ours(data: dict, ess: float, seed: int) -> tuple[float, float]:
    """Return the ESS and the CPU time."""
    began = time.process_time()
    fit = pb.fit(targets.linear, data, "metropolis", seed, ess=ess)
    return fit.verdict.min_ess_bulk, time.process_time() - began


def theirs(density: Callable, start: np.ndarray, ess: float) -> tuple[float, float]:
    """Return the ESS and the CPU time of sampling alone."""
    sampler = emcee.EnsembleSampler(*start.shape, density, vectorize=True)
    state, reached, seconds, steps = start, 0.0, 0.0, 400
    while reached < ess:
        began = time.process_time()
        state = sampler.run_mcmc(state, steps, thin_by=10)
        seconds += time.process_time() - began
        reached = diagnose(sampler.get_chain().swapaxes(0, 1)).ess_bulk.min()
        steps = int(sampler.iteration * max(1.05 * ess / reached - 1, 0.05))
    return reached, seconds


def compare(size: int, ess: float) -> float:
    """Print the rates for `size` parameters of a linear model, and return the later fit's ratio."""
    data, mean, covariance, _ = targets.linear_case(size)

    def density(w: np.ndarray) -> np.ndarray:
        pulls = (w @ data["design"].T - data["y"]) / data["sigma"]
        return -(np.sum(pulls**2, axis=1) + np.sum(w**2, axis=1) / data["width"] ** 2) / 2

    start = np.random.default_rng(0).multivariate_normal(mean, covariance, WALKERS)
    with threadpool_limits(1):
        rows = {"emcee": theirs(density, start, ess)}
    rows |= {"first fit": ours(data, ess, 0), "later fit": ours(data, ess, 1)}
    rates = {label: reached / seconds for label, (reached, seconds) in rows.items()}
    for label, (reached, seconds) in rows.items():
        ratio = rates[label] / rates["emcee"]
        print(f"{size:10}  {label:10}{reached:9.0f}{seconds:8.1f}{rates[label]:9.0f}{ratio:7.1f}")
    return rates["later fit"] / rates["emcee"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ess", type=float, default=100_000)
    asked = parser.parse_args().ess
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PDFBAYES_CACHE"] = cache
        print(f"{'parameters':22}{'ESS':>9}{'CPU s':>8}{'rate':>9}{'ratio':>7}")
        sys.exit(int(min([compare(size, asked) for size in (3, 10, 20)]) < TARGET))
