"""Figures of fits. Each function returns a Matplotlib figure, and none needs a display."""

from pdfbayes.plots.b_decays import coefficients, solution_pulls
from pdfbayes.plots.combination import forest, scale_factors, scan
from pdfbayes.plots.curves import curve
from pdfbayes.plots.double_beta import spectrum
from pdfbayes.plots.draws import autocorrelation, chains, trace
from pdfbayes.plots.matrices import corner, correlations
from pdfbayes.plots.observations import band
from pdfbayes.plots.pdf.cross_sections import cross_sections, data_over_theory
from pdfbayes.plots.pdf.luminosities import luminosities
from pdfbayes.plots.pdf.partons import bands, sources
from pdfbayes.plots.pdf.tensions import tensions
from pdfbayes.plots.posteriors import joint, marginal
from pdfbayes.plots.studies import calibration, discovery, expected_limits, pull_distributions
from pdfbayes.plots.template import ranking, stacks

__all__ = [
    "autocorrelation",
    "band",
    "bands",
    "calibration",
    "chains",
    "coefficients",
    "corner",
    "correlations",
    "cross_sections",
    "curve",
    "data_over_theory",
    "discovery",
    "expected_limits",
    "forest",
    "joint",
    "luminosities",
    "marginal",
    "pull_distributions",
    "ranking",
    "scale_factors",
    "scan",
    "solution_pulls",
    "sources",
    "spectrum",
    "stacks",
    "tensions",
    "trace",
]
