"""Fits of a user's curve to a histogram, to points with errors, or to efficiencies."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from scipy.special import betaincinv, kl_div

from pdfbayes.engine import analysis
from pdfbayes.engine.batches.parts import Part
from pdfbayes.engine.batches.point import ScanPoint
from pdfbayes.engine.options import Options
from pdfbayes.engine.restaging import latent_draws, over_draws
from pdfbayes.engine.result import Fit
from pdfbayes.engine.source import Source
from pdfbayes.errors import quietly
from pdfbayes.models.combination import influence
from pdfbayes.models.curves.problem import CurveSettings, Problem, prepare
from pdfbayes.priors.written import described
from pdfbayes.stats.counts import poisson_errors
from pdfbayes.stats.two_sided import sides

Curve = Callable[..., Any] | str

_MOST_NODES = 512
_BAND_DRAWS = 4000


def fit_histogram(
    function: Curve, histogram: Any, priors: Mapping[str, Any], **options: Any
) -> Fit:
    """Fit Poisson counts with the integrals over their bins of ``function(x, **parameters)``.

    Parameters
    ----------
    function
        The events per unit of x, written with jax.numpy.
    histogram
        (counts, edges) as from `numpy.histogram`, a UHI object, "file.root:name", or a table.
    priors
        ``{parameter: distribution or "flat"}``.
    options
        `progress`, and those of `fit` from `sampler` to `acceptance`. `ess` is 2000 by default.

    Returns
    -------
    Fit
        Its `results` hold the `band` and the `p_value`; `pb.plots.curve` draws them.
    """
    return _fit("histogram", function, histogram, priors, options)


def fit_points(
    function: Curve, x: Any, y: Any, priors: Mapping[str, Any], errors: Any = None, **options: Any
) -> Fit:
    """Fit points with errors; see `fit_histogram` for the other arguments and the result.

    Parameters
    ----------
    errors
        Their total errors, or ``{source: errors}`` with "stat" for the statistical ones.
    options
        Also `covariance`, `correlation`, `error_on_error`, `sources` and `repair`; see `combine`.
    """
    named = errors if isinstance(errors, Mapping) else {} if errors is None else {"total": errors}
    return _fit("points", function, {"x": x, "y": y, **named}, priors, options)


def fit_efficiency(
    function: Curve, x: Any, passed: Any, total: Any, priors: Mapping[str, Any], **options: Any
) -> Fit:
    """Fit binomial counts, with the function for their probability; see `fit_histogram`."""
    return _fit("efficiency", function, {"x": x, "passed": passed, "total": total}, priors, options)


def _fit(kind: str, function: Curve, data: Any, priors: Any, options: dict[str, Any]) -> Fit:
    progress = options.pop("progress", None)
    given = {"kind": kind, "function": function, "data": data, "priors": priors}
    return run(*analysis.parse(CurveSettings, options | given), progress)


def toys(settings: CurveSettings, point: ScanPoint) -> list[Part]:
    """Return pseudo-experiments; by default of the curve that fits the data best."""
    usual, problem = {}, prepare(settings)
    if any(map(point.needs, settings.priors)):
        fit, problem, _ = _sample(problem, point.request.options, False)
        usual = {name: float(f"{fit.mode()[name]:.5g}") for name in settings.priors}
    labels = problem.points.labels if problem.points else None
    return point.simulated(problem.model, problem.arguments, usual, labels)


def run(settings: CurveSettings, options: Options, progress: bool | None = None) -> Fit:
    """Read, sample and summarise a curve fit."""
    with quietly():
        fit, problem, problems = _sample(prepare(settings), options, progress)
        group, points = _group(fit, problem, settings), problem.points
        band = dict(
            zip(("low95", "low68", "median", "high68", "high95"), group["band"].values, strict=True)
        )
        results: dict[str, Any] = {
            "estimates": {name: analysis.estimate(fit, name) for name in settings.priors},
            "priors": {name: described(prior) for name, prior in settings.priors.items()},
            **analysis.p_value(fit, options.seed, statistic="chi2" if points else "deviance"),
            "band": {"x": group["grid"].values, **band},
            "scales": influence.scales(fit, points) if points else {},
            "notes": [*points.budget.notes, *points.checked[1]] if points else [],
        }
        results["notes"] += analysis.cut_off(fit, settings.priors)
    if settings.kind == "histogram" and (problem.arguments["counts"] % 1).any():
        results["notes"].append("Some counts are fractional. If they are weighted, fit points.")
    shown = {"Data": "SIMULATED"} if settings.simulated else {}
    shown |= {
        name: analysis.in_words(found) for name, found in list(results["estimates"].items())[:10]
    }
    if points:
        shown["Errors of y"] = analysis.few([source.name for source in points.budget.sources])
        shown["Error on the error"] = f"{settings.error_on_error:g}"
    shown["Goodness of fit"] = analysis.p_in_words(results)
    return analysis.attach(fit, "curve", settings, results, shown, {"curve": group}, problems)


def _sample(
    problem: Problem, options: Options, progress: bool | None
) -> tuple[Fit, Problem, list[str]]:
    """Sample; for a histogram, again with more nodes until its bins' integrals are right."""
    if problem.points:
        fit, points = problem.points.sample(options, progress)
        return fit, replace(problem, arguments=points.arguments, points=points), []
    while True:
        fit = analysis.sample(Source(problem.model, problem.arguments), options, progress)
        if problem.edges is None:
            return fit, problem, []
        count = problem.arguments["nodes"].shape[1]
        finer = problem.with_nodes(4 * count)
        rough, fine = (_integrals(fit, each) for each in (problem, finer))
        if np.mean(np.sum((rough - fine) ** 2 / np.maximum(fine, 1.0), axis=1)) < 1e-3:
            return fit, problem, []
        if count >= _MOST_NODES:
            return fit, problem, ["The curve varies too sharply within a bin to be integrated."]
        problem = finer


def _values(fit: Fit, problem: Problem, x: np.ndarray, count: int) -> np.ndarray:
    """Return the curve at `x` for up to `count` draws."""
    draws = latent_draws(fit, count)
    return over_draws(
        lambda sites: jnp.broadcast_to(problem.curve(sites | {"x": jnp.asarray(x)}), x.shape), draws
    )


def _integrals(fit: Fit, problem: Problem) -> np.ndarray:
    nodes, weights = problem.arguments["nodes"], problem.arguments["weights"]
    return np.sum(
        _values(fit, problem, nodes.ravel(), 100).reshape(-1, *nodes.shape) * weights, axis=2
    )


def _group(fit: Fit, problem: Problem, settings: CurveSettings) -> xr.Dataset:
    """Return the band, and the data with their errors and expectations in the curve's units."""
    ends, given = problem.x if problem.edges is None else problem.edges, problem.arguments
    grid = np.linspace(ends.min(), ends.max(), 300)
    curves = _values(fit, problem, np.append(grid, problem.x), _BAND_DRAWS)
    expected = curves[:, len(grid) :].mean(axis=0)
    with np.errstate(all="ignore"):
        if problem.points:
            y, (up, down) = given["y"], sides(problem.points.budget.at(problem.points.expected))
            pull = (y - expected) / np.where(expected > y, up, down)
        elif problem.edges is not None:
            counts, rate, width = (
                given["counts"],
                _integrals(fit, problem).mean(axis=0),
                np.diff(problem.edges),
            )
            y, (down, up) = counts / width, poisson_errors(counts) / width
            pull = np.sign(counts - rate) * np.sqrt(2 * kl_div(counts, rate.clip(1e-12)))
        else:
            k, n = given["passed"], given["total"]
            y = k / n
            down = np.nan_to_num(y - betaincinv(k, n - k + 1, 0.15865))  # Clopper and Pearson
            up = np.nan_to_num(betaincinv(k + 1, n - k, 0.84135) - y)
            deviance = 2 * (kl_div(k, n * expected) + kl_div(n - k, n * (1 - expected)))
            pull = np.sign(y - expected) * np.sqrt(deviance.clip(0))
    variables = {
        name: ("point", values)
        for name, values in {"x": problem.x, "y": y, "up": up, "down": down, "pull": pull}.items()
    }
    band = np.quantile(curves[:, : len(grid)], analysis.BAND_LEVELS, axis=0)
    coords = {"level": [*analysis.BAND_LEVELS], "grid": grid}
    return xr.Dataset(
        {**variables, "band": (("level", "grid"), band)}, coords, {"kind": settings.kind}
    )


ANALYSIS = analysis.Analysis(
    settings=CurveSettings,
    inputs=CurveSettings,
    read=lambda settings: settings,
    source=NotImplemented,
    run=run,
    toys=toys,
)
