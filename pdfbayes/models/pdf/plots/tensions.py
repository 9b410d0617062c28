"""The figure of a parton fit's tensions between data sets."""

import numpy as np

from pdfbayes.engine.result import Fit
from pdfbayes.models.pdf.results import tables
from pdfbayes.plots.layout import BLUE, ORANGE, Plot, subplots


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
