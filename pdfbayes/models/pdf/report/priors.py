"""The priors of a parton fit, in its report."""

import numpy as np
import pandas as pd

from pdfbayes.engine.result import Fit
from pdfbayes.models.pdf import positivity
from pdfbayes.models.pdf.results.summary import estimate
from pdfbayes.models.pdf.results.tables import sources
from pdfbayes.report.page import Section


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
        f"A soft wall keeps xf positive at Q² = {positivity.SCALE:g} GeV²."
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
