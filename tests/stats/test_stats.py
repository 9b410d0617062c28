import copy
import json
import pickle

import arviz_stats
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, signal, stats

from pdfbayes.stats.diagnostics import diagnose
from pdfbayes.stats.estimate import Estimate
from pdfbayes.stats.intervals import central_interval, shape_of
from pdfbayes.stats.rounding import plus_minus
from pdfbayes.stats.scale_mixture import BiasPrior, draw_scales

seeds = st.integers(0, 2**32)


def autoregressive(seed, memory):
    noise = np.random.default_rng(seed).standard_t(5, (4, 600))
    return signal.lfilter([1], [1, -memory], noise)


def scale_prior(sigma):
    return stats.gamma(sigma**-2, scale=sigma**2)


@given(seeds, st.floats(-0.3, 0.9))
def test_diagnostics_agree_with_arviz(seed, memory):
    draws = autoregressive(seed, memory)
    found = diagnose(draws)
    assert found.r_hat == pytest.approx(arviz_stats.rhat(draws), rel=1e-6)
    assert found.ess_bulk == pytest.approx(arviz_stats.ess(draws), rel=0.01)
    assert found.ess_mean == pytest.approx(arviz_stats.ess(draws, method="mean"), rel=0.01)
    tail = arviz_stats.ess(draws, method="tail", prob=(0.05, 0.95))
    assert found.ess_tail == pytest.approx(tail, rel=0.01)


@given(seeds, st.integers(-40, 40))
def test_diagnostics_have_no_units(seed, decades):
    draws = autoregressive(seed, 0.8)
    np.testing.assert_allclose(diagnose(draws * 10.0**decades), diagnose(draws), rtol=1e-4)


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


@given(seeds, st.floats(0.3, 0.95))
def test_the_smallest_interval_holds_its_level_and_beats_the_central_one(seed, level):
    draws = np.random.default_rng(seed).gamma(2.0, size=(4, 1000))
    ((low, high),) = shape_of(draws).smallest(level)
    assert np.mean((draws >= low) & (draws <= high)) == pytest.approx(level, abs=0.002)
    assert high - low <= np.ptp(central_interval(draws, level)) + 2 * high.error


def test_the_smallest_interval_splits_at_a_gap_and_reaches_a_boundary():
    rng = np.random.default_rng(0)
    two = rng.standard_normal(40000) + rng.choice([-6, 6], 40000)
    np.testing.assert_allclose(shape_of(two).smallest(0.6827), [(-7, -5), (5, 7)], atol=0.15)
    falling = shape_of(rng.exponential(size=40000)).smallest(0.9)
    np.testing.assert_allclose(falling, [(0, np.log(10))], atol=0.06)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.11534, 0.00172, "0.1153 ± 0.0017"),
        (80369.2, 13.3, "80369 ± 13"),
        (3.14e-26, 2.2e-27, "3.14e-26 ± 2.2e-27"),
    ],
)
def test_estimates_show_two_digits_of_their_error(value, error, text):
    assert plus_minus(value, error) == text


@pytest.mark.parametrize("size", [400, 4000, 20000])
def test_noise_does_not_split_a_flat_posterior(size):
    draws = np.random.default_rng(0).random((20, size))
    assert sum(len(shape_of(row).smallest(0.68)) > 1 for row in draws) <= 1


@given(seeds, st.integers(-40, 40))
def test_intervals_and_modes_have_no_units(seed, decades):
    draws, unit = np.random.default_rng(seed).gamma(3.0, size=1000), 10.0**decades
    plain, scaled = shape_of(draws), shape_of(draws * unit)
    np.testing.assert_allclose(np.divide(scaled.smallest(0.9), unit), plain.smallest(0.9), 1e-5)
    assert scaled.mode().error / unit == pytest.approx(plain.mode().error, rel=1e-4)


@given(seeds, st.integers(2, 300), st.sampled_from([0, 1, 9]), st.floats(0.01, 0.999))
def test_any_draws_give_ordered_pieces_that_hold_their_level(seed, size, decimals, level):
    rng = np.random.default_rng(seed)
    distinct = rng.standard_cauchy(size).round(decimals).clip(rng.normal(-1))
    draws = np.repeat(distinct, rng.geometric(0.3, size))
    ends = np.ravel(shape_of(draws).smallest(level))
    assert np.all(np.diff(ends) >= 0)
    inside = sum(np.mean((draws >= low) & (draws <= high)) for low, high in ends.reshape(-1, 2))
    assert inside >= level - len(ends) / draws.size


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (2.3026, 0.031, "2.30"),
        (2.3026e-26, 3.1e-28, "2.30e-26"),
        (80369.24, 0.4, "80369.2"),
        (80369.24, 130, "8.04e4"),
        (-0.001, 0.03, "0.00"),
        (np.pi, 0, "3.14159"),
        (np.pi, np.nan, "3.14159"),
    ],
)
def test_an_estimate_prints_the_digits_that_its_error_supports(value, error, text):
    estimate = Estimate(value, error)
    assert (str(estimate), repr(estimate), f"{estimate}") == (text,) * 3


@given(st.floats(-1e6, 1e6), st.floats(1e-6, 1e6), st.integers(-40, 40))
def test_an_estimate_keeps_its_value_and_prints_it_within_its_error(value, error, decades):
    estimate = Estimate(value * 10.0**decades, error * 10.0**decades)
    assert abs(float(str(estimate)) - estimate) <= 0.501 * estimate.error
    assert json.loads(json.dumps(estimate)) == estimate
    for twin in (pickle.loads(pickle.dumps(estimate)), copy.deepcopy(estimate)):
        assert (twin, twin.error) == (estimate, estimate.error)
