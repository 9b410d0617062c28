"""A program's likelihood sites at one draw of its parameters."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import Distribution

from pdfbayes.engine.restaging import latent_draws, source_of, target_of
from pdfbayes.engine.result import Fit
from pdfbayes.engine.target import sites
from pdfbayes.engine.target.program import Target
from pdfbayes.engine.target.sites import Values
from pdfbayes.engine.tree import Labels
from pdfbayes.errors import InputError, ModelError, unknown

_MOST_DRAWS = 20_000
_MOST_NUMBERS = 20_000_000  # draws times observations


class Observation(NamedTuple):
    """One site: `whole` draws all of its `value`, and `family` is that without any wrappers.

    `used` is false for what a mask leaves out, and `scale` is the power of its likelihood.
    """

    whole: Distribution
    family: Distribution
    value: jax.Array
    used: jax.Array
    scale: jax.Array | float


def observe(target: Target, values: Values, names: Sequence[str]) -> dict[str, Observation]:
    """Return the named sites, given the latent `values`."""
    trace, found = handlers.trace(handlers.substitute(target.model, values)).get_trace(), {}
    for name in names:
        whole = trace[name]["fn"]
        shape = jnp.broadcast_shapes(jnp.shape(trace[name]["value"]), whole.shape())
        found[name] = Observation(
            whole.expand(shape[: len(shape) - whole.event_dim]),
            sites.layers(whole)[-1],
            jnp.broadcast_to(trace[name]["value"], shape),
            sites.unmasked(whole),
            1.0 if trace[name]["scale"] is None else trace[name]["scale"],
        )
    return found


def chosen_sites(
    target: Target, names: str | Sequence[str] | None, purpose: str, factors: bool
) -> list[str]:
    """Return the sites asked for; by default the whole likelihood, which may include `factors`."""
    roles = target.program.roles
    if names is None:
        roles.require_clear(purpose)
        names = roles.likelihood
    chosen = [names] if isinstance(names, str) else list(names)
    if not chosen:
        raise ModelError(f"{purpose} needs data, and the model observes nothing.")
    for name in chosen:
        if name not in roles.likelihood + roles.unclear:
            raise InputError(unknown("observed site", name, roles.likelihood))
        if name in roles.factors and not factors:
            others = [site for site in roles.likelihood if site in roles.observed]
            raise ModelError(
                f"{purpose} needs a distribution for the data, and '{name}' is only a factor. "
                "Write it as numpyro.sample(..., obs=...)"
                + (f", or check the rest with sites={others}." if others else ".")
            )
    return chosen


def pointwise_target(fit: Fit) -> tuple[Target, Labels]:
    """Stage the program that has a term for each of a fit's observations, with their names."""
    source, target = source_of(fit), target_of(fit)
    if written := source.pointwise:
        return written.staged(), written.labels
    return target, source.labels


def thinned_draws(fit: Fit, target: Target) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return as many latent draws as memory allows, and their places (chain, draw) among all."""
    posterior = fit.tree["posterior"]
    places = np.arange(posterior.sizes["chain"] * posterior.sizes["draw"])
    size = sum(map(math.prod, target.observed_shapes.values()))
    most = np.clip(_MOST_NUMBERS // max(size, 1), 1000, _MOST_DRAWS)
    places = places.reshape(posterior.sizes["chain"], -1)[:, :: -(-len(places) // most)]
    draws = latent_draws(fit, names=target.program.latent)
    return {name: values[places.ravel()] for name, values in draws.items()}, places


def element_names(name: str, shape: tuple[int, ...], labels: Labels) -> list[str]:
    """Name each number of a site, as in ``y[3]``."""
    labels = labels if len(labels.dims.get(name, shape)) == len(shape) else Labels()
    return [labels.element(name, index) for index in np.ndindex(shape)]
