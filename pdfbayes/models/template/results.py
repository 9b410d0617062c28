"""What a template fit stores: its limit, pulls, ranking and stacks, and its highlights."""

import contextlib
import itertools

import numpy as np
import xarray as xr

from pdfbayes.engine import analysis
from pdfbayes.engine.restaging import latent_draws, over_draws
from pdfbayes.engine.result import Fit
from pdfbayes.models.template.fast import NUISANCE
from pdfbayes.models.template.impacts import impacts
from pdfbayes.models.template.inputs import Inputs
from pdfbayes.models.template.model import yields
from pdfbayes.models.template.settings import TemplateSettings
from pdfbayes.priors.written import described
from pdfbayes.stats.estimate import Estimate
from pdfbayes.types import Json

_BAND_DRAWS = 1000


def summary(
    fit: Fit, plain: Fit | None, inputs: Inputs, settings: TemplateSettings, seed: int
) -> Json:
    """Return the results; `plain` is the fit without systematics."""
    poi, p, priors, notes = inputs.poi, inputs.parameters, {}, []
    found: Json = {"poi": poi, "limit_level": settings.limit_level}
    for key, each in {"with_systematics": fit, "without_systematics": plain}.items():
        found[key] = None
        if poi and each:
            limit = each.upper_limit(poi, settings.limit_level)
            found[key] = analysis.estimate(each, poi)
            found[key] |= {"upper_limit": limit, "upper_limit_mc_error": limit.error}
    for name, own in inputs.own.items():
        flat = f"flat from {own.low.min():g} to {own.high.max():g}"
        priors[name] = described(settings.priors[name]) if name in inputs.priors else flat
        ends = analysis.bounds_of(inputs.arguments["priors"][name])
        for element, low, high in np.broadcast(own.element, *ends):
            notes += analysis.pressing(str(element), fit.draws(str(element)), high, low)
    free = [element for own in inputs.own.values() for element in own.element.tolist()]
    return found | {
        "free": {element: analysis.estimate(fit, element) for element in free},
        "constraints": _constraints(fit, inputs) if inputs.nuisances.rows else {},
        "priors": priors,
        "fixed": {n: v for n, v in p.split(p.init).items() if p.fixed[p.rows[n]].all()},
        **analysis.p_value(fit, seed),
        "notes": inputs.notes + notes[:10],
    }


def _constraints(fit: Fit, inputs: Inputs) -> dict[str, Json]:
    """Return each constrained number's pull, its width over its prior's, and its impact."""
    draws, p = latent_draws(fit)[NUISANCE], inputs.nuisances
    mean, sd = draws.mean(axis=0), draws.std(axis=0, ddof=1)
    columns = {"mean": mean, "sd": sd, "pull": (mean - p.peak) / p.sd, "constraint": sd / p.sd}
    if inputs.poi:
        columns["impact"], columns["impact_mc_error"] = impacts(fit, inputs, inputs.poi)
    rows = {n: {key: v[i] for key, v in columns.items()} for i, n in enumerate(p.element.tolist())}
    for name in p[p.error_on_error > 0].rows:
        rows[name]["scale"] = fit.median(f"scale[{name}]")
    rows.pop(inputs.poi, None)
    return dict(sorted(rows.items(), key=lambda row: -abs(row[1].get("impact", row[1]["pull"]))))


def stacks(fit: Fit, inputs: Inputs) -> xr.Dataset:
    """Return each process's yields before and after the fit, and the band of their total."""
    draws, layout = latent_draws(fit, _BAND_DRAWS), inputs.arguments["layout"]
    start = {name: np.mean(each, axis=0) for name, each in draws.items()} | inputs.start
    for name, prior in inputs.priors.items():
        with contextlib.suppress(NotImplementedError):
            start[name] = np.where(np.isfinite(prior.mean), prior.mean, start[name])
    both = {name: np.concatenate([start[name][None], each]) for name, each in draws.items()}
    found = over_draws(lambda sites: yields(inputs.templates, layout.vector(sites)), both)
    processes = [*dict.fromkeys(itertools.chain(*inputs.processes.values()))]
    owners = np.repeat([*inputs.edges], [len(edges) - 1 for edges in inputs.edges.values()])
    by_row = np.array([found[0], found[1:].mean(axis=0)])
    shown = np.zeros((2, len(processes), len(owners)))
    for channel, names in inputs.processes.items():
        for row, name in enumerate(names):
            shown[:, processes.index(name)] += by_row[:, row] * (owners == channel)
    sides = [pair for edges in inputs.edges.values() for pair in itertools.pairwise(edges)]
    band = np.quantile(found[1:].sum(axis=1), analysis.BAND_LEVELS, axis=0)
    variables = {
        "observed": ("bin", inputs.counts),
        "channel": ("bin", owners),
        "edges": (("bin", "side"), np.array(sides, float)),
        "before": (("process", "bin"), shown[0]),
        "after": (("process", "bin"), shown[1]),
        "band": (("level", "bin"), band),
    }
    return xr.Dataset(variables, {"process": processes, "level": [*analysis.BAND_LEVELS]})


def highlights(results: Json, settings: TemplateSettings) -> dict[str, str]:
    """Return the limit, the other free parameters, and the systematics that stand out."""
    poi, shown = results["poi"], {"Data": "SIMULATED"} if settings.simulated else {}
    for label, key in ((poi, "with"), (f"{poi} without systematics", "without")):
        if found := results[f"{key}_systematics"]:
            limit = Estimate(found["upper_limit"], found["upper_limit_mc_error"] or found["sd"])
            level = 100 * settings.limit_level
            shown[label] = f"{analysis.in_words(found)}; below {limit} at {level:g}%"
    others = [(name, found) for name, found in results["free"].items() if name != poi]
    shown |= {name: analysis.in_words(found) for name, found in others[:5]}
    if rows := results["constraints"]:
        name = max(rows, key=lambda name: abs(rows[name]["pull"]))
        shown["Largest pull"] = f"{rows[name]['pull']:+.2f}σ ({name})"
        name = min(rows, key=lambda name: rows[name]["constraint"])
        share = rows[name]["constraint"]
        shown["Most constrained"] = f"to {share:.2f} of its prior's width ({name})"
        if poi:
            name, row = next(iter(rows.items()))
            impact = "{impact:+.2g}, Monte Carlo error {impact_mc_error:.1g}".format(**row)
            shown[f"Largest impact on {poi}"] = f"{impact} ({name})"
    return shown | {"Goodness of fit": analysis.p_in_words(results)}
