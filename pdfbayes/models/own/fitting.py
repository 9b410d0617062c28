"""Fitting the program of a card, and answering what the card asks about it."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pdfbayes.engine import analysis, fitting
from pdfbayes.engine.batches.parts import Part
from pdfbayes.engine.batches.point import ScanPoint
from pdfbayes.engine.checks.influence import loo
from pdfbayes.engine.checks.predictive import goodness_of_fit
from pdfbayes.engine.evidence.choice import evidence
from pdfbayes.engine.evidence.comparison import compare
from pdfbayes.engine.options import Options
from pdfbayes.engine.result import Fit
from pdfbayes.engine.sensitivity import sensitivity
from pdfbayes.engine.source import Source
from pdfbayes.errors import InputError, ModelError, quietly
from pdfbayes.io.functions import failure
from pdfbayes.io.typeset import Table
from pdfbayes.models.own.settings import OwnSettings, Program
from pdfbayes.priors.written import distribution
from pdfbayes.stats.rounding import plus_minus, with_mc_error
from pdfbayes.types import Json, Model

_MOST_ROWS = 40
_MOST_HIGHLIGHTS = 8


@dataclass(frozen=True)
class Inputs:
    """The user's program, which is not stored, and its data, which are."""

    model: Model
    data: dict[str, object]


def run(settings: OwnSettings, options: Options, progress: bool | None = None) -> Fit:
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
    with quietly():  # the verdict gathers them
        fit = _fitted(settings, programs[own], options, progress)
        answers: Json = {"mode": fit.mode(), "estimates": _estimates(fit, settings)}
        answers |= _checks(fit, settings, options.seed)
        problems, z = [], None
        if len(programs) > 1:
            method = settings.evidence or "auto"
            found = compare(programs, settings.model_priors, method, options.seed)
            answers["comparison"], z = found.table(), found.evidences[own]
            for name, each in found.evidences.items():
                problems += [f"The evidence of '{name}': {text}" for text in each.problems]
        elif settings.evidence:
            z = evidence(*programs[own], settings.evidence, options.seed)
            problems += [f"The evidence: {text}" for text in z.problems]
        if z:
            answers["evidence"] = {"log_z": z.log_z, "error": z.error, "method": z.method}
        if asked:
            requoted = sensitivity(fit, asked.parameter, priors, settings.limit_level)
            answers["sensitivity"] = requoted.table()
            for name in priors:
                failed = requoted.fits[name].verdict.problems
                problems += [f"Under the prior '{name}': {text}" for text in failed]
    tables = {name: each for name, each in answers.items() if isinstance(each, Table)}
    results = answers | {name: table.values() for name, table in tables.items()}
    shown, inputs = _highlights(answers, interest(settings)), Inputs(*programs[own])
    fit = analysis.attach(fit, "numpyro", settings, results, shown, None, problems, inputs=inputs)
    texts = {name: table.texts().to_dict("index") for name, table in tables.items()}
    fit.tree.attrs["tables"] = json.dumps(texts)
    return fit


def _fitted(
    settings: OwnSettings, program: Program, options: Options, progress: bool | None
) -> Fit:
    try:
        return fitting.fit(*program, **options.model_dump(), progress=progress)
    except InputError:
        raise
    except Exception as error:  # the user's own code, which needs no traceback through ours
        file = Path(settings.function.rpartition(":")[0])
        raise InputError(f"{settings.function} fails{failure(error, file)}") from error


def read(settings: OwnSettings) -> Inputs:
    """Return the card's own program, with its data."""
    return Inputs(*list(settings.programs().values())[-1])


def toys(inputs: Inputs, point: ScanPoint) -> list[Part]:
    """Return pseudo-experiments; parameters without a true value are drawn from their priors."""
    return point.simulated(inputs.model, inputs.data, {})


def interest(settings: OwnSettings) -> str | None:
    """Return the parameter that the card requotes, if any."""
    return settings.sensitivity.parameter if settings.sensitivity else None


def _shown(fit: Fit) -> list[str]:
    """Return the numbers of the latent sites and then of the others, the smallest sites first."""
    latent, sizes = fit.sampling["latent"], {n: np.size(v) for n, v in fit.mode().items()}
    order = sorted(sizes, key=lambda name: (sizes[name] > 1, name not in latent, sizes[name]))
    table = fit.summary(order)
    return list(table.index[table["sd"] > 0][:_MOST_ROWS])


def _estimates(fit: Fit, settings: OwnSettings) -> Table:
    names, level = _shown(fit), settings.limit_level
    cells = fit.table(names, settings.level).frame
    for side, limit in (("lower", fit.lower_limit), ("upper", fit.upper_limit)):
        values = [limit(name, level) for name in names]
        cells[f"{side} limit {100 * level:g}%"] = pd.Series(values, cells.index, dtype=object)
    return Table(cells)


def _checks(fit: Fit, settings: OwnSettings, seed: int) -> Json:
    """Return the p-value and the influential observations, or why the program has none."""
    answers: Json = {}
    try:
        test = goodness_of_fit(fit, settings.statistic, seed=seed)
        answers["goodness_of_fit"] = {"p_value": test.p_value, "error": test.p_value.error}
        answers["goodness_of_fit"] |= {"statistic": test.statistic, "text": repr(test)}
    except ModelError as reason:
        answers["goodness_of_fit"] = {"p_value": None, "text": str(reason)}
    try:
        answers["influence"] = Table(loo(fit).most_influential().round(2))
    except ModelError:
        answers["influence"] = None
    return answers


def _in_words(row: pd.Series) -> str:
    """Write a row of estimates as its mean and sd, and its upper limit."""
    title = next(title for title in row.index if title.startswith("upper limit"))
    return f"{plus_minus(row['mean'], row['sd'])}; below {row[title]} at {title.split()[-1]}"


def _highlights(answers: Json, requoted: str | None) -> dict[str, str]:
    """Return the first parameters, the p-value, the evidence and the models' probabilities."""
    rows = answers["estimates"].frame.head(_MOST_HIGHLIGHTS)
    shown = {name: _in_words(row) for name, row in rows.iterrows()}
    if requoted:
        for label, row in answers["sensitivity"].frame.iloc[1:].iterrows():
            shown[f"{requoted} under '{label}'"] = _in_words(row)
    if (test := answers["goodness_of_fit"])["p_value"] is not None:
        shown["Goodness of fit"] = test["text"].removeprefix("NOT CONVERGED: ").partition(";")[0]
    if z := answers.get("evidence"):
        shown["ln Z"] = f"{with_mc_error(z['log_z'], z['error'], 'numerical')}, by {z['method']}"
    if "comparison" in answers:
        for name, probability in answers["comparison"].frame["posterior"].items():
            shown[f"P({name} | data)"] = str(probability)
    return shown


ANALYSIS = analysis.Analysis(
    settings=OwnSettings,
    inputs=Inputs,
    read=read,
    source=lambda inputs: Source(inputs.model, inputs.data),
    run=run,
    toys=toys,
    interest=interest,
)
