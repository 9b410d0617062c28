import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdfbayes.physics.evolution import ALPHA_S_NODES
from pdfbayes.physics.tables import coupling_weights
from pdfbayes.physics.xgrid import GRID


@given(st.floats(0.095, 0.130))
def test_coupling_weights_interpolate_a_running_coupling(alpha_s):
    def at_10_gev(a):
        return a / (1 - 2.7 * a)

    nodes = ALPHA_S_NODES
    interpolated = coupling_weights(nodes, np.array(alpha_s)) @ at_10_gev(nodes)
    assert interpolated == pytest.approx(at_10_gev(alpha_s), rel=1e-4)


@given(st.floats(-0.4, 1.5), st.floats(3, 12), st.floats(-7, 0))
def test_the_x_grid_interpolates_power_laws(low, high, log_x):
    def xf(x):
        return x**low * (1 - x) ** high

    x = 10**log_x
    assert GRID.weights(x) @ xf(GRID.nodes) == pytest.approx(xf(x), rel=1e-5, abs=1e-5)
