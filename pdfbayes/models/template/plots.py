"""Figures of a template fit: its stacks, and the ranking of its systematics."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from pdfbayes.engine.result import Fit
from pdfbayes.errors import InputError, unknown
from pdfbayes.plots.layout import ORANGE, POINTS, Layout, Plot, results_of, rows_panel, subplots
from pdfbayes.stats.counts import poisson_errors


def stacks(fit: Fit, channel: str | None = None) -> Plot:
    """Plot one channel's processes and counts before and after a template fit."""
    results_of(fit, "template")
    whole = fit.tree["stacks"].to_dataset()
    channels = [*dict.fromkeys(whole["channel"].values.tolist())]
    if (channel := channel or channels[0]) not in channels:
        raise InputError(unknown("channel", channel, channels))
    stored = whole.isel(bin=whole["channel"].values == channel)
    edges = np.append(stored["edges"][:, 0], stored["edges"][-1, 1])
    counts = stored["observed"].values
    centres, errors = (edges[1:] + edges[:-1]) / 2, poisson_errors(counts)
    grid = Layout(wspace=0.06, hspace=0.06, height_ratios=[3, 1], right=0.8, left=0.09)
    grid |= Layout(sharex=True, sharey="row")
    figure, axes = subplots(fit, 2, 2, (10.0, 4.8), **grid)
    sizes = abs(stored["after"]).sum("bin").values + abs(stored["before"]).sum("bin").values
    order = [row for row in np.argsort(-sizes) if sizes[row] > 0]
    for (top, foot), key in zip(axes.T, ("before", "after"), strict=True):
        total, handles = np.zeros(len(counts)), []
        for row in order:
            base, total = total, total + stored[key].values[row]
            color = colormaps["tab20"]((2 * row + row // 10) % 20)
            steps = top.stairs(total, edges, baseline=base, fill=True, color=color, alpha=0.75)
            handles.append(steps)
        handles.append(top.errorbar(centres, counts, errors, **POINTS))
        top.set_title(f"{channel}, {key} the fit", fontsize=10, parse_math=False)
        total = np.where(total > 0, total, np.nan)
        foot.axhline(1, color="0.5", linewidth=0.8)
        foot.errorbar(centres, counts / total, errors / total, **POINTS)
        foot.set_xlabel("bin" if np.array_equal(edges, np.arange(len(edges)) + 0.5) else "")
        foot.xaxis.get_major_locator().set_params(integer=bool(foot.get_xlabel()), min_n_ticks=1)
    _, low, _, high, _ = stored["band"].values
    hatching = {"fill": True, "facecolor": "none", "edgecolor": "0.3", "hatch": "/////", "lw": 0}
    handles.append(top.stairs(high, edges, baseline=low, **hatching))
    foot.stairs(high / total, edges, baseline=low / total, **hatching).sticky_edges.y.clear()
    names = [*stored["process"].values[order], "data", "68% band"]
    legend = top.legend(
        handles[::-1],
        [f" {n}"[:26] for n in names[::-1]],
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=8,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    if counts.min() > 0 and counts.max() > 300 * counts.min():
        top.set_yscale("log")
    axes[0, 0].set_ylabel("events")
    axes[1, 0].set_ylabel("data / model")
    return figure


def ranking(fit: Fit, count: int = 20, *, ax: Axes | None = None) -> Plot:
    """Plot the pulls and constraints of a template fit's systematics, by their impact."""
    results = results_of(fit, "template")
    if not (rows := dict(list(results["constraints"].items())[:count])):
        raise InputError("This fit has no systematics.")
    figure, ax = rows_panel(fit, ax, [*rows], top=0.6)
    places = np.arange(len(rows))
    pull, width = (np.array([row[key] for row in rows.values()]) for key in ("pull", "constraint"))
    for side in (-1, 1):
        ax.axvline(side, color="0.5", linewidth=0.8, linestyle="--")
    ax.errorbar(pull, places, xerr=width, **POINTS)
    reach = max(2.2, 1.1 * np.max(abs(pull) + width))
    ax.set(xlim=(-reach, reach), xlabel="points: pull and width, in units of the prior's")
    if poi := results["poi"]:
        twin, impacts = ax.twiny(), np.array([row["impact"] for row in rows.values()])
        errors = [row.get("impact_mc_error", 0) for row in rows.values()]
        twin.barh(places, impacts, xerr=errors, color=ORANGE, ecolor=ORANGE, alpha=0.6, capsize=3)
        twin.set_xlim(np.array([-1.15, 1.15]) * (abs(impacts).max() or 1))
        twin.set_xlabel(f"bars: change of {poi} for +1 posterior sd", parse_math=False)
        twin.tick_params(labelsize=9)
        ax.set_zorder(1)
        ax.patch.set_visible(False)
    return figure
