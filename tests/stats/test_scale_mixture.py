import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from pdfbayes.stats.scale_mixture import BiasPrior, draw_scales


def scale_prior(sigma):
    return stats.gamma(sigma**-2, scale=sigma**2)


@given(st.floats(0.02, 1), st.floats(0.01, 30))
def test_the_bias_prior_matches_quadrature(sigma, bias):
    log_s = np.linspace(-12, 5, 40001)
    s = np.exp(log_s)
    terms = stats.norm.logpdf(bias, 0, s) + scale_prior(sigma).logpdf(s) + log_s
    expected = terms.max() + np.log(np.trapezoid(np.exp(terms - terms.max()), log_s))
    found = BiasPrior.tabulate([sigma]).log_prob(np.array([-bias]))
    assert found[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("sigma", "tail"), [(0.0, 6.334e-5), (0.5, 6.55e-3)])
def test_the_probability_of_a_bias_beyond_four_errors(sigma, tail):
    bias = np.linspace(4, 100, 20001)
    density = np.exp(BiasPrior.tabulate([sigma]).log_prob(bias[:, None])[:, 0])
    assert 2 * integrate.simpson(density, bias) == pytest.approx(tail, rel=1e-3)


@pytest.mark.parametrize("sigma", [0.01, 0.3, 0.5, 1.0])
def test_scales_drawn_given_biases_from_the_prior_follow_the_prior(sigma):
    rng = np.random.default_rng(0)
    bias = scale_prior(sigma).rvs((20000, 1), rng) * rng.standard_normal((20000, 1))
    scales = draw_scales(bias, np.array([sigma]), rng)
    assert stats.kstest(scales[:, 0], scale_prior(sigma).cdf).pvalue > 1e-3
    assert stats.kstest((bias / scales)[:, 0], "norm").pvalue > 1e-3
