"""`fit_pdf`: the parton fit in one call."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from pdfbayes import runtime
from pdfbayes.engine import analysis
from pdfbayes.engine.options import Options
from pdfbayes.engine.result import Fit
from pdfbayes.errors import quietly
from pdfbayes.models.pdf.closure.toys import toys
from pdfbayes.models.pdf.completion import complete
from pdfbayes.models.pdf.problem import form_priors, prepare
from pdfbayes.models.pdf.results import groups, summary
from pdfbayes.models.pdf.sampling import sample
from pdfbayes.models.pdf.settings import PdfSettings


def fit_pdf(*, progress: bool | None = None, **choices: Any) -> Fit:
    """Fit parton distributions to measured cross sections.

    The defaults give the model of the `hera` example. Besides the parameters below it takes
    `sampler`, `seed`, `ess`, `max_draws`, `chains`, `starts` and `acceptance`, as `fit` does.

    Parameters
    ----------
    data : list, default ["hera"]
        Built-in experiments ("hera", "bcdms", "nmc", "slac"), names of nnpdf-data sets, files, or
        mappings such as ``{"set": name, "theory": grid}``.
    q2_min, w2_min : float, default 3.5 and 12.5
        The lowest Q² and W² of DIS data, in GeV².
    form : {"nodal", "herapdf", "mrst", "cteq"} or function
        The parametrisation of xf at the input scale. A function ``xf(parameters, x)`` returns a
        mapping with the keys g, uv, dv, Ubar and Dbar; the sum rules scale the first three.
    residual : float, default 0.02
        How well that form holds: the prior rms of each flavour's residual function.
    residual_kind : {"relative", "additive"}
        Whether the residual is a fraction of xf, or is added to it.
    priors : mapping, optional
        ``{parameter: {"mean": ..., "sd": ...}}`` for any of a built-in form's parameters, or all
        of a function's. With the key "above" the prior is log-normal above that bound.
    positivity : bool, default True
        Whether the prior keeps xf positive at Q² = 10 GeV².
    alpha_s : float or mapping, default {"mean": 0.118, "sd": 0.002}
        A fixed α_s(M_Z), or its normal prior.
    error_on_error : float, list or mapping, default 0.5
        The relative uncertainty of each systematic error: one value, one for each source, or a
        mapping from sources to values with the key "default" for the rest. 0 is Gaussian.
    correlations : mapping, optional
        ``{source: {"mean": ..., "sd": ...}}``: the prior on a source's correlation between data
        sets, in place of 1.
    missing_orders : float, default 0
        The prior width of the logarithms of the DIS scales, in factors of 2.
    higher_twist : float, default 0
        The prior width of the higher-twist coefficients of F₂, in GeV².
    tolerances : list, default [1, 50, 100]
        The values of Δχ² for which `least_squares` gives errors.
    progress
        Whether to show a progress bar; by default in terminals and notebooks.

    Returns
    -------
    Fit
        With the sites `form`, `residual`, `alpha_s`, `bias`, `scale` and `correlation`. See
        `partons` for xf.
    """
    return run(*analysis.parse(PdfSettings, choices), progress)


def run(settings: PdfSettings, options: Options, progress: bool | None = None) -> Fit:
    """Prepare, sample and complete a parton fit."""
    runtime.use_compilation_cache()
    with threadpool_limits(1):
        problem = prepare(settings)
        sampled = sample(problem, options, progress)
        completed = complete(sampled, problem, np.random.default_rng([options.seed, 1]))
    priors = {"form_priors": groups.form_priors(form_priors(settings, problem.form), problem.form)}
    with quietly():
        found = summary.results(completed), summary.highlights(completed, settings.model_dump())
    return analysis.attach(completed, "pdf", settings, *found, priors)


ANALYSIS = analysis.Analysis(
    settings=PdfSettings,
    inputs=PdfSettings,
    read=lambda settings: settings,
    source=NotImplemented,
    run=run,
    toys=toys,
)
