"""What moves a combination: each source, each measurement, and the error on the error."""

from dataclasses import replace
from typing import Any

import numpy as np

from pdfbayes.engine.batches.interface import batch
from pdfbayes.engine.restaging import latent_draws
from pdfbayes.engine.result import Fit
from pdfbayes.errors import InputError
from pdfbayes.models.combination.errors import Errors, scale_factors
from pdfbayes.models.combination.least_squares import LeastSquares
from pdfbayes.models.combination.model import Means, combination_model
from pdfbayes.models.combination.problem import Problem
from pdfbayes.models.combination.settings import CombinationSettings
from pdfbayes.models.combination.sources import Source, UncertainCorrelation
from pdfbayes.stats.two_sided import sides

MOST_PARAMETERS = 20  # for which the influences are listed
_MOST_REFITTED = 100  # parameters of a fit that is repeated for the scan or without a measurement
_REFIT_ESS = 1000


def scales(fit: Fit, problem: Problem) -> dict[str, dict[str, float]]:
    """Return the posterior of every scale factor."""
    if "scale" not in fit.tree["posterior"]:
        return {}
    draws = latent_draws(fit)["scale"]
    low, median, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
    columns = {
        "median": median,
        "low68": low,
        "high68": high,
        "p_above_1": (draws > 1).mean(axis=0),
    }
    names = problem.labels.coords["error"]
    return {
        name: {key: values[i] for key, values in columns.items()} for i, name in enumerate(names)
    }


def as_inferred(fit: Fit, problem: Problem) -> list[Source]:
    """Return the sources with each scale factor and correlation at its posterior median."""
    sources, posterior = problem.checked[0], fit.tree["posterior"]
    medians = [each["median"] for each in scales(fit, problem).values()]
    factors = np.array([1.0, *medians])[scale_factors(sources)[0]]
    found = []
    for source, factor in zip(sources, factors, strict=True):
        if isinstance(rho := source.correlation, UncertainCorrelation):
            rho = float(posterior["correlation"].sel(source=source.name).median())
        found.append(
            replace(source, up=source.up * factor, down=source.down * factor, correlation=rho)
        )
    return found


def impacts(fit: Fit, problem: Problem) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return each source's share of the error, and each measurement's weight and pull."""
    quoted, inferred = problem.budget.quoted, as_inferred(fit, problem)
    found = LeastSquares.of(inferred, problem.slopes, quoted.value - problem.expected)

    def by_name(values: np.ndarray) -> dict[str, float]:
        return dict(zip(problem.names[:MOST_PARAMETERS], values, strict=False))

    sources: dict[str, dict[str, Any]] = {}
    for given, source in zip(problem.budget.sources, inferred, strict=True):
        rho = "matrix" if np.ndim(source.correlation) else source.correlation
        sources[source.name] = {"correlation": rho, "prior": _in_words(given)}
        sources[source.name]["error"] = by_name(found.share(source))
    gaussian = problem.least_squares
    as_quoted, scaled = sides(problem.budget.sources), sides(inferred)
    stat = sides(
        [s for s in problem.budget.sources if s.name.lower()[:4] == "stat"]
        or problem.budget.sources
    )
    measurements = {
        name: {
            "quantity": quoted.quantity[row],
            "value": quoted.value[row],
            "stat": [side[row] for side in stat],
            "error": [side[row] for side in as_quoted],
            "scaled_error": [side[row] for side in scaled],
            "pull": gaussian.bias[row] * np.sqrt(gaussian.precision[row]),
            "weight": by_name(found.weights[:, row]),
            "least_squares_shift": by_name(-gaussian.weights[:, row] * gaussian.bias[row]),
        }
        for row, name in enumerate(quoted.names)
    }
    return sources, measurements


def _in_words(source: Source) -> str:
    """Describe the priors of a source's scale factors and correlation."""
    words = []
    for power, shape, rate in dict.fromkeys(filter(None, source.doubts or ())):
        if power > 0:
            words.append(f"error on the error {shape**-0.5:.3g}")
        elif shape == rate:
            words.append(f"gamma variance r = {0.5 * shape**-0.5:.3g}")
        else:
            words.append(f"precision × Gamma({shape:g}, rate {rate:g})")
    words += (
        ["one factor for all" if source.shared else "a factor for each"] if words else ["exact"]
    )
    if isinstance(rho := source.correlation, UncertainCorrelation):
        words.append(f"ρ from Beta({rho.a:.3g}, {rho.b:.3g}) on {rho.low:g} to {rho.high:g}")
    return "; ".join(words)


def refits(
    fit: Fit, problem: Problem, settings: CombinationSettings, seed: int, progress: bool | None
) -> tuple[dict[str, Any], list[dict[str, Any]], list[str]]:
    """Return the posteriors without single measurements, those of the scan, and any notes."""
    quoted, gaussian, notes = problem.budget.quoted, problem.least_squares, []
    none, plain = np.zeros(len(quoted.value)), problem.errors()
    rows, scanned = np.empty(0, int), []
    flat = isinstance(problem.expectation, Means) and problem.expectation.prior is None
    if not (flat and _size(plain) == 0):  # or else least squares is exact
        moves = (
            abs(gaussian.weights * gaussian.bias) / np.sqrt(np.diag(gaussian.covariance))[:, None]
        )
        order = np.argsort(-np.nan_to_num(moves).max(axis=0), kind="stable")
        rows = order[gaussian.precision[order] > 0][: settings.refits]
    # A measurement whose error is far beyond all others is as good as absent.
    huge = 1e3 * (np.ptp(quoted.value) + np.max(sides(problem.budget.sources)))
    cases = [problem.errors(huge * (np.arange(len(none)) == row)) for row in rows]
    if any(problem.budget.follows):
        try:
            each = (
                replace(problem, budget=problem.budget.doubting(width)) for width in settings.scan
            )
            cases, scanned = cases + [other.errors(none) for other in each], settings.scan
        except InputError:
            notes.append("The scan over the error on the error is left out: it needs repair=true.")
    if cases and max(map(_size, cases)) + len(problem.names) > _MOST_REFITTED:
        notes.append("There are too many parameters for the scan, and to refit without each row.")
        cases = []
    if not cases:
        return {}, [], notes
    keep = ["mu"] if isinstance(problem.expectation, Means) else problem.names
    data = {"y": quoted.value, "expectation": problem.expectation}
    toys = batch(
        combination_model,
        data,
        {"errors": cases},
        seed,
        keep=keep,
        ess=_REFIT_ESS,
        progress=progress,
    )
    stored = toys.names if isinstance(problem.expectation, Means) else problem.names
    found: list[dict[str, Any]] = [{} for _ in cases]
    for name, own in zip(problem.names[:MOST_PARAMETERS], stored, strict=False):
        columns = zip(toys.mean(own), toys.sd(own), toys.interval(own), strict=True)
        for entry, (mean, sd, ends) in zip(found, columns, strict=True):
            entry[name] = {"mean": mean, "sd": sd, "central_68": ends}
    labels = [f"without {quoted.names[row]}" for row in rows] + [
        f"at {width:g}" for width in scanned
    ]
    if failed := [label for label, good in zip(labels, toys.converged, strict=True) if not good]:
        notes.append(f"These refits did not converge, and are left out: {', '.join(failed)}.")
    without = {quoted.names[row]: found[i] for i, row in enumerate(rows) if toys.converged[i]}
    points = enumerate(scanned, len(rows))
    scan = [{"error_on_error": w, "estimates": found[i]} for i, w in points if toys.converged[i]]
    return without, scan, notes


def _size(errors: Errors) -> int:
    """Return the number of the errors' own parameters."""
    counts = [
        errors.scales.event_shape[0] if errors.scales is not None else 0,
        len(errors.correlations.a) if errors.correlations else 0,
        len(errors.skews.row) if errors.skews else 0,
        len(errors.morphs.information) if errors.morphs else 0,
    ]
    return sum(counts)
