import copy
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdfbayes.stats.estimate import Estimate
from pdfbayes.stats.rounding import plus_minus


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
