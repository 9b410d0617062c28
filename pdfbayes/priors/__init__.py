"""Priors that physicists need and NumPyro lacks; each is an ordinary NumPyro distribution."""

from pdfbayes.priors.counting import counting_reference
from pdfbayes.priors.fisher import fisher_information, jeffreys
from pdfbayes.priors.histogram import Histogram, from_histogram
from pdfbayes.priors.posterior import from_fit
from pdfbayes.priors.split_normal import SplitNormal

__all__ = [
    "Histogram",
    "SplitNormal",
    "counting_reference",
    "fisher_information",
    "from_fit",
    "from_histogram",
    "jeffreys",
]
