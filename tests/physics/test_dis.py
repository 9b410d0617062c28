import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import simpson
from scipy.special import beta

from pdfbayes.physics.dis import NUCLEON_MASS, target_mass_weights
from pdfbayes.physics.xgrid import GRID


@given(st.floats(0.01, 0.8), st.floats(2, 100))
def test_target_mass_corrections_match_their_differential_form(x, q2):
    def bare(u):
        return u**2 * (1 - u) ** 4

    def generating(x):
        r = np.sqrt(1 + 4 * x**2 * NUCLEON_MASS**2 / q2)
        xi = 2 * x / (1 + r)
        h, g = (1 - xi) ** 5 / 5, (1 - xi) ** 6 / 30  # bare / u², integrated once and twice
        return np.array([x**2 * g / (xi**2 * r), x * h / (xi * r)])

    step = 1e-4
    below, here, above = (generating(x + side * step) for side in (-1, 0, 1))
    f2 = x**2 * (above - 2 * here + below)[0] / step**2
    weights = target_mass_weights(np.array([x]), np.array([q2]), GRID)[0] @ bare(GRID.nodes)
    xf3 = -(x**2) * (above - below)[1] / (2 * step)
    assert [weights[0, 0], weights[2, 2]] == pytest.approx([f2, xf3], rel=1e-4)


@pytest.mark.parametrize("n", [2, 4])
def test_nachtmann_moments_undo_the_target_mass_corrections(n):
    # They run to ξ = 1, which lies beyond x = 1.
    mu = NUCLEON_MASS**2 / 3.0
    xi = np.linspace(1e-4, 1, 801)
    x = xi / (1 - mu * xi**2)
    r = np.sqrt(1 + 4 * mu * x**2)
    bare = GRID.nodes**0.8 * (1 - GRID.nodes) ** 4
    weights = target_mass_weights(x, np.full(len(x), 3.0), GRID) @ bare
    even = (3 + 3 * (n + 1) * r + n * (n + 2) * r**2) / ((n + 2) * (n + 3))
    odd = (1 + (n + 1) * r) / (n + 2)
    for factor, corrected in ((even, weights[:, 0, 0]), (odd, weights[:, 2, 2])):
        moment = simpson(xi ** (n + 1) / x**3 * factor * corrected, x=x)
        assert moment == pytest.approx(beta(n - 0.2, 5), rel=1e-4)
