"""The figure of a parton fit's luminosities."""

import numpy as np

from pdfbayes.engine.result import Fit
from pdfbayes.models.pdf.results import predictions
from pdfbayes.models.pdf.results.partons import input_draws
from pdfbayes.plots.layout import BLUE, GREEN, ORANGE, RED, Plot, log_x, subplots
from pdfbayes.theory.collider import LHC

_CHANNELS = {"gg": ("gg", RED), "qg": ("qg", ORANGE), "qq": ("qq", GREEN), "qqbar": ("qq̄", BLUE)}
_DRAWS = 1000  # enough for the eye


def luminosities(fit: Fit, sqrt_s: float = LHC) -> Plot:
    """Plot each luminosity's central 68% and 95% bands over its median, at `sqrt_s` in GeV."""
    thin = max(1, len(input_draws(fit)[0]) // _DRAWS)
    found = predictions.luminosities(fit, sqrt_s=sqrt_s, thin=thin)
    figure, (axes,) = subplots(fit, 1, len(_CHANNELS), (11.0, 3.2), sharey=True, wspace=0.08)
    masses = found["mass"].values
    for ax, (channel, (label, colour)) in zip(axes, _CHANNELS.items(), strict=True):
        levels = np.quantile(found.sel(channel=channel), [0.025, 0.16, 0.5, 0.84, 0.975], axis=0)
        ratios = 1 + (levels - levels[2]) / abs(levels[2])
        for low, high, alpha in ((0, 4, 0.2), (1, 3, 0.35)):
            ax.fill_between(masses, *ratios[[low, high]], color=colour, alpha=alpha, linewidth=0)
        ax.axhline(1, color=colour, linewidth=1)
        log_x(ax)
        ax.set(xlabel="M (GeV)", xlim=masses[[0, -1]], ylim=(0.7, 1.3))
        ax.set_title(f"{label}, √s = {sqrt_s / 1000:g} TeV", size=10)
    axes[0].set_ylabel("luminosity / its median")
    return figure
