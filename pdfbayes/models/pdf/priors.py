"""The priors of a form's parameters, of the residual and of α_s."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pdfbayes.engine.target.coordinates import Coordinates, SampledIn


class Prior(NamedTuple):
    """A normal prior, or a log-normal one for a parameter that must stay `above` some value."""

    mean: float
    sd: float
    above: float = -np.inf

    @property
    def normal(self) -> tuple[float, float]:
        """The mean and standard deviation of the quantity that is normal."""
        if self.above == -np.inf:
            return self.mean, self.sd
        variance = np.log1p((self.sd / (self.mean - self.above)) ** 2)
        return np.log(self.mean - self.above) - variance / 2, np.sqrt(variance)


class FormPrior(NamedTuple):
    """Independent priors, under which a parameter p, or else ln(p - `bound`), is normal."""

    centre: Any
    width: Any
    bounded: Any
    bound: Any

    @classmethod
    def of(cls, priors: list[Prior]) -> "FormPrior":
        """Gather the priors of all parameters."""
        centre, width = np.array([prior.normal for prior in priors]).T
        above = np.array([prior.above for prior in priors])
        return cls(centre, width, np.isfinite(above), np.where(np.isfinite(above), above, 0.0))

    def values(self, normal: Any) -> Any:
        """Return the parameters, given the quantities that are normal; in NumPy or JAX."""
        xp = normal.__array_namespace__()
        return xp.where(self.bounded, self.bound + xp.exp(normal * self.bounded), normal)

    def normal(self, values: Any) -> Any:
        """Undo `values`."""
        xp = values.__array_namespace__()
        return xp.where(
            self.bounded, xp.log(xp.where(self.bounded, values - self.bound, 1)), values
        )

    def distribution(self, shear: Coordinates | None) -> dist.Distribution:
        """Return the joint prior, sampled in the normal quantities or in a `shear` of them."""
        bounds = Coordinates(self.values, self.normal, lambda z: jnp.sum(z * self.bounded, axis=-1))
        normal = dist.Normal(self.centre, self.width).to_event(1)
        coordinates = bounds if shear is None else dist.transforms.ComposeTransform([shear, bounds])
        return SampledIn(dist.TransformedDistribution(normal, bounds), coordinates)


class Priors(NamedTuple):
    """All priors but the biases'. None leaves one out, or fixes α_s."""

    form: FormPrior
    residual_sd: Any | None  # of each Bernstein coefficient
    alpha_s: tuple[Any, Any] | None  # mean and standard deviation
    positivity: Any | None  # see `positivity_map`
