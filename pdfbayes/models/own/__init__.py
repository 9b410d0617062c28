"""Any NumPyro program from a card, with its estimates, checks and rivals."""

from pdfbayes.registry import Entry

ENTRY = Entry(title="A NumPyro model")
