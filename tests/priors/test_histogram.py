from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import pdfbayes as pb
from pdfbayes import priors
from tests.priors.checks import assert_moments, describe, moments

EDGES = np.array([-1.0, 0.0, 0.5, 1.5, 2.0, 3.0, 3.2, 5.0, 6.0])
COUNTS = np.array([0.0, 3.0, 9.0, 1.0, 0.0, 5.0, 2.0, 0.0])
GRID = np.arange(-1, 6, 1e-4) + 5e-5


@given(st.lists(st.sampled_from([0, 1, 50]), min_size=8, max_size=8).filter(any), st.booleans())
def test_a_histogram_matches_scipy(counts, density):
    truth = stats.rv_histogram((np.array(counts), EDGES), density=density)
    x = np.append(EDGES[:-1] + 0.3 * np.diff(EDGES), [-2, 7])
    for shift, unit in ((0, 1e-26), (8e4, 1)):
        prior = priors.from_histogram((counts, shift + unit * EDGES), density=density)
        log_f, _, below, back, mean, variance = describe(prior, shift + unit * x)
        assert_allclose(np.exp(log_f) * unit, truth.pdf(x))
        assert_allclose(below, truth.cdf(x))
        assert_allclose((np.asarray(back)[truth.pdf(x) > 0] - shift) / unit, x[truth.pdf(x) > 0])
        assert_allclose([(mean - shift) / unit, variance / unit**2], truth.stats(), atol=1e-9)


def test_an_interpolated_histogram_leaves_empty_bins_empty():
    axis = list(pairwise(EDGES))
    uhi = SimpleNamespace(axes=(axis,), values=lambda: COUNTS)
    prior = priors.from_histogram(uhi, interpolate=True)
    centres, heights = (EDGES[1:] + EDGES[:-1]) / 2, COUNTS / np.diff(EDGES)
    truth = sum(
        np.interp(GRID, centres[a:b], heights[a:b]) * (EDGES[a] < GRID) * (EDGES[b] > GRID)
        for a, b in ((1, 4), (5, 7))
    )
    truth /= truth.sum() * 1e-4
    log_f, _, below, back, mean, variance = describe(prior, GRID)
    assert_allclose(np.exp(log_f), truth, atol=1e-9)
    assert_allclose(below, (np.cumsum(truth) - truth / 2) * 1e-4, atol=1e-7)
    assert_allclose(back[truth > 0], GRID[truth > 0])
    assert_allclose([mean, np.sqrt(variance)], moments(GRID, truth), rtol=1e-7)
    assert (prior.support.lower_bound, prior.support.upper_bound) == (0, 5)


def histogram_model(counts, y, sigma):
    x = numpyro.sample("x", priors.Histogram(1e-26 * EDGES, counts))
    numpyro.sample("y", dist.Normal(1e26 * x, sigma), obs=y)


@pytest.mark.parametrize(
    ("y", "sigma"),
    [(2.0, 3.0), (1.6, 0.1), (2.52, 0.1), (1.95, 0.1), (-0.5, 0.1)],
    ids=["wide", "at a step", "in a gap", "beside a gap", "outside"],
)
def test_the_default_fit_copes_with_a_histogram(y, sigma):
    fit = pb.fit(histogram_model, {"counts": COUNTS, "y": y, "sigma": sigma})
    prior = stats.rv_histogram((COUNTS, EDGES), density=False)
    truth = moments(1e-26 * GRID, prior.pdf(GRID) * stats.norm.pdf(y, GRID, sigma))
    assert_moments(fit, "x", *truth)
    assert prior.pdf(1e26 * fit.draws("x")).min() > 0
