"""How far observations lie from a NumPyro distribution, number by number."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import kl_div

_BINOMIALS = (dist.BinomialProbs, dist.BinomialLogits, dist.BernoulliProbs, dist.BernoulliLogits)
_MULTINOMIALS = (dist.MultinomialProbs, dist.MultinomialLogits)
_CORRELATED = (dist.MultivariateNormal, dist.LowRankMultivariateNormal)
COUNTS = (dist.Poisson, *_BINOMIALS, *_MULTINOMIALS)


def moments(distribution: Any, shape: tuple[int, ...]) -> tuple[jax.Array, jax.Array]:
    """Return the mean and standard deviation of each number; NaN where there is none."""

    def moment(name: str) -> jax.Array:
        try:
            return jnp.broadcast_to(getattr(distribution, name), shape).astype(float)
        except (NotImplementedError, AttributeError):
            return jnp.full(shape, jnp.nan)

    return moment("mean"), jnp.sqrt(moment("variance"))


def _precision(distribution: Any) -> jax.Array | None:
    """Return the inverse covariance of a multivariate distribution that has one."""
    if not isinstance(distribution, dist.LowRankMultivariateNormal):
        return getattr(distribution, "precision_matrix", None)
    # Woodbury's identity, as NumPyro's own swaps the arguments of its triangular solve.
    columns, variance = distribution.cov_factor, distribution.cov_diag[..., None]
    weighted = columns / variance
    inner = jnp.eye(columns.shape[-1]) + columns.mT @ weighted
    return jnp.eye(columns.shape[-2]) / variance - weighted @ jnp.linalg.solve(inner, weighted.mT)


def chi2(distribution: Any, value: jax.Array) -> jax.Array:
    """Return terms that add up to Pearson's χ², with the covariance of a multivariate normal."""
    mean, sd = moments(distribution, value.shape)
    residual = value - mean
    if (precision := _precision(distribution)) is not None:
        return residual * jnp.einsum("...ij,...j->...i", precision, residual)
    variance = mean if isinstance(distribution, _MULTINOMIALS) else sd**2
    return jnp.where(
        residual == 0, 0.0, residual**2 / jnp.where(variance < jnp.inf, variance, jnp.nan)
    )


def deviance(distribution: Any, value: jax.Array) -> jax.Array:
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


def pull(distribution: Any, value: jax.Array) -> jax.Array:
    """Return (value - mean) / sd, or for counts the signed root of the deviance."""
    mean, sd = moments(distribution, value.shape)
    if isinstance(distribution, COUNTS):
        return jnp.sign(value - mean) * jnp.sqrt(deviance(distribution, value).clip(0))
    return (value - mean) / sd


def pointwise_log_likelihood(distribution: Any, value: jax.Array) -> jax.Array:
    """Return the log density of each observation; in a multivariate normal, given the others."""
    if not isinstance(distribution, _CORRELATED):
        return distribution.log_prob(value)
    precision = jnp.asarray(_precision(distribution))
    slope = jnp.einsum("...ij,...j->...i", precision, value - distribution.mean)
    own = jnp.diagonal(precision, axis1=-2, axis2=-1)
    return (jnp.log(own / (2 * jnp.pi)) - slope**2 / own) / 2
