from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
from numpyro.distributions import biject_to
from numpyro.infer.util import log_density
from scipy import integrate, special, stats

from pdfbayes.models.pdf import positivity
from pdfbayes.models.pdf.biases import Biases
from pdfbayes.models.pdf.closure.simulation import simulate
from pdfbayes.models.pdf.data import Observables
from pdfbayes.models.pdf.forms import FORMS
from pdfbayes.models.pdf.forms.residual import SHAPE, coefficient_width
from pdfbayes.models.pdf.model import pdf_model
from pdfbayes.models.pdf.priors import FormPrior
from pdfbayes.models.pdf.problem import Problem, prepare
from pdfbayes.models.pdf.settings import PdfSettings
from pdfbayes.models.pdf.sources import describe_sources
from pdfbayes.physics.xgrid import GRID
from pdfbayes.theory import reference
from pdfbayes.theory.evolution import Evolution
from tests import published

HERAPDF = {"form": "herapdf", "residual": 0, "alpha_s": 0.118, "error_on_error": 0}


@pytest.fixture(scope="module")
def problem():
    return prepare(PdfSettings.parse({}))


def central(form):
    prior = FormPrior.of([*form.priors.values()])
    return prior, prior.values(prior.centre)


@pytest.mark.parametrize("additive", [False, True])
@pytest.mark.parametrize("name", FORMS)
@given(seed=st.integers(0, 2**32))
def test_sum_rules_hold_under_an_independent_quadrature(name, additive, seed):
    form, rng = replace(FORMS[name], additive=additive), np.random.default_rng(seed)
    prior, _ = central(form)
    parameters = prior.values(prior.centre + prior.width * rng.uniform(-1, 1, len(prior.centre)))
    # Gauss-Legendre in t, where x = t^20 removes the singularity at x = 0.
    t, weights = special.roots_sh_legendre(600)
    x, per_x = t**20, 20 * weights / t
    xf = np.asarray(form.xf(parameters, 0.03 * rng.standard_normal(SHAPE), x))
    assert (xf * x).sum(axis=0) @ per_x == pytest.approx(1, abs=1e-7)
    # Where the sea is huge, quark minus antiquark is only rounding.
    valence, counted = xf[[1, 3]] - xf[[2, 4]], x > 1e-14
    assert valence[:, counted] @ per_x[counted] == pytest.approx([2, 1], abs=2e-4)


def flavours(form, parameters, x):
    g, u, ubar, d, dbar, _, sbar = np.asarray(form.xf(parameters, None, x))
    return {"g": g, "uv": u - ubar, "dv": d - dbar, "Ubar": ubar, "Dbar": dbar + sbar}


def test_the_mrst_form_is_a_quadratic_in_the_root_of_x():
    form, x = FORMS["mrst"], np.geomspace(1e-4, 0.8, 12)
    parameters = central(form)[1] + 0.1
    p = dict(zip(form.priors, parameters, strict=True))
    for name, xf in flavours(form, parameters, x).items():
        rest = xf / x ** p.get(f"B_{name}", p["B_sea"]) / (1 - x) ** p[f"C_{name}"]
        np.testing.assert_allclose(np.polyval(np.polyfit(x**0.5, rest, 2), x**0.5), rest, 1e-7)


def test_the_cteq_form_is_its_formula():
    form, x = FORMS["cteq"], np.geomspace(1e-4, 0.8, 12)
    parameters = central(form)[1] + np.linspace(0.1, 0.3, len(form.priors))
    p = dict(zip(form.priors, parameters, strict=True))
    for name, xf in flavours(form, parameters, x).items():
        c, d, e, f = (p[f"{letter}_{name}"] for letter in "CDEF")
        shape = x ** p.get(f"B_{name}", p["B_sea"]) * (1 - x) ** c * np.exp(d * x)
        ratio = xf / shape / (1 + np.exp(e) * x) ** f
        np.testing.assert_allclose(ratio, ratio[0], 1e-7)


def test_the_valence_normalisation_is_a_beta_function():
    p, x = published.PARAMETERS, np.array([1e-3, 0.1, 0.6])
    _, u, ubar, d, dbar, s, sbar = FORMS["herapdf"].xf(published.VECTOR, None, x)
    b, c, e = p["B_uv"], p["C_uv"], p["E_uv"]
    norm = 2 / (special.beta(b, c + 1) + e * special.beta(b + 2, c + 1))
    np.testing.assert_allclose(u - ubar, norm * x**b * (1 - x) ** c * (1 + e * x**2), rtol=1e-9)
    shape = stats.beta(p["B_dv"], p["C_dv"] + 1)
    np.testing.assert_allclose(d - dbar, x * shape.pdf(x), rtol=1e-9)
    np.testing.assert_allclose(s / (dbar + sbar), 0.4)


def test_nodal_parameters_are_values_of_xf(problem):
    values = dict(zip(problem.form.priors, problem.start["form"], strict=True))
    x = np.array([0.05, 0.38, 0.07])
    g, u, ubar, _, dbar, _, sbar = problem.form.xf(
        problem.start["form"], problem.start["residual"], x
    )
    assert g[0] == pytest.approx(values["xg(0.05)"])
    assert u[1] - ubar[1] == pytest.approx(values["xuv(0.38)"])
    assert ubar[2] + (dbar[2] + sbar[2]) / 4 == pytest.approx(values["xsea(0.07)"])
    assert dbar[2] - ubar[2] == pytest.approx(values["x(dbar-ubar)(0.07)"])


@pytest.mark.parametrize(
    ("additive", "terms", "degree"), [(False, range(6), 5), (True, range(1, 7), 10)]
)
def test_the_residual_has_the_stated_size(additive, terms, degree):
    def variance(t):
        squares = stats.binom.pmf(terms, degree, t) ** 2
        return squares.sum() * coefficient_width(0.02, additive) ** 2

    assert np.sqrt(integrate.quad(variance, 0, 1)[0]) == pytest.approx(0.02)


def test_the_program_is_the_model_as_written_on_paper(problem, hera):
    """Its density against full tables, explicit shifts and SciPy's distributions."""

    def bias_prior(b):
        gamma, s = stats.gamma(4, scale=1 / 4), np.geomspace(1e-4, 30, 3000)[:, None]
        return np.log(np.trapezoid(stats.norm.pdf(b, 0, s) * gamma.pdf(s), s, axis=0)).sum()

    def on_paper(form, residual, alpha_s, bias):
        xf = np.asarray(problem.form.xf(form, residual, GRID.nodes))[None]
        data, table = problem.observables.data, problem.observables.table
        scale = problem.best.prediction / data.value
        expected = table.apply(xf, alpha_s)[0] + scale * (data.shifts @ bias)
        error = np.sqrt(data.counting**2 * scale + (data.multiplicative * scale) ** 2)
        total = stats.norm.logpdf(data.value, expected, error).sum() + bias_prior(bias)
        x, evolved = positivity.X, Evolution(xf, 0.118).at(positivity.X, 10**0.5)[0, :6]
        width = np.outer([5, 1, 1, 1, 1, 1], 0.01 * x**-0.35 * (1 - x) ** 6)
        width[[1, 3]] += 0.2 * x * (1 - x) ** 3
        total -= np.sum(np.hypot(1, np.minimum(evolved / width, 0)))
        total += stats.norm.logpdf(alpha_s, 0.118, 0.002)
        total += stats.norm.logpdf(residual, 0, coefficient_width(0.02, False)).sum()
        for value, (mean, sd, above) in zip(form, problem.form.priors.values(), strict=True):
            if np.isfinite(above):
                spread = 1 + (sd / (mean - above)) ** 2
                law = stats.lognorm(np.sqrt(np.log(spread)), above, (mean - above) / spread**0.5)
            else:
                law = stats.norm(mean, sd)
            assert (law.mean(), law.std()) == pytest.approx((mean, sd))
            total += law.logpdf(value)
        return total

    posterior, arguments, differences = hera.tree["posterior"], problem.arguments, []
    for chain in range(8):
        values = {name: posterior[name].values[chain, -1] for name in problem.start}
        differences.append(log_density(pdf_model, (), arguments, values)[0] - on_paper(**values))
    assert np.std(differences) < 0.02


@pytest.mark.parametrize("sigma", [0.0, 0.1, 0.5, 0.8, 1.0])
def test_bias_coordinates_carry_the_probability_of_the_prior(sigma):
    biases = Biases.prepare(np.array([sigma]), precision=np.array([[1.5]]))
    law = biases.prior(centre=np.array([0.3]))
    transform, z = biject_to(law.support), np.linspace(-0.3, 12, 20001)[:, None]
    bias = jax.vmap(transform)(z)
    log_density = law.log_prob(bias) + jax.vmap(transform.log_abs_det_jacobian)(z, bias)
    found = 0.5 + integrate.cumulative_simpson(np.exp(log_density), x=z[:, 0], initial=0)
    for index in (20, 300, 2000, 8000, 20000):
        b = float(bias[index, 0])
        expected = stats.norm.cdf(b)
        if sigma:
            scale = stats.gamma(sigma**-2, scale=sigma**2)
            expected = scale.expect(lambda s, b=b: stats.norm.cdf(b / s), epsabs=1e-9)
        assert found[index] == pytest.approx(expected, abs=2e-5)
        assert transform.inv(bias[index]) == pytest.approx(z[index], abs=1e-10)


@pytest.mark.parametrize("name", ["herapdf", "nodal"])
def test_the_shear_inverts_and_has_the_right_jacobian(name):
    form, rng = FORMS[name], np.random.default_rng(0)
    law = FormPrior.of([*form.priors.values()]).distribution(form.shear)
    transform, z = biject_to(law.support), 0.5 * rng.standard_normal(law.event_shape)
    np.testing.assert_allclose(transform.inv(transform(z)), z, atol=1e-10)
    expected = np.linalg.slogdet(jax.jacfwd(transform)(z)).logabsdet
    assert transform.log_abs_det_jacobian(z, transform(z)) == pytest.approx(expected)


def test_the_gradient_of_chi2_matches_finite_differences(problem):
    likelihood = problem.compressed.likelihood

    def chi2(bias, precision):
        return likelihood._replace(blocks=(precision + precision.T,)).chi2(likelihood.data, bias)

    check_grads(chi2, (problem.start["bias"], likelihood.biases.precision / 2), order=2)


def test_multiplicative_errors_do_not_bias_the_fit():
    """Scaled by the data, errors would pull these predictions several percent low."""
    problem, rng = prepare(PdfSettings.parse(HERAPDF)), np.random.default_rng(1)
    observables, ratios = problem.observables, []
    truth = observables.predict(reference.input_partons(GRID.nodes)[None], np.array([0.118]))[0]
    for _ in range(12):
        simulated = simulate(observables.data, truth, rng.standard_normal(169), rng)
        ratios.append(np.median(problem.with_data(simulated).best.prediction / truth))
    assert stats.sem(ratios) < 0.003
    assert np.mean(ratios) == pytest.approx(1, abs=4 * stats.sem(ratios))


def test_independent_experiments_are_blocks_that_keep_the_exact_chi2(problem):
    first = problem.observables
    second = replace(first.data, sources=np.char.add(first.data.sources, " again"))
    both = Observables.join([first, replace(first, data=second)])
    _, sources = describe_sources(both.data, 0.5, {})
    doubled = Problem.solve(replace(problem.fitter, observables=both), sources, problem.best.point)
    likelihood, best, errors = doubled.compressed.likelihood, doubled.best, doubled.errors
    assert [len(block) for block in likelihood.blocks] == [169, 169]
    bias = np.random.default_rng(0).standard_normal(338)
    exact = np.sum(
        ((both.data.value - best.prediction - errors.shift(bias)) / errors.independent) ** 2
    )
    assert likelihood.chi2(likelihood.amplitudes(best.xf, best.alpha_s), bias) == pytest.approx(
        exact, abs=0.05
    )
