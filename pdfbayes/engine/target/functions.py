"""A user's function of parameters and known variables, which it takes by name."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import jax
import numpyro
from jax.typing import ArrayLike
from numpyro.distributions import Distribution

from pdfbayes.errors import InputError
from pdfbayes.types import Data, PyTree


@dataclass(frozen=True)
class Formula:
    """A function written with jax.numpy, and the names of the arguments that it is given."""

    function: Callable[..., ArrayLike]
    takes: tuple[str, ...]

    @classmethod
    def of(
        cls, function: Callable[..., ArrayLike], parameters: Collection[str], known: Data
    ) -> "Formula":
        """Match the function's arguments, and check that JAX can run it."""
        title, takes = getattr(function, "__name__", "The function"), []
        for name, argument in inspect.signature(function).parameters.items():
            if name in parameters or name in known:
                takes.append(name)
            elif argument.kind == argument.VAR_KEYWORD:
                takes += [*parameters, *known]
            elif argument.default is argument.empty:
                variables = f" The known variables are: {', '.join(known)}." * bool(known)
                raise InputError(f"{title} takes '{name}', which needs a prior.{variables}")
        return cls(function, tuple(dict.fromkeys(takes)))

    def shape(self, values: Data) -> tuple[int, ...]:
        """Return the shape of its result, or say why JAX cannot compute it."""
        try:
            result = jax.eval_shape(lambda values: jax.numpy.asarray(self(values)), dict(values))
        except Exception as error:  # the user's own code
            traced = isinstance(error, jax.errors.JAXTypeError)
            advice = " Write it with jax.numpy, and jnp.where in place of 'if'." * traced
            reason = ": ".join([type(error).__name__, *str(error).splitlines()[:1]])
            title = getattr(self.function, "__name__", "The function")
            raise InputError(f"{title} fails: {reason.rstrip('.')}.{advice}") from error
        return result.shape

    def __call__(self, values: Data) -> PyTree:
        """Call it with those of `values` that it takes."""
        return self.function(**{name: values[name] for name in self.takes})


def sample_all(priors: Mapping[str, Distribution]) -> dict[str, jax.Array]:
    """Sample a site for each prior."""
    return {name: numpyro.sample(name, prior) for name, prior in priors.items()}
