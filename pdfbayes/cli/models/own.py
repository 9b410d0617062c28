"""Any NumPyro program on the command line: its parameters, whether it fits, and its rivals."""

import json
import warnings
from typing import Any

import numpy as np
import pandas as pd

from pdfbayes import plots
from pdfbayes.analyses.toys import Order
from pdfbayes.batches.parts import Part
from pdfbayes.cli.models.own_card import OwnSettings
from pdfbayes.cli.report import Section
from pdfbayes.errors import ConvergenceWarning, InputError, ModelError
from pdfbayes.inference import fitting
from pdfbayes.inference.checks.influence import loo
from pdfbayes.inference.checks.predictive import expectations, goodness_of_fit, pulls
from pdfbayes.inference.evidence.choice import evidence
from pdfbayes.inference.evidence.comparison import compare
from pdfbayes.inference.extension import extend
from pdfbayes.inference.options import Options
from pdfbayes.inference.result import Fit
from pdfbayes.inference.sensitivity import sensitivity
from pdfbayes.inference.tree import Labels
from pdfbayes.inference.updating import sample_prior
from pdfbayes.io.typeset import Table
from pdfbayes.priors.written import distribution
from pdfbayes.stats.estimate import Estimate
from pdfbayes.stats.rounding import plus_minus

TITLE = "A NumPyro model"
SETTINGS = OwnSettings
_MOST_ROWS, _MOST_HIGHLIGHTS, _MOST_PLOTTED = 40, 8, 6


def run(settings: OwnSettings, options: Options) -> Fit:
    """Fit the program, and store with it the answers that need the program itself."""
    programs = settings.programs()
    own, asked = list(programs)[-1], settings.sensitivity
    priors = {
        label: {
            site: given if isinstance(given, bool) else distribution(site, given)
            for site, given in each.items()
        }
        for label, each in (asked.priors if asked else {}).items()
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the verdict gathers them
        try:
            fit = fitting.fit(*programs[own], **options.model_dump())
        except InputError:
            raise
        except Exception as error:  # the user's own code, which needs no traceback through ours
            reason = str(error).partition("\n")[0]
            raise InputError(
                f"{settings.function} fails: {type(error).__name__}: {reason}"
            ) from error
        answers: dict[str, Any] = {
            "estimates": _estimates(fit, settings),
            **_checks(fit, settings, options.seed),
        }
        problems: list[str] = []
        if len(programs) > 1:
            found = compare(
                programs, settings.model_priors, settings.evidence or "auto", options.seed
            )
            answers["comparison"], z = _stored(found.table()), found.evidences[own]
            problems += [
                f"The evidence of '{n}': {p}"
                for n, e in found.evidences.items()
                for p in e.problems
            ]
        elif settings.evidence:
            z = evidence(*programs[own], settings.evidence, options.seed)
            problems += [f"The evidence: {problem}" for problem in z.problems]
        if len(programs) > 1 or settings.evidence:
            answers["evidence"] = {"log_z": z.log_z, "error": z.error, "method": z.method}
        if asked:
            requoted = sensitivity(fit, asked.parameter, priors, settings.limit_level)
            answers["sensitivity"] = _stored(requoted.table())
            others = list(requoted.fits.items())[1:]
            problems += [
                f"Under the prior '{n}': {p}" for n, f in others for p in f.verdict.problems
            ]
    fit = extend(fit, {}, Labels({}, {}), problems) if problems else fit
    fit.tree.attrs["answers"] = json.dumps(answers)
    return fit


def toys(settings: OwnSettings, order: Order) -> list[Part]:
    """Return pseudo-experiments; parameters without a true value are drawn from their priors."""
    return order.simulated(*list(settings.programs().values())[-1], {})


def _shown(fit: Fit) -> list[str]:
    """Return the numbers of the latent sites and then of the others, the smallest sites first."""
    latent, sizes = fit.sampling["latent"], {n: np.size(v) for n, v in fit.mode().items()}
    order = sorted(sizes, key=lambda name: (sizes[name] > 1, name not in latent, sizes[name]))
    table = fit.summary(order)
    return list(table.index[table["sd"] > 0][:_MOST_ROWS])


def _estimates(fit: Fit, settings: OwnSettings) -> dict[str, Any]:
    names, level = _shown(fit), settings.limit_level
    frame = fit.table(names, settings.level).frame
    for side, limit in (("lower", fit.lower_limit), ("upper", fit.upper_limit)):
        values = [limit(name, level) for name in names]
        frame[f"{side} limit {100 * level:g}%"] = pd.Series(values, frame.index, dtype=object)
    return _stored(Table(frame))


def _checks(fit: Fit, settings: OwnSettings, seed: int) -> dict[str, Any]:
    """Return the p-value and the influential observations, or why the program has none."""
    answers: dict[str, Any] = {}
    try:
        test = goodness_of_fit(fit, settings.statistic, seed=seed)
        answers["goodness_of_fit"] = {"p_value": test.p_value, "error": test.p_value.error}
        answers["goodness_of_fit"] |= {"statistic": test.statistic, "text": repr(test)}
    except ModelError as reason:
        answers["goodness_of_fit"] = {"p_value": None, "text": str(reason)}
    try:
        answers["influence"] = _stored(Table(loo(fit).most_influential().round(2)))
    except ModelError:
        answers["influence"] = None
    return answers


def _stored(table: Table) -> dict[str, Any]:
    """Return a table's cells as data, and as they are displayed."""
    return {"values": table.values(), "texts": table.texts().to_dict("index")}


def results(fit: Fit) -> dict[str, Any]:
    """Return the global mode, the estimates and whatever else the card asked for."""
    answers = json.loads(fit.tree.attrs["answers"])
    return {"mode": fit.mode()} | {n: a and a.get("values", a) for n, a in answers.items()}


def highlights(fit: Fit) -> dict[str, str]:
    """Return the first parameters, the p-value, the evidence and the models' probabilities."""
    answers = json.loads(fit.tree.attrs["answers"])
    rows = list(answers["estimates"]["values"].items())[:_MOST_HIGHLIGHTS]
    shown = {name: plus_minus(row["mean"]["value"], row["sd"]["value"]) for name, row in rows}
    if (test := answers["goodness_of_fit"])["p_value"] is not None:
        shown["Goodness of fit"] = test["text"].removeprefix("NOT CONVERGED: ").partition(";")[0]
    if z := answers.get("evidence"):
        shown["ln Z"] = f"{plus_minus(z['log_z'], z['error'])} ({z['method']})"
    for name, row in answers.get("comparison", {}).get("values", {}).items():
        shown[f"P({name} | data)"] = str(Estimate(*row["posterior"].values()))
    return shown


def sections(fit: Fit) -> list[Section]:
    """Return the estimates, the priors beside the posteriors, the checks and the comparison."""
    answers = json.loads(fit.tree.attrs["answers"])
    tables = {
        name: pd.DataFrame.from_dict(answer["texts"], orient="index")
        for name, answer in answers.items()
        if answer and "texts" in answer
    }
    names = list(tables["estimates"].index)
    several = [plots.corner(fit, names[:_MOST_PLOTTED])] if len(names) > 1 else []
    several += [plots.correlations(fit, names)] if len(names) > _MOST_PLOTTED else []
    found = [
        Section(
            "Estimates",
            "Parentheses give the Monte Carlo error of the last digits. The mode is each number's "
            "own marginal mode; summary.json also has the global one, and every parameter.",
            [tables["estimates"], *several],
        ),
        _priors(fit, names[:_MOST_PLOTTED]),
        _goodness(fit, answers["goodness_of_fit"]["text"], tables.get("influence")),
    ]
    if "comparison" in tables:
        text = (
            "Bayes factors are against the first model, and depend on the parameters' priors. "
            "The Occam factor is the evidence over the largest likelihood."
        )
        found.append(Section("Model comparison", text, [tables["comparison"]]))
    if "sensitivity" in tables:
        name = json.loads(fit.tree.attrs["card"])["sensitivity"]["parameter"]
        found.append(Section("Other priors", f"{name} under each prior.", [tables["sensitivity"]]))
    return found


def _priors(fit: Fit, names: list[str]) -> Section:
    text = "Posteriors with their smallest 68%, 95% and 99.7% regions"
    try:
        prior, text = sample_prior(fit), f"{text}, beside their priors."
    except ModelError as reason:
        prior, text = None, f"{text}. No prior is shown. {reason}"
    if prior is not None and not prior.converged:
        prior, text = None, "Posteriors alone, as the sampling of their prior did not converge."
    return Section("Priors and posteriors", text, [plots.marginal(fit, n, prior) for n in names])


def _goodness(fit: Fit, text: str, influence: pd.DataFrame | None) -> Section:
    try:
        sites, table = expectations(fit), pulls(fit)
    except ModelError:
        sites, table = {}, pd.DataFrame({"pull": []})
    drawn = [
        n for n, site in sites.items() if site["used"].size > 1 and np.isfinite(site["mean"]).all()
    ]
    items: list[Any] = [plots.band(fit, name) for name in drawn[:_MOST_PLOTTED]]
    largest = table.dropna().sort_values("pull", key=abs, ascending=False).head(5)
    items += [largest.map("{:.4g}".format), *([] if influence is None else [influence])]
    text = text.rstrip(".") + "." + " The first table has the largest pulls." * (not largest.empty)
    if influence is not None:
        text += (
            " The last has the observations without which a parameter would shift most, in "
            "posterior standard deviations; where that is not reliable, refit without them."
        )
    return Section("Goodness of fit", text, items)
