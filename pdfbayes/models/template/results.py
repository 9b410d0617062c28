"""What a template fit stores: its limit, pulls, ranking and stacks, and its highlights."""

import contextlib
import itertools
from typing import Any

import numpy as np
import xarray as xr

from pdfbayes.engine import analysis
from pdfbayes.engine.restaging import latent_draws, over_draws
from pdfbayes.engine.result import Fit
from pdfbayes.models.template.model import NUISANCE
from pdfbayes.models.template.problem import Problem
from pdfbayes.models.template.settings import TemplateSettings
from pdfbayes.priors.written import described
from pdfbayes.stats.estimate import Estimate

_BAND_DRAWS = 1000


def limit_on(fit: Fit, name: str, level: float) -> dict[str, Any]:
    """Return a parameter's estimates and its upper limit."""
    limit = fit.upper_limit(name, level)
    return analysis.estimate(fit, name) | {
        "upper_limit": limit,
        "upper_limit_mc_error": limit.error,
    }


def constraints(fit: Fit, problem: Problem) -> dict[str, dict[str, Any]]:
    """Return each constrained number's pull, its width over its prior's, and its impact."""
    if not problem.constrained:
        return {}
    draws, prior = latent_draws(fit)[NUISANCE], problem.arguments["parameters"].constraints
    mean, sd = draws.mean(axis=0), draws.std(axis=0, ddof=1)
    columns = {
        "mean": mean,
        "sd": sd,
        "pull": (mean - prior.peak) / prior.sd,
        "constraint": sd / prior.sd,
    }
    if problem.poi:
        # The change in the mean of the parameter of interest, for one posterior sd of the other
        own = fit.draws(problem.poi).ravel()
        columns["impact"] = (
            (own - own.mean()) @ (draws - mean) / (len(own) * np.where(sd > 0, sd, 1))
        )
    rows = {
        name: {key: v[i] for key, v in columns.items()} for i, name in enumerate(problem.nuisances)
    }
    for name in problem.doubts:
        rows[name]["scale"] = fit.median(f"scale[{name}]")
    rows.pop(problem.poi or "", None)
    return dict(sorted(rows.items(), key=lambda row: -abs(row[1].get("impact", row[1]["pull"]))))


def prior_in_words(problem: Problem, name: str) -> str:
    """Describe the prior of a parameter that has a site of its own."""
    parameter = problem.parameters[name]
    if name in problem.priors:
        return described(problem.settings.priors[name])
    return f"flat from {parameter.low.min():g} to {parameter.high.max():g}"


def pressing(fit: Fit, problem: Problem) -> list[str]:
    """Return notes on the posteriors that an upper bound cuts off."""
    notes = []
    for p in problem.own:
        ends = analysis.bounds_of(problem.priors[p.name]) if p.name in problem.priors else None
        lows, highs = (np.broadcast_to(end, p.init.shape) for end in ends or (p.low, p.high))
        for name, low, high in zip(p.elements, lows, highs, strict=True):
            notes += analysis.pressing(name, fit.draws(name), high, low)
    return notes[:10]


def stacks(fit: Fit, problem: Problem) -> xr.Dataset:
    """Return each process's yields before and after the fit, and the band of their total."""
    counts, yields, parameters = problem.arguments.values()
    draws = latent_draws(fit, _BAND_DRAWS)
    start = {name: np.mean(each, axis=0) for name, each in draws.items()} | problem.start
    for name, prior in problem.priors.items():
        with contextlib.suppress(NotImplementedError):
            start[name] = np.where(np.isfinite(prior.mean), prior.mean, start[name])
    both = {name: np.concatenate([start[name][None], each]) for name, each in draws.items()}
    found = over_draws(lambda sites: yields.at(parameters.vector(sites)), both)
    channels = problem.workspace.channels
    processes = [*dict.fromkeys(sample.name for channel in channels for sample in channel.samples)]
    shown, edges = np.zeros((2, len(processes), len(counts))), []
    owners: list[str] = []
    for channel in channels:
        size = len(channel.samples[0].data)
        bins, rows = (
            slice(len(owners), len(owners) + size),
            [processes.index(s.name) for s in channel.samples],
        )
        shown[:, rows, bins] = (
            found[0, : len(rows), bins],
            found[1:, : len(rows), bins].mean(axis=0),
        )
        owners += [channel.name] * size
        edges += [*itertools.pairwise(problem.edges.get(channel.name, np.arange(size + 1) + 0.5))]
    variables = {
        "observed": ("bin", counts),
        "channel": ("bin", owners),
        "edges": (("bin", "side"), np.array(edges, float)),
        "before": (("process", "bin"), shown[0]),
        "after": (("process", "bin"), shown[1]),
        "band": (
            ("level", "bin"),
            np.quantile(found[1:].sum(axis=1), analysis.BAND_LEVELS, axis=0),
        ),
    }
    return xr.Dataset(variables, {"process": processes, "level": [*analysis.BAND_LEVELS]})


def highlights(results: dict[str, Any], settings: TemplateSettings) -> dict[str, str]:
    """Return the limit, the other free parameters, and the systematics that stand out."""
    poi, shown = results["poi"], {"Data": "SIMULATED"} if settings.simulated else {}
    for label, key in (
        (poi, "with_systematics"),
        (f"{poi} without systematics", "without_systematics"),
    ):
        if found := results[key]:
            limit = Estimate(found["upper_limit"], found["upper_limit_mc_error"] or found["sd"])
            shown[label] = (
                f"{analysis.in_words(found)}; below {limit} at {100 * settings.limit_level:g}%"
            )
    others = [(name, found) for name, found in results["free"].items() if name != poi]
    shown |= {name: analysis.in_words(found) for name, found in others[:5]}
    if rows := results["constraints"]:
        name = max(rows, key=lambda name: abs(rows[name]["pull"]))
        shown["Largest pull"] = f"{rows[name]['pull']:+.2f}σ ({name})"
        name = min(rows, key=lambda name: rows[name]["constraint"])
        shown["Most constrained"] = (
            f"to {rows[name]['constraint']:.2f} of its prior's width ({name})"
        )
        if poi:
            name = next(iter(rows))
            shown[f"Largest impact on {poi}"] = f"{rows[name]['impact']:+.2g} ({name})"
    return shown | {"Goodness of fit": analysis.p_in_words(results)}
