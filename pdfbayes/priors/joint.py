"""A fitted joint density as a distribution, which JAX can differentiate and draw from."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import ndtr, ndtri

from pdfbayes.priors.arguments import Floats, Scalar, Vector
from pdfbayes.priors.polygon import Polygon
from pdfbayes.priors.supports import between
from pdfbayes.stats.density.joint import JointDensity, Regression
from pdfbayes.stats.density.mixture import Mixture


class Joint(dist.Distribution):
    """The distribution of a vector between `low` and `high`; see `JointDensity` for its parts."""

    pytree_data_fields = ("regression", "polygons", "mixture", "low", "high", "_support")

    def __init__(
        self,
        regression: Regression,
        polygons: Polygon,
        mixture: dist.Distribution,
        low: Vector,
        high: Vector,
    ) -> None:
        self.regression, self.polygons, self.mixture = regression, polygons, mixture
        self.low, self.high = low, high
        self._support = dist.constraints.independent(between(low, high), 1)
        super().__init__(event_shape=np.shape(low))

    @classmethod
    def of(cls, density: JointDensity, low: Vector, high: Vector) -> "Joint":
        """Return the distribution with a `density` that was fitted within these bounds."""
        # Repeats of the first node, where no search ends, give the marginals one length.
        most = max(len(marginal.nodes) for marginal in density.marginals)
        padded = [
            np.pad(m[:2], [(0, 0), (most - len(m.nodes), 0)], "edge") for m in density.marginals
        ]
        polygons = [Polygon.through(x, f[:-1], f[1:]) for x, f in padded]
        # One draw's worth of probability goes to a component that is wider across any thin ridge.
        sums = density.mixture.sums
        overall = sums.sum(axis=0) / density.mixture.counts.sum()
        blend = min(1.0, 10 * np.linalg.eigvalsh(overall)[0])
        wider = Mixture(np.vstack([sums, [(1 - blend) * overall + blend * np.eye(len(overall))]]))
        mixture = dist.MixtureSameFamily(
            dist.CategoricalProbs(wider.counts / wider.counts.sum()),
            dist.MultivariateNormal(wider.roots[:, 1:, 0], scale_tril=wider.roots[:, 1:, 1:]),
        )
        stacked = Polygon(*map(np.stack, zip(*polygons, strict=True)))
        return cls(density.regression, stacked, mixture, low, high)

    def log_prob(self, value: Floats, intermediates: object = None) -> Floats:
        """Return the normalised log density."""
        return jnp.vectorize(self._log_prob, signature="(n)->()")(jnp.asarray(value, float))

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> Floats:
        """Draw scores from the mixture, and turn them into values."""
        scores = self.mixture.sample(key, sample_shape)
        return jnp.vectorize(self._values, signature="(n)->(n)")(scores)

    def _log_prob(self, x: Vector) -> Scalar:
        def each(polygon: Polygon, x: Scalar, shift: Scalar, ends: Vector) -> tuple[Scalar, Scalar]:
            # The residual's range depends on the shift, and its density is normalised within it.
            left, right = polygon.tails(jnp.array([ends[0], x, ends[1]]) - shift)
            below, above = jnp.maximum(jnp.array([left[1] - left[0], right[1] - right[2]]), 1e-100)
            rising, total = below < above, below + above
            score = jnp.where(rising, 1, -1) * ndtri(jnp.where(rising, below, above) / total)
            return score, polygon.log_density(x - shift) - jnp.log(total)

        shifts, ends = self.regression.predict(x), jnp.stack([self.low, self.high], axis=1)
        scores, log_marginals = jax.vmap(each)(self.polygons, x, shifts, ends)
        log_copula = self.mixture.log_prob(scores)
        inside = log_copula + jnp.sum(log_marginals - jax.scipy.stats.norm.logpdf(scores))
        return jnp.where(jnp.all((x >= self.low) & (x <= self.high)), inside, -jnp.inf)

    def _values(self, scores: Vector) -> Vector:
        def fill(x: jax.Array, index: np.ndarray) -> tuple[jax.Array, None]:
            polygon, low, high, shift, score = jax.tree.map(
                lambda array: jnp.asarray(array)[index],
                (self.polygons, self.low, self.high, self.regression.predict(x), scores),
            )
            (under, _), (_, over) = polygon.tails(jnp.array([low, high]) - shift)
            total = 1 - under - over
            residual = polygon.quantile(under + total * ndtr(score), over + total * ndtr(-score))
            return x.at[index].set(jnp.clip(shift + residual, low, high)), None

        return jax.lax.scan(fill, jnp.asarray(self.regression.centre), self.regression.order)[0]
