"""Combinations of measurements whose errors are correlated, asymmetric or themselves uncertain."""

from pdfbayes.registry import Entry

ENTRY = Entry(
    title="A combination of measurements",
    functions={"fitting": ["combine"]},
    programs={"model": ["average_model", "combination_model"]},
    figures={"plots": ["forest", "scale_factors", "scan"]},
)
