"""The search for neutrinoless double beta decay, unbinned and binned."""

from pdfbayes.models.double_beta.program import Priors, double_beta_model, spectrum_model
from pdfbayes.models.double_beta.search import Search

__all__ = ["Priors", "Search", "double_beta_model", "spectrum_model"]
