"""The compiled code that fits a block of data sets."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pdfbayes.engine.samplers.compiled import hamiltonian, independence
from pdfbayes.engine.samplers.compiled.climb import Peak, climb
from pdfbayes.engine.samplers.metric import Metric
from pdfbayes.engine.target.program import Program, Target

_STARTS = 8


class Pilot(NamedTuple):
    """The metric of one data set's posterior; in it, that one's modes, and points far and wide."""

    metric: Metric
    modes: np.ndarray
    pool: np.ndarray


@dataclass(frozen=True)
class Code:
    """All that the compiled code of one rung depends on."""

    program: Program
    sampler: str
    shape: tuple[int, int]  # chains and draws
    sites: tuple[str, ...]
    evidence: bool
    vectorise: bool


@partial(jax.jit, static_argnums=0)
def fit_block(
    code: Code,
    fixed: list[Any],
    pilot: Pilot,
    stacks: list[Any],
    words: jax.Array,
    count: int,
    effort: int,
) -> dict[str, jax.Array]:
    """Fit the first `count` rows: on a CPU in turn, so that none waits for another's loops."""

    def one(row: jax.Array) -> dict[str, jax.Array]:
        data = [
            kept if stack is None else stack[row].astype(kept.dtype)
            for kept, stack in zip(fixed, stacks, strict=True)
        ]
        key = jax.random.wrap_key_data(words[row], impl="threefry2x32")
        return _fit_one(code, Target(code.program, data), pilot, key, effort)

    if code.vectorise:
        return jax.vmap(one)(jnp.arange(len(words)))
    one = jax.jit(one)  # so that it is traced once
    empty = jax.tree.map(
        lambda shape: jnp.zeros((len(words), *shape.shape), shape.dtype),
        jax.eval_shape(one, jnp.zeros((), int)),
    )

    def fill(row: jax.Array, found: dict[str, jax.Array]) -> dict[str, jax.Array]:
        return jax.tree.map(lambda array, new: array.at[row].set(new), found, one(row))

    return jax.lax.fori_loop(0, count, fill, empty)


def _fit_one(
    code: Code, target: Target, pilot: Pilot, key: jax.Array, effort: int
) -> dict[str, jax.Array]:
    def log_density(u: jax.Array) -> jax.Array:
        return target.log_density(pilot.metric.position(u))

    size, shape = code.program.layout.size, code.shape
    keys = jax.random.split(key, 3)
    peak = Peak(jnp.zeros(size), jnp.eye(size), jnp.array(True))
    if code.program.differentiable:
        chosen = (jax.random.key_data(keys[0])[0] + 13 * jnp.arange(_STARTS - 3)) % 64
        peak = climb(log_density, jnp.concatenate([pilot.modes, pilot.pool[chosen]]))
    if code.sampler == "independence":
        u, weighed = independence.sample(
            log_density, peak.position, peak.covariance, keys[1], shape, effort
        )
        divergences = jnp.zeros((), int)
    else:
        u, divergences = hamiltonian.sample(log_density, peak.position, keys[1], shape, effort)
        weighed = independence.Weighed(jnp.zeros(()), jnp.zeros(()), jnp.array(True))
        if code.evidence:
            flat = u.reshape(-1, size)
            weights = jnp.full(len(flat), 1 / len(flat))
            proposal = independence.Proposal.through(flat, weights, jnp.zeros((size, size)))
            uniform = independence.uniforms(keys[2], (size, 2 * len(flat)))
            log_weights = independence.weigh(log_density, proposal, uniform)[1]
            weighed = independence.Weighed.of(log_weights)._replace(is_sound=jnp.array(True))
    sites = jax.vmap(target.values)(pilot.metric.position(u.reshape(-1, size)))
    values = jnp.hstack([sites[name].reshape(shape[0] * shape[1], -1) for name in code.sites])
    volume = jnp.linalg.slogdet(pilot.metric.scale[:, None] * pilot.metric.mixing).logabsdet
    return weighed._replace(log_z=weighed.log_z + volume)._asdict() | {
        "values": values.astype(float).T.reshape(-1, *shape),
        "divergences": divergences,
        "is_alone": peak.is_alone,
    }
