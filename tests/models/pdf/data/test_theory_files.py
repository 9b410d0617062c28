from dataclasses import replace

import numpy as np
import pytest

from pdfbayes import InputError
from pdfbayes.models.pdf.data import theory_files
from pdfbayes.models.pdf.data.data_set import Recipe
from pdfbayes.models.pdf.data.nnpdf import read_nnpdf
from pdfbayes.models.pdf.data.table import read_table
from pdfbayes.models.pdf.settings import DataEntry
from tests.models.pdf.data.test_assembly import assembled
from tests.theory.test_grids import write_grid

RATIO = "DYE866_Z0_800GEV_DW_RATIO_PDXSECRATIO"


def test_the_e866_ratio_takes_its_grids_in_any_order(reference):
    grids = [reference(f"global/grids/DYE866R_{target}.pineappl.lz4") for target in "PD"]
    found = assembled({"set": RATIO, "theory": grids})
    (composite,) = found.composites
    assert [operand.parts[0].file.path for operand in composite.operands] == grids[::-1]
    assert "The orders α_s^0 α^2, α_s^1 α^2 are summed." in found.notes[0]


@pytest.mark.parametrize(
    ("variable", "change"),
    [("y", lambda y: y + 0.05), ("M2", lambda m2: m2 * 1.1), ("M2", lambda m2: np.roll(m2, 1, 0))],
)
def test_points_that_differ_by_more_than_rounding_are_refused(reference, variable, change):
    data, entry = read_nnpdf(RATIO), DataEntry(set=RATIO, theory=reference("global/grids"))
    data = replace(data, bins=data.bins | {variable: change(data.bins[variable])})
    with pytest.raises(InputError, match="are not those of"):
        theory_files.operands(data, entry, np.ones(15, bool))


def test_grids_that_lack_their_acceptance_are_refused(reference):
    with pytest.raises(InputError, match="ACC factors"):
        assembled({"set": "DYE906_Z0_120GEV_DW_PDXSECRATIO", "theory": reference("global/grids")})


def test_a_grid_may_start_after_points_that_are_cut(write, tmp_path):
    edges = [-1, 0, 0.5, 2, 6]
    rows = "".join(f"{edges[i]},{edges[i + 1]},1,1\n" for i in range(4))
    data = read_table(write(f"y_low,y_high,value,stat\n{rows}"))
    data = replace(data, recipe=Recipe(operands=(("late",),), gaps={"late": 1}))
    entry = DataEntry(set="any", theory=write_grid(tmp_path / "late.pineappl"))
    (operand,) = theory_files.operands(data, entry, np.array([False, True, False, True]))
    assert operand.parts[0].bin_limits.tolist() == [[[0, 0.5]], [[2, 6]]]
    with pytest.raises(InputError, match="has 3 bins"):
        theory_files.operands(data, entry, np.ones(4, bool))
    assert read_nnpdf("ATLAS_Z0J_8TEV_PT-M", "legacy").recipe.gaps
