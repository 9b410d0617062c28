"""Tables of measurements as people save them, and ones that are ambiguous."""

import numpy as np
import odfdo
import openpyxl
import pytest

import pdfbayes as pb
from pdfbayes.io.quoted.labels import kind_of
from pdfbayes.io.quoted.table import read_measurements
from tests.models.combination.problems import estimates, problem

CLEAN = "name,value,stat,sys,lumi\nZoë,-1.5,0.25,+0.2 -0.1,2%\nrun #2,2.5,0.5,0.3,\n"
UP = [[0.25, 0.5], [0.2, 0.3], [0.03, 0]]
DOWN = [[-0.25, -0.5], [-0.1, -0.3], [-0.03, 0]]


def is_the_clean_table(found):
    assert found.names == ["Zoë", "run #2"]
    assert found.value.tolist() == [-1.5, 2.5]
    assert [error.kind for error in found.errors] == ["stat", "systematic", "systematic"]
    np.testing.assert_allclose([error.up for error in found.errors], UP)
    np.testing.assert_allclose([error.down for error in found.errors], DOWN)
    assert found.errors[2].relative[:, 0].all()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("-", "−"),
        "The value of x, as measured\n\n,,,\n" + CLEAN.replace(",", " , ").replace("\n", "\n\n"),
        CLEAN.replace("name,value,stat", "Name,VALUE [GeV],Stat. error (GeV)"),
        CLEAN.replace("lumi", "lumi (%)").replace("2%", "2").replace("0.25", "±0.25"),
        "name,year,value,stat,sys+,sys-,lumi\nZoë,2020,-1.5,.25,.2,-.1,2%\nrun "
        "#2,2021,2.5,.5,.3,.3,-\n",
        "name,value,stat,sys,lumi,total\nZoë,-1.5,.25,+.2/-.1,2%,.29\nrun #2,2.5,.5,.3,,.58\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    is_the_clean_table(read_measurements(tmp_path / "t.csv"))


ROWS = [["Results"], [], CLEAN.split("\n")[0].split(",")]
ROWS += [["Zoë", -1.5, 0.25, "+0.2 -0.1", 0.02], ["run #2", 2.5, 0.5, 0.3]]


def test_spreadsheets_keep_their_percentages(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Some notes", 1])
    sheet = book.create_sheet("Data")
    for row in ROWS:
        sheet.append(row)
    sheet["E4"].number_format = "0.0%"
    book.save(tmp_path / "t.xlsx")
    is_the_clean_table(read_measurements(tmp_path / "t.xlsx"))
    sheet["E5"] = "=D5/2"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(pb.InputError, match=r"line 5, column 'lumi': '=D5/2' is not a number"):
        read_measurements(tmp_path / "t.xlsx")

    document, table = odfdo.Document("spreadsheet"), odfdo.Table("Data")
    table.set_values([row or [None] for row in ROWS])
    table.set_cell("E4", odfdo.Cell(0.02, cell_type="percentage"))
    document.body.clear()
    document.body.append(table)
    document.save(tmp_path / "t.ods")
    is_the_clean_table(read_measurements(tmp_path / "t.ods"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.5,0.3", "-0.5,0.3", r"t.csv, line 3, column 'stat': the error -0.5 is negative"),
        ("0.3,", "big,", r"t.csv, line 3, column 'sys': 'big' is not a number"),
        ("2.5", "", r"t.csv, line 3, column 'value': the cell is empty"),
        ("-1.5", "-1,5", r"t.csv, line 2 has"),
        ("0.5,0.3", "0,0", r"t.csv: run #2 has no error"),
        ("lumi", "total", r"line 2, column 'total'.*reads as a total"),
        ("lumi", "sqrt_s", r"'sqrt_s' does not read as an error"),
        ("lumi", "Sys", r"two columns"),
        ("lumi", "lumi+", r"other side"),
        ("value,stat", "value [GeV],stat [MeV]", r"'stat \[MeV\]' must be in percent, or"),
        ("value,stat", "value [MeV],stat [meV]", r"'stat \[meV\]' must be in percent, or"),
        ("sys,", "sys (x1000),", r"has a unit"),
        ("sys,", "sys (rel),", r"'sys \(rel\)' does not read as a standard deviation"),
        ("sys,", "weight,", r"'weight' does not read as an error"),
        ("sys,", "sys variance,", r"does not read as a standard deviation"),
        ("sys,", "95% CL,", r"does not read as a standard deviation"),
        ("stat,", "stat_up,", r"other side"),
        ("stat,", "bin:E,", r"differ in 'bin:E'"),
        ("stat,", "unit,", r"line 3 is in 0.5, but .*line 2 is in 0.25"),
        ("+0.2 -0.1", "+2 -1%", r"line 2, column 'sys'.*could be meant for both sides"),
        ("0.25", "+0.2 +0.1", r"line 2, column 'stat'.*one sign"),
        ("run #2", "Average", r"line 3.*summary of the other rows"),
    ],
)
def test_a_faulty_table(tmp_path, old, new, message):
    (tmp_path / "t.csv").write_text(CLEAN.replace(old, new), encoding="utf-8")
    with pytest.raises(pb.InputError, match=message):
        problem(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "text",
    [
        "value,stat\n200,+5% -8",
        "value,stat+,stat-\n200,5%,8",
        "value,stat_up (%),stat_down\n200,5,-8",
    ],
)
def test_a_percentage_on_one_side_applies_to_that_side(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    (error,) = read_measurements(tmp_path / "t.csv").errors
    assert (*error.up, *error.down, *error.relative.ravel()) == (10, -8, True, False)


@pytest.mark.parametrize(
    ("table", "error"),
    [
        ({"tot": 3, "lumi": 4}, 5),
        ({"total": 4, "Luminosity": 4}, 32**0.5),
        ({"stat": 3, "sys": 4, "tot": 5, "lumi": 12}, 13),
        ({"stat": 3, "sys": 4, "tot": 13, "lumi": 12}, 13),
        ({"stat": 3, "sys": 4, "Total (excl. lumi)": 5, "lumi": 12}, 13),
        ({"stat ee": 3, "stat mumu": 4, "total stat": 5, "sys": 12}, 13),
        ({"stat": 3, "sys": 4, "stat+sys": 5}, 5),
    ],
)
def test_a_total_is_counted_once(table, error):
    assert estimates({"value": 100, **table})["mu"] == pytest.approx((100, error))


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        ("stat", "stat|Data stat.|data_stat|DataStat|stat,data|Statistical uncertainty|stat (2)"),
        ("stat", r"uncorr. stat|δstat|$\delta_{\rm stat}$|e_stat|Data statistics|total stat"),
        ("total", "tot|Total error|error|stat+syst|stat ⊕ sys"),
        ("systematic", "MC stat|stat (MC)|MCStat|sys,mcstat|sys,statNP1-jes|JES stat|final state"),
        ("systematic", "sys,stat|total sys|error (2)|lumi|static field|Simulation statistics"),
    ],
)
def test_what_a_label_says(kind, labels):
    assert {label: kind_of(label) for label in labels.split("|")} == dict.fromkeys(
        labels.split("|"), kind
    )
