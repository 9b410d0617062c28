"""The model and data behind a fit, for all that needs more than its draws."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from pdfbayes.engine.options import Options
from pdfbayes.engine.result import Fit
from pdfbayes.engine.samplers.density import in_batches
from pdfbayes.engine.target import sites
from pdfbayes.engine.target.program import Target, as_arrays, make_target
from pdfbayes.engine.target.staging import factorises
from pdfbayes.engine.tree import Labels, stored_name
from pdfbayes.errors import InputError
from pdfbayes.stats.resampling import spread_out


@dataclass(frozen=True)
class Source:
    """The arguments of `fit` that cannot be stored.

    For an updated fit, `latest` is the program of the data that were added last.
    """

    model: Callable[..., Any]
    data: Mapping[str, Any]
    init: Mapping[str, Any] | None = None
    latest: Callable[..., Any] | None = None


def attach(fit: Fit, model: Callable[..., Any], data: Mapping[str, Any] | None = None) -> Fit:
    """Return a loaded fit with its model and data, which checks and new priors need.

    Raises
    ------
    InputError
        If they are not the ones that were fitted.
    """
    attached = Fit(fit.tree, Source(model, as_arrays(data or {})))
    target_of(attached)
    return attached


def source_of(fit: Fit) -> Source:
    """Return a fit's model and data, or say how to supply them."""
    if not isinstance(fit, Fit):
        raise InputError(f"A fit is needed, as pb.fit returns one; got a {type(fit).__name__}.")
    is_built_in = fit.tree.attrs.get("model", "numpyro") != "numpyro"
    if "log_density_check" not in fit.sampling or (is_built_in and not fit.source):
        raise InputError(
            "This needs the model and data behind a fit. Of the built-in analyses, the PDF fit "
            "does not keep them, and the others only until they are saved."
        )
    if fit.source is None:
        raise InputError(
            "This needs the fit's model and data, which are not stored with it. Supply them with "
            "pb.attach(fit, model, data)."
        )
    return fit.source


def target_of(fit: Fit) -> Target:
    """Stage a fit's model again, and check that it still gives the density that was sampled."""
    source = source_of(fit)
    target = make_target(source.model, source.data)
    names = [name for name, _ in target.program.layout.shapes]
    same = sorted(names) == sorted(fit.sampling["latent"])
    if same:
        first = {name: values[0] for name, values in latent_draws(fit).items()}
        shapes = target.shapes
        same = all(np.shape(first[name]) == shapes[name] for name in names)
    if same:
        found = jax.jit(lambda values: sites.log_density_at(target.model, values))(first)
        same = np.isclose(found, fit.sampling["log_density_check"], rtol=1e-9, atol=1e-6)
    if not same:
        raise InputError(
            "The model or its data are not those that were fitted, or have changed since: they "
            "give another density. Fit them again."
        )
    return target


def latent_draws(fit: Fit, most: int | None = None) -> dict[str, np.ndarray]:
    """Return the latent sites' draws along one axis, chain after chain; or `most`, spread out."""
    posterior, found = fit.tree["posterior"], {}
    for name in fit.sampling["latent"]:
        draws = np.asarray(posterior[stored_name(name)])
        draws = draws.reshape(-1, *draws.shape[2:])
        found[name] = draws if most is None else draws[spread_out(len(draws), most)]
    return found


def over_draws(function: Callable[[Any], Any], draws: Any) -> Any:
    """Apply a JAX function to each draw of a pytree, in batches that bound the memory."""
    one = jax.jit(function)
    batched = jax.jit(jax.vmap(one))
    if factorises(one, jax.tree.map(lambda a: a[0], draws)):
        batched = jax.jit(lambda some: jax.lax.map(one, some))
    rows = np.arange(len(jax.tree.leaves(draws)[0]))
    return in_batches(lambda index: batched(jax.tree.map(lambda a: a[index], draws)), rows, 200)


def options_of(fit: Fit) -> Options:
    """Return the options that a fit was asked for."""
    return Options.parse(fit.sampling["asked"])


def labels_of(fit: Fit, target: Target) -> Labels:
    """Return a fit's names of axes and labels along them, for the sites of `target`."""
    posterior = fit.tree["posterior"].to_dataset()
    known = [name for name in target.program.names if stored_name(name) in posterior]
    dims = {name: list(map(str, posterior[stored_name(name)].dims[2:])) for name in known}
    return Labels(dims, {axis: posterior[axis].values for axes in dims.values() for axis in axes})
