import numpy as np
import pytest
from scipy import stats

from pdfbayes.models.pdf.closure.simulation import simulate
from pdfbayes.models.pdf.data.assembly import assemble
from pdfbayes.models.pdf.problem import prepare
from pdfbayes.models.pdf.settings import PdfSettings
from pdfbayes.physics.xgrid import GRID
from pdfbayes.theory import reference

HERAPDF = {"form": "herapdf", "residual": 0, "alpha_s": 0.118, "error_on_error": 0}


def test_simulated_data_scatter_as_their_errors_say():
    data, rng = assemble(PdfSettings(), np.array([0.118])).data, np.random.default_rng(0)
    data = data.select(data.counting < 0.2 * data.value)
    draws = np.array(
        [simulate(data, data.value, rng.standard_normal(169), rng).value for _ in range(400)]
    )
    total = np.sqrt(data.counting**2 + data.multiplicative**2 + np.sum(data.shifts**2, axis=1))
    pulls = (draws - data.value) / total
    assert abs(pulls.mean(axis=0)).max() < 4.5 / 20
    assert abs(pulls.std(axis=0) - 1).max() < 5 / np.sqrt(800)


def test_multiplicative_errors_do_not_bias_the_fit():
    """Scaled by the data, errors would pull these predictions several percent low."""
    problem, rng = prepare(PdfSettings.parse(HERAPDF)), np.random.default_rng(1)
    observables, ratios = problem.observables, []
    truth = observables.predict(reference.input_partons(GRID.nodes)[None], np.array([0.118]))[0]
    for _ in range(12):
        simulated = simulate(observables.data, truth, rng.standard_normal(169), rng)
        ratios.append(np.median(problem.with_data(simulated).best.prediction / truth))
    assert stats.sem(ratios) < 0.003
    assert np.mean(ratios) == pytest.approx(1, abs=4 * stats.sem(ratios))
