"""Asymmetric errors, which need parameters of their own as they cannot be integrated out."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.special import log_ndtr

from pdfbayes.io.quoted.records import Column
from pdfbayes.models.combination.sources import ErrorSource

Entries = Float[np.ndarray, "entry"]  # one for each asymmetric error of a measurement
Places = Int[np.ndarray, "entry"]
ScaleIndex = Int[np.ndarray, "source measurement"]

_MOST_SKEW = 30.0  # which makes one side 13 times the other


class Skews(NamedTuple):
    """Errors with a skew-normal likelihood: a normal part, plus `reach` × |normal| - `offset`."""

    row: Places
    scale_index: Places
    reach: Entries
    offset: Entries

    @classmethod
    def of(cls, sources: Sequence[ErrorSource], index: ScaleIndex) -> "Skews | None":
        """Collect the asymmetric statistical and unsplit errors."""
        entries = [
            (row, index[number, row], *_skewed(source, row)[1:])
            for number, source in enumerate(sources)
            for row in np.flatnonzero(source.is_asymmetric & source.is_likelihood).tolist()
        ]
        return cls(*map(np.array, zip(*entries, strict=True))) if entries else None


class Shifts(NamedTuple):
    """Errors that shift a measurement by x × `up` for x > 0, and by |x| × `down` for x < 0.

    Each x is a unit normal: √(1 - ρ) of a pull of its own and √ρ of common ones.

    Attributes
    ----------
    rho_index
        The place of its ρ among (*coefficients, 0, 1); with 1, `common` holds it all.
    own, common
        The place of its own pull among (0, *pulls), and its shares of the last, common pulls.
    information, pull_scale_index
        For speed: the data's precision for each pull at a scale of 1, and its scale factor.
    """

    row: Places
    scale_index: Places
    up: Entries
    down: Entries
    rho_index: Places
    own: Places
    common: Float[np.ndarray, "entry common"]
    information: Float[np.ndarray, "pull"]
    pull_scale_index: Int[np.ndarray, "pull"]

    @classmethod
    def of(
        cls, sources: Sequence[ErrorSource], index: ScaleIndex, order: list[int], precision: Column
    ) -> "Shifts | None":
        """Collect the other asymmetric errors.

        `order` lists the sources that have a coefficient, and `precision` is that of each
        measurement's shift, given all the other errors.
        """
        columns, roots = [], []
        for number, source in enumerate(sources):
            if not (rows := shifted_rows(source)).size:
                continue
            rho, root = source.rho, np.ones((len(rows), int(not source.is_independent)))
            place = order.index(number) if number in order else -2
            if source.matrix is not None or rho < 0:
                values, vectors = np.linalg.eigh(source.correlation()[np.ix_(rows, rows)])
                rho, place, root = 1.0, -1, (vectors * np.sqrt(values.clip(0)))[:, values > 1e-10]
            both = np.full(len(rows), place), np.full(len(rows), rho)
            columns.append((rows, index[number, rows], source.up[rows], source.down[rows], *both))
            roots.append(root)
        if not columns:
            return None
        row, scales, up, down, places, rhos = map(np.concatenate, zip(*columns, strict=True))
        common, has_own = block_diag(*roots), rhos < 1
        # The mean takes up most of a common shift, so only the others are held by the data.
        information = (1 - rhos) * ((up - down) / 2) ** 2 * precision[row]
        of_pulls = (np.pad(each[has_own], (0, common.shape[1])) for each in (information, scales))
        return cls(row, scales, up, down, places, np.cumsum(has_own) * has_own, common, *of_pulls)


def shifted_rows(source: ErrorSource) -> Places:
    """Return the measurements on which a source acts through `Shifts`."""
    rows = source.is_asymmetric & (not source.is_likelihood)
    return np.flatnonzero(rows if source.is_independent else rows.any() & (source.size != 0))


def normal_part(source: ErrorSource) -> ErrorSource:
    """Return what is left of a source beside its `Skews` and `Shifts`."""
    size = source.size
    size[shifted_rows(source)] = 0
    for row in np.flatnonzero(source.is_asymmetric & source.is_likelihood).tolist():
        size[row] = _skewed(source, row)[0]
    return replace(source, up=size, down=-size)


def _skewed(source: ErrorSource, row: int) -> tuple[float, float, float]:
    sides = (source.up[row], source.down[row], 0.0)
    return skew_normal(max(sides), -min(sides))


@functools.lru_cache(10_000)
def skew_normal(plus: float, minus: float) -> tuple[float, float, float]:
    """Return the normal width, reach and offset with which ln L peaks at 0 and falls by 1/2."""

    def landmarks(alpha: float) -> np.ndarray:
        def log_f(x: float) -> float:
            return log_ndtr(alpha * x) - x**2 / 2

        def slope(x: float) -> float:
            return alpha * np.exp(-((alpha * x) ** 2) / 2 - log_ndtr(alpha * x)) / 2.5066282746 - x

        peak = brentq(slope, -1, 1)
        ends = [brentq(lambda x: log_f(x) - log_f(peak) + 0.5, peak, peak + s) for s in (2, -2)]
        return np.array([peak, ends[0] - peak, peak - ends[1]])

    def mismatch(alpha: float) -> float:
        _, long, short = landmarks(alpha)
        return long * min(plus, minus) - short * max(plus, minus)

    alpha = 0.0 if mismatch(1e-4) >= 0 else _MOST_SKEW
    if alpha and mismatch(alpha) > 0:
        alpha = brentq(mismatch, 1e-4, alpha)
    peak, long, _ = landmarks(alpha)
    unit = np.sign(plus - minus) * max(plus, minus) / long
    return abs(unit) / np.hypot(1, alpha), unit * alpha / np.hypot(1, alpha), unit * peak
