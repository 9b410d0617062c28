"""A workspace with every modifier, and what the tests of template fits share."""

import warnings

from pdfbayes.models.template.inputs import read
from pdfbayes.models.template.settings import TemplateSettings

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    import pyhf  # noqa: F401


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


def inputs_of(**settings):
    return read(TemplateSettings.parse(settings))


def agree(estimate, wanted):
    assert abs(estimate - wanted) < 4 * estimate.error
