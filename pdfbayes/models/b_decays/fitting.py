"""`fit_b_decays`: Wilson coefficients from rare B decays, with every solution weighed."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import numpyro.distributions as dist
from pydantic import Field

from pdfbayes.engine import analysis
from pdfbayes.engine.batches.parts import Part
from pdfbayes.engine.batches.point import ScanPoint
from pdfbayes.engine.evidence.choice import evidence
from pdfbayes.engine.options import Options
from pdfbayes.engine.result import Fit
from pdfbayes.engine.source import latent_draws, over_draws
from pdfbayes.engine.tree import Labels
from pdfbayes.errors import InputError, quietly, unknown
from pdfbayes.io.cells import numbered
from pdfbayes.io.quoted.records import Quoted
from pdfbayes.io.quoted.table import read_measurements
from pdfbayes.models.b_decays.model import Predictions, b_decays_model
from pdfbayes.models.b_decays.polynomials import (
    MEASUREMENTS,
    POLYNOMIALS,
    Polynomials,
    read_polynomials,
)
from pdfbayes.priors.written import described, distribution
from pdfbayes.settings import ExistingPath, Settings
from pdfbayes.stats.estimate import Estimate
from pdfbayes.stats.estimators import fraction
from pdfbayes.stats.intervals import shape_of
from pdfbayes.stats.rounding import plus_minus, rounded, with_mc_error
from pdfbayes.stats.two_sided import sides

_LEAST_WEIGHT = 0.002  # of a solution that is listed


class BDecaySettings(Settings):
    """See `pdfbayes.fit_b_decays` for the meaning of each key."""

    ESS: ClassVar[float] = 4000

    measurements: ExistingPath | None = None
    polynomials: ExistingPath | None = None
    priors: dict[str, Any] = Field(default_factory=dict)
    fixed: dict[str, float] = Field(default_factory=dict)


@dataclass(frozen=True)
class Problem:
    """The measurements and predictions, and the keyword arguments of `b_decays_model`."""

    quoted: Quoted
    polynomials: Polynomials
    arguments: dict[str, Any]

    @property
    def free(self) -> list[str]:
        """The coefficients that are fitted."""
        return [n for n, p in self.arguments["priors"].items() if isinstance(p, dist.Distribution)]

    @property
    def standard(self) -> dict[str, float]:
        """Every coefficient's value in the Standard Model."""
        return {name: each.standard_model for name, each in self.polynomials.coefficients.items()}

    @property
    def labels(self) -> Labels:
        """Names along the site "nuisance"."""
        names = self.polynomials.nuisances
        return Labels({"nuisance": ["input"]}, {"input": names}) if names else Labels()


def fit_b_decays(*, progress: bool | None = None, **choices: Any) -> Fit:
    """Fit the Wilson coefficients C7, C9 and C10, with 25 nuisance parameters.

    Besides the parameters below it takes `sampler`, `seed`, `ess`, `max_draws`, `chains`, `starts`
    and `acceptance`, as `fit` does. `ess` is 4000 by default.

    Parameters
    ----------
    measurements : file, optional
        A table with `experiment`, `observable`, `value` and errors; by default the 59 of 2012.
    polynomials : file, optional
        The predictions; by default those computed with flavio. See docs/b-decays.md.
    priors, fixed : mapping, optional
        ``{coefficient: distribution}`` in place of its flat range; ``{coefficient: value}``.

    Returns
    -------
    Fit
        Its `results` hold each solution with its weight and pulls, and the Bayes factor.
    """
    return run(*analysis.parse(BDecaySettings, choices), progress)


def prepare(settings: BDecaySettings) -> Problem:
    """Read the measurements and their predictions."""
    quoted = read_measurements(settings.measurements or MEASUREMENTS)
    polynomials = read_polynomials(settings.polynomials or POLYNOMIALS)
    for name, observable in zip(quoted.names, quoted.quantity, strict=True):
        if observable not in polynomials.observables:
            raise InputError(
                f"{quoted.origin}, {name}: "
                f"{unknown('observable', observable, polynomials.observables)}"
            )
    for error in quoted.errors:
        for row in np.flatnonzero((error.up < 0) & ~error.is_asymmetric)[:1]:
            raise InputError(f"{error.places[row]}: the error {error.up[row]:g} is negative.")
    plus, minus = sides(quoted.errors) if quoted.errors else np.zeros((2, len(quoted.value)))
    for row in np.flatnonzero(plus * minus == 0)[:1]:
        raise InputError(f"{quoted.origin}: {quoted.names[row]} needs an error on both sides.")
    priors: dict[str, Any] = {
        n: dist.Uniform(*c.range) for n, c in polynomials.coefficients.items()
    }
    for name in {*settings.priors, *settings.fixed} - priors.keys():
        raise InputError(unknown("coefficient", name, priors))
    priors |= {
        name: distribution(name, given) for name, given in settings.priors.items()
    } | settings.fixed
    arguments = {"measured": quoted.value, "plus": plus, "minus": minus, "priors": priors}
    problem = Problem(
        quoted,
        polynomials,
        arguments | {"predictions": Predictions.of(polynomials, quoted.quantity)},
    )
    if not problem.free or any(
        isinstance(prior, dist.ImproperUniform) for prior in priors.values()
    ):
        raise InputError(
            "Some coefficient must be free, and all priors proper for the Bayes factor."
        )
    return problem


def toys(settings: BDecaySettings, point: ScanPoint) -> list[Part]:
    """Return pseudo-experiments; by default of the Standard Model."""
    problem = prepare(settings)
    usual = {name: problem.standard[name] for name in problem.free}
    return point.simulated(b_decays_model, problem.arguments, usual, problem.labels)


def run(settings: BDecaySettings, options: Options, progress: bool | None = None) -> Fit:
    """Read, sample and summarise the fit."""
    problem = prepare(settings)
    with quietly():
        fit = analysis.sample(b_decays_model, problem.arguments, options, problem.labels, progress)
        more: dict[str, Any] = {"seed": options.seed, "error": 0.03, "progress": progress}
        found = [evidence(b_decays_model, problem.arguments | {"priors": problem.standard}, **more)]
        if "log_z" not in fit.sampling:
            found.append(evidence(b_decays_model, problem.arguments, **more))
        log_z = fit.log_z if len(found) == 1 else found[1].log_z
        log_factor = Estimate(log_z - found[0].log_z, np.hypot(log_z.error, found[0].error))
        quoted, given = problem.quoted, problem.arguments
        experiments = [name.rsplit(" (", 1)[0] for name in quoted.names]
        results: dict[str, Any] = {
            "n_measurements": len(quoted.value),
            "measurements": numbered(
                [f"{q}, {e}" for q, e in zip(quoted.quantity, experiments, strict=True)]
            ),
            "standard_model": problem.standard,
            "priors": {
                name: described(settings.priors[name])
                if name in settings.priors
                else "flat from {:g} to {:g}".format(*problem.polynomials.coefficients[name].range)
                for name in problem.free
            },
            "solutions": _solutions(fit, problem),
            **analysis.bayes_factor(log_factor),
            **analysis.p_value(fit, options.seed),
            "notes": [
                *quoted.notes,
                *analysis.cut_off(fit, {n: given["priors"][n] for n in problem.free}),
            ],
        }
    problems = [f"The Bayes factor: {text}" for each in found for text in each.problems]
    return analysis.attach(fit, "b_decays", settings, results, _highlights(results), None, problems)


def _solutions(fit: Fit, problem: Problem) -> list[dict[str, Any]]:
    """Part the draws at the gaps in each coefficient's posterior; the Standard Model's is first."""
    given, draws = problem.arguments, latent_draws(fit)
    pieces = []
    for name in problem.free:
        ends = np.ravel(shape_of(fit.draws(name)).smallest(1 - _LEAST_WEIGHT))
        pieces.append(np.searchsorted(ends[1:-1].reshape(-1, 2).mean(axis=1), draws[name]))
    labels = np.unique(pieces, axis=1, return_inverse=True)[1].ravel()
    predicted = over_draws(
        lambda sites: given["predictions"].at(
            given["priors"] | sites, sites.get("nuisance", np.zeros(0))
        ),
        draws,
    )
    residual = given["measured"] - predicted
    pulls, found = residual / np.where(residual < 0, given["plus"], given["minus"]), []
    for label in np.flatnonzero(np.bincount(labels) >= _LEAST_WEIGHT * len(labels)):
        inside = labels == label
        weight = fraction(inside.reshape(fit.sampling["chains"], -1))
        moments = {
            n: {"mean": draws[n][inside].mean(), "sd": draws[n][inside].std()} for n in problem.free
        }
        found.append({"weight": weight, "weight_mc_error": weight.error, "coefficients": moments})
        found[-1] |= {
            "pulls": pulls[inside].mean(axis=0),
            "mean_chi2": np.mean(np.sum(pulls[inside] ** 2, axis=1)),
        }

    def distance(solution: dict[str, Any]) -> float:
        each = solution["coefficients"].items()
        return sum(((c["mean"] - problem.standard[n]) / (c["sd"] or 1)) ** 2 for n, c in each)

    return sorted(found, key=distance)


def _highlights(results: dict[str, Any]) -> dict[str, str]:
    def listed(values: dict[str, str]) -> str:
        return ", ".join(f"{name} = {text}" for name, text in values.items())

    shown = {
        "Standard Model": listed({n: f"{v:.3g}" for n, v in results["standard_model"].items()})
    }
    for number, each in enumerate(results["solutions"][:6], 1):
        values = listed(
            {n: plus_minus(c["mean"], c["sd"]) for n, c in each["coefficients"].items()}
        )
        shown[f"Solution {number}"] = (
            f"{values}; weight {rounded(each['weight'], each['weight_mc_error'], 1)}"
        )
    log_factor = with_mc_error(results["log_bayes_factor"], results["log_bayes_factor_error"])
    shown["Bayes factor"] = (
        f"{results['bayes_factor']:.2g} over the Standard Model; ln B = {log_factor}"
    )
    return shown | {
        "Goodness of fit": (
            f"{analysis.p_in_words(results)} for {results['n_measurements']} measurements"
        )
    }


ANALYSIS = analysis.Analysis(BDecaySettings, run, toys)
