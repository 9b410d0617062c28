import numpy as np
import pytest

import pdfbayes as pb
from tests.models.combination.problems import estimates, problem

FILE = """
data:
  measurements: [{label: A, central: 1, stat_error: 0.3}, {label: B, central: 2, stat_error: 0.4}]
syst:
- {name: b, shift: {value: [0.4, -0.3], correlation: diagonal}, error-on-error: {value: 0.25}}
"""


def test_a_file_brings_its_errors_on_errors_and_no_key_is_skipped(tmp_path):
    (path := tmp_path / "c.yaml").write_text(FILE)
    assert estimates(path)["mu"] == pytest.approx((1.5, 0.5 / 2**0.5))
    assert np.ravel(problem(path).source.data["errors"].scale_prior).tolist() == [-2, 4, 4]
    path.write_text(FILE.replace("error-on-error", "error_on_eror"))
    with pytest.raises(pb.InputError, match="error_on_eror"):
        problem(path)
