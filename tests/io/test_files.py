"""Tables of measurements as people save them, and files that are ambiguous or too much."""

import zipfile

import numpy as np
import odfdo
import openpyxl
import pytest

import pdfbayes as pb
from pdfbayes.io import files
from pdfbayes.io.documents import parse_yaml, read_json
from pdfbayes.io.histograms import histogram_of
from pdfbayes.io.quoted.formats import read_quoted
from pdfbayes.models.combination.problem import prepare
from pdfbayes.models.combination.settings import CombinationSettings

CLEAN = "name,value,stat,sys,lumi\nZoë,-1.5,0.25,+0.2 -0.1,2%\nrun #2,2.5,0.5,0.3,\n"
UP = [[0.25, 0.5], [0.2, 0.3], [0.03, 0]]
DOWN = [[-0.25, -0.5], [-0.1, -0.3], [-0.03, 0]]


def is_the_clean_table(found):
    assert found.names == ["Zoë", "run #2"]
    assert found.value.tolist() == [-1.5, 2.5]
    assert [error.kind for error in found.errors] == ["stat", "systematic", "systematic"]
    np.testing.assert_allclose([error.up for error in found.errors], UP)
    np.testing.assert_allclose([error.down for error in found.errors], DOWN)
    assert found.errors[2].percent[0]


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
    is_the_clean_table(read_quoted(tmp_path / "t.csv"))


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
    is_the_clean_table(read_quoted(tmp_path / "t.xlsx"))
    sheet["E5"] = "=D5/2"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(pb.InputError, match=r"line 5, column 'lumi': '=D5/2' is not a number"):
        read_quoted(tmp_path / "t.xlsx")

    document, table = odfdo.Document("spreadsheet"), odfdo.Table("Data")
    table.set_values([row or [None] for row in ROWS])
    table.set_cell("E4", odfdo.Cell(0.02, cell_type="percentage"))
    document.body.clear()
    document.body.append(table)
    document.save(tmp_path / "t.ods")
    is_the_clean_table(read_quoted(tmp_path / "t.ods"))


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
        ("run #2", "Average", r"line 3.*summary of the other rows"),
    ],
)
def test_a_faulty_table(tmp_path, old, new, message):
    (tmp_path / "t.csv").write_text(CLEAN.replace(old, new), encoding="utf-8")
    with pytest.raises(pb.InputError, match=message):
        prepare(CombinationSettings.parse({"data": tmp_path / "t.csv"}))


def test_a_correlation_file_may_be_a_triangle_in_percent_but_not_of_another_size(tmp_path):
    def correlation(text):
        (tmp_path / "c.txt").write_text(text)
        sources = {"sys": {"correlation": tmp_path / "c.txt"}}
        given = {"data": {"value": [1, 2], "stat": 1, "sys": 1}, "sources": sources}
        return prepare(CombinationSettings.parse(given)).budget.sources[1].correlation

    assert correlation("100 0\n40 100\n").tolist() == [[1, 0.4], [0.4, 1]]
    with pytest.raises(pb.InputError, match=r"c.txt has 3 by 3 numbers"):
        correlation("1 0 0\n0 1 0\n0 0 1\n")


def test_yaml_numbers_are_what_people_mean():
    found = parse_yaml("[1e-3, 1E3, −2.5, 010, 1:30, .5, -.inf, 2018-03-01, 1_000]", "x")
    assert found == [1e-3, 1e3, -2.5, 10, "1:30", 0.5, -np.inf, "2018-03-01", 1000]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "aliases expand"),
        ("&a [*a]", "aliases expand"),
        ("[" * 100_000, "nested more than|nesting depth"),
        ("[" * 60 + "]" * 60, "nested more than"),
        ("a: 1\nb: 2\na: 3", "line 3.*'a' is given twice"),
        ("!!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a:\n\tb: 1", "not tabs"),
    ],
    ids=range(7),
)
def test_yaml_that_is_refused(text, message):
    with pytest.raises(pb.InputError, match=message):
        parse_yaml(text, "x")


def test_files_beyond_the_limits(tmp_path, monkeypatch):
    for depth in (60, 100_000):
        (tmp_path / "deep.json").write_text("[" * depth + "]" * depth)
        with pytest.raises(pb.InputError, match="nested more than"):
            read_json(tmp_path / "deep.json")
    monkeypatch.setattr(files, "MAX_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "small.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 20_000)
    (tmp_path / "long.csv").write_text(CLEAN * 200, encoding="utf-8")
    for name in ("small.xlsx", "long.csv"):
        with pytest.raises(pb.InputError, match="more than the limit"):
            read_quoted(tmp_path / name)


def test_a_point_among_decimal_commas_could_mark_thousands(tmp_path):
    (tmp_path / "h.csv").write_text("low;high;counts\n0,5;1,5;1.200\n")
    with pytest.raises(pb.InputError, match="decimals or thousands"):
        histogram_of(str(tmp_path / "h.csv"), "it")
