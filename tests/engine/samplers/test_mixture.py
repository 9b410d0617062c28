import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from pdfbayes.engine.samplers.mixture import Mixture


@given(st.floats(-3, 3), st.floats(0.1, 3), st.floats(0.05, 0.95))
def test_a_mixture_is_normalised_and_draws_from_its_density(centre, width, share):
    roots = np.array([1, width]).reshape(2, 1, 1)
    mixture = Mixture(np.array([share, 1 - share]), np.array([[0], [centre]]), roots)
    angle = np.linspace(-np.pi / 2, np.pi / 2, 20_001)
    density = np.exp(mixture.log_density(np.tan(angle)[:, None])) / np.cos(angle) ** 2
    cumulative = integrate.cumulative_trapezoid(density, angle, initial=0)
    assert cumulative[-1] == pytest.approx(1, abs=1e-5)
    drawn = np.arctan(mixture.draw(2000, np.random.default_rng(0))[:, 0])
    assert stats.kstest(drawn, lambda a: np.interp(a, angle, cumulative)).pvalue > 1e-4
