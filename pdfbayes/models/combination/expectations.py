"""What the measurements of a combination measure: means, or a function of parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int
from numpyro.distributions import Distribution

from pdfbayes.engine.target.functions import Formula
from pdfbayes.errors import InputError
from pdfbayes.io.quoted.records import Column
from pdfbayes.types import PyTree

OWN_SITES = ("scale", "correlation", "skew", "pull")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Means:
    """Each measurement's `quantity`, among the means `mu`; with one quantity, that is a number.

    `prior` has the `shape` of `mu`, or is None for a flat one.
    """

    quantity: Int[np.ndarray, "measurement"]
    prior: Distribution | None
    shape: tuple[int, ...] = field(metadata={"static": True})


class Function(NamedTuple):
    """The expectations are a `formula` of parameters with `priors`, and of known `variables`."""

    formula: Formula
    priors: dict[str, Distribution]
    variables: dict[str, Column]

    @classmethod
    def of(
        cls,
        function: Callable[..., PyTree],
        priors: dict[str, Distribution],
        known: dict[str, Column],
        quantities: list[str],
    ) -> "Function":
        """Check a user's function, which may give a mapping with a value for each quantity."""
        for name in priors.keys() & {"y", "counts", "passed", *OWN_SITES, *known}:
            raise InputError(f"A parameter cannot be named '{name}', which is taken. Rename it.")
        formula, count = Formula.of(function, priors, known), len(quantities)
        for name in priors.keys() - formula.takes:
            raise InputError(f"There is a prior for '{name}', which the function does not take.")
        for name in (name for name, prior in priors.items() if prior.shape()):
            raise InputError(f"The prior of '{name}' must be that of one number.")
        names, index = np.unique(quantities, return_inverse=True)

        def by_row(**values: PyTree) -> PyTree:
            if not isinstance(found := formula(values), Mapping):
                return found
            each = jnp.stack(jnp.broadcast_arrays(*(found[name] for name in names.tolist())))
            rows = jnp.broadcast_to(each.reshape(len(names), -1), (len(names), count))
            return rows[index, np.arange(count)]

        by_row.__name__ = getattr(function, "__name__", "The function")
        whole = Formula(by_row, formula.takes)
        if (shape := whole.shape(known | dict.fromkeys(priors, 1.0))) not in ((), (count,)):
            raise InputError(f"{by_row.__name__} returns shape {shape}, for {count} values.")
        return cls(whole, priors, known)
