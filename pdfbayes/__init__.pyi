# The public names. `lazy_loader` reads this file, and imports each on first use.
from . import models, plots, priors
from .analyses.b_decays import fit_b_decays
from .analyses.combination.fitting import combine
from .analyses.curves.fitting import fit_efficiency, fit_histogram, fit_points
from .analyses.double_beta.fitting import fit_double_beta, half_life_limit
from .analyses.pdf.closure import closure
from .analyses.pdf.export import export_lhapdf
from .analyses.pdf.fitting import fit_pdf
from .analyses.pdf.hessian import least_squares
from .analyses.pdf.partons import partons
from .analyses.pdf.predictions import cross_sections, luminosities, predict
from .analyses.pdf.results import chi2_by_set, sources, tensions
from .analyses.pdf.reweighting import reweight
from .analyses.template.fitting import fit_templates
from .batches.interface import batch, toys
from .batches.result import Toys, load_toys
from .batches.running import merge
from .errors import ConvergenceWarning, InputError, ModelError
from .inference.checks.influence import loo
from .inference.checks.predictive import goodness_of_fit, pulls
from .inference.curvature import hessian
from .inference.evidence.choice import evidence
from .inference.evidence.comparison import bayes, compare
from .inference.fitting import fit
from .inference.result import Fit, load
from .inference.sensitivity import sensitivity, with_priors
from .inference.source import attach
from .inference.updating import sample_prior, update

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
__version__: str
