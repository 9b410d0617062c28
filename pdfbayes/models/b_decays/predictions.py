"""The predictions of the rare B-decay fit, as functions of the coefficients and nuisances."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from pdfbayes.models.b_decays.polynomials import Polynomials
from pdfbayes.types import Data


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Predictions:
    """The arrays of `Polynomials` that some measurements need."""

    terms: Int[np.ndarray, "term degree"]
    variations: Int[np.ndarray, "variation order"]
    values: Float[np.ndarray, "variation polynomial term"]
    ratios: Int[np.ndarray, "2 measurement"]
    coefficients: tuple[str, ...] = field(metadata={"static": True})
    nuisances: int = field(metadata={"static": True})

    @classmethod
    def of(cls, polynomials: Polynomials, observables: Sequence[str]) -> "Predictions":
        """Pick the observables, in this order."""
        pairs = np.transpose([polynomials.observables[name] for name in observables])
        used, places = np.unique(pairs, return_inverse=True)
        arrays = polynomials.terms, polynomials.variations, polynomials.values[used].swapaxes(0, 1)
        coefficients, nuisances = tuple(polynomials.coefficients), len(polynomials.nuisances)
        return cls(*arrays, places.reshape(pairs.shape), coefficients, nuisances)

    def at(self, coefficients: Data, nuisances: jax.Array) -> jax.Array:
        """Return every measurement's prediction."""
        ordered = jnp.array([1.0, *(coefficients[name] for name in self.coefficients)])
        terms = _monomials(ordered, self.terms)
        variations = _monomials(jnp.append(1.0, nuisances), self.variations)
        varied = jnp.tensordot(variations, self.values, 1)
        polynomials = jnp.sum(varied * terms, axis=1)
        return polynomials[self.ratios[0]] / polynomials[self.ratios[1]]


def _monomials(values: jax.Array, places: np.ndarray) -> jax.Array:
    found = values[places[:, 0]]
    for column in places.T[1:]:
        found *= values[column]
    return found
