import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdfbayes.stats.intervals import central_interval, shape_of

seeds = st.integers(0, 2**32)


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
