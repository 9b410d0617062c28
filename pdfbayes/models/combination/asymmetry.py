"""Asymmetric errors, which need parameters of their own as they cannot be integrated out."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import ndtr, ndtri
from numpyro.distributions.transforms import AffineTransform
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.special import log_ndtr

from pdfbayes.engine.target.coordinates import SampledIn
from pdfbayes.models.combination.sources import Source, UncertainCorrelation

_MOST_SKEW = 30.0  # which makes one side 13 times the other


class Skews(NamedTuple):
    """Errors whose likelihood is a skew normal: a normal part, plus `reach` × |normal| - `offset`.

    Each array has an entry for every such error: its measurement, its scale factor, and so on.
    """

    row: Any
    which: Any
    reach: Any
    offset: Any

    def shift(self, scale: jax.Array, count: int) -> jax.Array:
        """Sample the one-sided parts, and return what they add to each measurement."""
        # A half-normal of the same rank as a normal one, which is far easier to sample
        normal = numpyro.sample("skew", dist.Normal().expand(self.row.shape).to_event(1))
        size = -ndtri(ndtr(-normal) / 2)
        shifts = scale[self.which] * (self.reach * size - self.offset)
        return jax.ops.segment_sum(shifts, self.row, count)


@functools.cache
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


class Morphs(NamedTuple):
    """Errors that shift a measurement by x × `up` for x > 0, and by |x| × `down` for x < 0.

    Each x is a unit normal: √(1 - ρ) of a parameter of its own and √ρ of common ones.

    Attributes
    ----------
    row, which, up, down
        Shape (entry,): the measurement, its scale factor, and its shifts.
    rho, rho_which
        Shape (entry,): ρ, and the place among (ρ, *uncertain ones) of the one that applies.
    own, common
        Shapes (entry,) and (entry, common): the place among (0, *parameters), and a matrix root.
    information, scale_of
        Shape (parameter,): the data's precision for it at scale 1, and its scale factor.
    """

    row: Any
    which: Any
    up: Any
    down: Any
    rho: Any
    rho_which: Any
    own: Any
    common: Any
    information: Any
    scale_of: Any

    @classmethod
    def of(
        cls, entries: Sequence[tuple[Source, np.ndarray, np.ndarray, int]], precision: np.ndarray
    ) -> "Morphs":
        """Set up for (source, its rows, their scale factors, the place of its uncertain ρ).

        `precision` is that of each measurement's shift, given all the other errors.
        """
        columns, roots = [], []
        for source, rows, which, rho_which in entries:
            rho, count = source.typical_correlation, len(rows)
            root = np.ones((count, int(not source.is_independent)))
            uncertain = isinstance(source.correlation, UncertainCorrelation)
            if not uncertain and (np.ndim(rho) or rho < 0):
                matrix = np.array(np.broadcast_to(rho, (len(source.up),) * 2)[np.ix_(rows, rows)])
                np.fill_diagonal(matrix, 1)
                values, vectors = np.linalg.eigh(matrix)
                rho, root = 1.0, (vectors * np.sqrt(values.clip(0)))[:, values > 1e-10]
            both = np.full(count, rho), np.full(count, rho_which)
            columns.append((rows, which, source.up[rows], source.down[rows], *both))
            roots.append(root)
        row, which, up, down, rhos, rho_places = map(np.concatenate, zip(*columns, strict=True))
        common, has_own = block_diag(*roots), rhos < 1
        # The mean takes up most of a common shift, so only the others are held by the data.
        information = (1 - rhos) * ((up - down) / 2) ** 2 * precision[row]
        information = np.append(information[has_own], np.zeros(common.shape[1]))
        scale_of = np.append(which[has_own], np.zeros(common.shape[1], int))
        own = np.cumsum(has_own) * has_own
        return cls(row, which, up, down, rhos, rho_places, own, common, information, scale_of)

    def shift(self, scale: jax.Array, uncertain: jax.Array | None, count: int) -> jax.Array:
        """Sample the parameters, and return what they add to each measurement."""
        # Where the data fix a shift, its parameter narrows as its scale grows; this undoes that.
        width = (1 + self.information * scale[self.scale_of] ** 2) ** -0.5
        prior = dist.Normal().expand(width.shape)
        pulls = numpyro.sample("pull", SampledIn(prior, AffineTransform(0.0, width)))
        rho = self.rho
        if uncertain is not None:
            rho = jnp.where(self.rho_which > 0, uncertain[self.rho_which - 1], rho)
        x = jnp.sqrt(1 - rho) * jnp.append(0.0, pulls)[self.own]
        x += jnp.sqrt(rho) * (self.common @ pulls[len(pulls) - self.common.shape[1] :])
        shifts = scale[self.which] * jnp.where(x > 0, self.up, -self.down) * x
        return jax.ops.segment_sum(shifts, self.row, count)
