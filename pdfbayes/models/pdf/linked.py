"""Systematics whose correlation between data sets is uncertain."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.linalg import cho_solve, solve_triangular

from pdfbayes.engine.target.coordinates import Coordinates, SampledIn
from pdfbayes.models.pdf.sources import Sources


class Linked(NamedTuple):
    """Causes with one bias in each data set; those are normal, with correlation ρ and sd s.

    Attributes
    ----------
    member
        Shape (piece, cause): 1 where a piece belongs to a cause.
    beta
        Shape (2, cause): the parameters of each ρ's Beta prior.
    error_on_error
        Shape (cause,), or None if s is 1 for all.
    carry
        Shape (piece, amplitude): what a bias of 1 adds to the theory.
    """

    member: Any
    beta: Any
    error_on_error: Any | None
    carry: Any

    @classmethod
    def prepare(cls, sources: Sources, carry: np.ndarray) -> "Linked":
        """Set up for the pieces among `sources`."""
        member = np.eye(len(sources.correlations))[sources.group[sources.linked]]
        mean, sd = np.array([(prior.mean, prior.sd) for prior in sources.correlations.values()]).T
        beta = np.array([mean, 1 - mean]) * (mean * (1 - mean) / sd**2 - 1)
        widths = (sources.error_on_error[sources.linked, None] * member).max(axis=0)
        return cls(member, beta, np.maximum(widths, 1e-3) if widths.any() else None, carry)

    def sample(self, misfit: jax.Array) -> jax.Array:
        """Sample ρ, s and the biases, and return their shift; `misfit` is data - theory."""
        rho = self.member @ numpyro.sample("correlation", dist.Beta(*self.beta).to_event(1))
        covariance = self.member @ self.member.T * rho + jnp.diag(1 - rho + 1e-12)
        if self.error_on_error is not None:
            shape = self.error_on_error**-2
            scale = numpyro.sample("linked_scale", dist.Gamma(shape, shape).to_event(1))
            covariance *= (self.member @ scale) ** 2
        root = jnp.linalg.cholesky(covariance)

        # The biases are sampled relative to their posterior given ρ, s and the theory, which
        # leaves no funnel as ρ → 1 or s → 0, however much or little the data say.
        seen = root.T @ self.carry
        factor = jnp.linalg.cholesky(seen @ seen.T + np.eye(len(root)))
        centre = cho_solve((factor, True), seen @ misfit)
        coordinates = Coordinates(
            lambda z: root @ (centre + solve_triangular(factor.T, z)),
            lambda b: factor.T @ (solve_triangular(root, b, lower=True) - centre),
            lambda z: jnp.log(jnp.diag(root) / jnp.diag(factor)).sum(),
        )
        prior = dist.MultivariateNormal(scale_tril=root)
        return numpyro.sample("linked_bias", SampledIn(prior, coordinates)) @ self.carry
