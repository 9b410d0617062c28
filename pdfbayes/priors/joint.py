"""A joint density for draws of several numbers: marginals, tied by a mixture of normals.

A number that the others predict well is replaced by its residual from a linear regression on
them, so that a thin ridge stays straight. Each residual is mapped through its marginal to a normal
score, and a mixture of normals describes how the scores depend on each other.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import ndtr, ndtri
from scipy import special, stats

from pdfbayes.priors import marginal
from pdfbayes.priors.mixture import Mixture, fit_mixture
from pdfbayes.priors.polygon import Polygon
from pdfbayes.stats.arguments import between


class Joint(dist.Distribution):
    """The distribution of a vector between `low` and `high`; see `fit_joint`."""

    pytree_data_fields = ("regression", "polygons", "mixture", "low", "high", "_support")

    def __init__(
        self, regression: "Regression", polygons: Polygon, mixture: Mixture, low: Any, high: Any
    ) -> None:
        self.regression, self.polygons, self.mixture = regression, polygons, mixture
        self.low, self.high = low, high
        self._support = dist.constraints.independent(between(low, high), 1)
        super().__init__(event_shape=np.shape(low))

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        """Return the normalised log density."""
        return jnp.vectorize(self._log_prob, signature="(n)->()")(jnp.asarray(value, float))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        """Draw scores from the mixture, and turn them into values."""
        scores = self.mixture.distribution().sample(key, sample_shape)
        return jnp.vectorize(self._values, signature="(n)->(n)")(scores)

    def _log_prob(self, x: Any) -> Any:
        def each(polygon: Polygon, x: Any, shift: Any, low: Any, high: Any) -> tuple[Any, Any]:
            # The residual's range depends on the shift, and its density is normalised within it.
            left, right = polygon.tails(jnp.array([low, x, high]) - shift)
            below, above = jnp.maximum(jnp.array([left[1] - left[0], right[1] - right[2]]), 1e-100)
            rising, total = below < above, below + above
            score = jnp.where(rising, 1, -1) * ndtri(jnp.where(rising, below, above) / total)
            return score, polygon.log_density(x - shift) - jnp.log(total)

        shifts = self.regression.predict(x)
        scores, log_marginals = jax.vmap(each)(self.polygons, x, shifts, self.low, self.high)
        log_copula = self.mixture.distribution().log_prob(scores)
        inside = log_copula + jnp.sum(log_marginals - jax.scipy.stats.norm.logpdf(scores))
        return jnp.where(jnp.all((x >= self.low) & (x <= self.high)), inside, -jnp.inf)

    def _values(self, scores: Any) -> Any:
        def fill(x: Any, index: Any) -> tuple[Any, None]:
            polygon, low, high, shift, score = jax.tree.map(
                lambda array: jnp.asarray(array)[index],
                (self.polygons, self.low, self.high, self.regression.predict(x), scores),
            )
            (under, _), (_, over) = polygon.tails(jnp.array([low, high]) - shift)
            total = 1 - under - over
            residual = polygon.quantile(under + total * ndtr(score), over + total * ndtr(-score))
            return x.at[index].set(jnp.clip(shift + residual, low, high)), None

        return jax.lax.scan(fill, jnp.asarray(self.regression.centre), self.regression.order)[0]


class Regression(NamedTuple):
    """Linear predictions of numbers from those before them in `order`; 0 where none is made."""

    order: Any
    centre: Any
    slopes: Any  # (predicted, predictor)

    def predict(self, x: Any) -> Any:
        """Return the prediction of each number from the others in `x`."""
        return (x - self.centre) @ self.slopes.T


def fit_joint(draws: np.ndarray, low: np.ndarray, high: np.ndarray, ess: float) -> Joint:
    """Fit a density to `draws` of shape (draw, number), worth `ess` independent ones."""
    sd = draws.std(axis=0)
    # A number whose draws reach a bound keeps its own axis, along which the bound is sharp.
    at_bound = np.minimum(draws.min(axis=0) - low, high - draws.max(axis=0)) < sd / 2
    regression = _regress(draws, at_bound)
    residuals, predicted = draws - regression.predict(draws), regression.slopes.any(axis=1)
    ends = np.where(predicted, -np.inf, low), np.where(predicted, np.inf, high)
    columns = list(zip(residuals.T, *ends, strict=True))
    shaped = [marginal.flexible(*column, ess) for column in columns]
    # Separate modes and curved ridges are simpler for the mixture if marginals do not warp them.
    plain = [
        own if keep else marginal.normal(*column, ess)
        for own, keep, column in zip(shaped, at_bound, columns, strict=True)
    ]
    fits = [_tie(marginals, residuals, ess) for marginals in (shaped, plain)]
    _, polygons, mixture = max(fits, key=lambda fit: fit[0])
    return Joint(regression, polygons, mixture, low, high)


def _regress(draws: np.ndarray, at_bound: np.ndarray) -> Regression:
    order, centre, sd = np.argsort(~at_bound, kind="stable"), draws.mean(axis=0), draws.std(axis=0)
    correlation, slopes = np.atleast_2d(np.corrcoef(draws.T)), np.zeros((len(sd), len(sd)))
    for place, index in enumerate(order):
        before = order[:place]
        weights = np.linalg.solve(correlation[np.ix_(before, before)], correlation[before, index])
        # A weak correlation is left to the mixture: the noise of its slope would blur narrow modes.
        if not at_bound[index] and weights @ correlation[before, index] > 0.5:
            slopes[index, before] = weights * sd[index] / sd[before]
    return Regression(order, centre, slopes)


def _tie(
    marginals: list[marginal.Marginal], residuals: np.ndarray, ess: float
) -> tuple[float, Polygon, Mixture]:
    """Return the penalised log likelihood, the stacked marginals and the mixture of the scores."""
    merit, scores, least = 0.0, [], 0.1 / len(residuals)
    for (polygon, size), x in zip(marginals, residuals.T, strict=True):
        widths = np.diff(polygon.edges)
        real = widths > 0
        density = np.interp(x, polygon.edges[:-1][real], polygon.left[real] / widths[real])
        score = special.ndtri(np.interp(x, polygon.edges, polygon.below).clip(least, 1 - least))
        merit += ess * np.mean(np.log(density) - stats.norm.logpdf(score)) - marginal.PENALTY * size
        scores.append(score)
    mixture, its_merit = fit_mixture(np.column_stack(scores), ess)
    polygons = Polygon(*map(np.stack, zip(*(m.polygon for m in marginals), strict=True)))
    return merit + its_merit, polygons, mixture
