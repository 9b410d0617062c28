"""One transition of one chain in whitened coordinates; HMC and NUTS are BlackJAX's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias

import jax
import jax.numpy as jnp
from blackjax.mcmc import hmc, nuts

from pdfbayes.engine.samplers.density import Density
from pdfbayes.engine.samplers.metric import Metric

# Position, log density and its gradient, in whitened coordinates.
State: TypeAlias = hmc.HMCState

Walker: TypeAlias = tuple[jax.Array, jax.Array]  # z and its log density

SWEEP = 12  # Metropolis makes its moves in multiples of this

# A move of the user's design: (density, key, z) -> (z, whether it was accepted).
Move = Callable[[Any, jax.Array, jax.Array], tuple[jax.Array, jax.Array]]


class Info(NamedTuple):
    """What one transition reports, under ArviZ's names."""

    acceptance_rate: jax.Array
    diverging: jax.Array
    energy: jax.Array
    n_steps: jax.Array


class Kernel(Protocol):
    """A hashable transition rule."""

    name: ClassVar[str]
    uses_gradients: ClassVar[bool]

    def step(
        self, density: Density, metric: Metric, key: jax.Array, state: State, size: Any, count: Any
    ) -> tuple[State, Info]:
        """Make one transition out of `count` steps of the given `size`."""


def _whitened(density: Density, metric: Metric) -> Callable[[jax.Array], jax.Array]:
    return lambda u: density.log_density(metric.position(u))


def _hamiltonian_info(info: Any) -> Info:
    return Info(info.acceptance_rate, info.is_divergent, info.energy, info.num_integration_steps)


@dataclass(frozen=True)
class HMC:
    """Hamiltonian Monte Carlo with a given number of steps, so that chains run in lock-step."""

    name: ClassVar[str] = "hmc"
    uses_gradients: ClassVar[bool] = True

    def step(
        self, density: Density, metric: Metric, key: jax.Array, state: State, size: Any, count: Any
    ) -> tuple[State, Info]:
        """Integrate `count` leapfrog steps, then accept or reject."""
        unit = jnp.ones_like(state.position)
        state, info = hmc.build_kernel()(key, state, _whitened(density, metric), size, unit, count)
        return state, _hamiltonian_info(info)


@dataclass(frozen=True)
class NUTS:
    """The No-U-Turn sampler."""

    name: ClassVar[str] = "nuts"
    uses_gradients: ClassVar[bool] = True

    def step(
        self, density: Density, metric: Metric, key: jax.Array, state: State, size: Any, count: Any
    ) -> tuple[State, Info]:
        """Integrate until the path turns back; `count` plays no part."""
        unit = jnp.ones_like(state.position)
        state, info = nuts.build_kernel()(key, state, _whitened(density, metric), size, unit)
        return state, _hamiltonian_info(info)


@dataclass(frozen=True)
class Metropolis:
    """Random-walk Metropolis, in turn with a `move` of the user's own if there is one.

    Without `walk` the user's move is the only one.
    """

    move: Move | None = None
    walk: bool = True
    name: ClassVar[str] = "metropolis"
    uses_gradients: ClassVar[bool] = False

    def step(
        self, density: Density, metric: Metric, key: jax.Array, state: State, size: Any, count: Any
    ) -> tuple[State, Info]:
        """Make `count` moves and keep the last, as neighbours are too alike to be worth storing."""

        def one(walker: Walker, noise: tuple) -> tuple[Walker, jax.Array]:
            (z, value), (move_key, step, threshold) = walker, noise
            if self.move is not None:
                z, accepted = self.move(density, move_key, z)
                value = density.log_density(z)
            if self.walk:
                there = density.log_density(z + step)
                accepted = there - value > threshold
                z, value = jnp.where(accepted, z + step, z), jnp.where(accepted, there, value)
            return (z, value), accepted

        def sweep(index: jax.Array, carry: tuple) -> tuple[Walker, jax.Array, jax.Array]:
            walker, shift, total = carry
            # Random numbers cost far more than a small model does, unless they are made in bulk,
            # by Philox, and uniform. Steps of unit variance in a box mix as well as normal ones.
            keys = jax.random.split(jax.random.fold_in(quick, index))
            box = jax.random.uniform(keys[0], (SWEEP, len(start)), jnp.float32).astype(float)
            steps = size * 12**0.5 * (box - (0.5 - 2**-24))  # exactly symmetric
            move_keys = self.move and jax.random.split(jax.random.fold_in(key, index), SWEEP)
            noise = move_keys, metric.step(steps), -jax.random.exponential(keys[1], (SWEEP,))
            walker, accepted = jax.lax.scan(one, walker, noise)
            return walker, shift + jnp.sum(accepted[:, None] * steps, 0), total + accepted.sum()

        quick = jax.random.wrap_key_data(jax.random.key_data(key), impl="philox4x32")
        start = metric.position(state.position)
        first = (start, state.logdensity), jnp.zeros_like(start), 0.0
        (end, value), shift, total = jax.lax.fori_loop(0, count // SWEEP, sweep, first)
        if self.move is not None:  # only the walk's steps are known in whitened coordinates
            shift = (end - start) / metric.scale
            shift = shift if metric.mixing is None else jnp.linalg.inv(metric.mixing) @ shift
        state = State(state.position + shift, value, state.logdensity_grad)
        return state, Info(total / count, jnp.array(False), -value, count)
