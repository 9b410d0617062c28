"""A curve fit on the command line."""

from pdfbayes import plots
from pdfbayes.analyses.curves.fitting import run, toys
from pdfbayes.analyses.curves.problem import CurveSettings
from pdfbayes.cli.report import Section, estimates
from pdfbayes.inference.result import Fit

__all__ = ["SETTINGS", "TITLE", "run", "sections", "toys"]

TITLE = "A curve fit"
SETTINGS = CurveSettings


def sections(fit: Fit) -> list[Section]:
    """Return the curve with its band, and its parameters."""
    found = fit.results
    names = list(found["estimates"])[:6]
    figure = plots.corner(fit, names) if len(names) > 1 else plots.marginal(fit, names[0])
    text = "The bands are central intervals of the curve at each x; summary.json has their numbers."
    scales = "The factors by which the data say that the quoted errors should be multiplied."
    return [
        Section("Curve", text, [plots.curve(fit)]),
        Section("Parameters", "", [estimates(found["estimates"], found["priors"]), figure]),
        *(
            [Section("Scale factors", scales, [plots.scale_factors(fit)])]
            if found["scales"]
            else []
        ),
    ]
