"""The NumPyro program of a template fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from numpyro.distributions import Distribution

from pdfbayes.engine.target.functions import Formula, sample_all
from pdfbayes.models.template.constraints import Constraints
from pdfbayes.models.template.yields import Yields
from pdfbayes.stats.counts import Counts

NUISANCE = "nuisance"


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Parameters:
    """The priors, and how the sites' values make up the vector that `Yields` takes.

    Attributes
    ----------
    priors
        Those of the parameters that have a site of their own.
    constraints
        That of all the others, which share the site "nuisance": one array compiles far faster.
    constants, order
        The fixed values, and each number's place in (*those, *own sites by name, *nuisance).
    functions
        Those that scale processes, of the parameters at the places and shapes in `named`.
    """

    priors: dict[str, Distribution]
    constraints: Constraints | None
    constants: Any
    order: Any
    functions: tuple[Formula, ...] = field(metadata={"static": True})
    named: tuple[tuple[str, int, tuple[int, ...]], ...] = field(metadata={"static": True})

    def vector(self, sites: Mapping[str, Any]) -> jax.Array:
        """Return (1, *all parameters' numbers, *the functions' values)."""
        names = [*sorted(self.priors), *[NUISANCE] * (self.constraints is not None)]
        pieces = [self.constants, *(jnp.ravel(sites[name]) for name in names)]
        return self.extended(jnp.concatenate(pieces)[self.order])

    def extended(self, numbers: jax.Array) -> jax.Array:
        """Return that vector for all parameters' `numbers`."""
        values = {
            name: numbers[start : start + shape[0]] if shape else numbers[start]
            for name, start, shape in self.named
        }
        return jnp.concatenate(
            [jnp.ones(1), numbers, jnp.array([f(values) for f in self.functions])]
        )


def template_model(counts: jax.Array, yields: Yields, parameters: Parameters) -> None:
    """Poisson `counts` in the bins of all channels. Each constraint term is a prior."""
    sites = sample_all(parameters.priors)
    if parameters.constraints is not None:
        sites[NUISANCE] = numpyro.sample(NUISANCE, parameters.constraints.in_coordinates())
    # A process may go negative, as with interference. A bin's total cannot.
    expected = yields.at(parameters.vector(sites)).sum(axis=0)
    numpyro.sample("counts", Counts(expected), obs=counts)
