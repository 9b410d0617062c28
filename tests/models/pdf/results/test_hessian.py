import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pdfbayes as pb
from pdfbayes.stats.tension import significance, solve
from tests.models.pdf.linear import (
    assert_matches,
)


def test_least_squares_agrees_with_the_posterior_of_a_linear_model(linear):
    table = pb.least_squares(linear).filter(regex="^x(g|Ubar|Dbar)|^sigma", axis=0)
    assert_matches(table, table["best_fit"], table["error_1"], 2000)
    np.testing.assert_allclose(table["error_100"], 10 * table["error_1"])
    assert list(pb.least_squares(linear, [9]).filter(like="error")) == ["error_9"]


@given(st.floats(-8, 8), st.floats(0.3, 3))
def test_the_tension_of_two_measurements_is_their_difference_in_errors(difference, error):
    design, data = 1e4 / np.array([[1.0], [error]]), np.array([0.0, difference / error])
    parts = solve(design, data), solve(design[:1], data[:1]), solve(design[1:], data[1:])
    assert significance(*parts) == pytest.approx(abs(difference) / np.hypot(1, error), abs=1e-3)
