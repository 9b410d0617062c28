"""Parton distributions for many sets of parameters at once."""

from functools import partial

import jax
import numpy as np

from pdfbayes.engine.samplers.density import in_batches
from pdfbayes.models.pdf.forms import Form
from pdfbayes.physics.xgrid import GRID


@partial(jax.jit, static_argnums=0)
def _xf(form: Form, parameters: jax.Array, residual: jax.Array | None) -> jax.Array:
    return jax.vmap(partial(form.xf, x=GRID.nodes))(parameters, residual)


def input_xf(form: Form, parameters: np.ndarray, residual: np.ndarray | None) -> np.ndarray:
    """Return xf of shape (draw, input parton, x node)."""

    def batch(rows: np.ndarray) -> jax.Array:
        return _xf(form, parameters[rows], None if residual is None else residual[rows])

    return in_batches(batch, np.arange(len(parameters)), 64)
