"""How the cost of the `hera` fit's gradient grows with the data. Run it on an idle machine.

    python benchmarks/gradient_scaling.py

Ten simulated copies of the HERA data either share their 169 systematic sources, or each have their
own. The exit status is 1 if the cost grows faster than the data.
"""

import sys
import timeit
from dataclasses import replace

import jax
import numpy as np

from pdfbayes.engine.target.program import Target, make_target
from pdfbayes.models.pdf.closure.simulation import simulate
from pdfbayes.models.pdf.data.observables import Observables
from pdfbayes.models.pdf.fast.program import pdf_model
from pdfbayes.models.pdf.problem import Problem, prepare
from pdfbayes.models.pdf.settings import PdfSettings
from pdfbayes.models.pdf.sources import describe_sources

COPIES, CHAINS = 10, 16


def enlarged(problem: Problem, own_sources: bool) -> Problem:
    """Return the fit of `COPIES` simulated experiments like the real one."""
    rng, real, parts = np.random.default_rng(0), problem.observables, []
    for copy in range(COPIES):
        data = simulate(real.data, problem.best.prediction, 0 * problem.sources.group, rng)
        if own_sources:
            data = replace(data, sources=np.char.add(data.sources, f" {copy}"))
        parts.append(replace(real, data=data))
    joined = Observables.join(parts)
    _, sources = describe_sources(joined.data, 0.5, {})
    return replace(problem, observables=joined, sources=sources).with_data(joined.data)


@jax.jit
def gradients(target: Target, z: jax.Array) -> jax.Array:
    """Return the gradient at each point, as lock-step chains need it."""
    return jax.vmap(jax.grad(target.log_density))(z)


def microseconds(problem: Problem) -> float:
    """Return the wall time of one chain's gradient."""
    target = make_target(pdf_model, problem.arguments)
    z = jax.jit(jax.vmap(target.draw))(jax.random.split(jax.random.key(0), CHAINS))
    times = timeit.repeat(lambda: gradients(target, z).block_until_ready(), number=200, repeat=7)
    return 1e6 * min(times) / 200 / CHAINS


if __name__ == "__main__":
    hera = prepare(PdfSettings.parse({}))
    cases = {"hera": hera, "shared sources": enlarged(hera, False)}
    cases["own sources"] = enlarged(hera, True)
    costs = {name: microseconds(problem) for name, problem in cases.items()}
    print(f"{'':16}{'points':>8}{'sources':>9}{'µs':>8}{'ratio':>7}")
    for name, problem in cases.items():
        points, sources = problem.errors.correlated.shape
        print(f"{name:16}{points:8}{sources:9}{costs[name]:8.1f}{costs[name] / costs['hera']:7.1f}")
    sys.exit(max(costs.values()) > COPIES * costs["hera"])
