"""`fit_templates`: a binned fit with systematics, in one call."""

from dataclasses import replace
from typing import Any

import numpy as np

from pdfbayes.engine import analysis
from pdfbayes.engine.batches.parts import Part
from pdfbayes.engine.batches.point import ScanPoint
from pdfbayes.engine.extension import extend
from pdfbayes.engine.options import Options
from pdfbayes.engine.result import Fit
from pdfbayes.engine.source import Source
from pdfbayes.engine.tree import Labels, site_name
from pdfbayes.errors import InputError, quietly
from pdfbayes.models.template.model import NUISANCE, template_model
from pdfbayes.models.template.problem import Problem, prepare
from pdfbayes.models.template.results import (
    constraints,
    highlights,
    limit_on,
    pressing,
    prior_in_words,
    stacks,
)
from pdfbayes.models.template.settings import TemplateSettings
from pdfbayes.stats.scale_mixture import draw_scales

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
    limit_level : float, default 0.95
        That of the upper limit.
    simulated : bool, default False
        Whether to label the data as simulated.

    Returns
    -------
    Fit
        With the workspace's parameters. Its `results` hold the limit, the pulls and the ranking.
    """
    return run(*analysis.parse(TemplateSettings, choices | {"workspace": workspace}), progress)


def toys(settings: TemplateSettings, point: ScanPoint) -> list[Part]:
    """Return pseudo-experiments; by default with no signal, and other flat parameters as given."""
    problem = prepare(settings)
    usual = {p.name: p.init.reshape(p.shape) for p in problem.own if p.name not in problem.priors}
    for p in (p for p in problem.own if p.name == problem.poi):
        low = (
            analysis.bounds_of(problem.priors[p.name])[0] if p.name in problem.priors else p.low[0]
        )
        usual |= {p.name: np.zeros(())} if -np.inf < low <= 0 else {}
    return point.simulated(template_model, problem.arguments, usual, problem.labels, problem.start)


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
    return analysis.sample(
        Source(template_model, arguments, problem.start, problem.labels), options, progress
    )


def run(settings: TemplateSettings, options: Options, progress: bool | None = None) -> Fit:
    """Read, sample and summarise a template fit."""
    problem = prepare(settings)
    _check_reachable(problem)
    poi, problems = problem.poi, []
    with quietly():
        fit = _with_names(sample(problem, options, progress), problem, options.seed)
        results: dict[str, Any] = {"poi": poi, "limit_level": settings.limit_level}
        results["with_systematics"] = limit_on(fit, poi, settings.limit_level) if poi else None
        results["without_systematics"] = None
        if poi and (frozen := _systematics_at_their_means(fit, problem)):
            plain = replace(problem, settings=settings.model_copy(update={"correlations": []}))
            other = sample(plain.with_fixed(frozen), options, progress)
            results["without_systematics"] = limit_on(other, poi, settings.limit_level)
            problems = [f"Without systematics: {text}" for text in other.verdict.problems]
        results |= {
            "free": {n: analysis.estimate(fit, n) for p in problem.own for n in p.elements},
            "constraints": constraints(fit, problem),
            "priors": {p.name: prior_in_words(problem, p.name) for p in problem.own},
            "fixed": {
                n: p.init.reshape(p.shape) for n, p in problem.parameters.items() if p.fixed.all()
            },
            **analysis.p_value(fit, options.seed),
            "notes": problem.notes + pressing(fit, problem),
        }
        groups = {"stacks": stacks(fit, problem)}
    return analysis.attach(
        fit, "template", settings, results, highlights(results, settings), groups, problems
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

    added, labels = named(np.asarray(fit.tree["posterior"][NUISANCE])), Labels()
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


ANALYSIS = analysis.Analysis(
    settings=TemplateSettings,
    inputs=TemplateSettings,
    read=lambda settings: settings,
    source=NotImplemented,
    run=run,
    toys=toys,
    interest=interest,
)
