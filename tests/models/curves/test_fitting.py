import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.infer import Predictive
from scipy import stats

import pdfbayes as pb
from pdfbayes.io.documents import plain
from pdfbayes.models.curves.data import read
from pdfbayes.models.curves.fitting import source
from pdfbayes.models.curves.settings import CurveSettings


def agrees(fit, name, known):
    for found, wanted in ((fit.mean(name), known.mean()), (fit.sd(name), known.std())):
        assert abs(found - wanted) < 4 * found.error


def test_a_histogram_is_integrated_over_its_bins_however_narrow_the_curve(tmp_path):
    def needle(energy, events):
        return events * jnp.exp(-(((energy - 0.37) / 0.02) ** 2) / 2) / (0.02 * np.sqrt(2 * np.pi))

    fit = pb.fit_histogram(needle, ([30, 0], [0, 1, 2]), {"events": dist.Uniform(0, 200)})
    agrees(fit, "events", stats.gamma(31))
    fit.save(tmp_path / "fit.nc")
    z = pb.evidence(pb.attach(pb.load(tmp_path / "fit.nc"), needle))
    assert z.log_z == pytest.approx(-np.log(200), abs=max(4 * z.error, 1e-3))


def test_a_line_through_correlated_points_has_the_least_squares_band(tmp_path):
    x, y = np.arange(5.0), np.array([0.9, 2.3, 2.8, 4.4, 4.7])
    covariance = 0.04 * (np.eye(5) + 0.5)
    fit = pb.fit_points("line", x, y, {"intercept": "flat", "slope": "flat"}, covariance=covariance)
    design, inverse = np.vander(x, 2, increasing=True), np.linalg.inv(covariance)
    spread = np.linalg.inv(design.T @ inverse @ design)
    best = spread @ design.T @ inverse @ y
    agrees(fit, "slope", stats.norm(best[1], np.sqrt(spread[1, 1])))
    band = fit.results["band"]
    along = np.vander(band["x"], 2, increasing=True)
    sd = np.sqrt(np.sum(along @ spread * along, axis=1))
    assert np.max(abs(band["high68"] - along @ best - 0.9945 * sd) / sd) < 4 * 1.5 / np.sqrt(2000)
    # The real χ² is its minimum plus one of 2 degrees of freedom, and a replica's has 5.
    least = (y - design @ best) @ inverse @ (y - design @ best)
    wanted = stats.chi2(2).expect(lambda extra: stats.chi2.sf(least + extra, 5))
    assert abs(fit.results["p_value"] - wanted) < 4 * fit.results["p_value_mc_error"]
    assert pb.plots.curve(fit).png()
    fit.save(tmp_path / "fit.nc")  # a built-in curve need not be passed again
    assert pb.pulls(pb.load(tmp_path / "fit.nc")).equals(pb.pulls(fit))


def test_errors_on_errors_resist_an_outlier():
    y, level, s = (
        np.array([0.0, 0.1, -0.1, 3.0]),
        np.linspace(-2, 4, 1200),
        np.linspace(0.005, 20, 2000),
    )
    errors = {"stat": 0.1, "sys": 0.3}
    fit = pb.fit_points(lambda x, a: a, range(4), y, {"a": "flat"}, errors, error_on_error=0.5)
    prior = stats.gamma.pdf(s, 4, scale=0.25)
    weights = np.prod(
        [stats.norm.pdf(v, level[:, None], np.hypot(0.1, 0.3 * s)) @ prior for v in y], axis=0
    )
    agrees(
        fit, "a", stats.rv_histogram((weights, np.linspace(-2.0025, 4.0025, 1201)), density=False)
    )


def test_a_constant_efficiency_has_a_beta_posterior():
    fit = pb.fit_efficiency(
        lambda x, p: p, [1, 2, 3], [10, 0, 5], [10, 0, 5], {"p": {"Uniform": [0, 1]}}
    )
    agrees(fit, "p", stats.beta(16, 1))
    assert plain(fit.results)["p_value"] > 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda p: pb.fit_efficiency("line", [1, 2], [3, 9], [5, 5], p),
            "row 2, column 'passed'.*more than",
        ),
        (
            lambda p: pb.fit_efficiency("line", [1, 2], [3, 1, 1], [5, 5], p),
            "differ in their lengths",
        ),
        (lambda p: pb.fit_histogram("line", ([3, -1], [0, 1, 2]), p), "bin 2 is negative"),
        (lambda p: pb.fit_histogram("line", [3, 1], p), "rising edges"),
        (lambda p: pb.fit_points("line", [1, 2], [3, np.nan], p, 0.1), "row 2.*not a number"),
        (lambda p: pb.fit_points("line", [1, 2], [3, 1], p, [0.1, -1]), "row 2.*negative"),
        (lambda p: pb.fit_points("line", [1, 2], [3, 1], p), "no errors"),
        (lambda p: pb.fit_histogram("line", ([0.3, 0.2], [0, 2, 4]), p), "normalised to 1"),
        (lambda p: pb.fit_histogram("line", ([0, 1, 2], [3, 1]), p), "counts must come first"),
        (lambda p: pb.fit_points("lien", [1, 2], [3, 1], p, 0.1), "Did you mean 'line'"),
        (
            lambda p: pb.fit_points("line", [1, 2], [3, 1], {"slope": "flat"}, 0.1),
            "'intercept', which needs a prior",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(pb.InputError, match=message):
        call({"intercept": "flat", "slope": "flat"})


@pytest.mark.parametrize("name", ["xerr", "dx", "X error", "sigma_x", "x_low", "exl", "x+"])
def test_an_error_of_x_never_passes_for_one_of_y(name):
    with pytest.raises(pb.InputError, match="error or a range of x"):
        pb.fit_points(
            "line",
            [1, 2],
            [3, 1],
            {"intercept": "flat", "slope": "flat"},
            {"xsec": 1, "flux": 1, name: 0.5},
        )


def test_a_posterior_that_its_prior_cuts_off_says_so():
    for ends, side in (([0, 20], "upper"), ([40, 90], "lower"), ([0, 90], None)):
        fit = pb.fit_histogram(lambda x, n: n, ([30], [0, 1]), {"n": {"Uniform": ends}}, ess=400)
        assert [f"{side} bound" in note for note in fit.results["notes"]] == [True] * bool(side)


def program(kind, data):
    priors = {"intercept": {"Uniform": [0.2, 0.4]}, "slope": {"Uniform": [0, 0.1]}}
    return source(
        read(
            CurveSettings.parse({"kind": kind, "function": "line", "data": data, "priors": priors})
        )
    )


def test_masked_entries_are_left_out():
    masked = np.ma.masked_equal([3, -9, 4], -9)
    bins = program("histogram", (masked, [0, 1, 2, 5])).data
    assert bins["counts"].tolist() == [3, 4]
    assert np.sum(bins["weights"] * bins["nodes"], axis=1) == pytest.approx([0.5, 10.5])
    assert program("efficiency", {"x": [1, 2, 3], "passed": masked, "total": 5}).data[
        "x"
    ].tolist() == [1, 3]
    assert program("points", {"x": masked, "y": [1, 2, 3], "stat": 1}).data["y"].tolist() == [1, 3]


def test_the_programs_simulate_their_data():
    trials = {"x": [1, 3], "passed": 0, "total": [10, 20]}
    for found, site, mean in (
        (program("histogram", ([0, 0], [0, 2, 10])), "counts", [0.7, 4.8]),
        (program("efficiency", trials), "passed", [3.5, 9]),
    ):
        simulate = Predictive(found.model, num_samples=4000, parallel=True)
        drawn = simulate(jax.random.key(0), **found.data | {site: None})[site]
        assert (
            abs(drawn.mean(axis=0) - np.array(mean)) < 4 * drawn.std(axis=0) / np.sqrt(4000)
        ).all()
    with pytest.raises(pb.InputError, match="'weight'"):
        program("efficiency", trials | {"weight": 2})
