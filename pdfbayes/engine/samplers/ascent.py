"""Climbing to the maxima of a log density from many starts at once.

Each round measures the curvature at every start and runs L-BFGS in the metric that it defines,
which makes the search blind to units and correlations. The starts advance together and need only
the compiled batch gradient. SciPy's optimisers take one start at a time and give up at a
non-finite density, and those written in JAX would each cost seconds to compile.
"""

from dataclasses import dataclass

import numpy as np

from pdfbayes.engine.samplers.density import Evaluate
from pdfbayes.engine.samplers.metric import MAX_DENSE, Metric

_ROUNDS = 40
_STEPS_PER_ROUND = 40
_MEMORY = 8
_CHEAP_SIZE = 50  # with more parameters a round is costly, and hopeless climbs are given up
_TOLERANCE = 1e-9  # in the log density


@dataclass(frozen=True)
class Laplace:
    """A point with the normal approximation there; the point is `metric.centre`."""

    log_density: float
    metric: Metric
    is_maximum: bool

    @property
    def log_mass(self) -> float:
        """The Laplace estimate of the probability around the point, up to a constant."""
        return self.log_density + self.metric.log_volume


@np.errstate(all="ignore")
def ascend(evaluate: Evaluate, starts: np.ndarray, widths: np.ndarray) -> list[list[Laplace]]:
    """Return the path from each start, one entry a round; `widths` guesses each scale."""
    paths: list[list[Laplace]] = [[] for _ in starts]
    z, probes = starts.copy(), np.tile(1e-4 * widths, (len(starts), 1))
    value, gradient = evaluate(z)
    gain = np.full(len(z), np.inf)
    active = np.arange(len(z))
    for _ in range(_ROUNDS):
        climbing = []
        for i in active:
            metric, probes[i] = _local_frame(evaluate, z[i], value[i], gradient[i], probes[i])
            slope = metric.whiten_gradient(gradient[i])
            # At a wall or a cusp the slope stays finite, and only the lack of progress shows it.
            done = slope @ slope < 1e3 * _TOLERANCE or gain[i] < 1e-4
            paths[i].append(Laplace(float(value[i]), metric, bool(done)))
            if not done:
                climbing.append(i)
        if z.shape[1] > _CHEAP_SIZE:
            summits = [path[-1] for path in paths if path[-1].is_maximum]
            climbing = [i for i in climbing if not _is_hopeless(paths[i], summits)]
        if not climbing:
            break
        active, before = np.array(climbing), value.copy()
        metrics = [paths[i][-1].metric for i in active]
        z[active], value[active], gradient[active] = _lbfgs(
            evaluate, metrics, value[active], gradient[active]
        )
        gain = value - before
    return paths


def _is_hopeless(path: list[Laplace], summits: list[Laplace]) -> bool:
    """Say whether a climb is far below a known maximum, and its last round gained little."""
    if not summits or len(path) < 2:
        return False
    last, best = path[-1], max(summits, key=lambda summit: summit.log_mass)
    deficit = min(best.log_density - last.log_density, best.log_mass - last.log_mass)
    return deficit > max(100.0, 3 * (last.log_density - path[-2].log_density))


def _local_frame(
    evaluate: Evaluate, z: np.ndarray, value: float, gradient: np.ndarray, probe: np.ndarray
) -> tuple[Metric, np.ndarray]:
    """Return the metric of the Hessian at `z`, and the finite-difference steps that gave it."""
    size, probe = len(z), probe.copy()
    dense = size <= MAX_DENSE
    rows = np.zeros((size, size if dense else 0))
    diagonal, blocked = np.zeros(size), np.zeros(size, dtype=bool)
    # A step is right when it changes the log density by far more than rounding does, yet little.
    wanted = 1e-6 * max(1.0, abs(value) * 1e-2)
    pending = np.arange(size)
    for _ in range(30):
        probe = np.copysign(np.maximum(abs(probe), 1e-13 * abs(z)).clip(1e-150, 1e150), probe)
        batch, pending = pending, pending[:0]
        for chunk in np.split(batch, range(256, len(batch), 256)):
            along = (np.arange(len(chunk)), chunk)
            moved = np.tile(z, (len(chunk), 1))
            moved[along] += probe[chunk]
            step = moved[along] - z[chunk]
            there, slopes = evaluate(moved)
            inside = np.isfinite(there)
            curvature = np.where(inside[:, None], (gradient - slopes) / step[:, None], 0.0)
            diagonal[chunk], blocked[chunk] = curvature[along], ~inside
            rows[chunk] = curvature[:, : rows.shape[1]]
            effect = (abs(gradient[chunk] * step) + abs(diagonal[chunk]) * step**2) / wanted
            good = inside & (effect > 1e-3) & (effect < 1e2)
            rescale = np.where(inside, (effect**-0.5).clip(1e-4, 1e4), -0.1)
            probe[chunk] *= np.where(good, 1.0, rescale)
            pending = np.append(pending, chunk[~good])
        if not pending.size:
            break

    # Where the density is linear, take the length over which it changes by about its own size.
    stiffness = abs(diagonal) + gradient**2 / (1e3 * max(1.0, abs(value)))
    usable = np.isfinite(stiffness) & (stiffness > 0)
    scale = np.where(usable, stiffness**-0.5, np.maximum(abs(z), 1.0))
    scale = np.where(blocked, np.spacing(abs(z)), scale)  # a needle: not even the least step fits
    if not dense:
        return Metric(z.copy(), scale, None), probe
    hessian = np.nan_to_num(rows * scale * scale[:, None]).clip(-1e6, 1e6)
    hessian = (hessian + hessian.T) / 2
    np.fill_diagonal(hessian, np.where(diagonal < 0, -1.0, 1.0))
    values, vectors = np.linalg.eigh(hessian)
    return Metric(z.copy(), scale, vectors / np.sqrt(abs(values).clip(1e-12))), probe


def _lbfgs(
    evaluate: Evaluate, metrics: list[Metric], value: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Climb from each metric's centre, trying one step length per start and evaluation."""
    z = np.array([metric.centre for metric in metrics])
    slope = np.array([f.whiten_gradient(g) for f, g in zip(metrics, gradient, strict=True)])
    history = np.zeros((2, _MEMORY, *z.shape))  # steps, and falls in the slope; newest first
    length = np.ones(len(z))
    for _ in range(_STEPS_PER_ROUND):
        direction = _direction(slope, *history)
        rise = np.vecdot(direction, slope)
        live = np.flatnonzero(rise * length > _TOLERANCE)
        if not live.size:
            break
        step = length[live, None] * direction[live]
        trial = z[live] + [metrics[i].step(u) for i, u in zip(live, step, strict=True)]
        new_value, new_gradient = evaluate(trial)
        better = new_value > value[live] + 1e-4 * length[live] * rise[live]
        length[live[~better]] *= np.where(np.isfinite(new_value[~better]), 0.25, 0.1)
        moved, step = live[better], step[better]
        if not moved.size:
            continue
        z[moved], value[moved] = trial[better], new_value[better]
        gradient[moved] = new_gradient[better]
        new_slope = np.array([metrics[i].whiten_gradient(gradient[i]) for i in moved])
        fall = slope[moved] - new_slope
        curved = np.vecdot(step, fall) > 1e-3 * np.vecdot(step, slope[moved])
        kept = moved[curved]
        history[:, 1:, kept] = history[:, :-1, kept]
        history[0, 0, kept], history[1, 0, kept] = step[curved], fall[curved]
        # A step that met no curvature was too short.
        length[moved] = np.where(curved, 1.0, 3 * length[moved])
        slope[moved] = new_slope
    return z, value, gradient


def _direction(slope: np.ndarray, steps: np.ndarray, falls: np.ndarray) -> np.ndarray:
    """Apply the L-BFGS two-loop recursion (Nocedal and Wright, Algorithm 7.4) to every start."""
    overlap = np.vecdot(steps, falls)
    inverse = np.where(overlap > 0, 1 / overlap, 0.0)
    direction, weights = slope.copy(), []
    for step, fall, rho in zip(steps, falls, inverse, strict=True):
        weights.append(rho * np.vecdot(step, direction))
        direction -= weights[-1][:, None] * fall
    direction *= np.where(overlap[0] > 0, overlap[0] / np.vecdot(falls[0], falls[0]), 1.0)[:, None]
    for step, fall, rho in zip(steps[::-1], falls[::-1], inverse[::-1], strict=True):
        direction += (weights.pop() - rho * np.vecdot(fall, direction))[:, None] * step
    return direction
