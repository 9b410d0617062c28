import numpy as np
import pytest

import pdfbayes as pb
from pdfbayes.physics.evolution import Q_MIN
from tests.evolved import changed


def test_partons_take_any_scale(hera):
    fit = changed(hera, slice(5))
    at_input = pb.partons(fit)
    assert at_input.shape == (5, 15, 47)
    error = abs(pb.partons(fit, scale=Q_MIN) - at_input)
    assert (error <= 1e-4 * abs(at_input).max("x") + 1e-6).all()
    np.testing.assert_array_equal(pb.partons(fit, scale="M_Z"), pb.partons(fit, scale=91.1876))
    assert pb.plots.bands(fit, 1000).axes[0].get_ylabel() == "xf(x) at Q = 1000 GeV"


@pytest.mark.parametrize(
    ("scale", "message"),
    [(1.3, r"Q is 1\.3 GeV"), (2e5, "never extrapolated"), (np.nan, "Q is nan"), ("MZ", "'M_Z'")],
)
def test_a_bad_scale_is_named(hera, scale, message):
    with pytest.raises(pb.InputError, match=message):
        pb.partons(hera, 0.1, scale)
