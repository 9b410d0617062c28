"""A curve fit in its report."""

from pdfbayes.engine.result import Fit
from pdfbayes.models.combination.report import scale_sections
from pdfbayes.models.curves import plots
from pdfbayes.plots.matrices import corner
from pdfbayes.plots.posteriors import marginal
from pdfbayes.report.page import Section, estimates


def sections(fit: Fit) -> list[Section]:
    """Return the curve with its band, and its parameters."""
    found = fit.results
    names = list(found["estimates"])[:6]
    figure = corner(fit, names) if len(names) > 1 else marginal(fit, names[0])
    text = "The bands are central intervals of the curve at each x; summary.json has their numbers."
    return [
        Section("Curve", text, [plots.curve(fit)]),
        Section("Parameters", "", [estimates(found["estimates"], found["priors"]), figure]),
        *scale_sections(fit),
    ]
