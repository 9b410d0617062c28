import importlib.metadata
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pdfbayes.errors import InputError
from pdfbayes.models.pdf.data.error_budget import Column, assemble, split_covariance
from pdfbayes.models.pdf.data.nnpdf import read_nnpdf
from pdfbayes.models.pdf.data.table import read_table
from pdfbayes.models.pdf.data.xfitter import read_xfitter
from pdfbayes.physics.measurements import Measurements
from pdfbayes.physics.operations import OPERAND_COUNTS, OPERATIONS

COMMONDATA = Path(
    importlib.metadata.distribution("nnpdf-data").locate_file("nnpdf_data/commondata")
)
HERA = {
    "NCep_920": "HERA_NC_318GEV_EP-SIGMARED",
    "NCep_820": "HERA_NC_300GEV_EP-SIGMARED",
    "NCep_575": "HERA_NC_251GEV_EP-SIGMARED",
    "NCep_460": "HERA_NC_225GEV_EP-SIGMARED",
    "NCem": "HERA_NC_318GEV_EM-SIGMARED",
    "CCep": "HERA_CC_318GEV_EP-SIGMARED",
    "CCem": "HERA_CC_318GEV_EM-SIGMARED",
}


def independent(m):
    return np.sqrt(m.counting**2 + m.additive**2 + m.multiplicative**2)


def covariance(m):
    return np.diag(independent(m) ** 2) + m.shifts @ m.shifts.T


def assert_same_covariance(found, expected, tolerance=1e-12):
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert_allclose(found / scale, expected / scale, rtol=0, atol=tolerance)


def assert_same_data(found, expected):
    for part in ("measurements", "kinematics", "denominator"):
        if getattr(expected, part) is None:
            assert getattr(found, part) is None
        else:
            np.testing.assert_equal(vars(getattr(found, part)), vars(getattr(expected, part)))
    np.testing.assert_equal(found.bins, expected.bins)
    for field in ("name", "recipe", "notes", "why_no_theory"):
        assert getattr(found, field) == getattr(expected, field)


@pytest.fixture
def write(tmp_path):
    def save(text, name="set.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


# Errors


@given(st.integers(1, 12), st.integers(0, 2**32 - 1))
def test_a_split_reproduces_the_matrix_whatever_the_scales(size, seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(size, size + 2)) * 10 ** rng.uniform(-8, 8, (size, 1))
    m, _ = assemble("set", "set", np.ones(size), split_covariance(root @ root.T))
    assert_same_covariance(covariance(m), root @ root.T)
    assert (m.additive > 0).all()
    assert len(m.sources) == size - 1
    assert not m.physical.any()


def test_a_split_leaves_an_uncorrelated_point_its_whole_error():
    matrix = np.array([[4, 0, 3], [0, 25, 0], [3, 0, 9.0]])
    m, _ = assemble("set", "set", np.ones(3), split_covariance(matrix))
    assert_allclose(m.additive, [2 * 0.5**0.5, 5, 3 * 0.5**0.5])


def test_only_local_sources_are_split_again():
    shifts = np.array([[1, 2, 0.5], [3, -1, 0.5]])
    columns = [
        Column("a", shifts[:, 0], "additive", "set"),
        Column("b", shifts[:, 1], "additive", "set"),
        Column("lumi", shifts[:, 2], "multiplicative", "shared"),
    ]
    m, notes = assemble("set", "set", np.array([10.0, 20.0]), columns)
    assert_same_covariance(covariance(m), shifts @ shifts.T)
    assert m.sources.tolist() == ["lumi", "set: covariance 1"]
    assert m.physical.tolist() == [True, False]
    assert "split again" in notes[0]


@given(st.integers(1, 8), st.integers(0, 2**32 - 1))
def test_shared_sources_alone_get_a_floor_that_keeps_chi2(size, seed):
    rng = np.random.default_rng(seed)
    shifts, residual = rng.normal(size=(size, size + 2)), rng.normal(size=size)
    columns = [Column(str(i), errors, "additive", "shared") for i, errors in enumerate(shifts.T)]
    m, _ = assemble("set", "set", np.ones(size), columns)
    exact, found = (
        residual @ np.linalg.solve(c, residual) for c in (shifts @ shifts.T, covariance(m))
    )
    assert (m.additive > 0).all()
    assert_array_equal(m.shifts, shifts)
    assert 0.999 * exact <= found <= exact


def test_no_error_scales_with_a_value_of_zero():
    columns = [
        Column("stat", np.full(3, 3.0), "counting", "point"),
        Column("uncor", np.full(3, 4.0), "multiplicative", "point"),
        Column("lumi", np.ones(3), "multiplicative", "set"),
    ]
    m, _ = assemble("set", "set", np.array([1.0, 0.0, -1.0]), columns)
    assert_allclose([m.counting, m.additive, m.multiplicative], [[3, 0, 0], [0, 5, 3], [4, 0, 4]])
    assert m.scaling[:, 0].tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("NULL", 1),
        ("RATIO", 1 / 2),
        ("ASY", -1 / 3),
        ("ADD", 3),
        ("SMN", 3 / 7),
        ("SMT", 55),
        ("COM", 55 / 155),
    ],
)
def test_operations(name, expected):
    operands = [np.full(2, index + 1.0) for index in range(OPERAND_COUNTS[name])]
    assert_allclose(OPERATIONS[name](*operands), expected)
    assert_allclose(jax.jit(OPERATIONS[name])(*operands), expected)


# nnpdf-data


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("BCDMS_NC_NOTFIXED_P_EM-F2", "legacy"),
        ("ATLAS_Z0_13TEV_TOT", None),
        ("CMS_TTBAR_13TEV_2L_DIF_PTT", None),
        ("CMS_WCHARM_7TEV_WPWM-TOT", "legacy"),
        ("DYE906_Z0_120GEV_DW_PDXSECRATIO", None),
    ],
)
def test_covariance_matches_the_package_files(name, variant):
    set_name, observable = name.rsplit("_", 1)
    folder = COMMONDATA / set_name
    entries = yaml.safe_load((folder / "metadata.yaml").read_text())["implemented_observables"]
    (entry,) = (entry for entry in entries if entry["observable_name"] == observable)
    entry |= entry["variants"][variant] if variant else {}
    expected = 0
    for file in entry["data_uncertainties"]:
        content = yaml.load((folder / file).read_text(), yaml.CSafeLoader)
        table = pd.DataFrame(content["bins"]).astype(float).to_numpy()
        for errors, definition in zip(table.T, content["definitions"].values(), strict=True):
            if definition["type"].endswith("UNCORR"):
                expected += np.diag(errors**2)
            elif definition["type"] != "SKIP":
                expected += np.outer(errors, errors)
    m = read_nnpdf(name, variant).measurements
    assert_same_covariance(covariance(m), expected)
    assert (independent(m) > 0).all()


def test_the_z_cross_section_is_the_published_one():
    data = read_nnpdf("atlas_z0_13tev_tot")
    assert data.name == "ATLAS_Z0_13TEV_TOT"
    assert_allclose(data.measurements.value, 779e3)  # fb
    assert data.recipe.operands == (("ATLAS_WZ_TOT_13TEV-ATLASWZTOT13TEV81PB_Z_tot",),)
    assert (data.kinematics, data.why_no_theory) == (None, "it is hadronic")


def test_hera_has_the_published_points_and_sources():
    sets = [read_nnpdf(name) for name in HERA.values()]
    assert [(data.kinematics.q2 >= 3.5).sum() for data in sets] == [377, 70, 254, 204, 159, 39, 42]
    m = Measurements.join([data.measurements for data in sets])
    assert len(m.sources) == 169
    assert m.physical.all()
    assert m.counting.all()
    assert not m.additive.any()


def test_fixed_target_kinematics():
    ratio = read_nnpdf("NMC_NC_NOTFIXED_EM-F2", "LEGACY_dw")
    assert set(ratio.kinematics.neutrons) == {0.5}
    assert set(ratio.denominator.neutrons) == set(ratio.kinematics.y) == {0}
    assert ratio.recipe.operation == "RATIO"
    m = ratio.measurements
    assert_array_equal(~m.physical, np.char.startswith(m.sources, "DEUTERON"))
    reduced = read_nnpdf("NMC_NC_NOTFIXED_P_EM-SIGMARED", "legacy")
    first = {field: values[0] for field, values in vars(reduced.kinematics).items()}
    assert list(first.values()) == [0.008, 0.8, 0.635, -1, "EM", "sigma_r", 0]
    assert reduced.denominator is None
    deuteron = read_nnpdf("SLAC_NC_NOTFIXED_D_EM-F2", "legacy").kinematics
    assert (set(deuteron.neutrons), set(deuteron.observable)) == ({0.5}, {"F2"})


@pytest.mark.parametrize(
    ("name", "variant", "why"),
    [
        ("HERA_NC_318GEV_EAVG_BOTTOM-SIGMARED", None, "bottom"),
        ("EMC_NC_250GEV_EM-F2C", "rzero", "charm"),
        ("NUTEV_CC_NOTFIXED_FE_NU-SIGMARED", "legacy", "neutrino"),
        ("E143_NC_NOTFIXED_EP_G1", None, "polarised"),
    ],
)
def test_other_dis_gets_no_theory(name, variant, why):
    data = read_nnpdf(name, variant)
    assert data.kinematics is None
    assert why in data.why_no_theory


def test_recipes_keep_their_normalisations():
    recipe = read_nnpdf("ATLAS_SINGLETOP_7TEV_T-Y-NORM").recipe
    assert [len(operand) for operand in recipe.operands] == [3, 1]
    assert [recipe.normalization[table] for table in recipe.operands[0]] == [2, 2, 2]


@pytest.mark.parametrize(
    ("name", "variant", "message"),
    [
        ("ATLAS_Z0_13TEV_TOTAL", None, "Did you mean 'ATLAS_Z0_13TEV_TOT'"),
        ("BCDMS_NC_NOTFIXED_P_EM-F2", None, "needs a variant.*legacy, legacy_dw"),
        ("BCDMS_NC_NOTFIXED_P_EM-F2", "legcy", "Did you mean 'legacy'"),
        ("E143_NC_NOTFIXED_EP_G1", "legacy", "has no variants"),
        ("NNPDF_POS_2P24GEV_F2U", None, "not a measurement"),
        ("ATHENA_NC_140GEV_EP_ALL", None, "value is missing"),
    ],
)
def test_bad_names_are_explained(name, variant, message):
    with pytest.raises(InputError, match=message):
        read_nnpdf(name, variant)


def test_the_cache_gives_the_same_set_and_is_rebuilt_when_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("PDFBAYES_CACHE", str(tmp_path))
    arguments = ("NMC_NC_NOTFIXED_EM-F2", "legacy")
    parsed = read_nnpdf(*arguments)
    (cached,) = tmp_path.rglob("*.npz")
    whole = cached.read_bytes()
    for damaged in (b"", whole[:999], whole[:9000] + b"12345678" + whole[9008:]):
        cached.write_bytes(damaged)
        assert_same_data(read_nnpdf(*arguments), parsed)
        assert cached.read_bytes() != damaged
    monkeypatch.setattr(yaml, "load", None)
    assert_same_data(read_nnpdf(*arguments), parsed)
    script = f"from pdfbayes.io.pdf.nnpdf import *; import sys; read_nnpdf{arguments}; "
    script += "assert 'nnpdf_data' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


# xFitter


@pytest.mark.parametrize(("file", "name"), HERA.items())
def test_hera_is_the_same_in_both_formats(reference, file, name):
    ours, theirs = (
        read_xfitter(reference(f"xfitter/hera/HERA1+2_{file}-thexp.dat")),
        read_nnpdf(name),
    )
    common = slice(file == "NCep_460", None)  # nnpdf-data lacks its first point, at 1.5 GeV²
    at, a, b = ours.kinematics.select(common), ours.measurements.select(common), theirs.measurements
    np.testing.assert_equal(vars(at), vars(theirs.kinematics))
    if file.startswith("CC"):
        # nnpdf-data's values correspond to M_W = 80.41 GeV, and each file has five digits.
        propagators = ((1 + at.q2 / 80.41**2) / (1 + at.q2 / 80.385**2)) ** 2
        assert_allclose(a.value * propagators, b.value, rtol=1e-4)
    else:
        assert_array_equal(a.value, b.value)
    assert_array_equal(a.sources, b.sources)
    for field in ("counting", "multiplicative", "shifts"):
        fractions = [getattr(m, field).T / m.value for m in (a, b)]
        assert_allclose(*fractions, rtol=0, atol=1e-14)


DAT = """! A comment
&Data
  Name = "Mine"   ! with / and &End in a comment
  Reaction = "NC e+-p"
  TermName = 'R'
  TermSource = 'use:hf_scheme_DISNC'
  TermInfo = 'type=sigred:flav=incl:echarge=-1:epolarity=0'
  TheorExpr = 'R'
  NData = 3
  NColumn = 15
  ColumnType = "Flag", 3*"Bin", "Sigma", "Dummy", 9*"Error"
  ColumnName = "flag", "Q2", "x", "y", "Sigma", "junk",
     "stat", "stat const", "uncor", "uncor:A", "total", "ignore", "lumi:A", "jes+", "jes-"
  Percent = true, false, 7*true
  SystScales(7) = 2
&End
* a comment
1 10 0.001 0.1 2 9  1 0.03 2 2 50 50 1 3 -1
0 20 0.002 0.1 3 9  1 0.03 2 2 50 50 1 3 -1

1 30 0.003 0.1 4 9  1 0.06 2 2 50 50 1 -2 4.0D0
"""


def test_xfitter_columns(write):
    data = read_xfitter(write(DAT, "set.dat"))
    m = data.measurements
    assert (data.name, m.sources.tolist()) == ("Mine", ["lumi", "jes"])
    assert_allclose(m.value, [2, 4])
    assert_allclose(
        [m.counting, m.additive, m.multiplicative], [[0.02, 0.04], [0.05, 0.1], [0.04, 0.08]]
    )
    assert_allclose(m.shifts, [[0.04, 0.04], [0.08, -0.12]])
    assert m.scaling.tolist() == [[False, True]] * 2
    assert data.kinematics.lepton_charge.tolist() == [-1, -1]
    assert_array_equal(data.bins["Q2"], [[10, 10], [30, 30]])
    saved = "\ufeff" + DAT.replace("\n", "\r\n").replace("&End\r", "/\r").replace("NData", "NDATA")
    assert_same_data(read_xfitter(write(saved, "set.dat")), data)
    forced = read_xfitter(write(DAT.replace("NData", "ForceAdditive = T\nNData"))).measurements
    assert_allclose(forced.additive, independent(m))
    assert not forced.scaling.any()


def test_xfitter_neutral_current_is_reduced(write):
    m = read_xfitter(write(DAT.replace("sigred", "signonred"))).measurements
    # d²σ/dx dQ² = 2π α² Y₊ σ_r / (x Q⁴), with (ħc)² = 0.3894 mb GeV².
    assert_allclose(m.value[0] * 2 * np.pi / 137.036**2 * 1.81 / 0.1 * 0.38938e9, 2, rtol=1e-5)
    assert_allclose(m.counting / m.value, 0.01)


def test_xfitter_older_header_and_bin_edges(write):
    start, end = DAT.index("  TermName"), DAT.index("  NData")
    older = "CInfo = 'sqrt(S)', 'e charge', 'reduced', 'e polarity'\nDataInfo = 200., 1., 1., 0.\n"
    text = (DAT[:start] + older + DAT[end:]).replace('"y"', '"w"')
    at = read_xfitter(write(text)).kinematics
    assert_allclose(at.y, 0.25)
    assert at.lepton_charge.tolist() == [1, 1]
    bins = read_xfitter(write(DAT.replace('"x", "y"', '"eta1", "eta2"'))).bins
    assert_array_equal(bins["eta"], [[0.001, 0.1], [0.003, 0.1]])


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("flav=incl", "flav=c", "tagged"),
        ("epolarity=0", "epolarity=0.3", "polarised"),
        ("epolarity=0", "evolution=lead", "evolution"),
        ("echarge=-1", "echarge=0", "charge"),
        ("TheorExpr = 'R'", "TheorExpr = '2*R'", "TheorExpr"),
        ("NC e+-p", "NC e+-p charm", "Reaction"),
        ("use:hf_scheme_DISNC", "APPLgrid", "TermSource"),
        ('"x"', '"xmin"', "points in x"),
    ],
)
def test_xfitter_never_guesses_the_theory(write, old, new, why):
    data = read_xfitter(write(DAT.replace(old, new)))
    assert data.kinematics is None
    assert why in data.why_no_theory


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("&Data", "", "no &Data"),
        ('"Mine"', '"Mine', "line 3 has a quotation mark"),
        ("NData = 3", "NData = 2", "NData is 2, but there are 3 rows"),
        ("NColumn = 15", "NColumn = 16", "ColumnType has 15"),
        ('"Dummy"', '"Dumy"', "Did you mean 'Dummy'"),
        ("7*true", "6*true", "'jes-', needs true or false"),
        ('"jes-"', '"other"', "the pair"),
        ('"jes-"', '"lumi"', "two columns"),
        ("lumi:A", "lumi:X", "':X'"),
        ("0.001", "0,001", "line 18 has 16 entries"),
        ("0.001", "nan", "line 18, column 'x'"),
        ("0.001", "1.5", "x is 1.5"),
    ],
)
def test_bad_xfitter_files_are_explained(write, old, new, message):
    with pytest.raises(InputError, match=message):
        read_xfitter(write(DAT.replace(old, new)))


# Tables

TABLE = """pt_low,pt_high,value,stat,uncor%,sys:jes:add,shared:LUMI%
20,45.5,200.5,3,2,1.5,2
45.5,100,50,1.25,4,-0.5,2
"""
DIS = """x,q2,y,observable,exchange,charge,target,value,stat
0.01,100,0.1,sigma_r,CC,+1,proton,0.5,0.01
0.3,20,0.4,f2,em,-1,Deuteron,0.2,0.01
"""
POINTS = "label,value\na,10\nb,20\nc,30\n"
MATRIX = np.array([[4, 1.5, -0.25], [1.5, 9, 2], [-0.25, 2, 2.5]])


def test_table_columns(write):
    data = read_table(write(TABLE))
    m = data.measurements
    assert m.sources.tolist() == ["set: jes", "LUMI"]
    assert_allclose([m.additive, m.multiplicative], [[3, 1.25], [4.01, 2]])
    assert_allclose(m.shifts, [[1.5, 4.01], [-0.5, 1]])
    assert m.scaling.tolist() == [[False, True]] * 2
    assert_array_equal(data.bins["pt"], [[20, 45.5], [45.5, 100]])
    assert data.kinematics is None


@pytest.mark.parametrize(
    "text",
    [
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", "\t").replace(".", ","),
        TABLE.replace(",", " \t ").replace("%", " [%]"),
        "# " + TABLE.replace(",", " "),
        "\ufeffThe value of σ in 2018\r\n\r\n" + TABLE.replace("\n", "\r\n,,,\r\n"),
        "# value, then errors\n" + TABLE.replace("2\n", "2  # checked\n"),
        TABLE.replace("value,stat", "Value [pb], STAT (pb)").replace("pt_low", "pT min"),
        TABLE.replace("LUMI%", "LUMI").replace("2\n", "2 %\n").replace("-", "−"),
        "".join(f"{n},{line},\n" for n, line in zip(["", 0, 1], TABLE.split(), strict=True)),
    ],
)
def test_a_table_as_people_save_it(write, text):
    clean = read_table(write(TABLE))
    assert_same_data(read_table(write(text)), clean)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("stat", "satt"), "column 'satt'"),
        (TABLE.replace("sys:jes:add", "jes"), "column 'jes'"),
        (TABLE.replace("sys:jes:add", "sys"), "if it is correlated"),
        (TABLE.replace("pt_", "err_"), "symmetrised"),
        (TABLE.replace("pt_high", "y"), "other edge"),
        (TABLE.replace("20,", "99,"), "above pt_high"),
        (TABLE.replace("uncor%", "Stat"), "two columns"),
        (TABLE.replace("stat", "stat [fb]"), "in the units"),
        (TABLE.replace("value", "sigma"), "named 'value'"),
        (TABLE.replace("1.25", ""), "line 3, column 'stat': the cell is empty"),
        (TABLE.replace("1.25", "-1"), "negative"),
        (TABLE.replace("1.25", "1%"), "line 2, column 'stat'.*no '%'"),
        (TABLE.replace("1.25", "1,25"), "line 3 has 8 cells"),
        (TABLE.replace("20,", "#DIV/0!,"), "line 2.*not a number"),
        ("value;stat\n1,250;30\n", "decimals or thousands"),
        ("value,stat\n1,0.1\n2,0\n", "point 2 has no error"),
        ("value,sys:a\n1,0.1\n2,0.1\n", "singular"),
        ("value,stat\n", "no rows"),
        (POINTS, "no errors"),
        ("label,value,stat\na,1,1\nb,2,1\nTotal,3,2\n", "line 4.*sum of the others"),
        (DIS.replace("target", "comment"), "lacks target"),
        (DIS.replace("proton", "iron"), "line 2, column 'target'"),
        (DIS.replace("q2", "q2 [MeV2]"), "GeV²"),
        (DIS.replace(",0.1,", ",1.1,"), "y is 1.1"),
        (DIS.replace("em", "cc"), "must be sigma_r"),
    ],
)
def test_bad_tables_are_explained(write, text, message):
    with pytest.raises(InputError, match=message):
        read_table(write(text))


def test_unreadable_tables_are_explained(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        read_table(tmp_path / "none.csv")
    (tmp_path / "wide.csv").write_text(TABLE, encoding="utf-16")
    with pytest.raises(InputError, match="not UTF-8"):
        read_table(tmp_path / "wide.csv")


def test_table_kinematics(write):
    data = read_table(write(DIS))
    assert [values.tolist() for values in vars(data.kinematics).values()] == [
        *([0.01, 0.3], [100, 20], [0.1, 0], [1, -1]),
        *(["CC", "EM"], ["sigma_r", "F2"], [0, 0.5]),
    ]
    assert data.denominator is None
    ratio = read_table(write("x Q² observable exchange target value stat\n.1 9 F2 EM d/p .9 .01"))
    assert (ratio.kinematics.neutrons, ratio.denominator.neutrons) == (0.5, 0)


LABELLED = pd.DataFrame(MATRIX, list("abc"), list("abc"))


@pytest.mark.parametrize(
    ("points", "text"),
    [
        (POINTS, LABELLED.to_csv(header=False, index=False)),
        (POINTS, "Covariance for 2018\n" + LABELLED.to_string(header=False, index=False)),
        (POINTS, LABELLED.to_csv(sep=";", decimal=",", header=False, index=False)),
        (POINTS, LABELLED.to_csv(sep=" ", decimal=",", header=False, index=False)),
        (POINTS, LABELLED.loc[list("cab"), list("bca")].to_csv()),
        (POINTS, LABELLED.loc[list("cab"), list("cab")].to_csv(index=False)),
        (POINTS, LABELLED.loc[list("cab"), list("cab")].to_string()),
        ("value\n10\n20\n30", LABELLED.loc[:, list("cab")].to_csv(index_label="bin")),
        ("value\n10\n20\n30", pd.DataFrame(MATRIX).to_csv()),
        ("value\n10\n20\n30", pd.DataFrame(MATRIX).to_csv(index=False)),
        ("value\n10\n20\n30", pd.DataFrame(MATRIX).to_string()),
    ],
)
def test_a_matrix_as_people_save_it(write, points, text):
    m = read_table(write(points), write(text, "matrix.txt")).measurements
    assert_same_covariance(covariance(m), MATRIX)
    assert m.additive.all()
    assert not m.physical.any()
    assert not m.scaling.any()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("4 1\n1 9", "2 by 2 numbers.*must be 3 by 3"),
        ("4\n1 9\n0 0 2", "whole square matrix"),
        ("4 1 0\n0 9 0\n0 0 2", "not symmetric: row 1, column 2"),
        ("4 7 0\n7 9 0\n0 0 2", "not positive definite"),
        ("4 6 0\n6 9 0\n0 0 2", "not positive definite"),
        ("1 .5 0\n.5 1 0\n0 0 1", "correlation matrix"),
        ("100 50 0\n50 100 0\n0 0 100", "correlation matrix"),
        ("4 0 0\n0 0 0\n0 0 2", "point 2 has the variance 0"),
        ("4 0 0\n0 9 nan\n0 0 2", "line 2, column 3"),
        (LABELLED.to_csv().replace("c", "d"), "label 'c'"),
        ("", "empty"),
    ],
)
def test_bad_matrices_are_explained(write, text, message):
    with pytest.raises(InputError, match=message):
        read_table(write(POINTS), write(text, "matrix.txt"))


def test_a_matrix_beside_error_columns_is_never_counted_twice_unasked(write):
    table, matrix = write("value,stat\n10,1\n20,2\n30,1\n"), write(LABELLED.to_csv(), "matrix.csv")
    with pytest.raises(InputError, match="Set covariance_mode"):
        read_table(table, matrix)
    for mode, expected in (("replace", MATRIX), ("add", MATRIX + np.diag([1, 4, 1]))):
        assert_same_covariance(covariance(read_table(table, matrix, mode).measurements), expected)
    with pytest.raises(InputError, match="count them twice"):
        read_table(write("value,stat\n10,2\n20,3\n30,1.58\n"), matrix, "add")
