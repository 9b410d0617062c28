import copy
import json

import numpy as np
import pytest

import pdfbayes as pb
from tests.models.template.workspaces import EVERY_MODIFIER, inputs_of, pyhf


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
        (("version",), "2.0.0", r"Unknown version '2.0.0'"),
        (("interpolation",), "code1", r"Unknown key 'interpolation'"),
        (("observations", 0, "weights"), [2, 2], r"'weights'"),
        (("channels", 0, "samples", 0, "modifiers", 3, "constraint"), "Poisson", r"'constraint'"),
        (("channels", 0, "samples", 0, "modifiers", 0, "data"), [2.0], r"takes no data"),
        (("measurements", 0, "config", "parameters", 0, "name"), "mu", r"has no 'auxdata'"),
        (("measurements", 0, "config", "parameters", 2, "factors"), [2], r"has no 'factors'"),
        (("measurements", 0, "config", "parameters", 1, "name"), "jes", r"'jes' is there twice"),
    ],
)
def test_a_faulty_workspace(tmp_path, place, value, message):
    part = content = copy.deepcopy(EVERY_MODIFIER)
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    (tmp_path / "w.json").write_text(json.dumps(content))
    with pytest.raises(pb.InputError, match=message):
        inputs_of(workspace=tmp_path / "w.json")


def test_a_patch_set(tmp_path):
    step = {"op": "replace", "path": "/observations/0/data/0", "value": 7}
    digests = {name: pyhf.utils.digest(EVERY_MODIFIER, name) for name in ("md5", "sha256")}
    patches = [
        {"metadata": {"name": "x"}, "patch": [step]},
        {"metadata": {"name": "y"}, "patch": [step | {"path": "/no/0"}]},
    ]
    (tmp_path / "p.json").write_text(
        json.dumps({"metadata": {"digests": digests}, "patches": patches})
    )
    given = {"workspace": EVERY_MODIFIER, "patches": tmp_path / "p.json"}
    assert inputs_of(**given, patch_name="x").counts[2] == 7
    for more, message in (
        ({}, "patch_name"),
        ({"patch_name": "y"}, "operation 1"),
        ({"workspace": EVERY_MODIFIER | {"version": "1"}}, "another workspace"),
        ({"patches": [], "patch_name": "x"}, "no patch set"),
    ):
        with pytest.raises(pb.InputError, match=message):
            inputs_of(**given | more)


def test_a_workspace_keeps_the_errors_of_negative_yields():
    content = copy.deepcopy(EVERY_MODIFIER)
    content["channels"][0]["samples"][1]["data"] = [-50.0, 20.0]
    p = inputs_of(workspace=content).nuisances
    assert p["mc_b"].sd == pytest.approx(np.hypot(0.5, 2) / 45)
    assert p["u_b"].sd == pytest.approx(3 / 50, rel=0.01)
