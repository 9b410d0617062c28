"""How far observations lie from a NumPyro distribution, number by number."""

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import kl_div

_BINOMIALS = (dist.BinomialProbs, dist.BinomialLogits, dist.BernoulliProbs, dist.BernoulliLogits)
_MULTINOMIALS = (dist.MultinomialProbs, dist.MultinomialLogits)
_CORRELATED = (dist.MultivariateNormal, dist.LowRankMultivariateNormal)
COUNTS = (dist.Poisson, *_BINOMIALS, *_MULTINOMIALS)


def moments(distribution: dist.Distribution, shape: tuple[int, ...]) -> tuple[jax.Array, jax.Array]:
    """Return the mean and standard deviation of each number; NaN where there is none."""

    def moment(name: str) -> jax.Array:
        try:
            return jnp.broadcast_to(getattr(distribution, name), shape).astype(float)
        except (NotImplementedError, AttributeError):
            return jnp.full(shape, jnp.nan)

    return moment("mean"), jnp.sqrt(moment("variance"))


def _weigh(distribution: dist.Distribution, residual: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return a multivariate distribution's inverse covariance times `residual`, and its diagonal.

    The inverse is never written out for a normal one, unless the diagonal needs it.
    """
    if isinstance(distribution, dist.LowRankMultivariateNormal):  # Woodbury's identity
        columns, variance = distribution.cov_factor, distribution.cov_diag
        weighted = columns / variance[..., None]
        inner = jnp.eye(columns.shape[-1]) + columns.mT @ weighted
        solved = jnp.linalg.solve(inner, weighted.mT).mT
        slope = residual / variance - jnp.matvec(weighted, jnp.vecmat(residual, solved))
        return slope, 1 / variance - jnp.vecdot(weighted, solved)
    precision = distribution.precision_matrix
    own = jnp.diagonal(precision, axis1=-2, axis2=-1)
    if isinstance(distribution, dist.MultivariateNormal) and residual.ndim == 1:
        return jax.scipy.linalg.cho_solve((distribution.scale_tril, True), residual), own
    return jnp.matvec(precision, residual), own


def chi2(distribution: dist.Distribution, value: jax.Array) -> jax.Array:
    """Return terms that add up to Pearson's χ², with the covariance of a multivariate normal."""
    mean, sd = moments(distribution, value.shape)
    residual = value - mean
    if hasattr(type(distribution), "precision_matrix"):
        return residual * _weigh(distribution, residual)[0]
    variance = mean if isinstance(distribution, _MULTINOMIALS) else sd**2
    variance = jnp.where(variance < jnp.inf, variance, jnp.nan)
    return jnp.where(residual == 0, 0.0, residual**2 / variance)


def deviance(distribution: dist.Distribution, value: jax.Array) -> jax.Array:
    """Return terms that add up to -2 ln(likelihood / that of a model that fits exactly).

    For distributions other than counts and normal ones they are -2 ln(likelihood).
    """
    if isinstance(distribution, (dist.Normal, *_CORRELATED)):
        return chi2(distribution, value)
    if not isinstance(distribution, COUNTS):
        terms = -2 * distribution.log_prob(value)
        each = jnp.reshape(terms, terms.shape + (1,) * distribution.event_dim)
        return jnp.broadcast_to(each * terms.size / value.size, value.shape)
    mean, value = moments(distribution, value.shape)[0], value.astype(float)
    terms = kl_div(value, mean)
    if isinstance(distribution, _BINOMIALS):
        total = getattr(distribution, "total_count", 1)
        terms += kl_div(total - value, total - mean)
    return 2 * terms


def pull(distribution: dist.Distribution, value: jax.Array) -> jax.Array:
    """Return (value - mean) / sd, or for counts the signed root of the deviance."""
    mean, sd = moments(distribution, value.shape)
    if isinstance(distribution, COUNTS):
        return jnp.sign(value - mean) * jnp.sqrt(deviance(distribution, value).clip(0))
    return (value - mean) / sd


def pointwise_log_likelihood(distribution: dist.Distribution, value: jax.Array) -> jax.Array:
    """Return the log density of each observation; in a multivariate normal, given the others."""
    if not isinstance(distribution, _CORRELATED):
        return distribution.log_prob(value)
    slope, own = _weigh(distribution, value - distribution.mean)
    return (jnp.log(own / (2 * jnp.pi)) - slope**2 / own) / 2
