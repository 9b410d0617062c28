"""Figures of a parton fit's distributions, luminosities, systematic sources and tensions."""

import numpy as np

from pdfbayes.engine.result import Fit
from pdfbayes.models.pdf.results import predictions, tables
from pdfbayes.models.pdf.results.partons import Scale, input_draws, partons
from pdfbayes.plots.layout import BLUE, GREEN, ORANGE, PURPLE, RED, SKY, Plot, log_x, subplots
from pdfbayes.theory.collider import LHC

_PANELS = (
    {"g": ("xg", RED)},
    {"uv": ("xuᵥ", BLUE), "dv": ("xdᵥ", GREEN)},
    {"Ubar": ("x(ū + c̄)", PURPLE), "Dbar": ("x(d̄ + s̄)", SKY)},
)
_CHANNELS = {"gg": ("gg", RED), "qg": ("qg", ORANGE), "qq": ("qq", GREEN), "qqbar": ("qq̄", BLUE)}
_DRAWS = 1000  # enough for the eye
_LEVELS = [0.025, 0.16, 0.5, 0.84, 0.975]


def bands(fit: Fit, scale: Scale = "input") -> Plot:
    """Plot the median of xf with its central 68% and 95% bands, at a `partons` scale."""
    xf = partons(fit, np.geomspace(1e-4, 0.8, 90), scale)
    figure, (axes, lower) = subplots(
        fit, 2, 3, (11.0, 4.8), sharex=True, height_ratios=[3, 1.2], wspace=0.2, hspace=0.08
    )
    for ax, widths, panel in zip(axes, lower, _PANELS, strict=True):
        for parton, (label, colour) in panel.items():
            levels = np.quantile(xf.sel(parton=parton), _LEVELS, axis=0)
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
    left = 1.3 / size[0]
    figure, (axes,) = subplots(fit, 1, len(sites), size, sharey=True, left=left, wspace=0.06)
    rows = np.arange(len(names))
    for ax, (site, (null, colour, label)) in zip(axes, sites.items(), strict=True):
        draws = fit.tree["posterior"].data_vars[site].sel(source=names).values
        levels = np.quantile(draws, _LEVELS, axis=(0, 1))
        ax.axvline(null, color="grey", linewidth=0.8)
        ax.hlines(rows, levels[0], levels[4], color=colour, linewidth=1)
        ax.hlines(rows, levels[1], levels[3], color=colour, linewidth=4)
        ax.plot(levels[2], rows, "k|")
        ax.set_xlabel(label)
    axes[0].set_yticks(rows, names, parse_math=False)
    axes[0].invert_yaxis()
    return figure


def luminosities(fit: Fit, sqrt_s: float = LHC) -> Plot:
    """Plot each luminosity's central 68% and 95% bands over its median, at `sqrt_s` in GeV."""
    thin = max(1, len(input_draws(fit)[0]) // _DRAWS)
    found = predictions.luminosities(fit, sqrt_s=sqrt_s, thin=thin)
    figure, (axes,) = subplots(fit, 1, len(_CHANNELS), (11.0, 3.2), sharey=True, wspace=0.08)
    masses = found["mass"].values
    for ax, (channel, (label, colour)) in zip(axes, _CHANNELS.items(), strict=True):
        levels = np.quantile(found.sel(channel=channel), _LEVELS, axis=0)
        ratios = 1 + (levels - levels[2]) / abs(levels[2])
        for low, high, alpha in ((0, 4, 0.2), (1, 3, 0.35)):
            ax.fill_between(masses, *ratios[[low, high]], color=colour, alpha=alpha, linewidth=0)
        ax.axhline(1, color=colour, linewidth=1)
        log_x(ax)
        ax.set(xlabel="M (GeV)", xlim=masses[[0, -1]], ylim=(0.7, 1.3))
        ax.set_title(f"{label}, √s = {sqrt_s / 1000:g} TeV", size=10)
    axes[0].set_ylabel("luminosity / its median")
    return figure


def tensions(fit: Fit) -> Plot:
    """Plot each data set's tension with the rest, with the quoted and with the inflated errors."""
    table = tables.tensions(fit)
    bars = {"gaussian": (BLUE, "quoted errors")}
    if "scale" in fit.tree["posterior"]:
        bars["inflated"] = (ORANGE, "errors times their scale factors")
    figure, ((ax,),) = subplots(fit, 1, 1, (8.0, 1.1 + 0.3 * len(table)), left=0.3)
    rows, height = np.arange(len(table)), 0.8 / len(bars)
    for index, (column, (colour, label)) in enumerate(bars.items()):
        place = rows - 0.4 + index * height
        ax.barh(place, table[column], height, align="edge", color=colour, label=label)
    ax.set_yticks(rows, table.index, parse_math=False)
    ax.set(xlabel="tension with all other data, in σ", ylim=(len(table) - 0.4, -0.6))
    figure.legend(loc="upper right", ncols=2, frameon=False)
    return figure
