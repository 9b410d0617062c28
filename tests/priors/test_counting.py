import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pdfbayes import priors
from tests.priors.checks import log_prob


def marginal_counts(signal, background, sd):
    """Return the probability of each count, convolving a Poisson with a negative binomial."""
    k = np.arange(int(signal + background + 15 * np.sqrt(signal + sd**2 + background) + 200))
    shape, rate = (background / sd) ** 2, background / sd**2
    others = stats.nbinom.pmf(k, shape, rate / (1 + rate))
    return np.convolve(np.trim_zeros(stats.poisson.pmf(k, signal), "b"), others)[: len(k)]


@pytest.mark.parametrize(
    ("background", "sd"), [(0.01, 0.001), (0.01, 0.1), (2, 1), (30, 20), (1e4, 1), (1e4, 500)]
)
def test_the_reference_prior_is_the_root_of_the_marginal_information(background, sd):
    signals, truth = np.array([1e-4, 0.03, 1.7, 40, 900]), []
    for s in signals:
        p, up, down = (marginal_counts(s + h * s**0.5, background, sd) for h in (0, 1e-5, -1e-5))
        k = np.flatnonzero(p[: len(down)] > 1e-250)
        truth.append(np.sum(((up[k] - down[k]) / (2e-5 * s**0.5)) ** 2 / p[k]))
    prior = priors.counting_reference(background, sd)
    assert isinstance(prior, dist.ImproperUniform)
    assert_allclose(np.exp(log_prob(prior, signals)), np.sqrt(truth), rtol=1e-5)


@pytest.mark.parametrize("sd", [0, 1e-4])
def test_the_reference_prior_for_a_known_background(sd):
    signals = np.array([0, 1, 50.0])
    truth = 0.5 / np.sqrt(signals + 3) / (np.sqrt(53) - np.sqrt(3))
    assert_allclose(np.exp(log_prob(priors.counting_reference(3, sd, 50), signals)), truth, 1e-6)
