"""What a parton fit stores as its results, and its chief ones in words."""

import json
from typing import Any

import numpy as np
import pandas as pd

from pdfbayes.models.pdf.results.partons import partons
from pdfbayes.models.pdf.results.tables import chi2_by_set
from pdfbayes.models.pdf.results.tables import sources
from pdfbayes.models.pdf.results.tables import tensions
from pdfbayes.engine.result import Fit
from pdfbayes.stats.rounding import plus_minus

DISAGREES = 3.0  # standard deviations
INFLATED = 0.75  # the probability of a scale factor above 1 from which a source is listed


def results(fit: Fit) -> dict[str, Any]:
    """Return the χ², the strained sources and data sets, and xf at the input scale."""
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
        "inflated_sources": list(inflated_sources(fit).index),
        "xf": {"q2": fit.tree["partons"].attrs["q0_squared"], "x": xf.x.values, **bands},
        "tensions": tensions(fit).to_dict("index"),
        "notes": json.loads(stored.attrs["notes"]),
    }


def highlights(fit: Fit, settings: dict[str, Any]) -> dict[str, str]:
    """Return α_s, χ², three values of xf and the most inflated source."""
    stored = fit.tree["cross_sections"]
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
    for name, row in inflated_sources(fit).head(1).iterrows():
        shown["Most inflated error"] = f"{name}, by {plus_minus(row['scale'], row['scale_sd'])}"
    apart = tensions(fit)
    if apart["gaussian"].max() >= DISAGREES:
        name = apart["gaussian"].idxmax()
        shown["Largest tension"] = f"{name}, {apart.loc[name, 'gaussian']:.1f}σ" + (
            f"; {apart.loc[name, 'inflated']:.1f}σ with errors on errors"
        ) * ("scale" in fit.tree["posterior"])
    return shown


def inflated_sources(fit: Fit) -> pd.DataFrame:
    """Return the sources whose errors the data probably inflate."""
    table = sources(fit)
    return table[table["p_inflated"] > INFLATED]


def estimate(draws: np.ndarray) -> str:
    """Return the mean and standard deviation as text."""
    return plus_minus(float(draws.mean()), float(draws.std(ddof=1)))
