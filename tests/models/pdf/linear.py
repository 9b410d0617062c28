"""A form that is linear in its parameters, so that all about its fit has a closed form."""

import numpy as np
from scipy import stats

from pdfbayes.models.pdf.problem import prepare
from pdfbayes.models.pdf.settings import PdfSettings
from pdfbayes.physics.xgrid import GRID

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


def log_evidence(problem, design, data):
    both = np.hstack([design, problem.errors.correlated])
    law = stats.multivariate_normal(cov=np.eye(len(data)) + both @ both.T)
    return law.logpdf(data) - np.log(problem.errors.independent).sum()
