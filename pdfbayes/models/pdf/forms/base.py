"""What every parametrisation of xf shares: the residual, the sum rules and the partons."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pdfbayes.engine.samplers.density import in_batches
from pdfbayes.engine.target.coordinates import Coordinates
from pdfbayes.models.pdf.forms import residual
from pdfbayes.models.pdf.priors import Prior
from pdfbayes.physics import sum_rules
from pdfbayes.physics.xgrid import GRID

# s̄ / (d̄ + s̄) for forms without the parameter f_s, as in HERAPDF2.0.
STRANGE_FRACTION = 0.4

# Of x^B (1-x)^C, around the expectations of Regge theory and of the counting rules.
EXPONENTS = {
    "B_g": Prior(0.0, 0.1, above=-1),
    "B_uv": Prior(0.7, 0.2, above=0),
    "B_dv": Prior(0.7, 0.2, above=0),
    "B_sea": Prior(-0.15, 0.1, above=-1),
    "C_g": Prior(6.0, 1.5, above=0),
    "C_uv": Prior(4.0, 1.0, above=0),
    "C_dv": Prior(5.0, 1.5, above=0),
    "C_Ubar": Prior(8.0, 2.0, above=0),
    "C_Dbar": Prior(8.0, 2.0, above=0),
}

# From x, of shape (x,) or (flavour, x), to each flavour's factor 1 + r(x), of shape (flavour, x).
Modulation = Callable[[np.ndarray], Array | float]
Terms = Callable[[Array, np.ndarray, Modulation], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Form:
    """A parametrisation of xf at the input scale.

    Attributes
    ----------
    formula
        The form in words, for reports.
    priors
        The default prior of each parameter, in their order. Bounds keep the sum rules' integrals
        finite, and make xf vanish at x = 1.
    terms
        From the parameters, x and the modulation to xf, as a fixed term and one that the sum
        rules scale, each of shape (flavour, x).
    acceptance
        The acceptance rate at which HMC follows the posterior's curves without diverging.
    shear
        Where the posterior is a curved valley, coordinates that straighten it. Their values are
        the quantities that are normal under the priors.
    additive
        Whether the residual is added to xf, and does not multiply it.
    """

    formula: str
    priors: Mapping[str, Prior]
    terms: Terms
    acceptance: float
    shear: Coordinates | None = None
    additive: bool = False

    def xf(
        self,
        parameters: Float[Array, "parameter"],
        coefficients: Float[Array, "flavour term"] | None,
        x: Float[np.ndarray, "x"],
    ) -> Float[Array, "parton x"]:
        """Return xf of the input partons, given the residual's Bernstein `coefficients`."""

        def modulation(x: np.ndarray) -> Array | float:
            if coefficients is None or self.additive:
                return 1.0
            return 1 + residual.function(coefficients, x, additive=False)

        both, n = np.concatenate([x, sum_rules.NODES]), len(x)
        fixed, scaled = self.terms(parameters, both, modulation)
        if coefficients is not None and self.additive:
            fixed += residual.function(coefficients, both, additive=True)
        norms = sum_rules.normalisations(fixed[:, n:], scaled[:, n:])
        f_s = parameters[[*self.priors].index("f_s")] if "f_s" in self.priors else STRANGE_FRACTION
        flavours = fixed[:, :n] + norms[:, None] * scaled[:, :n]
        return jnp.dot(_PARTONS + f_s * _STRANGE, flavours)

    def on_grid(
        self, parameters: np.ndarray, coefficients: np.ndarray | None
    ) -> Float[np.ndarray, "draw parton x"]:
        """Return `xf` at the x nodes of the tables, for arguments with a first axis of draws."""

        def batch(rows: np.ndarray) -> Array:
            return _on_grid(self, *jax.tree.map(lambda a: a[rows], (parameters, coefficients)))

        return in_batches(batch, np.arange(len(parameters)), 64)


@partial(jax.jit, static_argnums=0)
def _on_grid(form: Form, parameters: Array, coefficients: Array | None) -> Array:
    return jax.vmap(partial(form.xf, x=GRID.nodes))(parameters, coefficients)


# Rows are the input partons g, u, ū, d, d̄, s, s̄, and columns the flavours.
_PARTONS = np.zeros((7, 5))
_PARTONS[[0, 1, 1, 2, 3, 3, 4], [0, 1, 3, 3, 2, 4, 4]] = 1
_STRANGE = np.outer([0, 0, 0, -1, -1, 1, 1], [0, 0, 0, 0, 1])


def power_laws(low: Array, high: Array, x: np.ndarray) -> Array:
    """Return x^low (1-x)^high, with a row for each pair of exponents."""
    return jnp.exp(low[:, None] * np.log(x) + high[:, None] * np.log1p(-x))


def by_sum_rule(shapes: Array) -> tuple[Array, Array]:
    """Return the `terms` of a form in which the sum rules scale all of g, u_v and d_v."""
    scaled = np.array([1.0, 1.0, 1.0, 0.0, 0.0])[:, None]
    return shapes * (1 - scaled), shapes * scaled
