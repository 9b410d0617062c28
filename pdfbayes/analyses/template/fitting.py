"""`fit_templates`: a binned fit with systematics, in one call."""

import contextlib
import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from pdfbayes.analyses import frame
from pdfbayes.analyses.template.problem import Problem, prepare
from pdfbayes.analyses.template.settings import TemplateSettings
from pdfbayes.analyses.toys import Order
from pdfbayes.batches.parts import Part
from pdfbayes.errors import InputError
from pdfbayes.inference.extension import extend
from pdfbayes.inference.options import Options
from pdfbayes.inference.result import Fit
from pdfbayes.inference.source import latent_draws, over_draws
from pdfbayes.inference.tree import Labels, site_name
from pdfbayes.models.template import template_model
from pdfbayes.models.template.program import NUISANCE
from pdfbayes.priors.written import described
from pdfbayes.stats.estimate import Estimate
from pdfbayes.stats.scale_mixture import draw_scales

_BAND_DRAWS = 1000
_FEW = 20  # parameters, for which a random walk is quick enough
_PRECISE = 1e4  # events in a bin, which hold the systematics to a curved sheet; steps must be small


def fit_templates(workspace: Any = None, *, progress: bool | None = None, **choices: Any) -> Fit:
    """Fit binned counts with templates of several processes, and their systematics.

    Besides the parameters below it takes `sampler`, `seed`, `ess`, `max_draws`, `chains`, `starts`
    and `acceptance`, as `fit` does. `ess` is 2000 by default.

    Parameters
    ----------
    workspace : file or mapping
        A HistFactory workspace, with any `patches` (files), `patch_name` and `measurement`.
    channels : mapping
        In its place: ``{name: {"observed": histogram, "processes": {name: {"template": histogram,
        "normalisation": parameter, "systematics": {...}}}}}``. See docs/templates.md.
    template_statistics : bool, default True
        Whether the errors of those templates count.
    poi : str, optional
        The parameter of interest; by default the workspace's, or the first normalisation.
    priors, fixed : mapping, optional
        ``{parameter: distribution}`` in place of its constraint and bounds; ``{parameter: value}``.
    factors : mapping, optional
        ``{process: function of parameters}``, which multiplies its yield.
    correlations : list, optional
        ``[(systematic, systematic, coefficient), ...]``.
    error_on_error : float or mapping, default 0
        The relative uncertainty of all systematics' sizes, or of each by name.
    level : float, default 0.95
        That of the upper limit.
    simulated : bool, default False
        Whether to label the data as simulated.

    Returns
    -------
    Fit
        With the workspace's parameters. Its `results` hold the limit, the pulls and the ranking.
    """
    return run(*frame.parse(TemplateSettings, choices | {"workspace": workspace}), progress)


def toys(settings: TemplateSettings, order: Order) -> list[Part]:
    """Return pseudo-experiments; parameters with flat priors have their initial values."""
    problem = prepare(settings)
    usual = {p.name: p.init.reshape(p.shape) for p in problem.own if p.name not in problem.priors}
    return order.simulated(template_model, problem.arguments, usual, problem.labels, problem.start)


def interest(settings: TemplateSettings) -> str | None:
    """Return the parameter of interest, as the program's sites name it."""
    problem = prepare(settings)
    return f"{NUISANCE}[{problem.poi}]" if problem.poi in problem.nuisances else problem.poi


def sample(problem: Problem, options: Options, progress: bool | None) -> Fit:
    """Run the engine on a prepared problem."""
    arguments = problem.arguments
    counts, yields = arguments["counts"], arguments["yields"]
    if counts.max() > _PRECISE and problem.constrained:
        options = options.model_copy(update={"acceptance": options.acceptance or 0.95})
    # Where a shape can empty a bin that has an event or two, the posterior ends in a steep wall.
    parts = yields.shapes.reshape(2, len(yields.shape_of), *yields.nominal.shape).sum(axis=2)
    lowest = yields.nominal.sum(axis=0) + 3 * (parts[1] - abs(parts[0])).min(axis=0, initial=0)
    is_small = len(problem.nuisances) + len(problem.own) <= _FEW
    if (
        options.sampler == "auto"
        and is_small
        and ((lowest < 0) & (counts > 1e-3) & (counts < 3)).any()
    ):
        options = options.model_copy(update={"sampler": "metropolis"})
    return frame.sample(template_model, arguments, options, problem.labels, progress, problem.start)


def run(settings: TemplateSettings, options: Options, progress: bool | None = None) -> Fit:
    """Read, sample and summarise a template fit."""
    problem = prepare(settings)
    _check_reachable(problem)
    poi, problems = problem.poi, []
    with frame.quietly():
        fit = _with_names(sample(problem, options, progress), problem, options.seed)
        results: dict[str, Any] = {"poi": poi, "level": settings.level}
        results["with_systematics"] = _limit(fit, poi, settings.level) if poi else None
        results["without_systematics"] = None
        if poi and (frozen := _systematics_at_their_means(fit, problem)):
            plain = replace(problem, settings=settings.model_copy(update={"correlations": []}))
            other = sample(plain.with_fixed(frozen), options, progress)
            results["without_systematics"] = _limit(other, poi, settings.level)
            problems = [f"Without systematics: {text}" for text in other.verdict.problems]
        results |= {
            "free": {n: frame.estimate(fit, n) for p in problem.own for n in p.elements},
            "constraints": _constraints(fit, problem),
            "priors": {p.name: _in_words(problem, p.name) for p in problem.own},
            "fixed": {
                n: p.init.reshape(p.shape) for n, p in problem.parameters.items() if p.fixed.all()
            },
            **frame.p_value(fit, options.seed),
            "notes": problem.notes + _pressing(fit, problem),
        }
        groups = {"stacks": _stacks(fit, problem)}
    return frame.attach(
        fit, "template", settings, results, _highlights(results, settings), groups, problems
    )


def _check_reachable(problem: Problem) -> None:
    """Refuse events in a bin that nothing can fill."""
    counts, yields, _ = problem.arguments.values()
    moved = abs(yields.shapes).reshape(-1, len(counts)).sum(axis=0) + abs(yields.nominal).sum(
        axis=0
    )
    bins = [(c.name, n) for c in problem.workspace.channels for n in range(len(c.samples[0].data))]
    for place in np.flatnonzero((moved == 0) & (counts > 1e-6))[:1]:
        raise InputError(
            f"Bin {bins[place][1] + 1} of the channel '{bins[place][0]}' has {counts[place]:g} "
            "events, but every template is empty there. Merge it with a neighbour."
        )


def _with_names(fit: Fit, problem: Problem, seed: int) -> Fit:
    """Return the fit with each constrained parameter under its own name, and any scale factors."""
    if not problem.constrained:
        return fit

    def named(shared: np.ndarray) -> dict[str, np.ndarray]:
        found, start = {}, 0
        for p in problem.constrained:
            whole = np.tile(p.init, (*shared.shape[:-1], 1))
            whole[..., ~p.fixed] = shared[..., start : (start := start + np.sum(~p.fixed))]
            found[p.name] = whole.reshape(shared.shape[:-1] + p.shape)
        return found

    added, labels = named(np.asarray(fit.tree["posterior"][NUISANCE])), Labels({}, {})
    if doubts := problem.doubts:
        pulls = [
            (added[n] - p.centre) / p.width for n, p in problem.parameters.items() if n in doubts
        ]
        added["scale"] = draw_scales(
            np.stack(pulls, -1), np.array([*doubts.values()]), np.random.default_rng([seed, 1])
        )
        labels = Labels({"scale": ["systematic"]}, {"systematic": [*doubts]})
    fit = extend(fit, added, labels, [])
    at_mode = labels.dataset(named(np.asarray(fit.tree["mode"][NUISANCE])))
    fit.tree["mode"] = fit.tree["mode"].to_dataset().assign(at_mode)
    return fit


def _systematics_at_their_means(fit: Fit, problem: Problem) -> dict[str, np.ndarray]:
    """Return the posterior mean of whatever has a constraint term, but for the one of interest."""
    chosen = [
        p for p in problem.parameters.values() if p.constraint != "flat" and not p.fixed.all()
    ]
    means = {
        site_name(n): v.mean(("chain", "draw")).values
        for n, v in fit.tree["posterior"].data_vars.items()
    }
    return {p.name: means[p.name] for p in chosen if p.name != problem.poi}


def _limit(fit: Fit, name: str, level: float) -> dict[str, Any]:
    limit = fit.upper_limit(name, level)
    return frame.estimate(fit, name) | {"upper_limit": limit, "upper_limit_mc_error": limit.error}


def _constraints(fit: Fit, problem: Problem) -> dict[str, dict[str, Any]]:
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


def _in_words(problem: Problem, name: str) -> str:
    parameter = problem.parameters[name]
    if name in problem.priors:
        return described(problem.settings.priors[name])
    return f"flat from {parameter.low.min():g} to {parameter.high.max():g}"


def _pressing(fit: Fit, problem: Problem) -> list[str]:
    notes = []
    for p in problem.own:
        support = problem.priors[p.name].support if p.name in problem.priors else None
        ends = (
            [getattr(support, side, np.inf) for side in ("lower_bound", "upper_bound")]
            if support
            else [p.low, p.high]
        )
        for name, low, high in zip(
            p.elements, *(np.broadcast_to(e, p.init.shape) for e in ends), strict=True
        ):
            notes += frame.pressing(name, fit.draws(name), high, low) if np.isfinite(high) else []
    return notes[:10]


def _stacks(fit: Fit, problem: Problem) -> xr.Dataset:
    """Return each process's yields before and after the fit, and the band of their total."""
    counts, yields, parameters = problem.arguments.values()
    draws = {
        name: each[:: max(1, len(each) // _BAND_DRAWS)] for name, each in latent_draws(fit).items()
    }
    start = {name: np.mean(each, axis=0) for name, each in draws.items()} | problem.start
    for name, prior in problem.priors.items():
        with contextlib.suppress(NotImplementedError):
            start[name] = np.where(np.isfinite(prior.mean), prior.mean, start[name])
    both = {name: np.concatenate([start[name][None], each]) for name, each in draws.items()}
    found = over_draws(lambda sites: yields.at(parameters.vector(sites)), both)
    channels = problem.workspace.channels
    processes = [*dict.fromkeys(sample.name for channel in channels for sample in channel.samples)]
    stacks, edges = np.zeros((2, len(processes), len(counts))), []
    owners: list[str] = []
    for channel in channels:
        size = len(channel.samples[0].data)
        bins, rows = (
            slice(len(owners), len(owners) + size),
            [processes.index(s.name) for s in channel.samples],
        )
        stacks[:, rows, bins] = (
            found[0, : len(rows), bins],
            found[1:, : len(rows), bins].mean(axis=0),
        )
        owners += [channel.name] * size
        edges += [*itertools.pairwise(problem.edges.get(channel.name, np.arange(size + 1) + 0.5))]
    variables = {
        "observed": ("bin", counts),
        "channel": ("bin", owners),
        "edges": (("bin", "side"), np.array(edges, float)),
        "before": (("process", "bin"), stacks[0]),
        "after": (("process", "bin"), stacks[1]),
        "band": (("level", "bin"), np.quantile(found[1:].sum(axis=1), frame.BAND_LEVELS, axis=0)),
    }
    return xr.Dataset(variables, {"process": processes, "level": [*frame.BAND_LEVELS]})


def _highlights(results: dict[str, Any], settings: TemplateSettings) -> dict[str, str]:
    poi, shown = results["poi"], {"Data": "SIMULATED"} if settings.simulated else {}
    for label, key in (
        (poi, "with_systematics"),
        (f"{poi} without systematics", "without_systematics"),
    ):
        if found := results[key]:
            limit = Estimate(found["upper_limit"], found["upper_limit_mc_error"] or found["sd"])
            shown[label] = f"{frame.in_words(found)}; below {limit} at {100 * settings.level:g}%"
    others = [(name, found) for name, found in results["free"].items() if name != poi]
    shown |= {name: frame.in_words(found) for name, found in others[:5]}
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
    return shown | {"Goodness of fit": frame.p_in_words(results)}
