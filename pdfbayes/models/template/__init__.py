"""Binned Poisson fits of templates, with HistFactory's modifiers."""

from pdfbayes.models.template.program import Parameters, template_model
from pdfbayes.models.template.yields import Yields

__all__ = ["Parameters", "Yields", "template_model"]
