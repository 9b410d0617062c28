"""The parton fit on the command line."""

import json
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from pdfbayes import plots
from pdfbayes.analyses.pdf.fitting import run
from pdfbayes.analyses.pdf.hessian import least_squares
from pdfbayes.analyses.pdf.partons import partons
from pdfbayes.analyses.pdf.results import chi2_by_set, points, sources, tensions
from pdfbayes.analyses.pdf.toys import toys
from pdfbayes.cli.models import pdf_lhc
from pdfbayes.cli.models.pdf_comparisons import DISAGREES, least_squares_section, tension_section
from pdfbayes.cli.models.pdf_priors import estimate, priors_section, settings_of
from pdfbayes.cli.report import Section
from pdfbayes.inference.result import Fit
from pdfbayes.models.pdf import PdfSettings
from pdfbayes.stats.rounding import plus_minus

__all__ = ["SETTINGS", "TITLE", "highlights", "results", "run", "sections", "toys"]

TITLE = "The proton's parton distributions"
SETTINGS = PdfSettings
_INFLATED = 0.75  # the probability of a scale factor above 1 from which a source is listed


def results(fit: Fit) -> dict[str, Any]:
    """Return the χ², xf at the input scale, the least-squares fit and the LHC predictions."""
    xf, stored = partons(fit), fit.tree["cross_sections"]
    bands = {
        name: {"mean": draws.mean(axis=0), "sd": draws.std(axis=0, ddof=1)}
        for name in ("g", "uv", "dv", "Ubar", "Dbar")
        for draws in [xf.sel(parton=name).values]
    }
    return {
        "n_points": stored.sizes["point"],
        "chi2_min": stored.attrs["chi2_min"],
        "chi2_by_set": chi2_by_set(fit).to_dict("index"),
        "inflated_sources": list(_inflated(fit).index),
        "xf": {"q2": fit.tree["partons"].attrs["q0_squared"], "x": xf.x.values, **bands},
        "tensions": tensions(fit).to_dict("index"),
        "least_squares": least_squares(fit).to_dict("index"),
        "lhc": pdf_lhc.results(fit),
        "notes": _notes(fit),
    }


def highlights(fit: Fit) -> dict[str, str]:
    """Return α_s, χ², three values of xf and the most inflated source."""
    stored, settings = fit.tree["cross_sections"], settings_of(fit)
    shown = {"α_s(M_Z)": f"{settings['alpha_s']}, fixed"}
    if "alpha_s" in fit.tree["posterior"]:
        prior = "{mean:g} ± {sd:g}".format(**settings["alpha_s"])
        shown["α_s(M_Z)"] = f"{estimate(fit.draws('alpha_s'))} (prior {prior})"
    shown["χ² at the best fit"] = (
        f"{stored.attrs['chi2_min']:.1f} for {stored.sizes['point']} points"
    )
    q2 = fit.tree["partons"].attrs["q0_squared"]
    for name, x in (("g", 0.01), ("uv", 0.2), ("dv", 0.2)):
        shown[f"x{name}({x}) at {q2:g} GeV²"] = estimate(partons(fit, x).sel(parton=name).values)
    for name, row in _inflated(fit).head(1).iterrows():
        shown["Most inflated error"] = f"{name}, by {plus_minus(row['scale'], row['scale_sd'])}"
    apart = tensions(fit)
    if apart["gaussian"].max() >= DISAGREES:
        name = apart["gaussian"].idxmax()
        shown["Largest tension"] = f"{name}, {apart.loc[name, 'gaussian']:.1f}σ" + (
            f"; {apart.loc[name, 'inflated']:.1f}σ with errors on errors"
        ) * ("scale" in fit.tree["posterior"])
    return shown


def sections(fit: Fit) -> list[Section]:
    """Return the physics of the report."""
    by_set = chi2_by_set(fit)
    by_set.loc["total"] = by_set.sum()
    by_set = by_set.astype({"points": int}).round(1)
    by_set.columns = ["points", "best fit, Gaussian systematics", "posterior mean"]
    has_dis = points(fit)["x"].notna().any()
    against_x = [plots.cross_sections(fit)] if has_dis else []
    return [
        Section(
            "Parton distributions",
            "Medians with central 68% and 95% bands, at the input scale and evolved to M_Z. "
            "Beyond the reach of the data, the bands reflect the form and its priors.",
            [plots.bands(fit), plots.bands(fit, "M_Z")],
        ),
        *_coupling(fit),
        pdf_lhc.section(fit),
        *least_squares_section(fit),
        Section(
            "Data and theory",
            "The shifts are what the fitted biases of the correlated sources add to the theory. "
            "The last figure shows every point divided by its theory; triangles mark points "
            "beyond the axis.",
            [*against_x, plots.data_over_theory(fit)],
        ),
        Section(
            "χ² by data set",
            "Each set's χ² is against the shifted theory, and the row 'biases' is their sum of "
            "squares. With errors on errors a large bias costs far less than its square, so the "
            "last column's total is no measure of the fit's quality.",
            [by_set],
        ),
        *tension_section(fit),
        *_systematics(fit),
        priors_section(fit),
    ]


def _coupling(fit: Fit) -> list[Section]:
    if "alpha_s" not in fit.tree["posterior"]:
        return []
    given, ends = settings_of(fit)["alpha_s"], fit.tree["cross_sections"].attrs["alpha_s_range"]

    def prior(value: np.ndarray) -> np.ndarray:
        z, limits = ((v - given["mean"]) / given["sd"] for v in (value, ends))
        density = np.exp(-(z**2) / 2) / (np.sqrt(2 * np.pi) * given["sd"] * np.ptp(ndtr(limits)))
        return np.where((z >= limits[0]) & (z <= limits[1]), density, 0.0)

    text = f"α_s(M_Z) = {estimate(fit.draws('alpha_s'))}, beside its prior."
    if not settings_of(fit)["missing_orders"]:
        text += " The error leaves out missing higher orders."
    figure = plots.marginal(fit, "alpha_s", prior, r"$\alpha_s(M_Z)$")
    return [Section("The strong coupling", text, [figure])]


def _systematics(fit: Fit) -> list[Section]:
    if "bias" not in fit.tree["posterior"]:
        return []
    if "scale" not in fit.tree["posterior"]:
        text = "The errors are Gaussian, so none can be inflated. These biases are the largest."
        return [Section("Systematic sources", text, [plots.sources(fit)])]
    inflated = _inflated(fit)
    table = {
        "acts chiefly on": inflated["chief_set"],
        "bias if Gaussian": inflated["best_bias"].round(1),
        "bias": list(map(plus_minus, inflated["bias"], inflated["bias_sd"])),
        "scale factor": list(map(plus_minus, inflated["scale"], inflated["scale_sd"])),
        "P(scale > 1)": inflated["p_inflated"].round(3),
    }
    text = (
        "The sources whose errors the data inflate most, with 68% and 95% intervals. The table "
        f"lists those whose scale factor is above 1 with a probability over {_INFLATED:.0%}."
    )
    return [Section("Systematic sources", text, [plots.sources(fit), pd.DataFrame(table)])]


def _inflated(fit: Fit) -> pd.DataFrame:
    table = sources(fit)
    return table[table["p_inflated"] > _INFLATED]


def _notes(fit: Fit) -> list[str]:
    return json.loads(fit.tree["cross_sections"].attrs["notes"])
