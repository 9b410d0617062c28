import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import pdfbayes as pb
from pdfbayes.cli.main import execute
from pdfbayes.engine.target import sites
from pdfbayes.models.double_beta import shapes
from pdfbayes.models.double_beta.isotopes import ISOTOPES
from pdfbayes.models.double_beta.problem import prepare
from pdfbayes.models.double_beta.settings import DoubleBetaSettings

K = 5.498067e-3
PARTITIONS = (
    "detector,start,end,exposure,efficiency,efficiency_sigma,width,width_sigma,bias,bias_sigma\n"
)
PARTITIONS += (
    "A,0,10,60,0.6,0.06,1.5,0.3,0.4,0.5\nA,11,20,0,0.6,0.06,1.5,0.3,0,0\n"
    "B,0,20,40,0.7,0.05,1,0.1,0,0.2\n"
)
EVENTS = (
    "detector,timestamp,energy\nA,1,2038.1\nA,2,2039.9\nB,15,2039.3\nB,3,1990\nA,5,2077\nB,4,2500\n"
)


@pytest.fixture
def gerda(reference):
    def files(*phases):
        kinds = ("events", "partitions")
        return {k: [str(reference(f"gerda/{k}_gerda_{p}.json")) for p in phases] for k in kinds}

    return files


@pytest.fixture
def own(tmp_path):
    def files(events=EVENTS, partitions=PARTITIONS):
        (tmp_path / "events.csv").write_text(events)
        (tmp_path / "partitions.csv").write_text(partitions)
        found = {name: tmp_path / f"{name}.csv" for name in ("events", "partitions")}
        return found | {"window": [[1980, 2060], [2070, 2100]]}

    return files


def problem(**settings):
    return prepare(DoubleBetaSettings.parse(settings))


def exact(**settings):
    prepared = problem(**settings)
    return prepared.exact(prepared.energy, prepared.partition)


def log_likelihood(prepared, **values):
    arguments = prepared.arguments
    slots = np.zeros(len(arguments["events"].narrowest))
    values = {"efficiency_pull": np.zeros(1), "bias_pull": slots, "width_pull": slots} | values
    terms = sites.compute_log_probs(lambda: prepared.model(**arguments), (), {}, values)[0]
    return float(terms["likelihood"])


def test_gerda_likelihood(gerda):
    prepared = problem(**gerda("pII"))
    cases = {(0.0, 5e-4): -121.233448, (5.0, 5e-4): -122.579753, (10.0, 1e-3): -127.596409}
    for (signal, index), wanted in cases.items():
        assert log_likelihood(prepared, signal=signal, background=index) == pytest.approx(
            wanted, abs=2e-6
        )


@pytest.mark.parametrize(
    ("phases", "flat", "root", "factor"),
    [(["pII"], 1.184, 1.987, 3.767e-3), (["pI", "pII"], 1.346, 2.256, 3.319e-3)],
)
def test_gerda_limits_by_quadrature(gerda, phases, flat, root, factor):
    found = exact(**gerda(*phases))
    assert 10 / found.quantile(0.9) == pytest.approx(flat, abs=1e-3)
    assert np.exp(found.log_bayes_factor) == pytest.approx(factor, rel=1e-3)
    found = pb.half_life_limit(**gerda(*phases), signal_prior="inverse_sqrt")
    assert found / 1e26 == pytest.approx(root, abs=1e-3)


def test_gerda_from_a_card(gerda, tmp_path):
    (tmp_path / "gerda.yaml").write_text(json.dumps({"model": "double_beta", **gerda("pI", "pII")}))
    assert execute(["run", str(tmp_path / "gerda.yaml"), "--out", str(tmp_path / "out")]) == 0
    found = json.loads((tmp_path / "out" / "summary.json").read_text())["results"]
    assert found["half_life_limit_90"] == pytest.approx(1.346e26, rel=1e-3)
    assert (found["n_events"], found["exposure"]) == pytest.approx((74, 127.24), abs=0.005)
    assert found["claim"] == "none"
    assert 0.01 < found["p_value"] < 0.99
    sampled = pb.load(tmp_path / "out").upper_limit("signal", 0.9)
    assert abs(sampled - 7.428) < 4 * sampled.error


def test_gerda_background_alone(gerda):
    arguments = problem(**gerda("pII")).arguments
    arguments["priors"] = arguments["priors"]._replace(signal=None)
    fit = pb.fit(pb.models.double_beta_model, arguments, ess=20_000)
    assert fit.mode()["background"] == pytest.approx(5.222e-4, rel=1e-3)
    for found, wanted in zip(
        *fit.interval("background", 0.6827), (3.897e-4, 6.818e-4), strict=True
    ):
        assert abs(found - wanted) < 4 * found.error


def test_the_majorana_mass():
    assert ISOTOPES["Ge76"].decays == pytest.approx(K, rel=1e-6)
    assert ISOTOPES["Ge76"].majorana_mass(1.8e26) == pytest.approx([80, 182], abs=0.5)
    settings = DoubleBetaSettings.parse(
        {"isotope": "¹³⁶xe", "spectrum": {"exposure": 1, "efficiency": 1, "fwhm": 9, "counts": [0]}}
    )
    assert (settings.nucleus.q_value, settings.nucleus.majorana_mass(1e26)) == (2457.83, None)


@pytest.mark.parametrize("shape", ["linear", "exponential"])
def test_tailed_peaks_and_sloping_backgrounds(own, shape):
    partitions = "exposure,efficiency,width,sigma,frac,tau,bias\n50,0.6,1.1,1.2,0.3,2,0.4\n"
    prepared = problem(**own("energy\n2033\n2040\n1990\n2080\n", partitions), background=shape)
    energy, tau, core = np.array([2033, 2040, 1990, 2080]), 2.2, 1.32

    def level(e):
        return 1 + 0.7 * (e - 2040) / 60 if shape == "linear" else np.exp(0.7 * (e - 2040) / 60)

    norm = sum(integrate.quad(level, *ends)[0] for ends in ((1980, 2060), (2070, 2100)))
    x, s, b = energy - 2039.06 + 0.4, K * 7 * 50 * 0.6, 2e-3 * 110 * 50
    peak = 0.7 * stats.norm.pdf(x, 0, core) + 0.3 * stats.exponnorm.pdf(-x, tau / core, 0, core)
    wanted = np.log(b * level(energy) / norm + s * peak).sum() - s - b - np.log(24)
    found = log_likelihood(prepared, signal=7.0, background=2e-3, slope=0.7)
    assert found == pytest.approx(wanted, abs=1e-5)

    truth = {"signal": 3e4, "background": 1.0, "slope": 0.7}
    drawn = prepared.search.simulate(truth, np.random.default_rng(0))[0]
    edges = np.linspace(1980, 2100, 61)
    background, signal = prepared.search.spectrum(edges, np.ones((1, 1)), np.full((1, 1), 0.7))
    expected, counts = background[0] + 3e4 * signal, np.histogram(drawn, edges)[0]
    assert expected.sum() == pytest.approx(5500 + K * 3e4 * 30, rel=1e-6)
    used = expected > 0
    assert stats.chi2.sf(np.sum((counts - expected)[used] ** 2 / expected[used]), used.sum()) > 1e-3


def test_a_short_tail_does_not_overflow():
    found = shapes.peak_density(np.array([-300.0, 0.0, 300.0]), 1.0, 0.5, 1e-3)
    assert found == pytest.approx([0, stats.norm.pdf(0), 0], abs=1e-6)


@pytest.mark.parametrize("prior", ["flat", "log_uniform"])
def test_quadrature_agrees_with_sampling_where_nuisances_matter(own, prior):
    fit = pb.fit_double_beta(**own(), signal_prior=prior, ess=10_000)
    found = fit.results
    assert (found["method"], found["n_events"], found["n_events_outside_window"]) == (
        "quadrature",
        5,
        1,
    )
    assert "outside the fit window" in repr(fit)
    sampled = fit.upper_limit("signal", 0.9)
    assert abs(sampled - found["signal_limit_90"]) < 4 * sampled.error
    if prior == "flat":
        data = fit.source.data
        both = [
            pb.evidence(fit.source.model, d)
            for d in (data, data | {"priors": data["priors"]._replace(signal=None)})
        ]
        error = np.hypot(both[0].error, both[1].error)
        assert abs(both[0].log_z - both[1].log_z - found["log_bayes_factor"]) < 4 * error


def test_no_events_and_no_exposure(own):
    plain = "exposure,efficiency,width\n100,0.5,1\n"
    for prior, events in (("flat", np.log(10)), ("inverse_sqrt", stats.chi2.ppf(0.9, 1) / 2)):
        found = exact(**own("energy\n", plain), signal_prior=prior)
        assert found.quantile(0.9) == pytest.approx(events / (50 * K), rel=1e-3)
    fit = pb.fit_double_beta(**own("energy\n", plain.replace("100", "0")))
    assert fit.results["signal_limit_90"] == pytest.approx(900, rel=1e-3)
    assert fit.results["bayes_factor"] == pytest.approx(1, rel=1e-3)
    assert "presses against" in fit.results["notes"][0]


def test_a_sloping_histogram_of_another_isotope_is_cut_to_the_window():
    edges = np.arange(2900.0, 3102, 2)
    middle = edges[1:] - 1
    counts = np.where(abs(middle - 3000) < 50, 4000 - 24 * (middle - 3000), 7)
    spectrum = {"counts": (counts, edges), "exposure": 1e5, "efficiency": 0.8, "fwhm": 5}
    settings = {"spectrum": spectrum | {"efficiency_sigma": 0.01}, "window": [2950, 3050]}
    settings |= {
        "background": "linear",
        "isotope": {"name": "X", "q_value": 3000, "molar_mass": 0.1},
    }
    fit = pb.fit_double_beta(**settings)
    for name, wanted in {"background": 4000 / 2 / 1e5, "slope": -0.3}.items():
        assert abs(fit.mean(name) - wanted) < 0.5 * fit.sd(name) < 0.01 * abs(wanted)
    assert "left out: 350." in " ".join(fit.results["notes"])
    assert pb.half_life_limit(**settings) == pytest.approx(fit.results["half_life_limit"])


def test_a_clear_signal_in_a_binned_spectrum(tmp_path):
    energy = np.append(
        np.random.default_rng(0).normal(2039.06, 2.1, 15), np.linspace(1990, 2120, 13)
    )
    np.savetxt(tmp_path / "events.txt", energy, header="energy")
    spectrum = {"exposure": 100, "efficiency": 0.75, "fwhm": 5}
    fit = pb.fit_double_beta(events=tmp_path / "events.txt", spectrum=spectrum)
    edges = np.arange(101) + 1989.06
    counts, share = (
        np.histogram(energy, edges)[0],
        np.diff(stats.norm.cdf(edges, 2039.06, 5 / 2.35482)),
    )
    s, b = np.linspace(0, 120, 601), np.linspace(1e-6, 5e-3, 250)
    rates = K * 75 * s[:, None, None] * share + 100 * b[:, None]
    marginal = np.exp(stats.poisson.logpmf(counts, rates).sum(axis=2)).sum(axis=1)
    below = integrate.cumulative_trapezoid(marginal, s, initial=0)
    found = fit.results
    assert found["half_life_limit_90_mc_error"] < 0.01 * found["half_life_limit_90"]
    limit = 1e27 / np.interp(0.9, below / below[-1], s)
    assert abs(found["half_life_limit_90"] - limit) < 4 * found["half_life_limit_90_mc_error"]
    assert found["bayes_factor"] == pytest.approx(below[-1] / 1000 / marginal[0], rel=0.05)
    assert (found["claim"], found["n_events_outside_window"]) == ("discovery", 3)
    assert (
        found["half_life"]["central_68"][0]
        < 1e27 * K * 75 / 15
        < found["half_life"]["central_68"][1]
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "A,1,",
            "A,30,",
            r"events.csv, line 2, at 2038.1 keV, is in no partition.*covers its time",
        ),
        ("B,3,", "C,3,", r"events.csv, line 5.*no partition: there is none of C"),
        ("A,11,20", "A,5,20", r"events.csv, line 6.*in 2 partitions.*partitions.csv, line 3"),
        ("A,2,", "A,12,", r"line 3 is in a partition with no exposure"),
        ("2077", "high", r"events.csv, line 6, column 'energy': 'high' is not a number"),
        (",energy", ",energy [MeV]", r"another unit"),
        ("A,1,", "A,01/02/2018,", r"line 2.*not clearly a time"),
        ("0.7,0.05", "0.7,-0.05", r"partitions.csv, line 4, column 'efficiency_sigma'.*negative"),
        ("0.7,0.05", "70,0.05", r"line 4.*above 1"),
        ("width_sigma", "widht_sigma", r"Did you mean 'width_sigma'"),
        ("A,5,2077", "A,5,2077\n" * 3000, r"Raise 'background_max'"),
    ],
    ids=range(11),
)
def test_faulty_files(own, old, new, message):
    with pytest.raises(pb.InputError, match=message):
        problem(**own(EVENTS.replace(old, new), PARTITIONS.replace(old, new)))


def test_dates_and_the_wrong_isotope(own):
    events = "date,energy\n2018-03-01 12:00,2039\n13 Mar 2018,2000\n14/03/2018,2001\n"
    partitions = (
        "start,end,exposure,efficiency,fwhm\n2018-03-01,2018-03-10,5,.5,3\n"
        "2018-03-11,2018-04-01,5,.5,3\n"
    )
    assert problem(**own(events, partitions)).partition.tolist() == [0, 1, 1]
    with pytest.raises(pb.InputError, match=r"Xe136.*not in the fit window"):
        problem(**own(), isotope="Xe136")


def test_tables_in_memory_percentages_and_another_level(own):
    files = own()
    frames = {kind: pd.read_csv(files[kind]) for kind in ("events", "partitions")}
    frames["partitions"]["efficiency"] = ["60%", "60 %", "70%"]
    limit = pb.half_life_limit(**files, limit_level=0.95)
    assert pb.half_life_limit(**files | frames, limit_level=0.95) == pytest.approx(limit)
    assert limit < pb.half_life_limit(**files)
    frames["events"]["energy"] /= 1000
    with pytest.raises(pb.InputError, match=r"'events', row 1 has the energy 2.0381.*in keV"):
        pb.half_life_limit(**files | frames)
