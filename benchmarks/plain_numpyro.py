"""The `herapdf` fit as a plain NumPyro program: full tables, explicit nuisances, default NUTS.

It has the same form, priors, tables and errors as the example. To its advantage it starts at the
best fit, and on Linux it is held to one core, where JAX wastes no time on idle threads.
Prints one line of JSON.
"""

import json
import os
import time

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import arviz_stats
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import NUTS, init_to_value

from pdfbayes.cli import cards
from pdfbayes.cli.run import Job
from pdfbayes.models.pdf.problem import Problem, prepare
from pdfbayes.physics.xgrid import GRID

WARM_UP = DRAWS = 1000


def model(problem: Problem) -> None:
    """Sample the form's parameters and one bias for each systematic source."""
    parameters = []
    for name, prior in problem.form.priors.items():
        parameters.append(prior.above + numpyro.sample(name, dist.LogNormal(*prior.normal)))
    bias = numpyro.sample("bias", dist.Normal().expand([len(problem.sources.group)]).to_event(1))
    xf = problem.form.xf(jnp.stack(parameters), None, GRID.nodes)
    theory = problem.observables.table.values[0].reshape(-1, xf.size) @ xf.ravel()
    errors = problem.errors.independent
    shifted = theory + errors * (problem.errors.correlated @ bias)
    numpyro.sample(
        "data", dist.Normal(shifted, errors).to_event(1), obs=problem.observables.data.value
    )


def main() -> None:
    """Time warm-up and sampling, without their compilation."""
    problem = prepare(Job.of(cards.read(cards.example("herapdf"), [])).settings)
    priors, best = problem.form.priors, problem.start["form"]
    start = {name: value - priors[name].above for name, value in zip(priors, best, strict=True)}
    start["bias"] = problem.errors.best_bias(
        problem.observables.data.value - problem.best.prediction
    )
    kernel = NUTS(model, init_strategy=init_to_value(values=start))
    state = kernel.init(jax.random.key(0), WARM_UP, model_args=(problem,), model_kwargs={})

    def step(state: tuple, _: None) -> tuple:
        state = kernel.sample(state, (problem,), {})
        return state, (state.z, state.diverging)

    run = jax.jit(lambda state: jax.lax.scan(step, state, length=WARM_UP + DRAWS)[1])
    compiled = run.lower(state).compile()
    wall, cpu = time.perf_counter(), time.process_time()
    z, diverging = jax.device_get(compiled(state))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu

    draws = np.column_stack([z[name][WARM_UP:] for name in (*priors, "bias")])
    ess = [float(arviz_stats.ess(column[None])) for column in draws.T]
    values = np.exp(draws[:, : len(priors)]) + [prior.above for prior in priors.values()]
    figures = {"wall": wall, "cpu": cpu, "ess": min(ess)}
    figures |= {"divergences": int(diverging[WARM_UP:].sum())}
    print(json.dumps(figures | {"mean": dict(zip(priors, values.mean(axis=0), strict=True))}))


if __name__ == "__main__":
    main()
