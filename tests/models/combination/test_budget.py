import numpy as np
import pytest

import pdfbayes as pb
from tests.models.combination.problems import estimates, problem


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sources": {"sis": {"correlation": 1}}}, "Did you mean 'sys'"),
        ({"sources": {"sys": {"correlation": 1.2}}}, "from -1 to 1"),
        ({"sources": {"sys": {"correlation": -0.9}}}, "below -0.5"),
        ({"sources": {"sys": {"correlation": [[1, 0], [0, 1]]}}}, "2 by 2 numbers.*3 measurements"),
        ({"sources": {"sys": {"correlation": 4 * np.eye(3)}}}, "4 in row 1, column 1"),
        ({"sources": {"sys": {"error_on_error": 0.1, "gamma_variance": 0.1}}}, "only one of"),
        (
            {"sources": {"sys": {"correlation": 1}, "stat": {"correlation": 1}}},
            "not positive definite",
        ),
        ({"covariance": np.eye(3)}, "stands for all errors"),
        ({"error_on_error": -1}, "error_on_error"),
        (
            {"expectation": lambda a, b: a, "priors": {"a": "flat"}},
            "takes 'b', which needs a prior",
        ),
        ({"expectation": lambda a: np.exp(a), "priors": {"a": "flat"}}, "jax.numpy"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(pb.InputError, match=message):
        problem({"value": [1, 2, 3], "stat": 0.1, "sys": 0.2}, **settings)


def test_a_correlation_file_may_be_a_triangle_in_percent_but_not_of_another_size(tmp_path):
    def correlation(text):
        (tmp_path / "c.txt").write_text(text)
        sources = {"sys": {"correlation": tmp_path / "c.txt"}}
        return problem({"value": [1, 2], "stat": 1, "sys": 1}, sources=sources).sources[1].matrix

    assert correlation("100 0\n40 100\n").tolist() == [[1, 0.4], [0.4, 1]]
    with pytest.raises(pb.InputError, match=r"c.txt has 3 by 3 numbers"):
        correlation("1 0 0\n0 1 0\n0 0 1\n")


def test_data_stat_is_exact_and_the_statistics_of_a_simulation_are_not():
    found = problem({"value": [1, 2], "Data stat.": 0.5, "MC stat": 0.1}, error_on_error=0.5)
    assert found.source.labels.coords["error"] == ["MC stat: row 1", "MC stat: row 2"]
    assert "'MC stat' is taken as systematic" in found.inputs.notes[0]


def test_masked_rows_are_left_out_of_the_table_and_of_its_matrices():
    value = np.ma.masked_equal([1.0, -9, 3.0, 7.0], -9)
    stat = np.ma.array([1.0, 1, 2, 1], mask=[0, 0, 0, 1])
    assert estimates({"value": value, "stat": stat})["mu"] == pytest.approx((1.4, 0.8**0.5))
    whole = np.ma.masked_equal([[1, 0, 0.5, 0], [0, -9, 0, 0], [0.5, 0, 1, 0], [0, 0, 0, 1]], -9)
    for matrix in (whole, [[1, 0.5], [0.5, 1]]):
        found = estimates({"value": value, "stat": stat}, correlation=matrix)
        assert found["mu"] == pytest.approx((1, 1))  # as ρ is the ratio of the errors
    with pytest.raises(pb.InputError, match="lacks numbers"):
        problem({"value": [1, 2, 3, 4], "stat": 1}, correlation=whole)
    with pytest.raises(pb.InputError, match="only masked rows"):
        problem({"value": np.ma.masked_all(2), "stat": 1})


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (5001, {"error_on_error": 0.3}, "5,000 scale factors"),
        (2001, {"sources": {"sys": {"correlation": -1e-4}}}, "2,000 measurements in a matrix"),
        (400, {"error_on_error": 0.3, "sources": {"sys": {"correlation": -1e-4}}}, "operations"),
    ],
)
def test_a_combination_that_is_too_large_is_refused_before_it_is_sampled(rows, settings, message):
    with pytest.raises(pb.InputError, match=message):
        pb.combine({"value": np.arange(rows), "stat": 1, "sys": 1}, **settings)
