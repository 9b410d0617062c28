"""Measurements simulated from known parton distributions."""

import numpy as np
from jaxtyping import Float
from pydantic import Field

from pdfbayes.errors import InputError, unknown
from pdfbayes.models.pdf.data.measurements import Measurements
from pdfbayes.models.pdf.forms import FORMS
from pdfbayes.models.pdf.problem import Inputs, Problem
from pdfbayes.models.pdf.settings import PdfSettings
from pdfbayes.physics.evolution import ALPHA_S_NODES
from pdfbayes.physics.xgrid import GRID
from pdfbayes.settings import Settings
from pdfbayes.theory import reference


class TruthSettings(Settings):
    """What to simulate from; see `closure`. Without `alpha_s`, each data set draws its own."""

    partons: str = "published"
    understate: dict[str, float] = Field(default_factory=dict)
    alpha_s: float | None = Field(None, ge=float(ALPHA_S_NODES[0]), le=float(ALPHA_S_NODES[-1]))


def true_xf(partons: str, inputs: Inputs) -> Float[np.ndarray, "parton x"]:
    """Return HERAPDF2.0, or a form's best fit to the real data."""
    if partons.lower() == "published":
        return reference.input_partons(GRID.nodes)
    if partons.lower() not in FORMS:
        raise InputError(unknown("truth", partons, ("published", *FORMS)))
    same = inputs.settings.model_dump(include={"q2_min", "w2_min", "alpha_s"})
    settings = PdfSettings.parse(same | {"form": partons, "residual": 0})
    return Problem.of(Inputs(settings, inputs.data)).best.xf


def bias_widths(truth: TruthSettings, problem: Problem) -> Float[np.ndarray, "source"]:
    """Return the true width of each bias, in quoted errors."""
    data = problem.observables.data
    widths, sets = np.ones(len(data.sources)), [*dict.fromkeys(data.data_set.tolist())]
    for name, factor in truth.understate.items():
        if name not in sets:
            raise InputError(unknown("data set to understate:", name, sets))
        chosen = (problem.chief_sets == name) & data.physical
        if not (chosen.any() and factor > 0):
            reason = "no source acts chiefly on it" if factor > 0 else "a factor must be positive"
            raise InputError(f"'{name}' cannot be understated by {factor:g}: {reason}.")
        widths[chosen] = factor
    return widths


def simulate(
    data: Measurements, truth: np.ndarray, bias: np.ndarray, rng: np.random.Generator
) -> Measurements:
    """Return what the experiments behind `data` might report, given the `truth` and each `bias`.

    The noise has the size of the errors at the truth. The errors reported with it scale with the
    simulated values, as real ones do.
    """
    there = data.at(truth, data.ratio(truth))
    normal = np.hypot(there.additive, there.multiplicative) * rng.standard_normal(len(truth))
    value = truth + there.shifts @ bias + normal
    # A count has a Gamma distribution here, which keeps points with few events positive.
    counted = (there.counting > 0) & (truth > 0)
    events = (truth[counted] / there.counting[counted]) ** 2
    expected = np.maximum(value[counted], 0.1 * truth[counted])
    value[counted] = rng.gamma(events * expected / truth[counted]) * truth[counted] / events
    ratio = np.divide(value, truth, out=np.ones(len(truth)), where=truth != 0)
    return there.at(value, abs(ratio))
