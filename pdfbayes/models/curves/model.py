"""The NumPyro programs that fit a user's curve to a histogram or to efficiencies."""

from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from pdfbayes.engine.target.functions import Formula, sample_all
from pdfbayes.stats.counts import Counts


def histogram_model(
    counts: Any, nodes: Any, weights: Any, curve: Formula, priors: dict[str, dist.Distribution]
) -> None:
    """Poisson `counts`, of the curve's integrals by `nodes` and `weights` (bin, node)."""
    density = jnp.broadcast_to(curve({"x": nodes.ravel()} | sample_all(priors)), nodes.size)
    rate = jnp.sum(density.reshape(nodes.shape) * weights, axis=1)
    numpyro.sample("counts", Counts(rate), obs=counts)


def efficiency_model(
    passed: Any, total: Any, x: Any, curve: Formula, priors: dict[str, dist.Distribution]
) -> None:
    """Of `total` trials at each `x`, so many have `passed`; the curve is their probability."""
    p = jnp.broadcast_to(curve({"x": x} | sample_all(priors)), jnp.shape(x))
    # A curve that rounds to 0 or 1 needs a finite gradient. One beyond them is ruled out.
    p = jnp.where((p >= 0) & (p <= 1), jnp.clip(p, 1e-100, 1 - 1e-15), p)
    numpyro.sample("passed", dist.Binomial(total, p), obs=passed)
