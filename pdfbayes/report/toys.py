"""What a study of toys prints, and its summary and report."""

from collections import Counter
from itertools import compress

import numpy as np
import pandas as pd

from pdfbayes import registry
from pdfbayes.engine.analysis import Analysis
from pdfbayes.engine.batches.result import Toys
from pdfbayes.engine.batches.settings import ToySettings
from pdfbayes.io.typeset import Table
from pdfbayes.plots.studies import calibration, discovery, expected_limits, pull_distributions
from pdfbayes.report.page import Page, Section
from pdfbayes.stats.estimate import Estimate
from pdfbayes.types import Json

_MOST_NAMES = 40
_USUAL = ("signal", "mu", "alpha_s")


def problems(toys: Toys) -> list[str]:
    """Say why the first few fits that have not converged fell short."""
    return [f"Index {index}: {text}" for index, text in list(toys.problems.items())[:5]]


def _chief(toys: Toys, asked: ToySettings) -> str:
    return next((name for name in (asked.parameter, *_USUAL) if name in toys.names), toys.names[0])


def _analysis(toys: Toys) -> Analysis | None:
    card = toys.study["card"]
    return registry.module(card["model"], "fitting").ANALYSIS if card else None


def notes_on(toys: Toys, asked: ToySettings) -> list[str]:
    """Say so if the expected limit could pass for that without a signal, and is not."""
    name, analysis = _chief(toys, asked), _analysis(toys)
    is_search = analysis and analysis.interest and not toys.study["scan"]
    if not (is_search and toys.truth(name).any()) or name in asked.truth:
        return []
    return [f"These toys have a true {name} other than 0. For no signal, --set toys.truth.{name}=0"]


def compose(toys: Toys, asked: ToySettings) -> tuple[Json, dict[str, str], str]:
    """Return the content of summary.json, the highlights, and the page."""
    card = toys.study["card"] or {}
    name = _chief(toys, asked)
    varying = toys.dataset["sd"].fillna(0).max("fit").values > 0
    names = [n for n in compress(toys.names, varying) if np.isfinite(toys.truth(n)).all()]
    names = sorted(names, key=lambda each: each != name)[:_MOST_NAMES]
    title = f"{100 * asked.level:g}% limit on {name}"
    tables = {"expected_limit": toys.expected_limit(name, asked.level)}
    text = "The mean and median of the upper limit, and the ends of its 68% and 95% bands."
    quoted = "expected_limit", f"Expected {title}"
    converted = analysis.converted_limit if (analysis := _analysis(toys)) else None
    if converted and converted.parameter in toys.names:
        limits = converted.function(toys.upper_limit(converted.parameter, asked.level))
        tables[converted.key] = toys.spread(limits)
        text += f" The second table has the limit on {converted.title}."
        quoted = converted.key, f"Expected limit on {converted.title}"
    figure = expected_limits(toys, name, asked.level)
    sections = [Section(f"Expected {title}", text, [figure, *_shown(*tables.values())])]
    if "log_bayes_factor" in toys.dataset:
        tables["discovery"] = toys.discovery()
        text = "How often the null model's probability falls so low, with equal prior odds."
        figures = [discovery(toys)] if toys.study["scan"] else []
        sections.append(Section("Discovery", text, [*figures, *_shown(tables["discovery"])]))
    if names:
        tables["coverage"] = toys.coverage(names)
        text = (
            "Bias is posterior mean less truth. At a fixed truth, above all on a bound, "
            "coverage need not be nominal."
        )
        items = [pull_distributions(toys, names), *_shown(tables["coverage"])]
        sections.append(Section("Bias, pulls and coverage", text, items))
    if names and asked.source == "prior" and not (asked.truth or asked.posterior):
        tables["calibration"] = toys.calibration(names)
        text = "With the truth drawn from the prior, its ranks are uniform if the fits are right."
        items = [calibration(toys, names), *_shown(tables["calibration"])]
        sections.append(Section("Calibration", text, items))
    truth = toys.truth(name)
    on_bound = (toys.rank(name)[toys.points == 0] < 0.002).all()  # which no central interval holds
    highlights = {f"True {name}": f"{truth[0]:.6g}" if np.ptp(truth) == 0 else "varies"}
    quotable = {key: table for key, table in tables.items() if key != "coverage" or not on_bound}
    highlights |= _highlights(quotable, *quoted)
    summary = {
        "format_version": toys.study["format_version"],
        "model": card.get("model"),
        "converged": bool(toys.converged.all()),
        "n": len(toys),
        "n_not_converged": (~toys.converged).sum(),
        "problems": toys.problems,
        "samplers": Counter(sorted(toys.samplers.tolist())),
        "parameter": name,
        "level": asked.level,
        "results": {key: table.values() for key, table in tables.items()},
        "card": toys.study["card"],
    }
    page = Page(
        title="A study of toys",
        headline=toys.headline,
        problems=problems(toys),
        highlights=highlights,
        notes=[*notes_on(toys, asked), *filter(None, [tables["expected_limit"].legend])],
        sections=sections,
        card=toys.study["card"],
        versions=toys.study["versions"],
        command=f"toys -n {len(toys) // (toys.points.max() + 1)}",
    )
    return summary, highlights, page.html()


def _shown(*tables: Table) -> list[pd.DataFrame]:
    """Return each table, and below it the errors that come from the finite number of toys."""
    both = (each for table in tables for each in (table, table.mc_errors()))
    return [each.texts() for each in both if each.frame.size]


def _highlights(tables: dict[str, Table], key: str, label: str) -> dict[str, str]:
    def short(value: Estimate) -> str:
        return f"{float(str(value)):g}" if value.error else f"{value:.3g}"

    shown = {}
    for point, row in tables[key].frame.head(8).iterrows():
        where = f" ({point})" * (point != "all")
        band = f"68% within {short(row['-1σ'])} to {short(row['+1σ'])}"
        shown[label + where] = f"median {short(row['median'])}, mean {short(row['mean'])}; {band}"
    for point, row in tables["discovery"].frame.head(8).iterrows() if "discovery" in tables else ():
        where = f" ({point})" * (point != "all")
        shown[f"Evidence; discovery{where}"] = "in {:.1%}; {:.1%}".format(*row)
    for point, row in tables["coverage"].frame.head(1).iterrows() if "coverage" in tables else ():
        shown[f"Coverage of {point}"] = (
            f"{row['in central 68%']:.1%} in the central 68%, {row['below 90% limit']:.1%} "
            "below the 90% limit"
        )
    if "calibration" in tables:
        p = tables["calibration"].frame.iloc[:, 1:].to_numpy(float)
        shown["Calibration"] = f"smallest p = {p.min():g}, of {p.size} tests"
    return shown
