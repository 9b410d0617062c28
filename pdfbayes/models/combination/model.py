"""The NumPyro programs of a combination."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.distributions.transforms import AffineTransform, LowerCholeskyAffine

from pdfbayes.engine.target.coordinates import SampledIn
from pdfbayes.engine.target.functions import Formula, sample_all
from pdfbayes.models.combination.errors import Errors, Noise


class Means(NamedTuple):
    """Each measurement's expectation is one of the quantities `mu`.

    `design` has shape (measurement, quantity), with a 1 in each row. Without a `prior` it is flat.
    """

    design: Any
    prior: dist.Distribution | None = None

    def sample(self, y: jax.Array, noise: Noise) -> jax.Array:
        """Sample `mu`, a number if there is one quantity, and return the expectations."""
        count = self.design.shape[1]
        if self.prior is not None:
            prior = self.prior.expand((count,)) if count > 1 else self.prior
            return self.design @ jnp.atleast_1d(numpyro.sample("mu", prior))
        # Given the errors, mu is normal around the least-squares value. Measured from there, in
        # units of its error, it is independent of them all.
        weighted = noise.solve(self.design)
        if count == 1:
            total = weighted.sum()
            flat = dist.ImproperUniform(dist.constraints.real, (), ())
            standard = AffineTransform(jnp.sum(weighted[:, 0] * y) / total, total**-0.5)
            return jnp.full(len(y), numpyro.sample("mu", SampledIn(flat, standard)))
        covariance = jnp.linalg.inv(self.design.T @ weighted)
        flat = dist.ImproperUniform(dist.constraints.real_vector, (), (count,))
        whitening = LowerCholeskyAffine(
            covariance @ (y @ weighted), jnp.linalg.cholesky(covariance)
        )
        return self.design @ numpyro.sample("mu", SampledIn(flat, whitening))


class Function(NamedTuple):
    """The expectations are a `formula` of parameters with `priors`, and of known `variables`."""

    formula: Formula
    priors: dict[str, dist.Distribution]
    variables: dict[str, Any]

    def sample(self, y: jax.Array, noise: Noise) -> jax.Array:
        """Sample the parameters, and return the expectations."""
        return jnp.broadcast_to(self.formula(self.variables | sample_all(self.priors)), y.shape)


def combination_model(y: jax.Array, errors: Errors, expectation: Means | Function) -> None:
    """Measurements `y` with any of the errors that `pdfbayes.combine` knows."""
    noise, shift = errors.sample()
    # An error of +a -b says that the truth is up to a above the measurement, or b below it.
    numpyro.sample("y", noise.around(expectation.sample(y + shift, noise) - shift), obs=y)


def average_model(
    y: Any, stat: Any, sys: Any = 0.0, error_on_error: float = 0.0, prior: Any = None
) -> None:
    """Independent measurements `y` of one quantity `mu`, whose prior is flat unless it is given.

    Each systematic error is scaled by an unknown factor of mean 1 and sd `error_on_error`.
    """
    if error_on_error > 0:
        shape = error_on_error**-2
        sys = sys * numpyro.sample("scale", dist.Gamma(shape, shape).expand(jnp.shape(y)))
    noise = Noise(variance=jnp.broadcast_to(stat**2 + sys**2, jnp.shape(y)))
    numpyro.sample("y", noise.around(Means(jnp.ones((len(y), 1)), prior).sample(y, noise)), obs=y)
