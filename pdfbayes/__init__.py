"""Bayesian analysis for particle physics, on JAX, NumPyro and ArviZ."""

import importlib
import importlib.metadata
from typing import TYPE_CHECKING, Any

from pdfbayes.errors import ConvergenceWarning, InputError, ModelError
from pdfbayes.runtime import use_double_precision

if TYPE_CHECKING:
    from pdfbayes import models, plots, priors
    from pdfbayes.analyses.b_decays import fit_b_decays
    from pdfbayes.analyses.combination.fitting import combine
    from pdfbayes.analyses.curves.fitting import fit_efficiency, fit_histogram, fit_points
    from pdfbayes.analyses.double_beta.fitting import fit_double_beta, half_life_limit
    from pdfbayes.analyses.pdf.closure import closure
    from pdfbayes.analyses.pdf.export import export_lhapdf
    from pdfbayes.analyses.pdf.fitting import fit_pdf
    from pdfbayes.analyses.pdf.hessian import least_squares
    from pdfbayes.analyses.pdf.partons import partons
    from pdfbayes.analyses.pdf.predictions import cross_sections, luminosities, predict
    from pdfbayes.analyses.pdf.results import chi2_by_set, sources, tensions
    from pdfbayes.analyses.pdf.reweighting import reweight
    from pdfbayes.analyses.template.fitting import fit_templates
    from pdfbayes.batches.interface import batch, toys
    from pdfbayes.batches.result import Toys, load_toys
    from pdfbayes.batches.running import merge
    from pdfbayes.inference.checks.influence import loo
    from pdfbayes.inference.checks.predictive import goodness_of_fit, pulls
    from pdfbayes.inference.curvature import hessian
    from pdfbayes.inference.evidence.choice import evidence
    from pdfbayes.inference.evidence.comparison import bayes, compare
    from pdfbayes.inference.fitting import fit
    from pdfbayes.inference.result import Fit, load
    from pdfbayes.inference.sensitivity import sensitivity, with_priors
    from pdfbayes.inference.source import attach
    from pdfbayes.inference.updating import sample_prior, update

__all__ = [
    "ConvergenceWarning",
    "Fit",
    "InputError",
    "ModelError",
    "Toys",
    "attach",
    "batch",
    "bayes",
    "chi2_by_set",
    "closure",
    "combine",
    "compare",
    "cross_sections",
    "evidence",
    "export_lhapdf",
    "fit",
    "fit_b_decays",
    "fit_double_beta",
    "fit_efficiency",
    "fit_histogram",
    "fit_pdf",
    "fit_points",
    "fit_templates",
    "goodness_of_fit",
    "half_life_limit",
    "hessian",
    "least_squares",
    "load",
    "load_toys",
    "loo",
    "luminosities",
    "merge",
    "models",
    "partons",
    "plots",
    "predict",
    "priors",
    "pulls",
    "reweight",
    "sample_prior",
    "sensitivity",
    "sources",
    "tensions",
    "toys",
    "update",
    "with_priors",
]
__version__ = importlib.metadata.version("pdfbayes")

# Imported on first use, so that the command line answers before JAX has loaded.
_HOMES = {
    "Fit": "inference.result",
    "Toys": "batches.result",
    "attach": "inference.source",
    "batch": "batches.interface",
    "bayes": "inference.evidence.comparison",
    "chi2_by_set": "analyses.pdf.results",
    "closure": "analyses.pdf.closure",
    "combine": "analyses.combination.fitting",
    "compare": "inference.evidence.comparison",
    "cross_sections": "analyses.pdf.predictions",
    "evidence": "inference.evidence.choice",
    "export_lhapdf": "analyses.pdf.export",
    "fit": "inference.fitting",
    "fit_b_decays": "analyses.b_decays",
    "fit_double_beta": "analyses.double_beta.fitting",
    "fit_efficiency": "analyses.curves.fitting",
    "fit_histogram": "analyses.curves.fitting",
    "fit_pdf": "analyses.pdf.fitting",
    "fit_points": "analyses.curves.fitting",
    "fit_templates": "analyses.template.fitting",
    "goodness_of_fit": "inference.checks.predictive",
    "half_life_limit": "analyses.double_beta.fitting",
    "hessian": "inference.curvature",
    "least_squares": "analyses.pdf.hessian",
    "load": "inference.result",
    "load_toys": "batches.result",
    "loo": "inference.checks.influence",
    "luminosities": "analyses.pdf.predictions",
    "merge": "batches.running",
    "partons": "analyses.pdf.partons",
    "predict": "analyses.pdf.predictions",
    "pulls": "inference.checks.predictive",
    "reweight": "analyses.pdf.reweighting",
    "sample_prior": "inference.updating",
    "sensitivity": "inference.sensitivity",
    "sources": "analyses.pdf.results",
    "tensions": "analyses.pdf.results",
    "toys": "batches.interface",
    "update": "inference.updating",
    "with_priors": "inference.sensitivity",
}

use_double_precision()


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"pdfbayes.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"pdfbayes.{name}")
    raise AttributeError(f"module 'pdfbayes' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
