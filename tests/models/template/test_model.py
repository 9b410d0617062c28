import json

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.infer import Predictive
from numpyro.infer.util import log_density
from scipy import stats

import pdfbayes as pb
from pdfbayes.engine.target.sites import log_density_at
from pdfbayes.models.template.model import template_model
from tests.models.template.workspaces import EVERY_MODIFIER, inputs_of, modifier, pyhf

PATCH = "sbottom_region_a/patch.sbottom_1300_205_60.json"


def shared(name, data):
    errors = modifier("mc", "staterror", [0.1 * value**0.5 for value in data])
    own = [modifier("f", "shapefactor"), modifier("mu", "normfactor"), errors]
    return {"name": name, "samples": [{"name": "b", "data": data, "modifiers": own}]}


UNEQUAL = {
    "channels": [shared("z", [40.0, 22.0]), shared("a", [15.0, 11.0, 8.0])],
    "observations": [{"name": "a", "data": [14, 15, 9]}, {"name": "z", "data": [45, 31]}],
    "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
    "version": "1.0.0",
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("name", "patch", "logpdf"),
    [
        (EVERY_MODIFIER, None, None),
        (UNEQUAL, None, None),
        ("2-bin_1-channel.json", None, -12.58363315),
        ("SRee_SRmm_Srem_v2.json", None, -7.84808642),
        ("sbottom_region_a/BkgOnly.json", None, -54.83379792),
        ("sbottom_region_a/BkgOnly.json", PATCH, -53.67280416),
        ("ttbar_ljets_xsec_inclusive_pruned.json", None, -633.63041999),
    ],
)
def test_the_density_is_pyhfs_up_to_a_constant(reference, name, patch, logpdf):
    content = name if logpdf is None else json.loads(reference(f"histfactory/{name}").read_text())
    patches = [reference(f"histfactory/{patch}")] if patch else []
    workspace = pyhf.Workspace(content)
    model = workspace.model(poi_name=None, patches=[json.loads(p.read_text()) for p in patches])
    config, data = model.config, workspace.data(model)
    start, (low, high) = np.array(config.suggested_init()), np.transpose(config.suggested_bounds())
    if logpdf:
        assert model.logpdf(start, data)[0] == pytest.approx(logpdf, abs=1e-7)
    ours = inputs_of(workspace=content, patches=patches)
    p, rng, differences = ours.parameters, np.random.default_rng(0), []
    density = jax.jit(lambda v: log_density_at(lambda: template_model(**ours.arguments), v))
    order = np.concatenate([np.arange(len(start))[config.par_slice(name)] for name in p.rows])
    assert len(p.name) == len(order) == len(start)
    widths = np.where(np.isin(p.kind, ["normfactor", "shapefactor"]), 0.3, p.sd)
    for _ in range(12):
        point = start.copy()
        point[order] += widths * rng.standard_normal(len(start))
        point = np.where(config.suggested_fixed(), start, point.clip(low + 1e-3, high - 1e-3))
        values = {name: p.split(point[order])[name] for name in ours.own}
        theirs = model.logpdf(point, data)[0]
        found = density(values | {"nuisance": point[order][ours.is_nuisance]})
        differences.append((float(found) - theirs, abs(theirs)))
    gaps, sizes = np.transpose(differences)
    assert np.ptp(gaps) < 1e-8 * max(1, 1e-3 * sizes.max())


def test_plain_numpyro_simulates_counts_and_rules_out_a_negative_total():
    processes = {"s": {"template": [5, 1], "normalisation": "mu"}, "b": {"template": [2, 30]}}
    channels = {"SR": {"observed": [0, 29], "processes": processes}}
    arguments = inputs_of(channels=channels, priors={"mu": dist.Normal(0, 3)}).arguments
    simulate = Predictive(pb.models.template_model, {"mu": np.full(2000, 2.0)})
    counts = simulate(jax.random.key(0), **arguments | {"counts": None})["counts"]
    assert (abs(counts.mean(axis=0) - np.array([12, 32])) < 4 * np.sqrt(32 / 2000)).all()
    allowed, negative = (
        log_density(template_model, (), arguments, {"mu": m})[0] for m in (-0.4, -0.41)
    )
    assert allowed == pytest.approx(stats.norm.logpdf(-0.4, 0, 3) + stats.poisson.logpmf(29, 29.6))
    assert negative == -np.inf
