"""Figures of fits. Each function returns a Matplotlib figure, and none needs a display."""

import lazy_loader

from pdfbayes import registry

_FOR_ANY_FIT = {
    "draws": ["autocorrelation", "chains", "trace"],
    "matrices": ["corner", "correlations"],
    "observations": ["band"],
    "posteriors": ["joint", "marginal"],
    "studies": ["calibration", "discovery", "expected_limits", "pull_distributions"],
}
__getattr__, __dir__, __all__ = registry.extended(
    "figures", *lazy_loader.attach(__name__, submod_attrs=_FOR_ANY_FIT)
)
