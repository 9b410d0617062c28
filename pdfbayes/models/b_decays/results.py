"""The separate solutions of the rare B-decay fit, and its chief results in words."""

import jax
import numpy as np

from pdfbayes.engine import analysis
from pdfbayes.engine.restaging import latent_draws, over_draws
from pdfbayes.engine.result import Fit
from pdfbayes.models.b_decays.data import Inputs
from pdfbayes.stats.estimators import fraction
from pdfbayes.stats.intervals import shape_of
from pdfbayes.stats.rounding import plus_minus, rounded, with_mc_error
from pdfbayes.types import Json

_LEAST_WEIGHT = 0.002  # of a solution that is listed


def solutions(fit: Fit, inputs: Inputs) -> list[Json]:
    """Part the draws at the gaps in each coefficient's posterior; the Standard Model's is first."""
    draws = latent_draws(fit)
    pieces = []
    for name in inputs.free:
        ends = np.ravel(shape_of(fit.draws(name)).smallest(1 - _LEAST_WEIGHT))
        pieces.append(np.searchsorted(ends[1:-1].reshape(-1, 2).mean(axis=1), draws[name]))
    labels = np.unique(pieces, axis=1, return_inverse=True)[1].ravel()

    def predicted(sites: Json) -> jax.Array:
        return inputs.predictions.at(inputs.priors | sites, sites.get("nuisance", np.zeros(0)))

    residual = inputs.measured - over_draws(predicted, draws)
    pulls, found = residual / np.where(residual < 0, inputs.plus, inputs.minus), []
    for label in np.flatnonzero(np.bincount(labels) >= _LEAST_WEIGHT * len(labels)):
        inside = labels == label
        weight = fraction(inside.reshape(fit.sampling["chains"], -1))
        moments = {
            n: {"mean": draws[n][inside].mean(), "sd": draws[n][inside].std()} for n in inputs.free
        }
        found.append({"weight": weight, "weight_mc_error": weight.error, "coefficients": moments})
        chi2 = np.sum(pulls[inside] ** 2, axis=1)
        found[-1] |= {"pulls": pulls[inside].mean(axis=0), "mean_chi2": chi2.mean()}

    def distance(solution: Json) -> float:
        each = solution["coefficients"].items()
        return sum(((c["mean"] - inputs.standard_model[n]) / (c["sd"] or 1)) ** 2 for n, c in each)

    return sorted(found, key=distance)


def highlights(results: Json) -> dict[str, str]:
    """Return the solutions, the Bayes factor and the p-value."""
    standard = results["standard_model"].items()
    shown = {"Standard Model": ", ".join(f"{name} = {value:.3g}" for name, value in standard)}
    for number, each in enumerate(results["solutions"][:6], 1):
        moments = each["coefficients"].items()
        values = (f"{name} = {plus_minus(c['mean'], c['sd'])}" for name, c in moments)
        weight = rounded(each["weight"], each["weight_mc_error"], 1)
        shown[f"Solution {number}"] = f"{', '.join(values)}; weight {weight}"
    log_factor = with_mc_error(results["log_bayes_factor"], results["log_bayes_factor_error"])
    factor, p = results["bayes_factor"], analysis.p_in_words(results)
    shown["Bayes factor"] = f"{factor:.2g} over the Standard Model; ln B = {log_factor}"
    return shown | {"Goodness of fit": f"{p} for {results['n_measurements']} measurements"}
