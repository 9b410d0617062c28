"""Running many chains in lock-step, in one block for each CPU core or in one on a GPU."""

from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pdfbayes.engine.samplers.density import Density, evaluator
from pdfbayes.engine.samplers.kernels import Info, Kernel, State
from pdfbayes.engine.samplers.metric import Metric
from pdfbayes.runtime import core_count

CHUNK = 25  # the most transitions in one call of the compiled code


class Draws(NamedTuple):
    """States and what led to them; every array starts with the axes (chain, draw)."""

    state: State
    info: Info


def concatenate(parts: list[Draws]) -> Draws:
    """Join consecutive draws."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=1), *parts)


def default_chains() -> int:
    """Return a number of chains that fills this machine."""
    if jax.default_backend() != "cpu":
        return 64
    cores = min(core_count(), 64)
    return -(-16 // cores) * cores


def block_count(chains: int) -> int:
    """Return how many equal blocks of chains run side by side."""
    workers = core_count() if jax.default_backend() == "cpu" else 1
    return max(n for n in range(1, workers + 1) if chains % n == 0)


class Chains:
    """The current state of all chains.

    Blocks run in threads, which the compiled code lets work at once. Unlike simulated devices,
    threads need no set-up before JAX starts. A chain's random numbers depend only on the seed, its
    number and the transition's.
    """

    def __init__(
        self,
        density: Density,
        kernel: Kernel,
        metric: Metric,
        z: np.ndarray,
        seed: int,
        threads: Executor,
    ) -> None:
        self.density, self.kernel, self.metric = density, kernel, metric
        self.count, self.size = z.shape
        self._seed, self._threads, self._transitions = seed, threads, 0
        self._blocks = np.split(np.arange(self.count), block_count(self.count))
        self._place(z)

    def change_metric(self, metric: Metric) -> None:
        """Go on from the same points in other whitened coordinates."""
        z = self.metric.position(self._state.position)
        self.metric = metric
        self._place(z)

    def _place(self, z: np.ndarray) -> None:
        value, gradient = evaluator(self.density, self.kernel.uses_gradients)(z)
        self._state = State(self.metric.whiten(z), value, self.metric.whiten_gradient(gradient))
        self._on_device = jax.device_put(self.metric)

    def advance(self, size: float, counts: np.ndarray) -> Draws:
        """Make one transition for each of at most `CHUNK` step `counts`."""
        n = len(counts)
        padded = np.resize(counts, CHUNK).astype(np.int64)
        run = partial(_advance, self.kernel, self.density, self._on_device, self._seed)

        def run_block(numbers: np.ndarray) -> Draws:
            state = State(*(part[numbers] for part in self._state))
            draws = run(numbers, state, float(size), padded, self._transitions, n)
            return jax.tree.map(lambda array: np.asarray(array)[:n].swapaxes(0, 1), draws)

        # The first call compiles, which every thread would otherwise do for itself.
        each = self._threads.map if self._transitions else map
        blocks = list(each(run_block, self._blocks))
        draws = jax.tree.map(lambda *arrays: np.concatenate(arrays), *blocks)
        self._state = State(*(part[:, -1] for part in draws.state))
        self._transitions += n
        return draws


@partial(jax.jit, static_argnums=0)
def _advance(
    kernel: Kernel,
    density: Density,
    metric: Metric,
    seed: int,
    numbers: jax.Array,
    state: State,
    size: jax.Array,
    counts: jax.Array,
    first: int,
    n: int,
) -> Draws:
    """Make `n` transitions; `n` is no constant, so that warm-up and sampling share the code."""

    def transition(index: jax.Array, carry: tuple[State, Draws]) -> tuple[State, Draws]:
        def step(number: jax.Array, state: State) -> tuple[State, Info]:
            # Threefry takes any two words as a key, which spares compiling its derivation.
            words = jnp.stack([seed + number, first + index]).astype(jnp.uint32)
            key = jax.random.wrap_key_data(words, impl="threefry2x32")
            return kernel.step(density, metric, key, state, size, counts[index])

        draws = Draws(*jax.vmap(step)(numbers, carry[0]))
        return draws.state, jax.tree.map(lambda all, new: all.at[index].set(new), carry[1], draws)

    info = Info(*(jnp.zeros(len(numbers), kind) for kind in (float, bool, float, int)))
    empty = jax.tree.map(lambda a: jnp.zeros((CHUNK, *a.shape), a.dtype), Draws(state, info))
    return jax.lax.fori_loop(0, n, transition, (state, empty))[1]
