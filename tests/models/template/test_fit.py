import copy
import json
import warnings

import hist
import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import pdfbayes as pb
from pdfbayes.cli.main import execute
from pdfbayes.engine.target.program import make_target
from pdfbayes.engine.target.sites import log_density_at
from pdfbayes.models.template.model import template_model
from pdfbayes.models.template.problem import prepare
from pdfbayes.models.template.settings import TemplateSettings

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    import pyhf

PATCH = "sbottom_region_a/patch.sbottom_1300_205_60.json"


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def channel(name, signal, background):
    shape = {"hi_data": [1.2 * v + 1 for v in background], "lo_data": [0.9 * v for v in background]}
    own = [modifier("mu", "normfactor"), modifier("lumi", "lumi"), modifier("free", "shapefactor")]
    own += [modifier(f"mc_{name}", "staterror", [0.5, 0.0])]
    other = [
        modifier("jes", "histosys", shape),
        modifier("jes", "normsys", {"hi": 1.3, "lo": 0.85}),
    ]
    other += [
        modifier(f"mc_{name}", "staterror", [2.0, 0.0]),
        modifier(f"u_{name}", "shapesys", [3.0, 0.0]),
    ]
    other += [modifier("held", "normsys", {"hi": 1.1, "lo": 0.9})]
    samples = [("signal", signal, own), ("background", background, other)]
    return {
        "name": name,
        "samples": [{"name": n, "data": d, "modifiers": m} for n, d, m in samples],
    }


CONFIGURED = [
    {"name": "lumi", "auxdata": [1.01], "sigmas": [0.03], "bounds": [[0.8, 1.2]], "inits": [1.0]},
    {"name": "held", "fixed": True, "inits": [0.7]},
    {"name": "jes", "auxdata": [0.2], "bounds": [[-2, 3]]},
]
EVERY_MODIFIER = {
    "channels": [channel("b", [5.0, 3.0], [50.0, 20.0]), channel("a", [1.0, 2.0], [30.0, 40.0])],
    "observations": [{"name": "a", "data": [33.0, 40.5]}, {"name": "b", "data": [58.0, 0.0]}],
    "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": CONFIGURED}}],
    "version": "1.0.0",
}


def problem(**settings):
    return prepare(TemplateSettings.parse(settings))


def agree(estimate, wanted):
    assert abs(estimate - wanted) < 4 * estimate.error


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("name", "patch", "logpdf"),
    [
        (None, None, None),
        ("2-bin_1-channel.json", None, -12.58363315),
        ("SRee_SRmm_Srem_v2.json", None, -7.84808642),
        ("sbottom_region_a/BkgOnly.json", None, -54.83379792),
        ("sbottom_region_a/BkgOnly.json", PATCH, -53.67280416),
        ("ttbar_ljets_xsec_inclusive_pruned.json", None, -633.63041999),
    ],
)
def test_the_density_is_pyhfs_up_to_a_constant(reference, name, patch, logpdf):
    path = name and reference(f"histfactory/{name}")
    patches = [reference(f"histfactory/{patch}")] if patch else []
    workspace = pyhf.Workspace(json.loads(path.read_text()) if name else EVERY_MODIFIER)
    model = workspace.model(poi_name=None, patches=[json.loads(p.read_text()) for p in patches])
    config, data = model.config, workspace.data(model)
    start, (low, high) = np.array(config.suggested_init()), np.transpose(config.suggested_bounds())
    if logpdf:
        assert model.logpdf(start, data)[0] == pytest.approx(logpdf, abs=1e-7)
    ours = problem(workspace=path or EVERY_MODIFIER, patches=patches)
    arguments, rng, differences = ours.arguments, np.random.default_rng(0), []
    density = jax.jit(lambda values: log_density_at(lambda: template_model(**arguments), values))
    assert sum(len(p.init) for p in ours.parameters.values()) == len(start)
    for _ in range(12):
        point = start.copy()
        for own in ours.parameters.values():
            part, width = (
                config.par_slice(own.name),
                0.3 if own.constraint == "flat" else own.moments[1],
            )
            point[part] += width * rng.standard_normal(len(own.init))
        point = np.where(config.suggested_fixed(), start, point.clip(low + 1e-3, high - 1e-3))
        values = {p.name: point[config.par_slice(p.name)].reshape(p.shape) for p in ours.own}
        values["nuisance"] = np.concatenate(
            [point[config.par_slice(p.name)][~p.fixed] for p in ours.constrained]
        )
        theirs = model.logpdf(point, data)[0]
        differences.append((float(density(values)) - theirs, abs(theirs)))
    gaps, sizes = np.transpose(differences)
    assert np.ptp(gaps) < 1e-8 * max(1, 1e-3 * sizes.max())


def test_two_bins_against_quadrature(reference, tmp_path):
    card = {"model": "template", "workspace": str(reference("histfactory/2-bin_1-channel.json"))}
    (tmp_path / "card.yaml").write_text(json.dumps(card))
    assert execute(["run", str(tmp_path / "card.yaml"), "--out", str(tmp_path / "out")]) == 0
    fit, content = (
        pb.load(tmp_path / "out"),
        json.loads(reference("histfactory/2-bin_1-channel.json").read_text()),
    )
    signal, background = content["channels"][0]["samples"]
    mu, gamma = np.linspace(0.0025, 9.9975, 2000), np.linspace(0.2, 2, 500)
    weights = np.ones(len(mu))
    rows = (
        signal["data"],
        background["data"],
        background["modifiers"][0]["data"],
        content["observations"][0]["data"],
    )
    for s, b, error, n in zip(*rows, strict=True):
        prior = stats.gamma.pdf(gamma, (b / error) ** 2 + 1, scale=(error / b) ** 2)
        weights *= stats.poisson.pmf(n, mu[:, None] * s + gamma * b) @ prior
    agree(fit.mean("mu"), np.average(mu, weights=weights))
    agree(
        fit.upper_limit("mu", 0.95),
        np.interp(0.95, np.cumsum(weights) / weights.sum(), mu + 0.0025),
    )
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert {"mu", "uncorr_bkguncrt[0]", "uncorr_bkguncrt[1]"} <= summary["parameters"].keys()
    assert (
        summary["results"]["without_systematics"]["sd"]
        < summary["results"]["with_systematics"]["sd"]
    )


def test_the_example_constrains_one_systematic_and_is_widened_by_the_other(example):
    found = pb.load(example("peak")).results
    assert found["constraints"]["luminosity"]["constraint"] < 0.5
    assert found["constraints"]["efficiency"]["constraint"] > 0.85
    assert next(iter(found["constraints"])) == "efficiency"
    assert found["with_systematics"]["sd"] > 3 * found["without_systematics"]["sd"]


def test_functions_correlations_and_errors_on_errors_in_a_fit_whose_data_say_little():
    systematics = {name: {"up": 1.0} for name in ("a", "b", "c")}
    processes = {
        "p": {"template": [0.0, 1e-3], "systematics": systematics},
        "q": {"template": [2.0, 0], "normalisation": "n"},
    }
    fit = pb.fit_templates(
        channels={"one": {"observed": [7.5, 0], "processes": processes}},
        factors={"q": lambda c: 1 + c**2},
        priors={"n": dist.Uniform(0, 3)},
        correlations=[("a", "b", 0.8)],
        error_on_error={"c": 0.5},
        poi="n",
    )
    assert "presses against the upper bound" in fit.results["notes"][0]
    agree(fit.correlations(["a", "b"]).frame.iloc[0, 1], 0.8)
    n, c, s = (
        np.linspace(0.005, 2.995, 300),
        np.linspace(-12, 12, 2400),
        np.linspace(0.005, 6, 1200),
    )
    prior = stats.norm.pdf(c[:, None], 0, s) @ stats.gamma.pdf(s, 4, scale=0.25)
    joint = stats.gamma.pdf(2 * n[:, None] * (1 + c**2), 8.5) * prior
    agree(fit.mean("n"), np.average(n, weights=joint.sum(axis=1)))
    agree(fit.sd("c"), np.sqrt(np.average(c**2, weights=joint.sum(axis=0))))
    assert 0.5 < fit.median("scale[c]") < 1.5


def test_yields_that_go_negative_leave_the_density_and_its_gradient_finite():
    shape = {"up": [9.0, 3.0, 0.0, 5.0]}
    processes = {
        "p": {"template": [1.0, 0.5, 0.0, 1.0], "normalisation": "mu", "systematics": {"a": shape}}
    }
    channels = {"one": {"observed": [0, 1e-8, 0, 0.3], "processes": processes}}
    target = make_target(template_model, problem(channels=channels).arguments)
    z = 4 * np.random.default_rng(0).standard_normal((500, 2))
    value, gradient = jax.vmap(jax.value_and_grad(target.log_density))(z)
    assert np.isfinite(value).all()
    assert np.isfinite(gradient).all()
    fit = pb.fit_templates(channels=channels)
    mu, a = np.linspace(0.005, 9.995, 1000), np.linspace(-4.9975, 4.9975, 2000)
    rates = (mu[:, None, None] * (np.array([1, 0.5, 1]) + a[:, None] * [8, 2.5, 4])).clip(1e-300)
    joint = np.exp(-rates.sum(axis=2)) * rates[..., 2] ** 0.3 * stats.norm.pdf(a)
    agree(fit.mean("mu"), np.average(mu, weights=joint.sum(axis=1)))


def test_the_constraints_are_normalised_and_drawn_as_they_are_written():
    prior = problem(workspace=EVERY_MODIFIER).arguments["parameters"].constraints
    names, draws = (
        problem(workspace=EVERY_MODIFIER).nuisances,
        np.array(prior.sample(jax.random.key(0), (3000,))),
    )
    tau = (50 / 3) ** 2
    known = {"jes": stats.truncnorm(-2.2, 2.8, 0.2), "u_b[0]": stats.gamma(tau + 1, scale=1 / tau)}
    known |= {"lumi": stats.norm(1.01, 0.03), "u_a[0]": stats.gamma(101, scale=0.01)}
    known |= {
        "mc_b[0]": stats.norm(1, np.hypot(0.5, 2) / 55),
        "mc_a[0]": stats.norm(1, np.hypot(0.5, 2) / 31),
    }
    wanted = sum(known[name].logpdf(draws[0, i]) for i, name in enumerate(names))
    assert prior.log_prob(draws[0]) == pytest.approx(wanted, abs=1e-8)
    assert (
        min(stats.kstest(draws[:, i], known[name].cdf).pvalue for i, name in enumerate(names))
        > 1e-3
    )
    transform = prior.in_coordinates().coordinates
    z = np.linspace(-9, 9, len(names))
    np.testing.assert_allclose(transform.inv(transform(z)), z, atol=1e-8)
    wanted = np.linalg.slogdet(jax.jacfwd(transform)(z)).logabsdet
    assert transform.log_abs_det_jacobian(z, None) == pytest.approx(wanted)


def test_arrays_hist_objects_and_root_files_give_the_same_workspace(reference):
    file = reference("root/cabinetry_histograms.root")
    names = ["Data/Nominal", "Background/Nominal", "Background/Modeling_Up"]

    def workspace(observed, template, up, **more):
        processes = {
            "b": {
                "template": template,
                "normalisation": "mu",
                "systematics": {"m": {"up": up}},
                **more,
            }
        }
        return problem(channels={"SR": {"observed": observed, "processes": processes}}).workspace

    import uproot

    with uproot.open(file) as opened:
        objects = [opened[f"SR/{name}"].to_hist() for name in names]
    wanted = workspace(*(each.values() for each in objects), errors=np.sqrt(objects[1].variances()))
    assert [m.type for m in wanted.channels[0].samples[0].modifiers] == [
        "normfactor",
        "histosys",
        "staterror",
    ]
    assert workspace(*objects) == wanted
    assert workspace(*(f"{file}:SR/{name}" for name in names)) == wanted
    with pytest.raises(
        pb.InputError, match=r"processes.b.template.*Did you mean 'SR/Signal/Nominal'"
    ):
        workspace(objects[0], f"{file}:SR/Signal/Nominl", objects[2])
    shifted = hist.Hist.new.Regular(len(objects[0].values()), 0, 1).Double()
    with pytest.raises(pb.InputError, match=r"systematics.m.up' has the bin edges"):
        workspace(*objects[:2], shifted)
    with pytest.raises(
        pb.InputError, match=r"processes.b.template' has 1 bins, but 'observed' has"
    ):
        workspace(objects[0], [1.0], objects[2])
    other = reference("root/histfactory_example.root")
    assert workspace(f"{other}:data", f"{other}:signal", f"{other}:background1").observations[
        0
    ].data == [122, 112]


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("observations", 0, "data", 1), -1, r"bin 2 of the channel 'a' is negative"),
        (("observations", 0, "name"), "c", r"channel 'a' has no entry"),
        (
            ("channels", 0, "samples", 1, "data"),
            [1.0],
            r"1 bins in the sample 'background' of the channel 'b'",
        ),
        (
            ("channels", 0, "samples", 1, "data", 0),
            "many",
            r"channels.0.samples.1.data.0' is 'many'",
        ),
        (
            ("channels", 1, "samples", 0, "modifiers", 0, "type"),
            "normfacter",
            r"Did you mean 'normfactor'",
        ),
        (
            ("channels", 1, "samples", 1, "modifiers", 0, "data", "hi_data"),
            [1],
            r"histosys 'jes' in the sample",
        ),
        (
            ("channels", 1, "samples", 1, "modifiers", 1, "name"),
            "mu",
            r"'mu' is that of a normfactor and a normsys",
        ),
        (
            ("measurements", 0, "config", "parameters", 2, "bounds"),
            [[3, 2]],
            r"'jes' needs bounds that rise",
        ),
    ],
)
def test_a_faulty_workspace(tmp_path, place, value, message):
    part = content = copy.deepcopy(EVERY_MODIFIER)
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    (tmp_path / "w.json").write_text(json.dumps(content))
    with pytest.raises(pb.InputError, match=message):
        problem(workspace=tmp_path / "w.json")


def test_a_patch_set(tmp_path):
    step = {"op": "replace", "path": "/observations/0/data/0", "value": 7}
    digests = {"sha256": pyhf.utils.digest(EVERY_MODIFIER)}
    patches = [
        {"metadata": {"name": "x"}, "patch": [step]},
        {"metadata": {"name": "y"}, "patch": [step | {"path": "/no/0"}]},
    ]
    (tmp_path / "p.json").write_text(
        json.dumps({"metadata": {"digests": digests}, "patches": patches})
    )
    given = {"workspace": EVERY_MODIFIER, "patches": tmp_path / "p.json"}
    assert problem(**given, patch_name="x").workspace.observations[0].data[0] == 7
    for more, message in (
        ({}, "patch_name"),
        ({"patch_name": "y"}, "operation 1"),
        ({"workspace": EVERY_MODIFIER | {"version": "1"}}, "another workspace"),
    ):
        with pytest.raises(pb.InputError, match=message):
            problem(**given | more)


def test_yields_stored_without_their_squared_weights_have_no_statistical_errors():
    def kinds(contents, **more):
        template = hist.Hist.new.Regular(2, 0, 1).Weight()
        template[...] = np.transpose([contents, contents])
        channel = {"observed": [1, 2], "processes": {"b": {"template": template, **more}}}
        made = problem(channels={"SR": channel})
        return [m.type for m in made.workspace.channels[0].samples[0].modifiers], len(made.notes)

    assert kinds([0.2, 3.5]) == ([], 0)
    assert kinds([2, 35]) == (["staterror"], 1)
    with pytest.raises(pb.InputError, match=r"a factor, \{up: 1.1\}, or a size, 110%"):
        kinds([2, 35], systematics={"xsec": 1.1})
