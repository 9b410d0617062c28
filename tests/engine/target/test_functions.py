"""A user's function of parameters."""

import pytest

from pdfbayes.engine.target.functions import Formula
from pdfbayes.errors import InputError


def test_a_function_that_fails_without_a_message_is_named():
    def peak(mass):
        raise NotImplementedError

    with pytest.raises(InputError, match="peak fails: NotImplementedError"):
        Formula.of(peak, ["mass"], {}).shape({"mass": 1.0})
