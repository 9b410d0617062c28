"""The density of `combination_model`, with the same arguments and sites, as `combine` samples it.

Its covariance matrix is kept diagonal or of low rank where it can be, so that the cost grows as the
number of measurements. Means and pulls move in coordinates that do not depend on the scale factors.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float
from numpyro.distributions.transforms import AffineTransform, LowerCholeskyAffine

from pdfbayes.engine.target.coordinates import SampledIn
from pdfbayes.engine.target.functions import sample_all
from pdfbayes.models.combination.errors import Errors
from pdfbayes.models.combination.expectations import Function, Means
from pdfbayes.models.combination.model import Values, asymmetric_biases, coefficients, flat
from pdfbayes.models.combination.sources import ScalePrior
from pdfbayes.types import PyTree


def fast_combination(y: Values, errors: Errors, expectation: Means | Function) -> None:
    """Measurements `y` with any of the errors that `pdfbayes.combine` knows."""
    s, pull_prior = jnp.ones(1), None
    if errors.scale_prior is not None:
        s = jnp.append(s, numpyro.sample("scale", _Scales(errors.scale_prior, errors.log_norm)))
    rho = coefficients(errors)
    if (shifts := errors.shifts) is not None:
        # Where the data fix a shift, its pull narrows as its scale grows; this undoes that.
        width = (1 + shifts.information * s[shifts.pull_scale_index] ** 2) ** -0.5
        pull_prior = SampledIn(dist.Normal().expand(width.shape), AffineTransform(0.0, width))
    bias = asymmetric_biases(errors, s, rho, pull_prior)
    noise = _Noise(errors, s, rho)
    if isinstance(expectation, Means):
        prior = expectation.prior or _flat_means(y - bias, noise, expectation, errors)
        mu = numpyro.sample("mu", prior)
        mean = mu[expectation.quantity] if expectation.shape else mu
    else:
        mean = expectation.formula(expectation.variables | sample_all(expectation.priors))
    numpyro.sample("y", noise.around(mean + bias), obs=y)


class _Scales(dist.Distribution):
    """Independent scale factors, with their prior's normalisation computed beforehand."""

    support = dist.constraints.independent(dist.constraints.positive, 1)
    pytree_data_fields = ("prior", "log_norm")

    def __init__(self, prior: ScalePrior, log_norm: float) -> None:
        self.prior, self.log_norm = prior, log_norm
        super().__init__(event_shape=np.shape(prior.shape))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        power, shape, rate = self.prior
        return (jax.random.gamma(key, shape, self.shape(sample_shape)) / rate) ** (1 / power)

    def log_prob(self, value: Array, intermediates: object = None) -> Array:
        power, shape, rate = self.prior
        raised = jnp.where(power > 0, value, value**-2)
        return jnp.sum((power * shape - 1) * jnp.log(value) - rate * raised, -1) + self.log_norm


class _Noise:
    """The normal errors: independent `variance`s with any correlated `columns`, or a `root`."""

    def __init__(
        self, errors: Errors, s: Float[Array, "factor"], rho: Float[Array, "coefficient"]
    ) -> None:
        sigma = s[errors.scale_index] * errors.sigma if len(s) > 1 else errors.sigma
        rank, self.root = errors.correlated, errors.root
        self.variance = jnp.sum((1 - rho[:, None]) * sigma[: len(rho)] ** 2, axis=0)
        self.columns: PyTree = (
            jnp.sqrt(rho[:rank]) * sigma[:rank].T if errors.form == "low rank" else None
        )
        if errors.form == "dense":
            matrix = jnp.diag(self.variance) + (rho[:rank] * sigma[:rank].T) @ sigma[:rank]
            if len(last := sigma[len(rho) :]):
                matrix += (last[:, :, None] * errors.matrices * last[:, None]).sum(axis=0)
            self.root = jnp.linalg.cholesky(matrix)

    def around(self, centre: Values) -> dist.Distribution:
        """Return the distribution with this mean."""
        if self.root is not None:
            return dist.MultivariateNormal(centre, scale_tril=self.root)
        if self.columns is not None:
            return dist.LowRankMultivariateNormal(centre, self.columns, self.variance)
        return dist.Normal(centre, jnp.sqrt(self.variance))

    def solve(self, matrix: Float[Array, "measurement m"]) -> Float[Array, "measurement m"]:
        """Return the inverse covariance times `matrix`."""
        if self.root is not None:
            return cho_solve((self.root, True), matrix)
        plain = matrix / self.variance[:, None]
        if self.columns is None:
            return plain
        weighted = self.columns / self.variance[:, None]  # Woodbury's identity
        inner = jnp.eye(weighted.shape[1]) + self.columns.T @ weighted
        return plain - weighted @ jnp.linalg.solve(inner, self.columns.T @ plain)


def _flat_means(y: Values, noise: _Noise, means: Means, errors: Errors) -> dist.Distribution:
    """Return the flat prior of `mu`, to be sampled in units of its error from least squares.

    Given the errors it is normal around that value, so in these units it is independent of them.
    """
    if not means.shape:
        weights = noise.solve(jnp.ones((len(y), 1)))[:, 0]
        total = weights.sum()
        return SampledIn(flat(()), AffineTransform(jnp.sum(weights * y) / total, total**-0.5))
    if errors.whitens(count := means.shape[0]):
        design = jax.nn.one_hot(means.quantity, count)
        weighted = noise.solve(design)
        covariance = jnp.linalg.inv(design.T @ weighted)
        whitening = LowerCholeskyAffine(
            covariance @ (y @ weighted), jnp.linalg.cholesky(covariance)
        )
        return SampledIn(flat(means.shape), whitening)
    # Any correlation between them is constant, and the sampler's own metric learns it.
    weights = 1 / (
        noise.variance if errors.form == "diagonal" else jnp.sum(errors.sigma**2, axis=0)
    )
    total, summed = (jax.ops.segment_sum(a, means.quantity, count) for a in (weights, weights * y))
    standard = AffineTransform(summed / total, total**-0.5)
    return SampledIn(flat(means.shape), dist.transforms.IndependentTransform(standard, 1))
