"""What a batch says of each fit, from the exact quantiles of known distributions."""

import inspect

import numpy as np
import pytest
from scipy import optimize, stats

import pdfbayes as pb
from pdfbayes.engine.batches.summaries import Summaries

SHAPES = np.array([[1.0], [3.0], [30.0]])


def toys_of(distribution, draws=False):
    found = Summaries.blank(["x[0]", "x[1]"], np.arange(3), draws, False)
    even = distribution.ppf((np.arange(8000) + 0.5) / 8000)
    found.fill(np.arange(3), converged=True)
    found.describe(np.arange(3), np.stack([even, -even], axis=1))
    return pb.Toys.of([found], {"format_version": 1, "size": 3, "scan": {}})


def test_a_fit_and_a_batch_take_the_same_arguments_for_the_same_question():
    def arguments(kind, name):
        parameters = inspect.signature(getattr(kind, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    shared = {n for n, _ in inspect.getmembers(pb.Toys, inspect.isfunction) if hasattr(pb.Fit, n)}
    shared = {name for name in shared if not name.startswith("_")}
    assert shared >= {"mean", "sd", "median", "interval", "upper_limit", "lower_limit"}
    assert shared >= {"probability", "summary", "draws", "save"}
    for name in shared - {"interval"}:
        assert arguments(pb.Toys, name) == arguments(pb.Fit, name), name
    # A batch's intervals were released as central, and scripts that name no kind still get those.
    *same, (name, how, _) = arguments(pb.Fit, "interval")
    assert arguments(pb.Toys, "interval") == [*same, (name, how, "central")]


@pytest.mark.parametrize("level", [0.68, 0.95])
def test_both_kinds_of_interval(level):
    toys = toys_of(known := stats.gamma(SHAPES))
    central = known.ppf([(1 - level) / 2, (1 + level) / 2])
    np.testing.assert_allclose(toys.interval("x[0]", level), central, rtol=0.01)
    for shape, found in zip(SHAPES[:, 0], toys.interval("x[0]", level, "smallest"), strict=True):
        one = stats.gamma(shape)
        best = optimize.minimize_scalar(
            lambda p, one=one: one.ppf(p + level) - one.ppf(p), bounds=(0, 1 - level)
        )
        assert np.ptp(one.cdf(found)) == pytest.approx(level, abs=0.002)
        assert found == pytest.approx(one.ppf([best.x, best.x + level]), abs=0.05 * one.std())
    with pytest.raises(pb.InputError, match="Did you mean 'smallest'"):
        toys.interval("x[0]", kind="smalest")


@pytest.mark.parametrize("draws", [False, True])
def test_probabilities(draws):
    toys = toys_of(known := stats.gamma(SHAPES), draws)
    exact = np.diff(known.cdf([0.7, 28]))[:, 0]
    np.testing.assert_allclose(toys.probability("x[0]", 0.7, 28), exact, atol=0.003)
    assert toys.probability("x[1]", high=0).tolist() == [1, 1, 1]


def test_the_probability_of_a_count_needs_the_draws():
    known = stats.poisson(SHAPES)
    found = toys_of(known, draws=True).probability("x[0]", 2, 2)
    np.testing.assert_allclose(found, known.pmf(2)[:, 0], atol=1 / 800)
    for counts in (known, stats.poisson(300 * SHAPES)):
        with pytest.raises(pb.InputError, match="draws=True"):
            toys_of(counts).probability("x[0]", 2, 2)


def test_the_summary_has_a_row_for_each_fit_and_number():
    summary = toys_of(known := stats.gamma(SHAPES)).summary("x")
    assert len(summary) == 6
    exact = np.hstack([known.mean(), known.std(), known.ppf([0.5, 0.16, 0.84])])
    np.testing.assert_allclose(summary.xs("x[0]", level="name"), exact, rtol=0.002)
