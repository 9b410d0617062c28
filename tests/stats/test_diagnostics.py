import arviz_stats
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from pdfbayes.stats.diagnostics import diagnose

seeds = st.integers(0, 2**32)


def autoregressive(seed, memory):
    noise = np.random.default_rng(seed).standard_t(5, (4, 600))
    return signal.lfilter([1], [1, -memory], noise)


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
