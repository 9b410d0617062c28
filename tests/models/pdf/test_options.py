"""The parton fit's options, mostly on a linear model whose posterior is known in closed form."""

import json

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import pdfbayes as pb
from pdfbayes.cli.main import execute
from pdfbayes.models.pdf.closure.simulation import simulate
from pdfbayes.models.pdf.data import assemble
from pdfbayes.models.pdf.problem import prepare
from pdfbayes.models.pdf.settings import PdfSettings
from pdfbayes.physics.xgrid import GRID
from pdfbayes.stats.tension import significance, solve

SOURCE = """
def xf(p, x):
    sea = x**-0.13 * (1 - x) ** 8
    valence = {"uv": x**0.8 * (1 - x) ** 4.8 * (1 + 10 * x**2), "dv": x * (1 - x) ** 4.8}
    seas = {"Ubar": sea * (p["up"] + p["slope"] * x**0.5), "Dbar": sea * p["down"]}
    return {"g": x**0.1 * (1 - x) ** 7} | valence | seas
"""
NAMES = {}
exec(SOURCE, NAMES)
PRIORS = {name: {"mean": 0.2, "sd": 0.2} for name in ("up", "slope", "down")}
LINEAR = {"form": NAMES["xf"], "priors": PRIORS, "residual": 0, "alpha_s": 0.118}
LINEAR |= {"error_on_error": 0, "positivity": False, "q2_min": 60}


def linear_model(**choices):
    """Return the problem, and the design and the data in errors, for parameters in prior widths."""
    problem = prepare(PdfSettings.parse(LINEAR | choices))
    corners = 0.2 + 0.2 * np.eye(4, 3)
    xf = np.array([problem.form.xf(corner, None, GRID.nodes) for corner in corners])
    theory = problem.observables.predict(xf, np.full(4, 0.118)) / problem.errors.independent
    data = problem.observables.data.value / problem.errors.independent
    return problem, (theory[:3] - theory[3]).T, data - theory[3]


def exact_posterior(design, data, shifts):
    both = np.hstack([design, shifts])
    covariance = np.linalg.inv(both.T @ both + np.eye(both.shape[1]))
    return covariance @ both.T @ data, np.sqrt(np.diag(covariance))


def assert_matches(table, mean, sd, ess):
    assert np.all(abs(table["mean"] - mean) < 4.5 * sd / np.sqrt(ess))
    np.testing.assert_allclose(table["sd"], sd, rtol=4.5 / np.sqrt(2 * ess))


@pytest.fixture(scope="module")
def linear():
    return pb.fit_pdf(**LINEAR, ess=4000)


def test_a_users_linear_form_gives_the_closed_form_posterior(linear):
    problem, design, data = linear_model()
    mean, sd = exact_posterior(design, data, problem.errors.correlated)
    assert_matches(linear.summary("form"), 0.2 + 0.2 * mean[:3], 0.2 * sd[:3], 2000)
    assert_matches(linear.summary("bias"), mean[3:], sd[3:], 2000)


def test_least_squares_agrees_with_the_posterior_of_a_linear_model(linear):
    table = pb.least_squares(linear).filter(regex="^x(g|Ubar|Dbar)|^sigma", axis=0)
    assert_matches(table, table["best_fit"], table["error_1"], 2000)
    np.testing.assert_allclose(table["error_100"], 10 * table["error_1"])
    assert list(pb.least_squares(linear, [9]).filter(like="error")) == ["error_9"]


def test_a_correlation_prior_matches_quadrature():
    choices = {"correlations": {"HC_sys53": {"mean": 0.6, "sd": 0.25}}}
    choices["error_on_error"] = {"default": 0, "HC_sys53": 0.5}
    fit = pb.fit_pdf(**LINEAR | choices, ess=2000)
    assert fit.converged, fit.verdict
    problem, design, data = linear_model(**choices)
    linked = np.char.startswith(problem.observables.data.sources, "HC_sys53 in ")
    pieces, others = problem.errors.correlated[:, linked], problem.errors.correlated[:, ~linked]
    # What the data say about the pieces' biases, with all else integrated out.
    solved = np.linalg.solve(np.eye(len(data)) + design @ design.T + others @ others.T, pieces)
    precision, one = pieces.T @ solved, np.eye(linked.sum())
    seen = np.linalg.solve(precision, solved.T @ data)
    nodes = (np.arange(40) + 0.5) / 40
    rho, scale = stats.beta(1.704, 1.136).ppf(nodes), np.linspace(0.02, 10, 120)
    log_weights = stats.gamma.logpdf(scale, 4, scale=0.25) + [
        [
            stats.multivariate_normal.logpdf(
                seen, cov=np.linalg.inv(precision) + s**2 * (r + (1 - r) * one)
            )
            for s in scale
        ]
        for r in rho
    ]
    weights = special.softmax(log_weights)
    for site, values in (("correlation", rho[:, None]), ("linked_scale", scale)):
        mean = np.sum(weights * values)
        assert_matches(fit.summary(site), mean, np.sum(weights * (values - mean) ** 2) ** 0.5, 1000)


def test_theory_errors_are_sources_with_the_documented_shifts():
    settings = PdfSettings.parse({"data": ["slac"], "higher_twist": 0.1, "missing_orders": 1})
    observables = assemble(settings, np.array([0.118]))
    data, (x, q2, _) = observables.data, observables.where.T
    twists = data.shifts[:, np.char.startswith(data.sources, "twist: F2")]
    np.testing.assert_allclose(twists.sum(axis=1), data.value * 0.1 / q2 / (1 - x), rtol=1e-6)
    assert not data.physical[np.char.startswith(data.sources, "scale: ")].any()
    assert np.char.startswith(data.sources, "scale: ").sum() == 2


def test_theory_errors_widen_the_posterior_and_are_fitted(linear):
    fit = pb.fit_pdf(**LINEAR | {"missing_orders": 1, "higher_twist": 1.0})
    problem, design, data = linear_model(missing_orders=1, higher_twist=1.0)
    mean, sd = exact_posterior(design, data, problem.errors.correlated)
    assert_matches(fit.summary("bias"), mean[3:], sd[3:], 2000)
    assert "bias[scale: μ_F]" in fit.summary().index
    widths = [pb.least_squares(f).loc["xg(0.01)", "error_1"] for f in (linear, fit)]
    assert widths[1] > widths[0]


def test_the_positivity_prior_holds_a_sea_that_the_data_would_let_go_negative():
    def xf(p, x):
        shapes = NAMES["xf"](p, x)
        return shapes | {"Dbar": shapes["Dbar"] + p["hard"] * x**3 * (1 - x) ** 6}

    choices = LINEAR | {"form": xf, "priors": PRIORS | {"hard": {"mean": -2, "sd": 1}}}
    free, held = (
        pb.partons(pb.fit_pdf(**choices | {"positivity": on}), 0.6, 10**0.5).sel(parton="dbar")
        for on in (False, True)
    )
    assert (free < 0).mean() > 0.5
    assert (held < 0).mean() < 0.5 * (free < 0).mean()


def test_a_card_finds_its_form_beside_it(tmp_path, linear):
    (tmp_path / "mine.py").write_text(SOURCE)
    card = LINEAR | {"model": "pdf", "form": "mine.py", "sampling": {"ess": 4000}}
    (tmp_path / "card.yaml").write_text(json.dumps(card))
    assert execute(["run", str(tmp_path / "card.yaml"), "--out", str(tmp_path / "out")]) == 0
    assert pb.load(tmp_path / "out").tree["posterior"].equals(linear.tree["posterior"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p, x, f: f | {"uv": x * p["typo"]}, "uses 'typo', which is not under 'priors'"),
        (lambda p, x, f: {"g": x}, "keys g, uv, dv, Ubar, Dbar"),
        (lambda p, x, f: f | {"g": np.exp(p["up"]) * x}, "written with jax.numpy"),
        (lambda p, x, f: f | {"uv": (1 - x) ** 3}, "integral over 'uv' is not finite"),
        (lambda p, x, f: f | {"g": jnp.log(-x)}, "integral over 'g' is not finite"),
    ],
)
def test_a_bad_form_says_what_is_wrong(change, message):
    with pytest.raises(pb.InputError, match=message):
        pb.fit_pdf(**LINEAR | {"form": lambda p, x: change(p, x, NAMES["xf"](p, x))})


@pytest.mark.parametrize(
    "choices", [{"form": "mrst"}, {"form": "cteq"}, {"residual_kind": "additive"}], ids=str
)
def test_other_forms_converge_on_the_real_data(choices):
    # With the positivity wall these take minutes; benchmarks/pdf_choices.py runs them so.
    fit = pb.fit_pdf(error_on_error=0, positivity=False, **choices)
    assert fit.converged, fit.verdict
    assert fit.tree["cross_sections"].attrs["chi2_min"] < 1410


def test_closure_exposes_a_form_that_is_too_rigid(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(SOURCE)
    card = LINEAR | {"model": "pdf", "form": "mine.py"}
    (tmp_path / "card.yaml").write_text(json.dumps(card))
    assert execute(["closure", str(tmp_path / "card.yaml"), "-n", "3", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["by_quantity"]
    assert found["xg(0.001)"]["coverage"] == 0


@pytest.mark.slow
def test_closure_intervals_cover_a_truth_inside_the_form():
    choices = {"form": "herapdf", "residual": 0, "error_on_error": 0, "positivity": False}
    result = pb.closure(24, "published", **choices, alpha_s=0.118)
    assert result.converged.all()
    pulls = (result.mean - result.truth) / ((result.high - result.low) / 2)
    for name in ("xg(0.01)", "xuv(0.2)", "sigma(Z)"):
        assert 0.001 < stats.chi2.sf(np.sum(pulls[name] ** 2), 24) < 0.999
    assert (
        stats.binomtest(round(24 * result.summary().loc["sigma(Z)", "coverage"]), 24, 0.68).pvalue
        > 0.001
    )


def test_simulated_data_scatter_as_their_errors_say():
    data, rng = assemble(PdfSettings(), np.array([0.118])).data, np.random.default_rng(0)
    data = data.select(data.counting < 0.2 * data.value)
    draws = np.array(
        [simulate(data, data.value, rng.standard_normal(169), rng).value for _ in range(400)]
    )
    total = np.sqrt(data.counting**2 + data.multiplicative**2 + np.sum(data.shifts**2, axis=1))
    pulls = (draws - data.value) / total
    assert abs(pulls.mean(axis=0)).max() < 4.5 / 20
    assert abs(pulls.std(axis=0) - 1).max() < 5 / np.sqrt(800)


@given(st.floats(-8, 8), st.floats(0.3, 3))
def test_the_tension_of_two_measurements_is_their_difference_in_errors(difference, error):
    design, data = 1e4 / np.array([[1.0], [error]]), np.array([0.0, difference / error])
    parts = solve(design, data), solve(design[:1], data[:1]), solve(design[1:], data[1:])
    assert significance(*parts) == pytest.approx(abs(difference) / np.hypot(1, error), abs=1e-3)
