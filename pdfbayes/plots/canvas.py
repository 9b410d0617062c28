"""The look that all figures share."""

import io
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from pdfbayes.errors import InputError

if TYPE_CHECKING:
    from pdfbayes.engine.batches.result import Toys
    from pdfbayes.engine.result import Fit

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
POINTS = {"fmt": "o", "color": "black", "markersize": 3, "linewidth": 0.8}


class Plot(Figure):
    """A figure that shows itself in a notebook without pyplot."""

    def png(self) -> bytes:
        """Return the figure as an image."""
        stream = io.BytesIO()
        self.savefig(stream, format="png", dpi=110, metadata={"Software": None})
        return stream.getvalue()

    _repr_png_ = png


def canvas(
    fit: "Fit | Toys", rows: int, columns: int, size: tuple[float, float], **options: Any
) -> tuple[Plot, np.ndarray]:
    """Return a figure, stamped if the fit has not converged, and its grid of axes.

    `size` is in inches. Margins are fixed, as Matplotlib's automatic ones triple the drawing time.
    """
    width, height = size
    figure = Plot(figsize=size)
    margins = {"left": 0.8 / width, "right": 1 - 0.2 / width}
    margins |= {"bottom": 0.55 / height, "top": 1 - 0.4 / height}
    spacing = {name: options.pop(name) for name in options.keys() & {*margins, "wspace", "hspace"}}
    axes = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins | spacing, **options)
    for ax in axes.flat:
        ax.tick_params(labelsize=9)
    _stamp(fit, figure, figure.transFigure, width)
    return figure, axes


def log_x(ax: Any) -> None:
    """Make the x axis logarithmic, with plain labels at whole decades, which draw quickly."""
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()


def panel(
    fit: "Fit | Toys", ax: Any, size: tuple[float, float], **options: Any
) -> tuple[Plot, Any]:
    """Return the user's `ax` and its figure, or new ones; stamped if the fit has not converged."""
    if ax is None:
        figure, ((ax,),) = canvas(fit, 1, 1, size, **options)
        return figure, ax
    _stamp(fit, ax, ax.transAxes, ax.bbox.width / ax.figure.dpi)
    return ax.figure.figure, ax  # the whole figure, also from within a subfigure


def rows_panel(
    fit: "Fit", ax: Any, names: Sequence[str], height: float = 0.27, top: float = 0.4
) -> tuple[Plot, Any]:
    """Return a `panel` with a row for each name, from the top down; lengths are in inches."""
    shown = [name if len(name) <= 44 else f"{name[:26]}…{name[-17:]}" for name in names]
    margin = 0.3 + 0.072 * max(map(len, shown))
    size = (5.6 + margin, height * len(names) + 0.85 + top)
    figure, ax = panel(fit, ax, size, left=margin / size[0], top=1 - top / size[1])
    ticks = [place for place, name in enumerate(shown) if name]
    ax.set_yticks(ticks, [name for name in shown if name], size=8, parse_math=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    return figure, ax


def results_of(fit: "Fit", *models: str) -> dict[str, Any]:
    """Return the results of a fit by one of these analyses; the figure says if they are unsafe."""
    if fit.tree.attrs.get("model") not in models:
        raise InputError(f"This figure is for a fit of the model '{models[0]}'.")
    return json.loads(fit.tree.attrs["results"])


def sheet(
    fit: "Fit | Toys",
    figure: Any,
    rows: int,
    columns: int,
    size: tuple[float, float],
    **options: Any,
) -> tuple[Plot, np.ndarray]:
    """Return a grid of axes in the user's `figure` or subfigure, or in a new one, as `canvas`."""
    if figure is None:
        return canvas(fit, rows, columns, size, **options)
    spacing = {name: options[name] for name in options.keys() & {"wspace", "hspace"}}
    sharing = {name: options[name] for name in options.keys() & {"sharex", "sharey"}}
    axes = figure.subplots(rows, columns, squeeze=False, gridspec_kw=spacing, **sharing)
    _stamp(fit, figure, figure.transSubfigure, figure.bbox.width / figure.dpi)
    return figure.figure, axes


def _stamp(fit: "Fit | Toys", target: Any, transform: Any, inches: float) -> None:
    if not np.all(fit.converged):
        style = {"ha": "center", "va": "center", "size": 5 * inches, "alpha": 0.5, "zorder": 10}
        style |= {"color": "red", "weight": "bold", "rotation": 15}
        # Red alone would be lost on a dark image.
        style["bbox"] = {"facecolor": "white", "edgecolor": "none", "alpha": 0.6}
        target.text(0.5, 0.5, "NOT CONVERGED", transform=transform, **style)
