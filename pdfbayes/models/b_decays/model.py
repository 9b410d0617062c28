"""The NumPyro program of the rare B-decay fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from pdfbayes.models.b_decays.polynomials import Polynomials
from pdfbayes.stats.split_normal import SplitNormal


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Predictions:
    """The arrays of `Polynomials` that some measurements need."""

    terms: Any
    variations: Any
    values: Any  # (variation, polynomial, term)
    ratios: Any  # (2, measurement)
    coefficients: tuple[str, ...] = field(metadata={"static": True})
    nuisances: int = field(metadata={"static": True})

    @classmethod
    def of(cls, polynomials: Polynomials, observables: Sequence[str]) -> "Predictions":
        """Pick the observables, in this order."""
        pairs = np.transpose([polynomials.observables[name] for name in observables])
        used, places = np.unique(pairs, return_inverse=True)
        arrays = polynomials.terms, polynomials.variations, polynomials.values[used].swapaxes(0, 1)
        return cls(
            *arrays,
            places.reshape(pairs.shape),
            tuple(polynomials.coefficients),
            len(polynomials.nuisances),
        )

    def at(self, coefficients: Mapping[str, Any], nuisances: jax.Array) -> jax.Array:
        """Return every measurement's prediction."""
        ordered = jnp.array([1.0, *(coefficients[name] for name in self.coefficients)])
        terms = _monomials(ordered, self.terms)
        varied = jnp.tensordot(
            _monomials(jnp.append(1.0, nuisances), self.variations), self.values, 1
        )
        polynomials = jnp.sum(varied * terms, axis=1)
        return polynomials[self.ratios[0]] / polynomials[self.ratios[1]]


def _monomials(values: jax.Array, places: Any) -> jax.Array:
    found = values[places[:, 0]]
    for column in places.T[1:]:
        found *= values[column]
    return found


def b_decays_model(
    measured: Any, plus: Any, minus: Any, predictions: Predictions, priors: Mapping[str, Any]
) -> None:
    """Measurements with errors +`plus` -`minus`. A coefficient's prior may be a fixed number."""
    coefficients = {
        name: numpyro.sample(name, priors[name])
        if isinstance(priors[name], dist.Distribution)
        else priors[name]
        for name in predictions.coefficients
    }
    nuisances = jnp.zeros(0)
    if predictions.nuisances:
        nuisances = numpyro.sample("nuisance", dist.Normal().expand([predictions.nuisances]))
    # A prediction above the measurement meets its upper error.
    expected = predictions.at(coefficients, nuisances)
    numpyro.sample("measured", SplitNormal(expected, plus, minus), obs=measured)
