"""Binned Poisson fits of templates, with HistFactory's modifiers."""

from pdfbayes.registry import Entry

ENTRY = Entry(
    title="A template fit",
    functions={"fitting": ["fit_templates"]},
    programs={"model": ["template_model"]},
    figures={"plots": ["ranking", "stacks"]},
)
