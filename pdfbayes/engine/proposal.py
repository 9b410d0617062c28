"""Metropolis-Hastings moves from a user's proposal, which need not be symmetric."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
from numpyro.distributions import Distribution

from pdfbayes.engine.samplers.kernels import Metropolis
from pdfbayes.engine.target import sites
from pdfbayes.engine.target.program import Target
from pdfbayes.engine.target.sites import Values
from pdfbayes.engine.target.staging import Staged
from pdfbayes.errors import InputError, unknown

Proposal = Callable[[Values], Mapping[str, Distribution]]


def metropolis_with(proposal: Proposal, target: Target) -> Metropolis:
    """Return a kernel that moves the sites that `proposal` names, and walks if others remain."""
    latent = dict(target.program.layout.shapes)
    named: set[str] = set()

    def log_prob(start: Values, end: Values) -> jax.Array:
        terms = (jnp.sum(q.log_prob(end[name])) for name, q in proposal(start).items())
        return sum(terms, jnp.zeros(()))

    def move(target: Target, key: jax.Array, z: jax.Array) -> tuple[jax.Array, jax.Array]:
        old = {name: value for name, value in target.values(z).items() if name in latent}
        new = dict(old)
        accept_key, cell_key, *keys = jax.random.split(key, 2 + len(latent))
        for (name, q), site_key in zip(_checked(proposal(old), old).items(), keys, strict=False):
            new[name] = q.sample(site_key).astype(old[name].dtype)
            named.add(name)
        coordinates = sites.unconstrain(sites.trace_at(target.model, new), cell_key)
        trial = target.program.layout.join(coordinates)
        # The proposal is a density over the model's own values, so no Jacobian enters.
        log_ratio = target.log_density(trial, 0.0) - target.log_density(z, 0.0)
        log_ratio += log_prob(new, old) - log_prob(old, new)
        accepted = jnp.log(jax.random.uniform(accept_key)) < log_ratio
        accepted &= jnp.isfinite(trial).all()
        return jnp.where(accepted, trial, z), accepted

    z = jax.ShapeDtypeStruct((target.program.layout.size,), float)
    staged = Staged(move, target, jax.eval_shape(jax.random.key, 0), z)
    return Metropolis(staged, walk=named != latent.keys())


def _checked(proposed: object, current: Values) -> Mapping[str, Distribution]:
    if not isinstance(proposed, Mapping) or not proposed:
        raise InputError("A proposal must return a mapping from site names to distributions.")
    for name, q in proposed.items():
        if name not in current:
            raise InputError(unknown("parameter in the proposal", name, current))
        if not isinstance(q, Distribution) or q.shape() != current[name].shape:
            raise InputError(
                f"The proposal for '{name}' must be a NumPyro distribution of shape "
                f"{current[name].shape}."
            )
        if q.support.is_discrete != jnp.issubdtype(current[name].dtype, jnp.integer):
            raise InputError(f"The proposal for '{name}' must be discrete just if the site is.")
    return proposed
