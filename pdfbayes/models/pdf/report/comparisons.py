"""The report's comparisons: priors and least squares with the posterior, and data with data."""

import numpy as np
import pandas as pd

from pdfbayes.engine.result import Fit
from pdfbayes.models.pdf.plots.partons import tensions as tension_figure
from pdfbayes.models.pdf.priors import POSITIVE_AT
from pdfbayes.models.pdf.results.hessian import least_squares
from pdfbayes.models.pdf.results.tables import DISAGREES, estimate, sources, tensions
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


def priors_section(fit: Fit) -> Section:
    """Return every prior, with the posterior of the form's parameters beside it."""
    settings, stored = fit.settings, fit.tree["form_priors"]
    rows = {}
    for name, (mean, sd, above) in stored.to_dataset().to_dataframe().iterrows():
        kind = f"log-normal above {above:g}" if np.isfinite(above) else "normal"
        rows[name] = (f"{mean:g} ± {sd:g}, {kind}", estimate(fit.draws(f"form[{name}]")))
    if "alpha_s" in fit.tree["posterior"]:
        low, high = fit.tree["cross_sections"].attrs["alpha_s_range"]
        prior = "{mean:g} ± {sd:g}".format(**settings["alpha_s"])
        rows["alpha_s"] = (f"{prior}, normal from {low} to {high}", estimate(fit.draws("alpha_s")))
    for name, given in settings["correlations"].items():
        prior = "{mean:g} ± {sd:g}, Beta".format(**given)
        rows[f"ρ of {name}"] = (prior, estimate(fit.draws(f"correlation[{name}]")))
    text = [stored.attrs["formula"], "Sum rules fix the gluon's and the valence quarks' size."]
    if size := settings["residual"]:
        text.append(
            "Each flavour has a residual function r(x), a Bernstein sum in √x with normal "
            + (
                f"coefficients. It is added to xf, and has an rms of {size:g}."
                if settings["residual_kind"] == "additive"
                else f"coefficients. 1 + r multiplies xf, and r has an rms of {100 * size:g}%."
            )
        )
    text.append(
        f"A soft wall keeps xf positive at Q² = {POSITIVE_AT:g} GeV²."
        if settings["positivity"]
        else "No prior keeps xf positive."
    )
    widths = sources(fit)["error_on_error"]
    span = " to ".join(f"{value:g}" for value in sorted({widths.min(), widths.max()}))
    text.append(
        f"Each of the {len(widths)} biases is normal, with its quoted error"
        + (f" times a Gamma factor of mean 1 and sd {span}." if widths.any() else ".")
    )
    if width := settings["missing_orders"]:
        text.append(f"Among them, the scales of the DIS theory vary by a factor of {2**width:.3g}.")
    if width := settings["higher_twist"]:
        text.append(f"Among them, F₂'s higher-twist coefficients have an sd of {width:g} GeV².")
    table = pd.DataFrame(rows, index=["prior: mean ± sd", "posterior"]).T
    return Section("Priors", " ".join(text), [table])
