"""The fit of Wilson coefficients to rare B decays."""

from pdfbayes.registry import Entry

ENTRY = Entry(
    title="Wilson coefficients from rare B decays",
    functions={"fitting": ["fit_b_decays"]},
    programs={"model": ["b_decays_model"]},
    figures={"plots": ["coefficients", "solution_pulls"]},
)
