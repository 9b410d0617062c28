import hist
import numpy as np
import pytest
import uproot

import pdfbayes as pb
from pdfbayes.models.template.channels import workspace_of
from pdfbayes.models.template.model import yields
from pdfbayes.models.template.settings import TemplateSettings
from tests.models.template.workspaces import inputs_of


def converted(observed, processes):
    given = {"channels": {"SR": {"observed": observed, "processes": processes}}}
    return workspace_of(TemplateSettings.parse(given).channels, True)[0]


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
        return converted(observed, processes)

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


def test_yields_stored_without_their_squared_weights_have_no_statistical_errors():
    def kinds(contents, **more):
        template = hist.Hist.new.Regular(2, 0, 1).Weight()
        template[...] = np.transpose([contents, np.abs(contents)])
        channel = {"observed": [1, 2], "processes": {"b": {"template": template, **more}}}
        made = inputs_of(channels={"SR": channel})
        return [*{*made.parameters.kind}], len(made.notes)

    assert kinds([0.2, 3.5]) == ([], 0)
    assert kinds([2, 35]) == kinds([2, -35]) == (["staterror"], 1)
    with pytest.raises(pb.InputError, match=r"a factor, \{up: 1.1\}, or a size, 110%"):
        kinds([2, 35], systematics={"xsec": 1.1})


@pytest.mark.parametrize("second", [-80.0, -20.0, -100.0, 0.0])
def test_the_errors_of_templates_that_are_negative_cancel_or_are_empty_add_up(second):
    processes = {"a": {"template": [100.0], "errors": [9.0]}, "c": {"template": [400.0]}}
    processes["b"] = {"template": [second], "errors": [40.0]}
    inputs = inputs_of(
        channels={"SR": {"observed": [330], "processes": processes}}, error_on_error=0.5
    )
    p, layout = inputs.nuisances, inputs.arguments["layout"]

    def total(values):
        return yields(inputs.templates, layout.vector({"nuisance": values})).sum()

    changes = [total(p.peak + p.sd * row) - total(p.peak) for row in np.eye(2)]
    assert np.abs(changes) == pytest.approx([9, 40])
    assert (p.low <= p.peak - 4.99 * p.sd).all()
    assert not p.error_on_error.any()
