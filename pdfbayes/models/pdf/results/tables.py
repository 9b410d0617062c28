"""Physics results of a parton fit, fresh or loaded."""

import numpy as np
import pandas as pd
import xarray as xr

from pdfbayes.errors import InputError
from pdfbayes.engine.result import Fit


def points(fit: Fit) -> pd.DataFrame:
    """Return each point's kinematics, measurement, errors, theory and systematic shift."""
    stored = stored_group(fit, "cross_sections")
    fit.warn_unless_converged()
    return stored.drop_dims("source").to_dataframe()


def chi2_by_set(fit: Fit) -> pd.DataFrame:
    """Return each data set's number of points and its χ² against the shifted theory.

    `best_fit` is at the least-squares fit with Gaussian systematics, and `posterior` at the
    posterior means of theory and biases. The row "biases" is their sum of squares, so `best_fit`
    adds up to `chi2_min`.
    """
    stored = stored_group(fit, "cross_sections")
    fit.warn_unless_converged()

    def squares(prefix: str) -> np.ndarray:
        misfit = stored["measured"] - stored[f"{prefix}theory"] - stored[f"{prefix}shift"]
        return (misfit / stored["independent_error"]).values ** 2

    points = pd.DataFrame({"points": 1, "best_fit": squares("best_"), "posterior": squares("")})
    table = points.groupby(stored["data_set"].values, sort=False).sum()
    penalty = stored.attrs["chi2_min"] - table["best_fit"].sum()
    table.loc["biases"] = [0, penalty, float(np.sum(sources(fit)["bias"] ** 2))]
    return table.astype({"points": int})


def sources(fit: Fit) -> pd.DataFrame:
    """Return each systematic source's bias and scale factor, the most inflated first.

    Biases are in units of the quoted error. `p_inflated` is the probability that the true error is
    larger than that. `best_bias` is at the least-squares fit with Gaussian systematics, and
    `chief_set` is the data set that the source moves most.
    """
    stored, posterior = stored_group(fit, "cross_sections"), stored_group(fit, "posterior")
    fit.warn_unless_converged()
    bias = np.empty((1, 0))
    if "bias" in posterior:
        bias = posterior["bias"].values.reshape(fit.verdict.draws, -1)
    scale = np.ones((1, bias.shape[1]))
    if "scale" in posterior:
        scale = posterior["scale"].values.reshape(bias.shape)
    columns = {"error_on_error": stored["error_on_error"].values}
    columns |= {"bias": bias.mean(axis=0), "bias_sd": bias.std(axis=0)}
    columns |= {"scale": scale.mean(axis=0), "scale_sd": scale.std(axis=0)}
    columns |= {"p_inflated": (scale > 1).mean(axis=0)}
    columns |= {name: stored[name].values for name in ("best_bias", "chief_set")}
    table = pd.DataFrame(columns, stored["source"].values)
    return table.iloc[np.lexsort([-abs(table["bias"]), -table["scale"]])]


def tensions(fit: Fit) -> pd.DataFrame:
    """Return how far each data set disagrees with all the others, in standard deviations.

    `gaussian` is with the quoted errors, and `inflated` with each error times the posterior mean
    of its scale factor. `alpha_s_without` is the least-squares α_s without the set. All come from
    the fit linearised at its best point.
    """
    stored = stored_group(fit, "tensions")
    fit.warn_unless_converged()
    return stored.to_dataframe()


def stored_group(fit: Fit, name: str) -> xr.Dataset:
    """Return a group that a parton fit has added to its tree."""
    if not isinstance(fit, Fit) or name not in fit.tree.children:
        reweighted = isinstance(fit, Fit) and "reweighting" in fit.tree.attrs
        raise InputError(
            "This needs a parton fit, from fit_pdf or a card with 'model: pdf'."
            + " A reweighted one has no best fit and no list of points." * reweighted
        )
    return fit.tree.children[name].to_dataset()
