"""A form that is a user's own JAX function."""

from collections.abc import Callable, Iterable, Mapping

import jax
import jax.numpy as jnp
import numpy as np

from pdfbayes.errors import InputError
from pdfbayes.models.pdf.forms.base import Form, Modulation, by_sum_rule
from pdfbayes.models.pdf.priors import Prior
from pdfbayes.physics import sum_rules
from pdfbayes.physics.sum_rules import FLAVOURS

Function = Callable[[Mapping[str, jax.Array], np.ndarray], Mapping[str, jax.Array]]


def custom_form(function: Function, priors: Mapping[str, Prior]) -> Form:
    """Return the form for a function xf(parameters, x)."""
    name = getattr(function, "__name__", repr(function))
    if not priors:
        raise InputError(f"The form {name} needs a prior for each parameter, under 'priors'.")

    def shapes(p: Iterable[jax.Array], x: np.ndarray) -> jax.Array:
        values = function(dict(zip(priors, p, strict=True)), x)
        if not isinstance(values, Mapping) or set(values) != set(FLAVOURS):
            raise TypeError(f"it must return a dict with the keys {', '.join(FLAVOURS)}")
        return jnp.stack([jnp.broadcast_to(values[flavour], x.shape) for flavour in FLAVOURS])

    def terms(p: jax.Array, x: np.ndarray, modulation: Modulation) -> tuple[jax.Array, jax.Array]:
        return by_sum_rule(shapes(p, x) * modulation(x))

    try:
        central = jax.jit(lambda p: shapes(p, sum_rules.NODES))([p.mean for p in priors.values()])
    except KeyError as error:
        raise InputError(f"The form {name} uses {error}, which is not under 'priors'.") from None
    except Exception as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"The form {name} fails: {reason}. It must be a function xf(parameters, x), written "
            "with jax.numpy."
        ) from error
    for flavour in sum_rules.divergent(np.asarray(central)):
        raise InputError(
            f"In the form {name}, the sum rules' integral over '{flavour}' is not finite at the "
            "priors' means. At small x, a valence quark's xf must vanish at least as x^0.1, and "
            "no xf may grow faster than x^-0.9."
        )
    return Form(f"xf is the function {name}.", priors, terms, acceptance=0.95)
