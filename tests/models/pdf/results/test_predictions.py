import json

import numpy as np
import pytest

import pdfbayes as pb
from pdfbayes.cli.main import execute
from tests.evolved import changed
from tests.theory.test_grids import read_convolution, write_grid, write_table


@pytest.fixture
def grid(tmp_path):
    metadata = {"x1_label": "pT", "y_unit": "pb/GeV"}
    return write_grid(tmp_path / "jets.pineappl.lz4", metadata=metadata)


def test_electroweak_orders_are_left_out_and_named(hera, reference):
    found = pb.predict(hera, reference("global/grids/ATLAS_WP_7TEV.pineappl.lz4"), bins=[0])
    (row,) = found.summary().to_dict("records")
    assert row["mean"] == pytest.approx(577, rel=0.1)  # ATLAS's measurement, in pb
    assert (row["order"], row["orders_left_out"]) == ("NLO QCD", [[0, 3]])
    assert "α_s^0 α^2, α_s^1 α^2 are summed. The electroweak orders α_s^0 α^3 are" in repr(found)


def test_an_fk_table_needs_its_scale_and_its_coupling(hera, tmp_path):
    fitted, fixed = changed(hera, slice(4)), changed(hera, slice(4), 0.118)
    card = json.dumps({"alphas": 0.118, "Qref": 91.2, "PTO": 2})
    higher = write_table(tmp_path / "higher", 4.0, theory=card)
    for fit, table, evolve, message in [
        (fixed, higher, False, r"scale 2 GeV.* fit is 1\.3784 GeV.*--evolve"),
        (fixed, write_table(tmp_path / "lower", 1.0), True, "cannot be evolved there"),
        (fixed, write_table(tmp_path / "nf", 4.0, fk_assumptions="Nf3Ind"), True, "3 flavours"),
        (fitted, higher, True, r"= 0\.118 built in, but the fit's α_s is fitted"),
        (changed(fitted, alpha_s=0.119), higher, True, r"the fit's α_s is 0\.119"),
    ]:
        with pytest.raises(pb.InputError, match=message):
            pb.predict(fit, table, evolve=evolve)
    assert set(pb.predict(fixed, higher, evolve=True).summary()["order"]) == {"NNLO QCD"}
    assert "does not state its α_s" in repr(pb.predict(fixed, write_table(tmp_path / "own", 1.9)))


def test_the_command_prints_the_posterior(hera, example, grid, capsys):
    folder = str(example("hera"))
    capsys.readouterr()
    assert execute(["predict", folder, str(grid), str(grid), "--json", "--bins", "0,1-2"]) == 0
    entries, stored = json.loads(capsys.readouterr().out), hera.tree["partons"]
    draws = np.tile(read_convolution(grid).apply(stored["xf"].values, stored["alpha_s"].values), 2)
    assert [entry["name"] for entry in entries[2:4]] == ["jets#1[2]", "jets#2[0]"]
    expected = {"mean": draws.mean(axis=0), "sd": draws.std(axis=0, ddof=1)}
    expected |= {"correlations": np.corrcoef(draws.T), "bin_width": [0.5, 1.5, 4] * 2}
    for key, values in expected.items():
        np.testing.assert_allclose([entry[key] for entry in entries], values)
    assert execute(["predict", folder, str(grid)]) == 0
    text = capsys.readouterr().out
    for part in ("pb/GeV", "pT 0.5 to 2", "NLO QCD", "Correlations", "6, 22 count as zero"):
        assert part in text
    for bins, message in (("3", "has no bin 3"), ("2-1", "--bins is '2-1'"), ("a", "--bins is")):
        assert execute(["predict", folder, str(grid), "--bins", bins]) == 2
        assert message in capsys.readouterr().err
    assert execute(["predict", folder, str(grid), "absent"]) == 2
    assert "no file absent" in capsys.readouterr().err


def test_a_fit_that_has_not_converged_says_so(hera, grid, tmp_path, capsys):
    fit = changed(hera, slice(9), converged=False)
    with pytest.warns(pb.ConvergenceWarning):
        assert "NOT CONVERGED" in pb.predict(fit, grid)._repr_html_()
    fit.save(tmp_path / "posterior.nc")
    assert execute(["predict", str(tmp_path), str(grid)]) == 3
    assert capsys.readouterr().out.startswith("NOT CONVERGED")
    assert execute(["predict", str(tmp_path), str(grid), "--json"]) == 3
    assert not any(entry["converged"] for entry in json.loads(capsys.readouterr().out))
