import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.infer import Predictive
from numpyro.infer.util import log_density
from scipy import stats

from pdfbayes.models.combination.asymmetry import skew_normal
from pdfbayes.models.combination.fast import fast_combination
from pdfbayes.models.combination.model import average_model, combination_model
from tests.models.combination.problems import problem


def density(program, arguments, **values):
    return float(jax.jit(lambda at: log_density(program, (), arguments, at)[0])(values))


@pytest.mark.parametrize(
    ("prior", "tail"),
    [({"error_on_error": 0.5}, 0.00655), ({"gamma_variance": 0.3}, 2 * stats.t.sf(4, 1 / 0.18))],
)
def test_the_tails_of_simulated_biases(prior, tail):
    table, count = {"value": 0, "stat": 1e-3, "sys": 1}, 200_000
    arguments = problem(table, sources={"sys": prior}, prior=dist.Normal(0, 1e-3)).source.data
    for program in (combination_model, fast_combination):
        simulate = Predictive(program, num_samples=count, parallel=True)
        y = jax.jit(lambda key: simulate(key, **arguments | {"y": None}))(jax.random.key(0))["y"]  # noqa: B023
        assert abs(np.mean(abs(y) > 4) - tail) < 4 * np.sqrt(tail / count)


def test_the_average_is_that_of_explicit_biases_and_simulates_its_data():
    y, s, b = np.array([0.85, 1.5]), np.array([0.7, 2.0]), np.linspace(-3, 3, 6001)[:, None]
    joint = stats.norm.pdf(y, 1.1 + b, 0.1) * stats.norm.pdf(b, 0, 0.2 * s)
    wanted = np.log(np.trapezoid(joint, b, axis=0)) + stats.gamma.logpdf(s, 4, scale=0.25)
    arguments = {"y": y, "stat": 0.1, "sys": 0.2, "error_on_error": 0.5}
    assert density(average_model, arguments, mu=1.1, scale=s) == pytest.approx(wanted.sum())
    simulate = Predictive(average_model, {"mu": np.ones(20_000)}, parallel=True)
    drawn = simulate(jax.random.key(0), None, np.full(2, 0.1), 0.2, 0.5)["y"]
    squares = (drawn - 1) ** 2
    assert abs(squares.mean() - 0.01 - 0.04 * 1.25) < 4 * squares.std() / np.sqrt(squares.size)


@pytest.mark.parametrize(
    ("size", "with_matrix", "form"),
    [(3, False, "dense"), (45, False, "low rank"), (45, True, "dense")],
)
def test_both_programs_are_the_multivariate_normal(size, with_matrix, form):
    rng = np.random.default_rng(size)
    y, errors = rng.normal(size=size), rng.uniform(0.5, 2, (4, size))
    matrix = np.corrcoef(rng.normal(size=(size, 60))) if with_matrix else np.full((size, size), 0.3)
    np.fill_diagonal(matrix, 1)
    sources = {"b": {"correlation": "full"}, "c": {"correlation": matrix if with_matrix else 0.3}}
    table = dict(zip(("value", "stat", "a", "b", "c"), (y, *errors), strict=True))
    scale = rng.gamma(4, 0.25, size + 2)
    stat, a, b, c = errors * [np.ones(size), scale[:size], *scale[size:, None].repeat(size, 1)]
    covariance = np.diag(stat**2 + a**2) + np.outer(b, b) + np.outer(c, c) * matrix
    wanted = stats.multivariate_normal.logpdf(y, np.full(size, 0.2), covariance)
    wanted += stats.gamma.logpdf(scale, 4, scale=0.25).sum()
    arguments = problem(table, sources=sources, error_on_error=0.5).source.data
    assert arguments["errors"].form == form
    for program in (combination_model, fast_combination):
        assert density(program, arguments, mu=0.2, scale=scale) == pytest.approx(wanted, rel=1e-9)


@pytest.mark.parametrize(
    ("correlation", "error_on_error", "form"),
    [(0, 0.3, "diagonal"), ({"low": 0, "high": 1}, 0.3, "low rank"), (-0.01, 0, "fixed")],
)
def test_the_fast_density_is_the_same_with_asymmetric_errors(correlation, error_on_error, form):
    rng = np.random.default_rng(0)
    table = {"quantity": ["a", "b", "c"] * 15, "value": rng.normal(size=45), "stat": "+2 -1"}
    table |= {"own": "+1 -0.5", "lopsided": "+0.2 -0.6", "common": rng.uniform(size=45)}
    sources = {name: {"correlation": correlation} for name in ("lopsided", "common")}
    arguments = problem(table, sources=sources, error_on_error=error_on_error).source.data
    errors = arguments["errors"]
    assert errors.form == form
    values = {"mu": rng.normal(size=3), "skew": rng.normal(size=45)}
    values |= {"pull": rng.normal(size=errors.shifts.information.shape)}
    values |= {
        "scale": rng.gamma(9, 1 / 9, errors.scale_index.max()),
        "correlation": np.array([0.2, 0.7]),
    }
    plain, fast = (
        density(each, arguments, **values) for each in (combination_model, fast_combination)
    )
    assert fast == pytest.approx(plain, rel=1e-9)


@pytest.mark.parametrize(("plus", "minus"), [(2.0, 1.0), (0.99, 1.0), (1.0, 5.0)])
def test_an_asymmetric_likelihood_falls_by_half_at_its_errors(plus, minus):
    width, reach, offset = skew_normal(plus, minus)
    shape = stats.skewnorm(reach / width, -offset, np.hypot(width, reach))
    drops = shape.logpdf([-minus, -1e-4, 1e-4, plus]) - shape.logpdf(0)
    assert drops == pytest.approx([-0.5, 0, 0, -0.5], abs=1e-6)
