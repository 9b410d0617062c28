"""A fit's prior, and its posterior as the prior for further data."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from pdfbayes.engine import fitting, modes
from pdfbayes.engine.evidence.propriety import require_proper
from pdfbayes.engine.options import Options
from pdfbayes.engine.posterior import Posterior
from pdfbayes.engine.result import Fit
from pdfbayes.engine.rewriting import continued
from pdfbayes.engine.samplers.metric import unit_metric
from pdfbayes.engine.sampling import judged, site_values
from pdfbayes.engine.source import labels_of, options_of, source_of, target_of
from pdfbayes.engine.starts import prior_draws
from pdfbayes.engine.target import sites
from pdfbayes.engine.target.program import as_arrays, make_target
from pdfbayes.errors import InputError, unknown

_PRIOR_CHAINS, _PRIOR_DRAWS = 4, 5000


def update(
    fit: Fit,
    data: Mapping[str, Any],
    model: Callable[..., Any] | None = None,
    *,
    shared: Sequence[str] | None = None,
    **options: Any,
) -> Fit:
    """Fit further, independent data with the posterior of `fit` as their prior.

    The earlier posterior enters as its exact density, so the result is the joint fit.

    Parameters
    ----------
    data, model
        The new data and their program; by default the fit's own program.
    shared
        The parameters that both programs have in common; by default all with the same name. The
        new program's priors for them are ignored. Any other name that both use gets a number, as
        in "background (2)".
    options
        Any of `fit`'s; by default those of the earlier fit.
    """
    source, earlier = source_of(fit), target_of(fit)
    model = model or source.latest or source.model
    later = make_target(model, data)
    roles, latent = later.program.roles, dict(later.program.layout.shapes)
    roles.require_clear("Updating")
    common = [name for name in fit.sampling["latent"] if name in latent]
    shared = common if shared is None else [shared] if isinstance(shared, str) else list(shared)
    for name in set(shared) - set(common):
        raise InputError(unknown("shared parameter", name, common))
    if not shared:
        raise InputError("The new model shares no parameter with the fit, so nothing is updated.")

    # A prior factor on shared parameters is in the earlier posterior already, or is overruled.
    first, second = (
        sites.terms_at_a_draw(later.model, redrawn) for redrawn in ((), latent.keys() - shared)
    )
    repeated = [name for name in roles.prior if first[name] == second[name]]
    joint = continued(source.model, model, [*shared, *repeated])
    labels = labels_of(fit, earlier)
    defaults = options_of(fit).model_dump() | {"dims": labels.dims, "coords": labels.coords}
    both = {"earlier": source.data, "later": as_arrays(data)}
    chosen: dict[str, Any] = defaults | {"init": source.init} | options
    result = fitting.fit(joint, both, **chosen)
    return Fit(result.tree, replace(source_of(result), latest=model))


def sample_prior(fit: Fit, seed: int = 0) -> Fit:
    """Return draws of a fit's prior, as a fit that estimates and plots take like any other.

    Raises
    ------
    ModelError
        If the prior is improper.
    """
    began, target = time.perf_counter(), target_of(fit)
    target.program.roles.require_clear("Sampling the prior")
    prior, labels = replace(target, part="prior"), labels_of(fit, target)
    options = Options.parse({"seed": seed})
    rng = np.random.default_rng(options.seed)
    if not target.program.roles.is_normalised:
        with threadpool_limits(1):
            require_proper(prior, modes.search(prior, 8, None, rng))
        return fitting.fit_target(prior, options.model_copy(update={"ess": 4000}), None, labels)
    z = prior_draws(prior, _PRIOR_CHAINS * _PRIOR_DRAWS, rng)
    z = z.reshape(_PRIOR_CHAINS, _PRIOR_DRAWS, -1)
    stats = {"diverging": np.zeros(z.shape[:2], bool)}
    sample = judged(prior, z, site_values(prior, z), stats, options, labels, None, [])
    widths = np.subtract(*np.quantile(z, [0.84, 0.16], axis=(0, 1))) / 2
    found, metric = modes.ModeSearch([], z[0, :1], widths), unit_metric(z[0, 0], widths)
    drawn = Posterior(sample, found, metric, {"sampler": "direct"})
    return fitting.finished(prior, drawn, options, labels, began)
