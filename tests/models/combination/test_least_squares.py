import numpy as np
import pytest

from pdfbayes.models.combination.results import classical
from tests.models.combination.problems import problem


def test_the_neutron_lifetime_is_the_same_from_the_pdg_and_the_example():
    from pdfbayes.cli import cards

    for data in ("pdg:S017T", cards.read(cards.example("neutron"), [])["data"]):
        found = classical(problem(data))
        assert found["pdg"]["estimates"]["mu"]["value"] == pytest.approx(878.34745, abs=1e-4)
        assert found["pdg"]["scale_factor"] == pytest.approx(1.81153, abs=1e-4)
        blue = found["least_squares"]
        assert blue["estimates"]["mu"]["value"] == pytest.approx(878.32, abs=0.005)
        assert np.sqrt(blue["chi2"] / 7) == pytest.approx(1.85, abs=0.005)


def test_relative_errors_do_not_bias_the_mean():
    # D'Agostini's example, for which errors taken of the values give 7.87, below both.
    table = {"value": [8.0, 8.5], "stat": "2%", "norm": "10%"}
    found = classical(problem(table, sources={"norm": {"correlation": 1}}))["least_squares"]
    assert found["estimates"]["mu"]["value"] == pytest.approx(8.25)
    assert found["estimates"]["mu"]["error"] == pytest.approx(8.25 * np.hypot(0.1, 0.02 / 2**0.5))
    fixed = {"norm": {"correlation": 1, "relative": False}, "stat": {"relative": False}}
    naive = classical(problem(table, sources=fixed))["least_squares"]["estimates"]["mu"]["value"]
    assert naive == pytest.approx(7.87, abs=0.005)


def test_leaving_a_measurement_out_in_closed_form():
    table = {
        "value": np.array([1.0, 2.0, 4.0]),
        "stat": np.array([1, 2, 1]),
        "sys": np.array([1, 0.5, 2]),
    }
    sources = {"sys": {"correlation": 0.6}}
    whole, rest = (problem({k: v[:n] for k, v in table.items()}, sources=sources) for n in (3, 2))
    found = whole.least_squares
    assert whole.inputs.best[0] - found.weights[0, 2] * found.bias[2] == pytest.approx(
        rest.inputs.best[0]
    )


def test_many_rows_with_common_errors_have_the_least_squares_of_the_whole_matrix():
    y, stat, a, b = np.random.default_rng(0).uniform(0.5, 2, (4, 60))
    sources = {"a": {"correlation": "full"}, "b": {"correlation": 0.4}}
    found = problem({"value": y, "stat": stat, "a": a, "b": b}, sources=sources)
    inverse = np.linalg.inv(np.diag(stat**2 + 0.6 * b**2) + np.outer(a, a) + 0.4 * np.outer(b, b))
    weights, total = inverse.sum(axis=0), inverse.sum()
    assert found.inputs.best == pytest.approx([weights @ y / total])
    assert found.least_squares.precision == pytest.approx(np.diag(inverse) - weights**2 / total)
