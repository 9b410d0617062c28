import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import pdfbayes as pb
from tests.drawn import Tabulated, fit_of, normals, ripples, uniforms
from tests.stats.checks import SHAPE, assert_close

CHAINS = {
    "independent": {"shape": (4, 400)},
    "autocorrelated": {"shape": (8, 800), "memory": 0.8},
    "one chain with repeats": {"shape": (1, 4000), "hold": 0.6},
}


@pytest.mark.parametrize("chains", CHAINS)
def test_errors_match_the_scatter_between_runs(chains, rng):
    exact, runs, pulls = stats.gamma(4), 40, {}
    table = Tabulated(exact.pdf, 0, 40)
    low, high = table.smallest(0.68)[0]
    for _ in range(runs):
        u, other = uniforms(rng, **CHAINS[chains]), normals(rng, **CHAINS[chains])
        z = special.ndtri(u)
        fit = fit_of({"x": table.ppf(u), "z": z, "w": 0.6 * z + 0.8 * other})
        row = fit.table("x").frame.loc["x"]
        found = {
            "mean": (row["mean"], 4),
            "sd": (row["sd"], 2),
            "median": (row["median"], exact.median()),
            "mode": (row["mode"], 3),
            "smallest low": (row["smallest 68%"][0][0], low),
            "smallest high": (row["smallest 68%"][0][1], high),
            "limit": (fit.upper_limit("x", 0.95), exact.ppf(0.95)),
            "probability": (fit.probability("x", 2, 5), exact.cdf(5) - exact.cdf(2)),
            "correlation": (fit.correlations(["z", "w"]).frame.loc["z", "w"], 0.6),
        }
        for name, (estimate, truth) in found.items():
            pulls.setdefault(name, []).append((estimate - truth) / estimate.error)
    # Errors from 32 blocks make the pulls Student's t. Their rms scatters by 1/√(2 runs).
    spread = {name: np.sqrt(np.mean(np.square(v))) / stats.t(31).std() for name, v in pulls.items()}
    assert spread == pytest.approx(dict.fromkeys(pulls, 1), abs=4 / np.sqrt(2 * runs))


def test_a_posterior_that_peaks_at_a_boundary(fit):
    first = fit.draws("rate").min()
    ((low, high),) = fit.interval("rate", 0.9)
    assert low == fit.marginal_mode("rate") == first
    limits = [high, fit.upper_limit("rate"), fit.lower_limit("rate"), fit.sd("rate")]
    assert_close(limits, 1e-26 * np.array([np.log(10), np.log(10), -np.log(0.9), 1]))
    mirrored = fit_of({"x": -fit.draws("rate")})
    assert mirrored.interval("x")[0][1] == mirrored.marginal_mode("x") == -first


def test_heavy_tails_do_not_disturb_the_smallest_interval(rng):
    fit = fit_of({"x": stats.cauchy.ppf(uniforms(rng, SHAPE, 0.5))})
    assert_close(fit.interval("x", 0.9), [stats.cauchy.interval(0.9)])
    assert_close(fit.marginal_mode("x"), 0)


@pytest.mark.parametrize(("high", "level"), [(3, 0.9), (6, 0.9), (10, 0.5)])
def test_a_smallest_interval_in_many_pieces(high, level, rng):
    exact = ripples(high)
    fit = fit_of({"x": exact.ppf(uniforms(rng, (8, 5000), 0.3))})
    assert_close(fit.interval("x", level), exact.smallest(level))
    assert_close(fit.marginal_mode("x"), exact.mode)


def test_one_heavy_weight_makes_no_piece(rng):
    draws = np.sort(np.append(rng.normal(size=4000), np.full(60, 2.5)))
    runs = np.split(draws, np.flatnonzero(np.diff(draws)) + 1)
    fit = fit_of({"x": np.concatenate([runs[i] for i in rng.permutation(len(runs))])[None]})
    assert len(fit.interval("x")) == 1
    assert_close(fit.marginal_mode("x"), 0)


def test_integers_give_whole_values(fit, rng):
    assert fit.marginal_mode("n") == 2
    assert fit.interval("n", 0.6) == [(1, 3)]
    assert fit.upper_limit("n", 0.95) == stats.poisson(2.5).ppf(0.95)
    assert_close(fit.probability("n", 1, 2), stats.poisson(2.5).pmf([1, 2]).sum())
    choice = rng.choice([0, 1, 2, 3, 7], SHAPE, p=[0.3, 0.05, 0.25, 0.1, 0.3])
    other = fit_of({"choice": choice, "wide": rng.poisson(10_000, SHAPE)})
    assert other.interval("choice", 0.8) == [(0, 0), (2, 2), (7, 7)]
    assert_close(other.interval("wide", 0.6827), [(9900, 10_100)])
    assert all(end.is_integer() for end in other.interval("wide")[0])


def test_a_point_mass_and_a_constant(fit):
    more = fit.derive(excess=lambda p: max(p["a"], 0.0), half=lambda p: 0.5)
    assert more.converged
    assert more.interval("excess", 0.4) == [(0, 0)]
    assert_close(more.interval("excess", 0.9), [(0, stats.norm.ppf(0.9))])
    assert more.table("half").texts().loc["half"].tolist() == [
        "0.5",
        "0",
        *["0.5", "[0.5, 0.5]"] * 2,
    ]


def test_derived_variables_are_computed_draw_by_draw(fit, tmp_path):
    def in_place(p):
        p["v"] *= 0
        return p["v"][0]

    sourced = pb.Fit(fit.tree, "kept")
    more = sourced.derive(
        zero=in_place,
        chi2=lambda p: np.sum(p["v"] ** 2),
        outer=lambda p: np.outer(p["v"], [1, 2, 3]) * p["a"],
        shift=lambda p: jnp.subtract(p["mass"], 80000),
    )
    assert (more.source, more.converged) == ("kept", True)
    assert "chi2" not in fit.tree["posterior"]
    assert_close([more.mean("chi2"), more.upper_limit("chi2")], [2, stats.chi2(2).ppf(0.9)])
    np.testing.assert_allclose(more.draws("outer[1, 2]"), 3 * fit.draws("v[1]") * fit.draws("a"))
    assert (more.mode()["shift"], more.mode()["outer"].shape) == (369, (2, 3))
    more.save(tmp_path / "fit.nc")
    assert pb.load(tmp_path / "fit.nc").median("shift") == more.median("shift")


def test_a_derived_variable_that_does_not_mix_is_not_converged(rng):
    common, offsets = rng.normal(size=SHAPE), 1e-3 * np.arange(SHAPE[0])[:, None]
    fit = fit_of({"a": common + offsets + 1e-3 * rng.normal(size=SHAPE), "b": common})
    assert fit.derive(total=lambda p: p["a"] + p["b"]).converged
    assert "for gap" in str(fit.derive(gap=lambda p: p["a"] - p["b"]).verdict)


def test_the_table_pairs_each_estimate_with_its_interval(fit):
    frame = fit.table(["v", "mass", "v[0]"], 0.9).frame
    assert list(frame.index) == ["v[0]", "v[1]", "mass"]
    assert frame.loc["mass"].to_dict() == {
        "mean": fit.mean("mass"),
        "sd": fit.sd("mass"),
        "mode": fit.marginal_mode("mass"),
        "smallest 90%": fit.interval("mass", 0.9),
        "median": fit.median("mass"),
        "central 90%": fit.interval("mass", 0.9, "central"),
    }
    assert fit.mean("mass").error == pytest.approx(fit.summary().loc["mass", "mcse_mean"])
    assert f" {fit.mean('mass')} " in repr(fit)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.interval("a", 68), "between 0 and 1"),
        (lambda fit: fit.upper_limit("a", "90%"), "between 0 and 1"),
        (lambda fit: fit.table(level=0), "between 0 and 1"),
        (lambda fit: fit.region("a", "mass", np.nan), "between 0 and 1"),
        (lambda fit: fit.mean("mas"), "Did you mean 'mass'"),
        (lambda fit: fit.sd("v"), r"such as 'v\[0\]'"),
        (lambda fit: fit.correlations(["a", "b"]), "Unknown parameter 'b'"),
        (lambda fit: fit.probability("a", 2, 1), "must not exceed"),
        (lambda fit: fit.region("a", "a"), "lie on a line"),
        (lambda fit: fit.derive(a=lambda p: 1), "already has"),
        (lambda fit: fit.derive(x=lambda p: p["mas"]), "Did you mean 'mass'"),
        (lambda fit: fit.derive(x=lambda p: np.log(p["a"])), "not finite for"),
        (lambda fit: fit.derive(x=lambda p: None), "real numbers"),
        (lambda fit: fit.derive(x=lambda p: np.ones(p["n"])), "same shape"),
    ],
)
def test_bad_input_says_what_is_wrong(fit, call, message):
    with pytest.raises(pb.InputError, match=message):
        call(fit)


def test_doubtful_estimates_warn_at_the_callers_line(fit):
    with pytest.warns(pb.ConvergenceWarning, match="beyond the last"):
        fit.upper_limit("a", 1 - 3e-7)
    bad = fit_of({name: fit.draws(name) for name in ("a", "mass")}, problems=("It is stuck.",))
    single = (bad.mean, bad.sd, bad.median, bad.marginal_mode, bad.interval, bad.probability)
    for method in (*single, bad.table, bad.correlations, lambda x: bad.region(x, "mass")):
        with pytest.warns(pb.ConvergenceWarning, match="stuck") as caught:
            result = method("a")
        assert caught[0].filename == __file__
        assert getattr(result, "note", "NOT CONVERGED") == "NOT CONVERGED"
