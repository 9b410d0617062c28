"""Fits of a user's curve to a histogram, to points with errors, or to efficiencies."""

from pdfbayes.registry import Entry

ENTRY = Entry(
    title="A curve fit",
    functions={"fitting": ["fit_efficiency", "fit_histogram", "fit_points"]},
    programs={"model": ["efficiency_model", "histogram_model"]},
    figures={"plots": ["curve"]},
)
