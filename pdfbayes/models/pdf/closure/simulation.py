"""Measurements simulated from known parton distributions."""

import numpy as np

from pdfbayes.physics.measurements import Measurements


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
