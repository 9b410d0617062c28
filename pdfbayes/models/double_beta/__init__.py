"""The search for neutrinoless double beta decay, unbinned and binned."""

from pdfbayes.registry import Entry

ENTRY = Entry(
    title="A search for neutrinoless double beta decay",
    functions={"fitting": ["fit_double_beta", "half_life_limit"]},
    programs={"model": ["double_beta_model", "spectrum_model"]},
    figures={"plots": ["spectrum"]},
)
