"""What moves a combination: each source, each measurement, and the error on the error."""

from dataclasses import replace

import numpy as np

from pdfbayes.engine.batches.interface import batch
from pdfbayes.engine.restaging import latent_draws
from pdfbayes.engine.result import Fit
from pdfbayes.errors import InputError
from pdfbayes.models.combination.errors import Errors, scale_factors
from pdfbayes.models.combination.least_squares import LeastSquares
from pdfbayes.models.combination.problem import Problem
from pdfbayes.models.combination.settings import CombinationSettings
from pdfbayes.models.combination.sources import ErrorSource, ScalePrior
from pdfbayes.stats.two_sided import sides
from pdfbayes.types import Json

_MOST_LISTED = 20  # for which the influences are listed
# For a fit that is repeated in the scan, or without a measurement
_MOST_PARAMETERS, _MOST_OPERATIONS = 100, 300_000
_REFIT_ESS = 1000


def scales(fit: Fit) -> dict[str, dict[str, float]]:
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
    names = fit.tree["posterior"].coords["error"].values.tolist()
    return {
        name: {key: values[i] for key, values in columns.items()} for i, name in enumerate(names)
    }


def impacts(fit: Fit, problem: Problem, factors: Json) -> tuple[Json, Json]:
    """Return each source's share of the error, and each measurement's weight and pull.

    They are for scale `factors` and correlations at their posterior medians.
    """
    inputs, sampled, inferred = problem.inputs, problem.checked[0], []
    medians = np.array([1.0, *(each["median"] for each in factors.values())])
    for source, factor in zip(sampled, medians[scale_factors(sampled)[0]], strict=True):
        if source.rho_prior:
            rho = fit.tree["posterior"]["correlation"].sel(source=source.name).median()
            source = replace(source, rho=float(rho))
        inferred.append(source.times(factor))
    found = LeastSquares.of(inferred, problem.slopes, inputs.value - problem.expected)

    def by_name(values: np.ndarray) -> dict[str, float]:
        return dict(zip(problem.names[:_MOST_LISTED], values, strict=False))

    sources = {
        source.name: {
            "correlation": source.rho if source.matrix is None else "matrix",
            "prior": _in_words(source),
            "error": by_name(found.share(source)),
        }
        for source in inferred
    }
    gaussian, as_quoted, scaled = problem.least_squares, sides(inputs.sources), sides(inferred)
    stat = sides([source for source in inputs.sources if source.kind == "stat"] or inputs.sources)
    measurements = {
        name: {
            "quantity": inputs.quantity[row],
            "value": inputs.value[row],
            "stat": [side[row] for side in stat],
            "error": [side[row] for side in as_quoted],
            "scaled_error": [side[row] for side in scaled],
            "pull": gaussian.bias[row] * np.sqrt(gaussian.precision[row]),
            "weight": by_name(found.weights[:, row]),
            "least_squares_shift": by_name(-gaussian.weights[:, row] * gaussian.bias[row]),
        }
        for row, name in enumerate(inputs.names)
    }
    return sources, measurements


def _in_words(source: ErrorSource) -> str:
    """Describe the priors of a source's scale factors and correlation."""
    words = []
    for power, shape, rate in np.unique(scale_factors([source])[1], axis=0):
        if power > 0:
            words.append(f"error on the error {shape**-0.5:.3g}")
        elif shape == rate:
            words.append(f"gamma variance r = {0.5 * shape**-0.5:.3g}")
        else:
            words.append(f"precision × Gamma({shape:g}, rate {rate:g})")
    words += (
        ["one factor for all" if source.shared else "a factor for each"] if words else ["exact"]
    )
    if rho := source.rho_prior:
        words.append(f"ρ from Beta({rho.a:.3g}, {rho.b:.3g}) on {rho.low:g} to {rho.high:g}")
    return "; ".join(words)


def refits(
    problem: Problem, settings: CombinationSettings, seed: int, progress: bool | None
) -> tuple[Json, list[Json], list[str]]:
    """Return the posteriors without single measurements, those of the scan, and any notes."""
    inputs, gaussian, program, notes = problem.inputs, problem.least_squares, problem.source, []
    rows, widths = [], settings.scan if any(s.is_default for s in inputs.sources) else []
    errors = program.data["errors"]
    if inputs.function or inputs.prior or errors.parameters:  # or else least squares is exact
        moves = abs(gaussian.weights * gaussian.bias).T / np.sqrt(np.diag(gaussian.covariance))
        order = np.argsort(-np.nan_to_num(moves).max(axis=1), kind="stable")
        rows = order[gaussian.precision[order] > 0][: settings.refits].tolist()

    def at_width(width: float) -> Errors:
        prior = ScalePrior.gamma(width)
        sources = [replace(s, scale_prior=prior) if s.is_default else s for s in inputs.sources]
        return replace(problem, inputs=replace(inputs, sources=sources)).errors()

    try:
        largest = at_width(widths[0]) if widths else errors
    except InputError:
        notes.append("The scan over the error on the error is left out: it needs repair=true.")
        largest, widths = errors, []
    if not (rows or widths):
        return {}, [], notes
    size = largest.parameters + len(problem.names)
    if size > _MOST_PARAMETERS or problem.operations(largest) > _MOST_OPERATIONS:
        notes.append("The combination is too large for the scan, and to refit without each row.")
        return {}, [], notes
    # A measurement whose error is far beyond all others is as good as absent.
    huge = 1e3 * (np.ptp(inputs.value) + np.max(sides(inputs.sources)))
    cases = [problem.errors(huge * (np.arange(len(inputs.value)) == row)) for row in rows]
    cases += map(at_width, widths)
    data = {"y": inputs.value, "expectation": problem.expectation}
    keep = [*inputs.priors] or ["mu"]
    toys = batch(
        program.model, data, {"errors": cases}, seed, keep=keep, ess=_REFIT_ESS, progress=progress
    )
    found: list[Json] = [{} for _ in cases]
    for name, own in zip(problem.names[:_MOST_LISTED], inputs.priors or toys.names, strict=False):
        columns = zip(toys.mean(own), toys.sd(own), toys.interval(own), strict=True)
        for entry, (mean, sd, ends) in zip(found, columns, strict=True):
            entry[name] = {"mean": mean, "sd": sd, "central_68": ends}
    labels = [f"without {inputs.names[row]}" for row in rows] + [f"at {w:g}" for w in widths]
    if failed := [label for label, good in zip(labels, toys.converged, strict=True) if not good]:
        notes.append(f"These refits did not converge, and are left out: {', '.join(failed)}.")
    without = {inputs.names[row]: found[i] for i, row in enumerate(rows) if toys.converged[i]}
    points = enumerate(widths, len(rows))
    scan = [{"error_on_error": w, "estimates": found[i]} for i, w in points if toys.converged[i]]
    return without, scan, notes
