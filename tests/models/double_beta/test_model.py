import jax
import numpy as np
import pytest
from numpyro.infer import Predictive
from numpyro.infer.util import compute_log_probs
from scipy import integrate, stats

from pdfbayes.models.double_beta import shapes
from pdfbayes.models.double_beta.model import double_beta_model
from pdfbayes.models.double_beta.toys import simulate
from tests.models.double_beta.searches import K, inputs_of


def log_likelihood(inputs, **values):
    pulls = np.zeros(len(inputs.detectors))
    values = {"efficiency_pull": np.zeros(1), "bias_pull": pulls, "width_pull": pulls} | values
    terms = jax.jit(lambda v: compute_log_probs(double_beta_model, (), inputs.arguments, v)[0])
    return float(terms(values)["events"])


def test_gerda_likelihood(gerda):
    inputs = inputs_of(**gerda("pII"))
    cases = {(0.0, 5e-4): -121.233448, (5.0, 5e-4): -122.579753, (10.0, 1e-3): -127.596409}
    for (signal, index), wanted in cases.items():
        assert log_likelihood(inputs, signal=signal, background=index) == pytest.approx(
            wanted, abs=2e-6
        )


@pytest.mark.parametrize("shape", ["linear", "exponential"])
def test_tailed_peaks_and_sloping_backgrounds(own, shape):
    partitions = "exposure,efficiency,width,sigma,frac,tau,bias\n50,0.6,1.1,1.2,0.3,2,0.4\n"
    inputs = inputs_of(**own("energy\n2033\n2040\n1990\n2080\n", partitions), background=shape)
    energy, tau, core = np.array([2033, 2040, 1990, 2080]), 2.2, 1.32

    def level(e):
        return 1 + 0.7 * (e - 2040) / 60 if shape == "linear" else np.exp(0.7 * (e - 2040) / 60)

    norm = sum(integrate.quad(level, *ends)[0] for ends in ((1980, 2060), (2070, 2100)))
    x, s, b = energy - 2039.06 + 0.4, K * 7 * 50 * 0.6, 2e-3 * 110 * 50
    peak = 0.7 * stats.norm.pdf(x, 0, core) + 0.3 * stats.exponnorm.pdf(-x, tau / core, 0, core)
    wanted = np.log(b * level(energy) / norm + s * peak).sum() - s - b - np.log(24)
    found = log_likelihood(inputs, signal=7.0, background=2e-3, slope=0.7)
    assert found == pytest.approx(wanted, abs=1e-5)

    truth, p = {"signal": 3e4, "background": 1.0, "slope": 0.7}, inputs.partitions
    edges = np.linspace(1980, 2100, 61)
    expected = p.background_in(edges, np.ones(1), np.full(1, 0.7)) + 3e4 * p.signal_in(edges)
    assert expected.sum() == pytest.approx(5500 + K * 3e4 * 30, rel=1e-6)
    program = Predictive(double_beta_model, {name: np.array([v]) for name, v in truth.items()})
    rows = jax.jit(lambda key: program(key, **inputs.arguments | {"events": None, "most": 12_000}))
    owner, energy = np.array(rows(jax.random.key(0))["events"][0]).T
    for drawn in (energy[owner == 0], simulate(p, truth, np.random.default_rng(0))[1]):
        counts, used = np.histogram(drawn, edges)[0], expected > 0
        assert counts[used].sum() == len(drawn)
        chi2 = np.sum((counts - expected)[used] ** 2 / expected[used])
        assert stats.chi2.sf(chi2, used.sum()) > 1e-3


def test_a_short_tail_does_not_overflow():
    found = shapes.peak_density(np.array([-300.0, 0.0, 300.0]), 1.0, 0.5, 1e-3)
    assert found == pytest.approx([0, stats.norm.pdf(0), 0], abs=1e-6)
