"""Rank-normalised R-hat and effective sample sizes (Vehtari et al., arXiv:1903.08008).

These are ArviZ's definitions, and are tested against it. They are computed here for many
quantities at once, since a fit checks hundreds of them while it runs, and on ranks or standardised
draws, since ArviZ takes a quantity of size 1e-26 for a constant.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped
from scipy import fft, special

Halves = Shaped[np.ndarray, "quantity half_chain draw"]
Each = Float[np.ndarray, "*quantity"]

_CHUNK_SIZE = 64_000  # numbers handled at a time, to stay in the processor's cache


class Diagnostics(NamedTuple):
    """One entry per quantity; NaN for one that is constant or not finite."""

    r_hat: Each
    ess_bulk: Each
    ess_tail: Each
    ess_mean: Each


def diagnose(
    draws: Shaped[np.ndarray, "chain draw *quantity"], *, of_mean: bool = True
) -> Diagnostics:
    """Diagnose each quantity's draws; `of_mean` adds the mean's ESS."""
    chains, n, *shape = draws.shape
    columns = draws.reshape(chains, n, -1)
    results = np.full((4, columns.shape[-1]), np.nan)
    lowest, highest = columns.min(axis=(0, 1)), columns.max(axis=(0, 1))
    varying = np.flatnonzero((lowest < highest) & np.isfinite(lowest) & np.isfinite(highest))
    total = 2 * chains * (n // 2)
    # The normal score of every whole or half rank, with Blom's offset.
    scores = special.ndtri((np.arange(2 * total - 1) / 2 + 5 / 8) / (total + 1 / 4))
    step = max(1, _CHUNK_SIZE // total)
    for start in range(0, len(varying), step):
        chunk = varying[start : start + step]
        values = np.moveaxis(columns[..., chunk], -1, 0).astype(float)
        halves = np.concatenate([values[..., : n // 2], values[..., -(n // 2) :]], axis=1)
        results[:, chunk] = _diagnose_halves(np.ascontiguousarray(halves), scores, of_mean)
    return Diagnostics(*results.reshape(4, *shape))


@np.errstate(divide="ignore", invalid="ignore")
def _diagnose_halves(halves: Halves, scores: np.ndarray, of_mean: bool) -> list[Each]:
    count, total = len(halves), halves[0].size
    starts, middle = np.arange(0, halves.size, total)[:, None], total // 2
    order = np.argsort(halves.reshape(count, total), axis=1) + starts
    ordered = halves.take(order)
    bulk = _normal_scores(ordered, order, scores).reshape(halves.shape)
    median = ordered[:, middle - 1 : middle + 1].mean(axis=1)[:, None, None]
    # Outwards from the median the distances are two rising runs, which a stable sort just merges.
    order = np.hstack([order[:, middle - 1 :: -1], order[:, middle:]])
    distances = abs(halves.take(order) - median[:, 0])
    merged = np.argsort(distances, axis=1, kind="stable") + starts
    folded = _normal_scores(distances.take(merged), order.take(merged), scores)
    low, high = (ordered[:, int(p * (total - 1)), None, None] for p in (0.05, 0.95))
    span = (ordered[:, -1] - ordered[:, 0])[:, None, None]
    return [
        np.fmax(_r_hat(bulk), _r_hat(folded.reshape(halves.shape))),
        _ess(bulk),
        np.minimum(_ess(halves <= low), _ess(halves <= high)),
        _ess((halves - median) / span) if of_mean else np.full(len(halves), np.nan),
    ]


def _normal_scores(ordered: np.ndarray, order: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the scores of sorted rows' ranks, with ties averaged, at the flat places `order`."""
    is_first = np.ones(ordered.shape, dtype=bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_first[:, 1:])
    firsts = np.flatnonzero(is_first)
    ranks = np.tile(np.arange(0, 2 * ordered.shape[1], 2), len(ordered)).take(firsts)
    by_run = scores.take(ranks + np.diff(firsts, append=ordered.size) - 1)
    result = np.empty(ordered.size)
    result[order.ravel()] = by_run.take(np.cumsum(is_first, dtype=np.int32) - 1)
    return result


def _r_hat(halves: Halves) -> Each:
    n = halves.shape[-1]
    within = halves.var(axis=-1, ddof=1).mean(axis=-1)
    return np.sqrt((n - 1) / n + halves.mean(axis=-1).var(axis=-1, ddof=1) / within)


def _ess(halves: Halves) -> Each:
    _, chains, n = halves.shape
    # Single precision is ample for autocorrelations of standardised draws, and twice as fast.
    means, length = halves.mean(axis=-1), fft.next_fast_len(2 * n, real=True)
    centred = np.zeros((*halves.shape[:2], length), np.float32)
    np.subtract(halves, means[..., None], out=centred[..., :n], casting="same_kind")
    parts = fft.rfft(centred).view(np.float32)
    squares = np.einsum("qcf,qcf->qf", parts, parts)
    total = chains * n
    covariance = fft.irfft(squares[:, ::2] + squares[:, 1::2], length)[:, :n] / np.float64(total)
    variance = covariance[:, :1] + means.var(axis=-1, ddof=1)[:, None]
    rho = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / variance
    rho[:, 0] = 1

    # Geyer's initial monotone sequence over pairs of lags, plus the even lag that follows it.
    count = (n - 1) // 2
    pairs = rho[:, : 2 * count : 2] + rho[:, 1 : 2 * count : 2]
    positive = np.logical_and.accumulate(pairs > 0, axis=1)
    positive[:, -1] = False
    following = rho[np.arange(len(rho)), 2 * positive.sum(axis=1)].clip(0)
    tau = 2 * np.sum(np.minimum.accumulate(pairs, axis=1), axis=1, where=positive) - 1 + following
    return np.where(variance[:, 0] > 0, total / np.maximum(tau, 1 / np.log10(total)), total)
