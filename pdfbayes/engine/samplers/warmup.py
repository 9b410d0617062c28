"""Tuning one metric, step size and path length for all chains together."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pdfbayes.engine.samplers.chains import Chains, Draws, concatenate
from pdfbayes.engine.samplers.kernels import SWEEP
from pdfbayes.engine.samplers.metric import refit

_WINDOWS = (15, 25, 40, 80)
_LAST_WINDOW = 40
_EXTRA_WINDOWS = 12
_MAX_STEPS = 256
_GOLDEN = (np.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Tuning:
    """A step size and a typical path length, in whitened coordinates, or Metropolis' sweeps."""

    step_size: float
    length: float
    hamiltonian: bool

    def counts(self, transitions: np.ndarray) -> np.ndarray:
        """Return the number of steps in each of the numbered transitions."""
        if not self.hamiltonian:
            return np.full(len(transitions), round(self.length))
        # Paths of one length would resonate with some direction, so spread them out evenly.
        jitter = 0.4 + 1.2 * (transitions * _GOLDEN % 1)
        return np.ceil(jitter * min(self.length / self.step_size, _MAX_STEPS))


def first_tuning(chains: Chains) -> Tuning:
    """Return what suits a unit normal."""
    if chains.kernel.uses_gradients:
        return Tuning(0.5 * chains.size**-0.25, np.pi / 2, hamiltonian=True)
    return Tuning(2.38 / np.sqrt(chains.size), SWEEP * -(-chains.size // 3), hamiltonian=False)


@np.errstate(all="ignore")
def warm_up(
    chains: Chains, tuning: Tuning, acceptance: float, effort: int, tick: Callable[[int], object]
) -> tuple[Tuning, int]:
    """Adapt the chains' metric and return the tuning with the number of transitions made.

    `effort` multiplies the length of the windows. They go on for as long as the metric keeps
    changing, as it does while chains travel from a poor start.
    """
    made = 0
    for number, window in enumerate(_WINDOWS + _WINDOWS[-1:] * _EXTRA_WINDOWS, start=1):
        tuning, draws = _tune_step_size(chains, tuning, acceptance, window * effort, tick)
        made += window * effort
        u, _, gradients = (np.asarray(part)[:, window // 5 :] for part in draws.state)
        if tuning.hamiltonian and number > 1:
            tuning = replace(tuning, length=_better_length(tuning, chains.metric.step(u)))
        flat_gradients = gradients.reshape(-1, chains.size) if tuning.hamiltonian else None
        metric, change = refit(chains.metric, u.reshape(-1, chains.size), flat_gradients)
        if not metric.is_resolved:
            break  # an improper posterior, which the diagnostics will show
        chains.change_metric(metric)
        if change > 3:
            tuning = first_tuning(chains)
        elif number >= len(_WINDOWS):
            break
    tuning, _ = _tune_step_size(chains, tuning, acceptance, _LAST_WINDOW * effort, tick)
    return tuning, made + _LAST_WINDOW * effort


def _tune_step_size(
    chains: Chains, tuning: Tuning, acceptance: float, n: int, tick: Callable[[int], object]
) -> tuple[Tuning, Draws]:
    """Steer the chains' mean acceptance to its target by stochastic approximation."""
    parts, crossings, last_error = [], 0, 0.0
    for transition in range(n):
        parts.append(chains.advance(tuning.step_size, tuning.counts(np.array([transition]))))
        tick(1)
        # Rejections grow as the square of the step, so this is Newton's step in its logarithm.
        error = (np.mean(parts[-1].info.acceptance_rate) - acceptance) / (2 * (1 - acceptance))
        # Kesten's rule: the gain falls only once the target has been crossed.
        crossings += error * last_error < 0
        last_error = error
        change = np.clip(error / (1 + crossings), -1.0, 0.5)
        step_size = float(np.clip(tuning.step_size * np.exp(change), 1e-12, 1e3))
        tuning = replace(tuning, step_size=step_size)
    return tuning, concatenate(parts)


def _better_length(tuning: Tuning, z: np.ndarray) -> float:
    """Return the path length that just decorrelates the slowest parameter in one transition."""
    jumps = np.mean(np.diff(z, axis=1) ** 2, axis=(0, 1))
    variance = z.var(axis=1).mean(axis=0)
    if not np.all((variance > 0) & np.isfinite(jumps / variance)):
        return tuning.length
    # One minus the lag-one autocorrelation, which grows as the square of a short path.
    decorrelation = np.min(jumps / variance) / 2
    return float(np.clip(tuning.length * np.sqrt(1.1 / decorrelation), 1.0, 2 * tuning.length))
