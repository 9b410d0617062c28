"""`combine`: a combination of measurements in one call."""

from typing import Any

import numpy as np

from pdfbayes.engine import analysis
from pdfbayes.engine.analysis import in_words
from pdfbayes.engine.batches.parts import Part
from pdfbayes.engine.batches.point import ScanPoint
from pdfbayes.engine.options import Options
from pdfbayes.engine.result import Fit
from pdfbayes.errors import quietly
from pdfbayes.models.combination import influence
from pdfbayes.models.combination.least_squares import pdg_average
from pdfbayes.models.combination.model import Means, combination_model
from pdfbayes.models.combination.problem import Problem, prepare
from pdfbayes.models.combination.settings import CombinationSettings
from pdfbayes.priors.written import described
from pdfbayes.stats.rounding import plus_minus

_MOST_HIGHLIGHTS = 6


def combine(data: Any, *, progress: bool | None = None, **choices: Any) -> Fit:
    """Combine measurements of one quantity `mu`, of several, or of a function of parameters.

    Besides the parameters below it takes `sampler`, `seed`, `ess`, `max_draws`, `chains`, `starts`
    and `acceptance`, as `fit` does. `ess` is 10,000 by default.

    Parameters
    ----------
    data
        A table, spreadsheet or YAML file, a list of such files, a PDG identifier, a DataFrame, or
        ``{heading: column}``.
    error_on_error : float, default 0
        The relative uncertainty of every systematic error that has no setting of its own.
    sources : mapping, optional
        By source: `correlation`, `covariance`, `relative`, `scales`, and one of `error_on_error`,
        `gamma_variance` and `inverse_gamma`. See docs/combination.md.
    covariance, correlation : matrix or file, optional
        That of the total errors, which then take the place of the separate ones.
    repair : bool, default False
        Whether to mend indefinite correlation matrices where errors on errors need that.
    prior : distribution, default "flat"
        That of `mu`.
    expectation : function, optional
        It gives the measurements' expectations from parameters and from the table's variables.
    priors : mapping
        ``{parameter: distribution or "flat"}`` for that function.
    column : str, optional
        Which dependent variable of a HEPData table to read.
    average : bool, default False
        Whether all rows measure one quantity, whatever their bins.
    unit : str, optional
        To print with the results.
    scan : list, default [0.01, 0.2, 0.4, 0.6, 0.8]
        The errors on errors at which the fit is repeated.
    refits : int, default 12
        For how many of the most influential measurements it is repeated without them.

    Returns
    -------
    Fit
        Its `results` hold the classical averages and the influence of each input.
    """
    return run(*analysis.parse(CombinationSettings, choices | {"data": data}), progress)


def run(settings: CombinationSettings, options: Options, progress: bool | None = None) -> Fit:
    """Read, sample and summarise a combination."""
    fit, problem = prepare(settings).sample(options, progress)
    quoted = problem.budget.quoted
    with quietly():
        sources, measurements = influence.impacts(fit, problem)
        without, scan, notes = influence.refits(fit, problem, settings, options.seed, progress)
        results = {
            "error_on_error": settings.error_on_error,
            "unit": quoted.unit * (not settings.expectation),
            "priors": {
                n: described(p) for n, p in (settings.priors or {"mu": settings.prior}).items()
            },
            "estimates": {name: analysis.estimate(fit, name) for name in problem.names},
            **classical(problem),
            **analysis.p_value(fit, options.seed, statistic="chi2"),
            "scales": influence.scales(fit, problem),
            "sources": sources,
            "measurements": measurements,
            "without": without,
            "scan": scan,
            "notes": [*problem.budget.notes, *problem.checked[1], *notes],
        }
        results["notes"] += analysis.cut_off(
            fit,
            {"mu": settings.prior}
            if problem.names == ["mu"] and not settings.priors
            else settings.priors,
        )
    if results["least_squares"]["p_value"] > 0.999 and results["least_squares"]["ndof"] > 1:
        results["notes"].append(
            "The measurements agree far better than their errors allow. Check that every column "
            "is an error, in the units of the values, and whether any is correlated."
        )
    return analysis.attach(fit, "combination", settings, results, _highlights(results))


def toys(settings: CombinationSettings, point: ScanPoint) -> list[Part]:
    """Return pseudo-experiments; by default around the least-squares result."""
    problem = prepare(settings)
    if isinstance(problem.expectation, Means):
        usual = {"mu": problem.values.squeeze()}
    else:
        if any(map(point.needs, problem.names)) or np.any(problem.budget.relative):
            problem = problem.sample(point.request.options, False)[1]
        usual = dict(zip(problem.names, problem.values, strict=True))
    return point.simulated(combination_model, problem.arguments, usual, problem.labels)


def classical(problem: Problem) -> dict[str, Any]:
    """Return the least-squares average, and the PDG's with its scale factor."""
    found, sources = problem.least_squares, problem.budget.at(problem.expected)
    values, errors = problem.values + found.step, np.sqrt(np.diag(found.covariance))
    scaled, factor = list(zip(values, errors * found.scale_factor, strict=True)), found.scale_factor
    is_one = isinstance(problem.expectation, Means) and len(values) == 1
    if is_one and all(source.is_independent for source in sources):
        mean, error, factor = pdg_average(problem.budget.quoted.value, sources)
        scaled = [(mean, error)]

    def by_name(pairs: Any) -> dict[str, dict[str, float]]:
        named = zip(problem.names, pairs, strict=True)
        return {name: {"value": value, "error": error} for name, (value, error) in named}

    fit = {"chi2": found.chi2, "ndof": found.ndof, "p_value": found.p_value}
    return {
        "least_squares": {"estimates": by_name(zip(values, errors, strict=True)), **fit},
        "pdg": {"estimates": by_name(scaled), "scale_factor": factor},
    }


def _highlights(results: dict[str, Any]) -> dict[str, str]:
    unit, blue, pdg = results["unit"], results["least_squares"], results["pdg"]
    estimates = list(results["estimates"].items())
    shown = {name: in_words(found, unit) for name, found in estimates[:_MOST_HIGHLIGHTS]}
    if len(estimates) > _MOST_HIGHLIGHTS:
        shown["..."] = f"and {len(estimates) - _MOST_HIGHLIGHTS} more"
    own = [
        name
        for name, source in results["sources"].items()
        if not source["prior"].startswith(
            ("exact", f"error on the error {results['error_on_error']:.3g};")
        )
    ]
    shown["Error on the error"] = (
        f"{results['error_on_error']:g}" + f"; its own for {analysis.few(own)}" * bool(own)
    )
    quality = f"χ² = {blue['chi2']:.4g} for {blue['ndof']} degrees of freedom"
    factor = f"scale factor {pdg['scale_factor']:.2f}"
    for label, found, text in (
        ("Least squares (BLUE)", blue, quality),
        ("PDG method", pdg, factor),
    ):
        (first, *others) = found["estimates"].values()
        value = f"{plus_minus(first['value'], first['error'])} {unit}".strip()
        shown[label] = text if others else f"{value}, {text}"
    groups: dict[str, list[str]] = {}
    for name, source in results["sources"].items():
        kind = "Uncorrelated errors" if source["correlation"] == 0 else "Correlated errors"
        groups.setdefault(kind, []).append(name)
    shown |= {kind: analysis.few(names) for kind, names in groups.items()}
    for name, each in sorted(results["scales"].items(), key=lambda pair: -pair[1]["median"])[:1]:
        inflated = each["median"] > 1.05
        shown["Largest scale factor"] = f"{each['median']:.2f} ({name})" if inflated else "about 1"
    return shown


ANALYSIS = analysis.Analysis(
    settings=CombinationSettings,
    inputs=CombinationSettings,
    read=lambda settings: settings,
    source=NotImplemented,
    run=run,
    toys=toys,
)
