"""Closure tests: how often a fit's intervals hold the truth that its data were simulated from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field
from threadpoolctl import threadpool_limits

from pdfbayes import runtime
from pdfbayes.analyses.frame import parse
from pdfbayes.analyses.pdf.completion import flat_draws
from pdfbayes.analyses.pdf.fitting import sample
from pdfbayes.analyses.pdf.quantities import quantities
from pdfbayes.analyses.pdf.simulation import simulate
from pdfbayes.errors import InputError, ModelError, unknown
from pdfbayes.inference.options import Options
from pdfbayes.inference.progress import progress_bar
from pdfbayes.inference.result import Fit
from pdfbayes.models.pdf import PdfSettings, Problem, pdf_model, prepare
from pdfbayes.models.pdf.forms import FORMS
from pdfbayes.physics.evolution import ALPHA_S_NODES
from pdfbayes.physics.sum_rules import FLAVOURS
from pdfbayes.physics.xgrid import GRID
from pdfbayes.settings import Settings
from pdfbayes.stats.diagnostics import diagnose
from pdfbayes.target.program import Target, make_target
from pdfbayes.theory import reference

X = np.array([1e-4, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6])
TRUTHS = ("published", *FORMS)
# Coverage is an average over many fits, so each needs far fewer draws than a result to publish.
_SHORT = {"chains": 4, "starts": 1, "max_draws": 200}
_MAX_R_HAT, _MIN_ESS, _MAX_DIVERGENT = 1.05, 100, 0.005


class Study(Settings):
    """What to simulate; see `closure`."""

    n: int = Field(200, ge=1)
    truth: str = "published"
    understate: dict[str, float] = Field(default_factory=dict)


@dataclass(frozen=True)
class Closure:
    """The result of a closure test.

    `truth`, `low`, `high` and `mean` have a row for each simulated data set and a column for each
    quantity; `low` and `high` are the ends of the central 68% interval. A fit that has not
    `converged` counts as a miss.
    """

    truth: pd.DataFrame
    low: pd.DataFrame
    high: pd.DataFrame
    mean: pd.DataFrame
    converged: np.ndarray

    def by_quantity(self) -> pd.DataFrame:
        """Return each quantity's coverage, mean truth, mean half-width and mean bias."""
        hits = (self.low <= self.truth) & (self.truth <= self.high) & self.converged[:, None]
        columns = {"coverage": hits, "truth": self.truth, "half_width": (self.high - self.low) / 2}
        columns["bias"] = self.mean - self.truth
        return pd.DataFrame({name: values.mean() for name, values in columns.items()})

    def summary(self) -> pd.DataFrame:
        """Return the coverage and relative half-width, with each flavour's x taken together.

        For a flavour those are the mean and the median over x, and `lowest` is the worst x's.
        """
        each = self.by_quantity()
        each["relative"] = each["half_width"] / each["truth"].abs()
        flavours = tuple(f"x{name}(" for name in FLAVOURS)
        names = [
            name.partition("(")[0] if name.startswith(flavours) else name for name in each.index
        ]
        return each.groupby(np.array(names), sort=False).agg(
            coverage=("coverage", "mean"),
            lowest=("coverage", "min"),
            relative_half_width=("relative", "median"),
        )

    def __repr__(self) -> str:
        count, failed = len(self.converged), int((~self.converged).sum())
        table = self.summary().to_string(formatters=["{:.0%}".format] * 2 + ["{:.1%}".format])
        return (
            f"Coverage of central 68% intervals in {count} simulated data sets, "
            f"± {np.sqrt(0.68 * 0.32 / count):.0%}. "
            + (f"NOT CONVERGED, and counted as misses: {failed}." if failed else "All converged.")
            + f"\n{table}"
        )


def closure(
    n: int = 200,
    truth: str = "published",
    understate: dict[str, float] | None = None,
    *,
    progress: bool | None = None,
    **choices: Any,
) -> Closure:
    """Fit `n` simulated data sets, and count how often the intervals hold the truth.

    Each has its own true α_s, drawn from the prior, its own biases, drawn from unit normals, and
    its own noise. The other arguments are those of `fit_pdf`.

    Parameters
    ----------
    truth
        "published" for HERAPDF2.0, or the name of a form for its best fit, with no residual, to
        the real data.
    understate
        ``{data set: factor}``: the biases of the systematic sources that act chiefly on that set
        are so many times wider than quoted.
    """
    study = Study.parse({"n": n, "truth": truth, "understate": understate})
    return run(study, *parse(PdfSettings, choices), progress)


def run(study: Study, settings: PdfSettings, options: Options, progress: bool | None) -> Closure:
    """Run a closure test; fits with the same seed see the same simulated data."""
    runtime.use_compilation_cache()
    xf, problem = _true_xf(study.truth, settings)[None], prepare(settings)
    widths, observables = _bias_widths(study, problem), problem.observables
    x = np.nan_to_num(observables.where[:, 0], nan=0.01)
    covered = X[(x.min() / 2 <= X) & (x.max() >= X)]
    targets: list[Target] = []
    rows, converged = [], []
    with progress_bar(progress, "Closure test", " fits", study.n) as bar, threadpool_limits(1):
        for number in range(study.n):
            rng = np.random.default_rng([options.seed, number])
            alpha_s = observables.table.alpha_s[:1]
            if problem.priors.alpha_s is not None:
                alpha_s = rng.normal(*problem.priors.alpha_s, 1).clip(*ALPHA_S_NODES[[0, -1]])
            bias = widths * (problem.errors.root @ rng.standard_normal(len(widths)))
            data = simulate(observables.data, observables.predict(xf, alpha_s)[0], bias, rng)
            true = quantities(xf, alpha_s, covered).iloc[0]
            seeded = options.model_copy(update={"seed": int(rng.integers(2**32))})
            try:
                found, good = _fit(problem.with_data(data), seeded, covered, targets)
            except ModelError:  # no least-squares fit
                found, good = pd.DataFrame([true * np.nan]), False
            rows.append((true, found.quantile(0.16), found.quantile(0.84), found.mean()))
            converged.append(good)
            bar.update()
    fixed = ["alpha_s"] * (problem.priors.alpha_s is None)
    tables = (pd.DataFrame(t, range(study.n)).drop(columns=fixed) for t in zip(*rows, strict=True))
    true_values, low, high, mean = tables
    return Closure(true_values, low, high, mean, np.array(converged))


def _fit(
    toy: Problem, options: Options, x: np.ndarray, targets: list[Target]
) -> tuple[pd.DataFrame, bool]:
    """Return draws of the quantities, from a short run if that is good enough, or a full one."""
    arguments = toy.arguments
    target = next(filter(None, (known.with_data(arguments) for known in targets)), None)
    if target is None:
        targets.append(target := make_target(pdf_model, arguments))

    def draws_of(fit: Fit) -> pd.DataFrame:
        draws = flat_draws(fit, toy)
        return quantities(draws["xf"], draws["alpha_s"], x)

    # In so few draws a single divergence would restart the run, so take small steps.
    acceptance = options.acceptance or max(0.92, toy.form.acceptance)
    short = _SHORT | {"ess": _MIN_ESS, "acceptance": acceptance}
    fit = sample(toy, options.model_copy(update=short), False, target)
    found = draws_of(fit)
    checks = diagnose(found.to_numpy().reshape(_SHORT["chains"], -1, found.shape[1]))
    mixed = np.nanmax(checks.r_hat) < _MAX_R_HAT and np.nanmin(checks.ess_bulk) >= _MIN_ESS
    if mixed and fit.verdict.divergences <= _MAX_DIVERGENT * fit.verdict.draws:
        return found, True
    fit = sample(toy, options.model_copy(update={"ess": 400}), False, target)
    return draws_of(fit), fit.converged


def _true_xf(truth: str, settings: PdfSettings) -> np.ndarray:
    if truth.lower() not in TRUTHS:
        raise InputError(unknown("truth", truth, TRUTHS))
    if truth.lower() == "published":
        return reference.input_partons(GRID.nodes)
    same = settings.model_dump(include={"data", "q2_min", "w2_min", "alpha_s"})
    return prepare(PdfSettings.parse(same | {"form": truth, "residual": 0})).best.xf


def _bias_widths(study: Study, problem: Problem) -> np.ndarray:
    data = problem.observables.data
    widths, sets = np.ones(len(data.sources)), [*dict.fromkeys(data.data_set.tolist())]
    for name, factor in study.understate.items():
        if name not in sets:
            raise InputError(unknown("data set to understate:", name, sets))
        chosen = (problem.chief_sets == name) & data.physical
        if not (chosen.any() and factor > 0):
            reason = "no source acts chiefly on it" if factor > 0 else "a factor must be positive"
            raise InputError(f"'{name}' cannot be understated by {factor:g}: {reason}.")
        widths[chosen] = factor
    return widths
