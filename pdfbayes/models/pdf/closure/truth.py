"""Known partons, the data sets that they might give, and the fits of those."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pydantic import Field

from pdfbayes.engine.options import Options
from pdfbayes.engine.result import Fit
from pdfbayes.engine.target.program import Target, make_target
from pdfbayes.errors import InputError, unknown
from pdfbayes.models.pdf.closure.simulation import simulate
from pdfbayes.models.pdf.completion import flat_draws
from pdfbayes.models.pdf.forms import FORMS
from pdfbayes.models.pdf.model import pdf_model
from pdfbayes.models.pdf.problem import Problem, prepare
from pdfbayes.models.pdf.results.quantities import quantities
from pdfbayes.models.pdf.sampling import sample
from pdfbayes.models.pdf.settings import PdfSettings
from pdfbayes.physics.evolution import ALPHA_S_NODES
from pdfbayes.physics.measurements import Measurements
from pdfbayes.physics.xgrid import GRID
from pdfbayes.settings import Settings
from pdfbayes.theory import reference

X = np.array([1e-4, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6])
TRUTHS = ("published", *FORMS)


class Study(Settings):
    """What to simulate; see `closure`."""

    n: int = Field(200, ge=1)
    truth: str = "published"
    understate: dict[str, float] = Field(default_factory=dict)


@dataclass(frozen=True)
class World:
    """The true `xf`, each bias's true width, and the `x` at which the data say something."""

    problem: Problem
    xf: np.ndarray
    widths: np.ndarray
    x: np.ndarray
    targets: list[Target] = field(default_factory=list)

    @classmethod
    def of(cls, study: Study, settings: PdfSettings) -> "World":
        """Prepare the fit, and its truth."""
        xf, problem = _true_xf(study.truth, settings)[None], prepare(settings)
        x = np.nan_to_num(problem.observables.where[:, 0], nan=0.01)
        return cls(
            problem, xf, _bias_widths(study, problem), X[(x.min() / 2 <= X) & (x.max() >= X)]
        )

    def toy(
        self, options: Options, number: int, coupling: float | None = None
    ) -> tuple[Measurements, pd.Series, Options]:
        """Return one data set, its true quantities, and the options with a seed of its own."""
        problem, rng = self.problem, np.random.default_rng([options.seed, number])
        observables = problem.observables
        alpha_s = observables.table.alpha_s[:1]
        if problem.priors.alpha_s is not None:
            alpha_s = rng.normal(*problem.priors.alpha_s, 1).clip(*ALPHA_S_NODES[[0, -1]])
            alpha_s = alpha_s if coupling is None else np.array([coupling])
        bias = self.widths * (problem.errors.root @ rng.standard_normal(len(self.widths)))
        data = simulate(observables.data, observables.predict(self.xf, alpha_s)[0], bias, rng)
        seeded = options.model_copy(update={"seed": int(rng.integers(2**32))})
        return data, quantities(self.xf, alpha_s, self.x).iloc[0], seeded

    def fit(self, toy: Problem, options: Options) -> tuple[Fit, pd.DataFrame]:
        """Return a toy's fit, and its draws of the quantities."""
        arguments = toy.arguments
        target = next(filter(None, (known.with_data(arguments) for known in self.targets)), None)
        if target is None:
            self.targets.append(target := make_target(pdf_model, arguments))
        draws = flat_draws(fit := sample(toy, options, False, target), toy)
        return fit, quantities(draws["xf"], draws["alpha_s"], self.x)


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
