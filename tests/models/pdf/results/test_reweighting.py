import json

import numpy as np
import pytest
from scipy import special, stats

import pdfbayes as pb
from pdfbayes.cli.main import execute
from tests.models.pdf.data.test_assembly import CC_SET, Z_GRID
from tests.theory.test_grids import write_grid


@pytest.fixture
def toy(hera, tmp_path):
    """A hadronic grid, its prediction, and a writer of measurements at so many of its errors."""
    grid = tmp_path / "toy.pineappl"
    write_grid(grid)
    theory, *others = pb.predict(hera, grid).draws.to_numpy().T
    idle = "".join(f"{other.mean()},{1e6 * other.mean()},0\n" for other in others)

    def measure(offset, error, norm=0.0):
        value = theory.mean() + offset * theory.std()
        columns = f"{value},{error * theory.std()},{norm * theory.std()}"
        (tmp_path / "toy.csv").write_text(f"value,stat:add,sys:norm:add\n{columns}\n{idle}")
        return {"file": str(tmp_path / "toy.csv"), "theory": str(grid)}, value

    return grid, theory, measure


def test_a_hadronic_measurement_in_the_fit_agrees_with_reweighting(hera, reference, tmp_path):
    z = {"set": "ATLAS_Z0_13TEV_TOT", "theory": str(reference(Z_GRID)), "factor": 9.8}
    (tmp_path / "card.yaml").write_text(json.dumps({"model": "pdf", "data": ["hera", z]}))
    assert execute(["run", str(tmp_path / "card.yaml"), "--out", str(tmp_path / "out")]) == 0
    both, updated = pb.load(tmp_path / "out"), pb.reweight(hera, [z])
    before, fitted, weighted = (
        pb.predict(f, z["theory"]).draws.to_numpy() for f in (hera, both, updated)
    )
    ess = 1 / (1 / both.verdict.min_ess_bulk + 1 / updated.verdict.min_ess_bulk)
    assert abs(fitted.mean() - weighted.mean()) < 4 * fitted.std() / np.sqrt(ess)
    assert fitted.std() == pytest.approx(weighted.std(), rel=4 / np.sqrt(2 * ess))
    assert fitted.std() < 0.9 * before.std()
    assert "order of its theory is NLO" in (tmp_path / "out" / "report.html").read_text("utf-8")


@pytest.mark.parametrize("error_on_error", [0.0, 0.5])
def test_reweighting_matches_quadrature(hera, toy, error_on_error, tmp_path):
    grid, theory, measure = toy
    entry, value = measure(offset=1.5, error=0.5, norm=0.8)
    pb.reweight(hera, [entry], error_on_error=error_on_error).save(tmp_path / "new.nc")
    updated = pb.load(tmp_path / "new.nc")
    scale = stats.gamma(4, scale=0.25).ppf((np.arange(500) + 0.5) / 500) if error_on_error else [1]
    sd = theory.std() * np.hypot(0.5, 0.8 * np.array(scale))[:, None]
    weights = special.softmax(special.logsumexp(stats.norm.logpdf(value, theory, sd), axis=0))
    found = pb.predict(updated, grid).draws.to_numpy()[:, 0]
    assert found.mean() == pytest.approx(weights @ theory, abs=0.05 * theory.std())
    assert updated.verdict.min_ess_bulk == pytest.approx(1 / np.sum(weights**2), rel=0.1)
    assert "α_s^1 α^2, α_s^2 α^2 are summed" in " ".join(repr(updated).split())
    assert updated.draws("alpha_s").mean() == pytest.approx(
        updated.tree["partons"]["alpha_s"].mean()
    )


def test_reweighting_refuses_what_it_cannot_do(hera, toy):
    *_, measure = toy
    for offset, error in ((0, 0.02), (7, 1)):
        with pytest.raises(pb.InputError, match=r"Only \d+ effective draws"):
            pb.reweight(hera, [measure(offset, error)[0]])
    with pytest.raises(pb.InputError, match="must not count twice"):
        pb.reweight(hera, [CC_SET])
    once = pb.reweight(hera, [measure(0, 3)[0]])
    with pytest.raises(pb.InputError, match="reweighted already"):
        pb.reweight(once, [measure(0, 3)[0]])
    with pytest.raises(pb.InputError, match="no mode"):
        once.mode()
