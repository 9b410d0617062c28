"""A fitted curve's band, and the data with their errors and pulls in the curve's units."""

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float
from scipy.special import betaincinv, kl_div

from pdfbayes.engine.analysis import BAND_LEVELS
from pdfbayes.engine.restaging import latent_draws, over_draws
from pdfbayes.engine.result import Fit
from pdfbayes.models.curves.data import Inputs
from pdfbayes.stats.counts import poisson_errors
from pdfbayes.stats.two_sided import sides
from pdfbayes.types import Data

_MOST_DRAWS, _MOST_NUMBERS = 4000, 20_000_000


def _values(fit: Fit, inputs: Inputs, x: Float[np.ndarray, "x"]) -> Float[np.ndarray, "draw x"]:
    draws = latent_draws(fit, min(_MOST_DRAWS, _MOST_NUMBERS // len(x)), [*inputs.priors])
    return over_draws(
        lambda at: jnp.broadcast_to(inputs.curve(jnp.asarray(x), **at), len(x)), draws
    )


def integrals(fit: Fit, inputs: Inputs) -> Float[np.ndarray, "draw bin"]:
    """Return the curve's integrals over a histogram's bins, for a hundred draws."""
    nodes, weights = inputs.rule.values()

    def one(at: Data) -> Array:
        f = jnp.broadcast_to(inputs.curve(jnp.ravel(nodes), **at), nodes.size)
        return jnp.sum(f.reshape(nodes.shape) * weights, axis=1)

    return over_draws(one, latent_draws(fit, 100))


@np.errstate(all="ignore")
def band_and_data(fit: Fit, inputs: Inputs) -> xr.Dataset:
    """Return what is drawn."""
    x, width = inputs.x, inputs.width
    if inputs.counts is not None:
        counts, rate = inputs.counts, integrals(fit, inputs).mean(axis=0)
        y, (down, up) = counts / width, poisson_errors(counts) / width
        pull = np.sign(counts - rate) * np.sqrt(2 * kl_div(counts, rate.clip(1e-12)))
    elif points := inputs.combination:
        y, (up, down) = points.inputs.value, sides(points.sources)
        expected = _values(fit, inputs, x).mean(axis=0)
        pull = (y - expected) / np.where(expected > y, up, down)
    else:
        k, n = np.asarray(inputs.passed), np.asarray(inputs.total)
        y, expected = k / n, _values(fit, inputs, x).mean(axis=0)
        down = np.nan_to_num(y - betaincinv(k, n - k + 1, 0.15865))  # Clopper and Pearson
        up = np.nan_to_num(betaincinv(k + 1, n - k, 0.84135) - y)
        deviance = 2 * (kl_div(k, n * expected) + kl_div(n - k, n * (1 - expected)))
        pull = np.sign(y - expected) * np.sqrt(deviance.clip(0))
    grid = np.linspace(np.min(x - width / 2), np.max(x + width / 2), 300)
    band = np.quantile(_values(fit, inputs, grid), BAND_LEVELS, axis=0)
    data = {"x": x, "y": y, "up": up, "down": down, "pull": pull}
    variables = {name: ("point", values) for name, values in data.items()}
    coords = {"level": [*BAND_LEVELS], "grid": grid}
    return xr.Dataset({**variables, "band": (("level", "grid"), band)}, coords)
