import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from pdfbayes import priors
from tests.priors.checks import KEY, assert_is, describe


@pytest.mark.parametrize(("mode", "width"), [(3e-26, 1e-26), (80433.5, 9.4)])
@pytest.mark.parametrize("ends", [(-1.0, 2.0), (9.0, 12.0), (-12.0, -9.0)])
def test_equal_widths_give_a_truncated_normal(mode, width, ends):
    prior = priors.SplitNormal(mode, width, width, *(mode + width * np.array(ends)))
    assert_is(prior, stats.truncnorm(*ends, mode, width), 1e-7)


@given(st.floats(0.1, 10), st.floats(0.1, 10), st.floats(-0.3, 0.2), st.floats(0.3, 30))
def test_a_split_normal_matches_quadrature(minus, plus, low, high):
    def integral(power, end=high):
        def integrand(x):
            return x**power * np.exp(-((x / (minus if x < 0 else plus)) ** 2) / 2)

        return integrate.quad(integrand, low, end, points=np.clip([0, plus], low, end))[0]

    x = np.linspace(low, min(high, 0.4), 7)[1:-1]
    log_f, _, below, back, mean, variance = describe(
        priors.SplitNormal(0, minus, plus, low, high), x
    )
    norm = integral(0)
    assert_allclose(log_f, -((x / np.where(x < 0, minus, plus)) ** 2) / 2 - np.log(norm), atol=1e-6)
    assert_allclose(below, [integral(0, end) / norm for end in x], atol=1e-6)
    assert_allclose(back, x, atol=1e-9)
    assert_allclose([mean, variance + mean**2], [integral(1) / norm, integral(2) / norm], atol=1e-6)


def test_a_split_normal_takes_traced_arrays():
    @jax.jit
    def run(minus, high):
        def covered(minus):
            prior = priors.SplitNormal(1.0, minus, 3.0, high=high)
            return prior.cdf(4.0) - prior.cdf(1.0 - minus)

        prior = priors.SplitNormal(1.0, minus, 3.0, high=high)
        return covered(minus), jax.jacrev(covered)(minus), prior.sample(KEY, (4000,))

    minus = np.array([0.5, 6.0])
    covered, slope, draws = run(minus, np.inf)
    assert_allclose(covered, special.erf(0.5**0.5))
    assert_allclose(slope, 0, atol=1e-12)
    sd = np.sqrt((1 - 2 / np.pi) * (3 - minus) ** 2 + 3 * minus)
    pulls = (draws.mean(axis=0) - 1 - np.sqrt(2 / np.pi) * (3 - minus)) / sd * np.sqrt(4000)
    assert abs(pulls).max() < 4
