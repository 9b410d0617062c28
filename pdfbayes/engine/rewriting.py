"""Programs made from other programs: with new priors, or with further data."""

import contextlib
from collections.abc import Collection, Mapping
from functools import partial, wraps

import jax.numpy as jnp
from numpyro import handlers
from numpyro.distributions import Distribution
from numpyro.primitives import Messenger

from pdfbayes.engine.target.sites import Edit, Site, is_latent
from pdfbayes.errors import InputError
from pdfbayes.types import Data, Model


def with_new_priors(model: Model, priors: Mapping[str, Distribution | bool]) -> Model:
    """Return the program with those sites' distributions replaced, and false factors dropped."""

    def edit(site: Site) -> None:
        new = priors.get(site["name"], True) if site["type"] == "sample" else True
        if new is False:
            site["stop"] = True
        elif isinstance(new, Distribution):
            site["fn"] = _spread(site["name"], new, site["fn"])

    @wraps(model)
    def rewritten(**data: object) -> object:
        with Edit(edit):
            return model(**data)

    return rewritten


class _Reached(Exception):
    """The site after which a program need not run."""


def up_to(model: Model, last: str) -> Model:
    """Return the program that ends with the site `last`."""

    def stop(site: Site) -> None:
        if site.get("name") == last:
            raise _Reached

    @wraps(model)
    def beginning(**data: object) -> None:
        ending = Messenger()
        ending.postprocess_message = stop
        with contextlib.suppress(_Reached), ending:
            model(**data)

    return beginning


def _spread(name: str, new: Distribution, old: Distribution) -> Distribution:
    """Give the new prior the old one's shape, so that one distribution serves a whole array."""
    try:
        shape = old.shape()
        spread = new.expand(shape[: len(shape) - new.event_dim])
        if spread.shape() == shape:
            return spread.to_event(max(old.event_dim - new.event_dim, 0))
    except ValueError:
        pass
    raise InputError(f"The new prior of '{name}' has shape {new.shape()}, and the site {shape}.")


def continued(first: Model, second: Model, dropped: Collection[str]) -> Model:
    """Return the program of two sets of data, with the arguments `earlier` and `later`.

    Sites in `dropped` are taken from the first program. Other names that it has get a number.
    """

    def joint(earlier: Data, later: Data) -> None:
        known = handlers.trace(partial(first, **earlier)).get_trace()

        def edit(site: Site) -> None:
            name = site.get("name")
            if name not in known:
                return
            if name not in dropped:
                numbered = (f"{name} ({n})" for n in range(2, len(known) + 3))
                site["name"] = next(each for each in numbered if each not in known)
                return
            if is_latent(site):
                value = known[name]["value"]
                if jnp.shape(value) != site["fn"].shape():
                    raise InputError(
                        f"'{name}' has shape {jnp.shape(value)} in the fit and "
                        f"{site['fn'].shape()} in the new model. If each data set has its own, "
                        "leave it out of 'shared'."
                    )
                site["value"] = value
            site["stop"] = True

        with Edit(edit):
            second(**later)

    return joint
