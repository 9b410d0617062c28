import tarfile
import zipfile

import pytest

import pdfbayes as pb
from pdfbayes.io import files
from pdfbayes.io.documents import read_json
from pdfbayes.io.histograms import histogram_of
from pdfbayes.io.quoted.table import read_measurements
from tests.models.combination.problems import problem


def test_files_beyond_the_limits(tmp_path, monkeypatch):
    for depth in (60, 100_000):
        (tmp_path / "deep.json").write_text("[" * depth + "]" * depth)
        with pytest.raises(pb.InputError, match="nested more than"):
            read_json(tmp_path / "deep.json")
    monkeypatch.setattr(files, "MAX_BYTES", 10_000)
    (tmp_path / "long.csv").write_text("value,stat\n" + "1,1\n" * 5000)
    with zipfile.ZipFile(tmp_path / "small.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "long.csv", "sheet.xml")
    with tarfile.open(tmp_path / "small.tgz", "w:gz") as archive:
        archive.add(tmp_path / "long.csv", "long.csv")
    for name in ("small.xlsx", "small.tgz", "long.csv"):
        with pytest.raises(pb.InputError, match="more than the limit of 10,000 bytes"):
            problem(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "line", "count", "message"),
    [
        ("t.csv", "1,1\n", 2_000_001, "2,000,000 lines"),
        ("t.csv", "1,", 600_000, "characters in a line"),
        ("t.yaml", "1,", 3_000_001, "lines of YAML"),
    ],
)
def test_what_would_take_gigabytes_is_refused_unparsed(tmp_path, name, line, count, message):
    (tmp_path / name).write_text("value,stat\n" + line * count)
    with pytest.raises(pb.InputError, match=message):
        problem(tmp_path / name)


def test_a_table_with_too_many_cells_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("value" + ",e" * 1000 + "\n" + "1\n" * 2000)
    with pytest.raises(pb.InputError, match="2,000,000 cells"):
        read_measurements(tmp_path / "t.csv")


def test_a_point_among_decimal_commas_could_mark_thousands(tmp_path):
    (tmp_path / "h.csv").write_text("low;high;counts\n0,5;1,5;1.200\n")
    with pytest.raises(pb.InputError, match="decimals or thousands"):
        histogram_of(str(tmp_path / "h.csv"), "it")
