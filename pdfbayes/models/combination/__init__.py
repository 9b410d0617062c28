"""Combinations of measurements whose errors are correlated, asymmetric or themselves uncertain."""

from pdfbayes.models.combination.errors import Errors
from pdfbayes.models.combination.program import Function, Means, average_model, combination_model
from pdfbayes.models.combination.sources import Doubt, Source, UncertainCorrelation

__all__ = [
    "Doubt",
    "Errors",
    "Function",
    "Means",
    "Source",
    "UncertainCorrelation",
    "average_model",
    "combination_model",
]
