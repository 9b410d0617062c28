"""The report's comparisons: least squares with the posterior, and data sets with each other."""

import pandas as pd

from pdfbayes.engine.result import Fit
from pdfbayes.models.pdf.plots.tensions import tensions as tension_figure
from pdfbayes.models.pdf.results.hessian import least_squares
from pdfbayes.models.pdf.results.summary import DISAGREES
from pdfbayes.models.pdf.results.tables import sources, tensions
from pdfbayes.report.page import Section
from pdfbayes.stats.rounding import plus_minus, rounded


def least_squares_section(fit: Fit) -> list[Section]:
    """Return the least-squares fit beside the posterior, unless the card lists no tolerances."""
    table = least_squares(fit)
    errors = table.filter(like="error_")
    if errors.empty:
        return []
    columns = {
        "posterior": list(map(plus_minus, table["mean"], table["sd"])),
        "least squares": list(map(rounded, table["best_fit"], table["sd"])),
    }
    for name, values in errors.items():
        columns[str(name).replace("error_", "Δχ² = ")] = [f"± {rounded(v, v)}" for v in values]
    text = (
        "The least-squares fit has the same form, priors and data, but Gaussian systematics. Its "
        "errors come from the Hessian, for each tolerance. xf is at the input scale, and cross "
        "sections are in pb."
    )
    return [Section("Beside least squares", text, [pd.DataFrame(columns, table.index)])]


def tension_section(fit: Fit) -> list[Section]:
    """Return where data sets disagree, and what the errors on errors do about it."""
    apart, by_source = tensions(fit), sources(fit)
    if len(apart) < 2:
        return []
    inflates = "scale" in fit.tree["posterior"]
    table = pd.DataFrame({"with quoted errors": apart["gaussian"].map("{:.1f}σ".format)})
    if inflates:
        table["with inflated errors"] = apart["inflated"].map("{:.1f}σ".format)
        top = by_source.drop_duplicates("chief_set")
        table["its most inflated source"] = pd.Series(
            [f"{name}, × {scale:.1f}" for name, scale in top["scale"].items()], top["chief_set"]
        )
    if "alpha_s" in fit.tree["posterior"]:
        table["α_s without it"] = apart["alpha_s_without"].map("{:.4f}".format)

    def beyond(column: str) -> str:
        count = (apart[column] >= DISAGREES).sum()
        return f"{count} of the {len(apart)} sets are beyond {DISAGREES:g}σ"

    text = (
        "A set's tension is the χ² that it costs to fit it together with all the others, as a "
        f"significance. With the quoted errors, {beyond('gaussian')}."
    )
    if inflates:
        text += (
            " Errors on errors let the sources behind a disagreement grow, which loosens their "
            "hold on the partons. With each error times its fitted scale factor, "
            f"{beyond('inflated')}. A tension that remains is one that no listed systematic "
            "can explain."
        )
    return [Section("Where data sets disagree", text, [tension_figure(fit), table.fillna("")])]
