import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pdfbayes.errors import InputError
from pdfbayes.models.pdf.data.nnpdf import read_nnpdf
from pdfbayes.models.pdf.data.xfitter import read_xfitter
from tests.models.pdf.data.comparisons import HERA, assert_same_data, independent


@pytest.mark.parametrize(("file", "name"), HERA.items())
def test_hera_is_the_same_in_both_formats(reference, file, name):
    ours, theirs = (
        read_xfitter(reference(f"xfitter/hera/HERA1+2_{file}-thexp.dat")),
        read_nnpdf(name),
    )
    common = slice(file == "NCep_460", None)  # nnpdf-data lacks its first point, at 1.5 GeV²
    at, a, b = ours.targets[0].select(common), ours.measurements.select(common), theirs.measurements
    np.testing.assert_equal(vars(at), vars(theirs.targets[0]))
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
    assert data.targets[0].lepton_charge.tolist() == [-1, -1]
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
    at = read_xfitter(write(text)).targets[0]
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
        ("use:hf_scheme_DISNC", "DiffDISNC", "TermSource"),
        ("NData", "TermType = 'kfactor' NData", "TermType"),
        ("NData", "CInfo = 'Normalised' DataInfo = 1 NData", "'normalised'"),
        ("NData", "CInfo = 'theoryunit' DataInfo = 1000 NData", "rescaled"),
        ("NData", "CInfo = 'e polarity' DataInfo = 0.3 NData", "both as 0.3 and as 0"),
        ("NData", "CInfo = 'reduced' DataInfo = 0 NData", "has reduced = 0"),
        ("NData", "CInfo = 'ratio' DataInfo = 1 NData", "two targets"),
        ("NData", "CInfo = 'A2', 'Z2' DataInfo = 2, 1 NData", "second target"),
        ("NData", "CInfo = 'A1' NData", "not a number"),
    ],
)
def test_xfitter_never_guesses_the_theory(write, old, new, why):
    data = read_xfitter(write(DAT.replace(old, new)))
    assert not data.targets
    assert why in data.why_no_theory


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("&Data", "", "no &Data"),
        ('"Mine"', '"Mine', "line 3 has a quotation mark"),
        ("NData = 3", "NData = 4", "NData is 4, but there are 3 rows"),
        ("NData = 3", "NData = 3, SystScale = 2", "Did you mean 'SystScales'"),
        ("NData = 3", "NData = 3, ForceAdditive = 1", "ForceAdditive is 1"),
        ("* a comment", "&Cuts\n/", "only &PlotDesc may join &Data, not &Cuts"),
        ('"Dummy"', '"Flag"', "at most one 'Flag'"),
        ("NData", "CInfo = 'A1', 'Z1' DataInfo = 56, 26 NData", "nuclear target iron"),
        ("epolarity=0", "A1=9:Z1=4", r"nuclear target \(A = 9, Z = 4\)"),
        ("NColumn = 15", "NColumn = 16", "ColumnType has 15"),
        ('"Dummy"', '"Dumy"', "Did you mean 'Dummy'"),
        ("7*true", "6*true, 1", "'jes-', needs true or false"),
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


def test_deuterons_and_their_ratio_to_protons(write):
    def neutrons(keys, values):
        text = DAT.replace("NData", f"CInfo = {keys} DataInfo = {values} NData")
        return [at.neutrons.tolist() for at in read_xfitter(write(text)).targets]

    assert neutrons("'A1', 'Z1'", "2, 1") == [[0.5, 0.5]]
    assert neutrons("'A1', 'Z1', 'A2', 'Z2', 'ratio'", "2, 1, 1, 1, 1") == [[0.5, 0.5], [0, 0]]


def test_lead_over_carbon_is_no_proton(reference):
    with pytest.raises(InputError, match=r"nuclear target lead \(A = 208, Z = 82\) over carbon"):
        read_xfitter(reference("xfitter/others/NMC-96_Pb-C-DIS_1996.dat"))


def test_what_follows_the_last_row_and_column_is_not_read(write):
    longer = read_xfitter(write(DAT.replace("4.0D0", "4.0D0 7") + "1 2 3\nsee data/\n"))
    assert_same_data(longer.measurements, read_xfitter(write(DAT)).measurements)
    assert "the 2 later row(s) are not read" in longer.notes[0]
    assert "NColumn is 15" in longer.notes[1]


def test_an_error_that_percent_does_not_cover_is_absolute(write):
    text = DAT.replace("7*true", "4*true").replace(" 1 3 -1", " 0.1 0.3 -0.1")
    data = read_xfitter(write(text.replace(" 1 -2 4.0D0", " 0.2 -0.2 0.4")))
    assert_allclose(data.measurements.shifts, [[0.2, 0.2], [0.4, -0.3]])
    assert sum("taken as absolute" in note for note in data.notes) == 3


@pytest.mark.parametrize(
    ("file", "points", "last"), [("100gev", 97, 5.9701), ("280gev", 75, 7.82272)]
)
def test_bcdms_has_a_short_percent_list_and_a_spare_row(reference, file, points, last):
    data = read_xfitter(reference(f"xfitter/others/BCDMS_F2p.{file}.dat"))
    m, (at,) = data.measurements, data.targets
    assert (len(m.value), m.sources[-1], set(at.observable)) == (points, "bcdms_sh", {"sigma_r"})
    # The file's comments say that all errors are in percent.
    assert 100 * m.shifts[-1, -1] / m.value[-1] == pytest.approx(last)


def test_diffractive_data_are_read_but_get_no_theory(reference):
    data = read_xfitter(reference("xfitter/others/ZEUS_LPS_98-00.dat"))
    assert (len(data.measurements.value), len(data.measurements.sources)) == (58, 4)
    assert "'DDIS'" in data.why_no_theory
