"""The density of several numbers: their marginals, tied by a mixture of normals as the copula.

A number that the others predict well is replaced by its residual from a linear regression on
them, so that a thin ridge stays straight. Each residual is mapped through its marginal to a normal
score, and the mixture describes how the scores depend on each other.
"""

from typing import NamedTuple, TypeAlias

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from pdfbayes.stats.density.marginal import PENALTY, Marginal, fit_marginal, normal
from pdfbayes.stats.density.mixture import Mixture, fit_mixture

Draws = Float[np.ndarray, "draw number"]
Bounds = Float[np.ndarray, "number"]

Numbers: TypeAlias = np.ndarray | jax.Array  # with shape (..., number)


class Regression(NamedTuple):
    """Linear predictions of numbers from those before them in `order`; 0 where none is made."""

    order: Int[np.ndarray, "number"]
    centre: Float[np.ndarray, "number"]
    slopes: Float[np.ndarray, "predicted predictor"]

    def predict(self, x: Numbers) -> Numbers:
        """Return the prediction of each number from the others in `x`."""
        return (x - self.centre) @ self.slopes.T


class JointDensity(NamedTuple):
    """A fitted density; `marginals` are those of the residuals, and `merit` ranks such fits."""

    regression: Regression
    marginals: list[Marginal]
    mixture: Mixture
    merit: float


def is_degenerate(draws: Draws) -> bool:
    """Say whether some number is constant or a linear function of the others, up to rounding."""
    sd, rounding = draws.std(axis=0), 1e-13 * abs(draws).max(axis=0)
    if np.any(sd <= rounding):
        return True
    least = np.linalg.eigvalsh(np.atleast_2d(np.corrcoef(draws.T)))[0]
    return bool(least < 1e-13 + np.max(rounding / sd) ** 2)


def fit_joint(draws: Draws, low: Bounds, high: Bounds, ess: float) -> JointDensity:
    """Fit `draws`, listed chain after chain and worth `ess` independent ones, within the bounds."""
    at_bound = np.minimum(draws.min(axis=0) - low, high - draws.max(axis=0)) < draws.std(axis=0) / 2
    regression = _regress(draws, at_bound, ess)
    residuals, predicted = draws - regression.predict(draws), regression.slopes.any(axis=1)
    ends = np.where(predicted, -np.inf, low), np.where(predicted, np.inf, high)
    columns = list(zip(residuals.T, *ends, strict=True))
    shaped = [fit_marginal(*column, ess) for column in columns]
    # Separate modes and curved ridges are simpler for the mixture if marginals do not warp them.
    kept = [own.size <= 2 or keep for own, keep in zip(shaped, at_bound & ~predicted, strict=True)]
    plain = [own if k else normal(*c) for own, k, c in zip(shaped, kept, columns, strict=True)]
    fits = []
    for marginals in [shaped] if all(kept) else [shaped, plain]:
        pairs = list(zip(marginals, residuals.T, strict=True))
        mixture, merit = fit_mixture(np.column_stack([m.scores(x) for m, x in pairs]), ess)
        merit += sum(ess * m.log_density(x).mean() - PENALTY * m.size for m, x in pairs)
        fits.append(JointDensity(regression, marginals, mixture, merit))
    return max(fits, key=lambda fit: fit.merit)


def _regress(draws: Draws, at_bound: Bool[np.ndarray, "number"], ess: float) -> Regression:
    order, centre, sd = np.argsort(~at_bound, kind="stable"), draws.mean(axis=0), draws.std(axis=0)
    correlation, slopes = np.atleast_2d(np.corrcoef(draws.T)), np.zeros((len(sd), len(sd)))
    for place, index in enumerate(order):
        before = order[:place]
        weights = np.linalg.solve(correlation[np.ix_(before, before)], correlation[before, index])
        # A weak correlation is left to the mixture, as the noise of its slope would blur narrow
        # modes; but not next to a bound, where the scores diverge. A number that reaches a bound
        # keeps its own axis, along which the bound is sharp, unless it lies on a thin ridge.
        least = min(10 * place / ess, 0.5) if at_bound.any() else 0.5
        if weights @ correlation[before, index] > (0.98 if at_bound[index] else least):
            slopes[index, before] = weights * sd[index] / sd[before]
    return Regression(order, centre, slopes)
