"""Closure tests: how often a fit's intervals hold the truth that its data were simulated from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from pdfbayes import runtime
from pdfbayes.engine.analysis import parse
from pdfbayes.engine.options import Options
from pdfbayes.engine.progress import progress_bar
from pdfbayes.errors import ModelError
from pdfbayes.models.pdf.closure.truth import Study, World
from pdfbayes.models.pdf.problem import Problem
from pdfbayes.models.pdf.settings import PdfSettings
from pdfbayes.physics.sum_rules import FLAVOURS
from pdfbayes.stats.diagnostics import diagnose

# Coverage is an average over many fits, so each needs far fewer draws than a result to publish.
_SHORT = {"chains": 4, "starts": 1, "max_draws": 200}
_MAX_R_HAT, _MIN_ESS, _MAX_DIVERGENT = 1.05, 100, 0.005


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
            f"with a Monte Carlo error of {np.sqrt(0.68 * 0.32 / count):.0%}. "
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
    world, rows, converged = World.of(study, settings), [], []
    with progress_bar(progress, "Closure test", " fits", study.n) as bar, threadpool_limits(1):
        for number in range(study.n):
            data, true, seeded = world.toy(options, number)
            try:
                found, good = _fit(world, world.problem.with_data(data), seeded)
            except ModelError:  # no least-squares fit
                found, good = pd.DataFrame([true * np.nan]), False
            rows.append((true, found.quantile(0.16), found.quantile(0.84), found.mean()))
            converged.append(good)
            bar.update()
    fixed = ["alpha_s"] * (world.problem.priors.alpha_s is None)
    tables = (pd.DataFrame(t, range(study.n)).drop(columns=fixed) for t in zip(*rows, strict=True))
    true_values, low, high, mean = tables
    return Closure(true_values, low, high, mean, np.array(converged))


def _fit(world: World, toy: Problem, options: Options) -> tuple[pd.DataFrame, bool]:
    """Return draws of the quantities, from a short run if that is good enough, or a full one."""
    # In so few draws a single divergence would restart the run, so take small steps.
    acceptance = options.acceptance or max(0.92, toy.form.acceptance)
    short = _SHORT | {"ess": _MIN_ESS, "acceptance": acceptance}
    fit, found = world.fit(toy, options.model_copy(update=short))
    checks = diagnose(found.to_numpy().reshape(_SHORT["chains"], -1, found.shape[1]))
    mixed = np.nanmax(checks.r_hat) < _MAX_R_HAT and np.nanmin(checks.ess_bulk) >= _MIN_ESS
    if mixed and fit.verdict.divergences <= _MAX_DIVERGENT * fit.verdict.draws:
        return found, True
    fit, found = world.fit(toy, options.model_copy(update={"ess": 400}))
    return found, fit.converged
