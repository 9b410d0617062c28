"""The NumPyro programs of the 0νββ search."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from pdfbayes.models.double_beta import shapes
from pdfbayes.models.double_beta.search import Events, Totals
from pdfbayes.stats.counts import Counts

STEEPEST = {"linear": 1.0, "exponential": 5.0}  # the bound of a slope's flat prior


class Priors(NamedTuple):
    """Those of the signal, 1/T½ in 1e-27 per year, and of each index, in 1/(keV kg yr).

    Without one for the `signal` there is only background.
    """

    signal: dist.Distribution | None
    background: dist.Distribution


def double_beta_model(events: Events, totals: Totals, priors: Priors, shape: str = "flat") -> None:
    """Events under an extended, unbinned likelihood; `Search` makes the arguments."""
    index, slope = _background(priors, totals.background.shape, shape)
    which = totals.background_of
    level = index[which] / shapes.window_mean(shape, slope[which], totals.ranges, jnp)
    own_slope = slope[which][events.window]
    density = level[events.window] * shapes.background_mean(
        shape, own_slope, events.x, events.x, jnp
    )
    expected = index @ totals.background

    if priors.signal is not None:
        signal, pulls = numpyro.sample("signal", priors.signal), _efficiency_pulls(totals.lowest)
        expected += signal * (totals.signal + pulls @ totals.signal_sigma)
        if near := len(events.offset):
            bias = numpyro.sample("bias_pull", dist.Normal().expand(events.narrowest.shape))
            width = numpyro.sample("width_pull", dist.TruncatedNormal(low=events.narrowest))
            width = events.width + events.width_sigma * width[events.slot]
            offset = events.offset + events.bias_sigma * bias[events.slot]
            peak = shapes.peak_density(
                offset, width * events.core, events.fraction, width * events.tau, jnp
            )
            efficiency = (
                events.efficiency + events.efficiency_sigma * jnp.append(pulls, 0.0)[events.group]
            )
            density += jnp.pad(signal * efficiency * peak, (0, len(density) - near))

    terms = jnp.log(jnp.where(events.used > 0, density, 1.0))
    numpyro.factor("likelihood", terms.sum() - expected + events.constant)


def spectrum_model(
    counts: Any,
    signal: Any,
    background: Any,
    priors: Priors,
    efficiency_sigma: float | None = None,
    edges: Any = None,
    shape: str = "flat",
) -> None:
    """Poisson `counts` in bins, which hold `signal` and `background` for a rate and an index of 1.

    `efficiency_sigma` is relative. A background with a slope needs the bins' `edges`.
    """
    index, slope = _background(priors, (), shape)
    rate = index * background
    if shape != "flat":
        x = 2 * (edges - edges[0]) / (edges[-1] - edges[0]) - 1
        rate *= shapes.background_mean(shape, slope, x[:-1], x[1:], jnp)
        rate /= shapes.background_mean(shape, slope, -1.0, 1.0, jnp)
    if priors.signal is not None:
        strength = numpyro.sample("signal", priors.signal)
        if efficiency_sigma is not None:
            strength *= (
                1 + efficiency_sigma * _efficiency_pulls(jnp.array([-1 / efficiency_sigma]))[0]
            )
        rate += strength * signal
    numpyro.sample("counts", Counts(rate), obs=counts)


def _background(priors: Priors, size: tuple[int, ...], shape: str) -> tuple[jax.Array, jax.Array]:
    """Sample the indices and slopes, as plain numbers if there is one of each."""
    sampled = () if size == (1,) else size
    index = numpyro.sample("background", priors.background.expand(sampled))
    slope = jnp.zeros(sampled)
    if shape != "flat":
        slope = numpyro.sample(
            "slope", dist.Uniform(-STEEPEST[shape], STEEPEST[shape]).expand(sampled)
        )
    return jnp.reshape(index, size), jnp.reshape(slope, size)


def _efficiency_pulls(lowest: jax.Array) -> jax.Array:
    return (
        numpyro.sample("efficiency_pull", dist.TruncatedNormal(low=lowest))
        if len(lowest)
        else lowest
    )
