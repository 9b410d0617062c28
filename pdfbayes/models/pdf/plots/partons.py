"""Figures of a parton fit's distributions and systematic sources."""

import numpy as np

from pdfbayes.engine.result import Fit
from pdfbayes.models.pdf.results import tables
from pdfbayes.models.pdf.results.partons import Scale, partons
from pdfbayes.plots.layout import BLUE, GREEN, ORANGE, PURPLE, RED, SKY, Plot, log_x, subplots

_PANELS = (
    {"g": ("xg", RED)},
    {"uv": ("xuᵥ", BLUE), "dv": ("xdᵥ", GREEN)},
    {"Ubar": ("x(ū + c̄)", PURPLE), "Dbar": ("x(d̄ + s̄)", SKY)},
)


def bands(fit: Fit, scale: Scale = "input") -> Plot:
    """Plot the median of xf with its central 68% and 95% bands, at a `partons` scale."""
    xf = partons(fit, np.geomspace(1e-4, 0.8, 90), scale)
    figure, (axes, lower) = subplots(
        fit,
        2,
        len(_PANELS),
        (11.0, 4.8),
        sharex=True,
        height_ratios=[3, 1.2],
        wspace=0.2,
        hspace=0.08,
    )
    for ax, widths, panel in zip(axes, lower, _PANELS, strict=True):
        for parton, (label, colour) in panel.items():
            levels = np.quantile(xf.sel(parton=parton), [0.025, 0.16, 0.5, 0.84, 0.975], axis=0)
            for low, high, alpha in ((0, 4, 0.2), (1, 3, 0.35)):
                ax.fill_between(xf.x, *levels[[low, high]], color=colour, alpha=alpha, linewidth=0)
            ax.plot(xf.x, levels[2], color=colour, linewidth=1, label=label)
            widths.plot(xf.x, 50 * (levels[3] - levels[1]) / abs(levels[2]), color=colour)
        ax.axhline(0, color="grey", linewidth=0.5)
        log_x(widths)
        widths.set(xlabel="x", xlim=(1e-4, 1), ylim=(0, 40 if scale == "input" else 15))
        ax.legend(frameon=False, loc="best")
    named = {"input": f"Q² = {fit.tree['partons'].attrs['q0_squared']:g} GeV²", "M_Z": "Q = $M_Z$"}
    axes[0].set_ylabel(
        "xf(x) at " + (named[scale] if isinstance(scale, str) else f"Q = {scale:g} GeV")
    )
    lower[0].set_ylabel("68% error, in %")
    return figure


def sources(fit: Fit, count: int = 12) -> Plot:
    """Plot the biases and scale factors of the `count` sources that the data strain most."""
    names = list(tables.sources(fit).index[:count])
    sites = {"bias": (0, BLUE, "bias, in quoted errors")}
    if "scale" in fit.tree["posterior"]:
        sites["scale"] = (1, ORANGE, "true error / quoted error")
    size = (4.5 * len(sites) + 1, 1 + 0.25 * len(names))
    figure, (axes,) = subplots(
        fit, 1, len(sites), size, sharey=True, left=1.3 / size[0], wspace=0.06
    )
    rows = np.arange(len(names))
    for ax, (site, (null, colour, label)) in zip(axes, sites.items(), strict=True):
        draws = fit.tree["posterior"].data_vars[site].sel(source=names).values
        levels = np.quantile(draws, [0.025, 0.16, 0.5, 0.84, 0.975], axis=(0, 1))
        ax.axvline(null, color="grey", linewidth=0.8)
        ax.hlines(rows, levels[0], levels[4], color=colour, linewidth=1)
        ax.hlines(rows, levels[1], levels[3], color=colour, linewidth=4)
        ax.plot(levels[2], rows, "k|")
        ax.set_xlabel(label)
    axes[0].set_yticks(rows, names, parse_math=False)
    axes[0].invert_yaxis()
    return figure
