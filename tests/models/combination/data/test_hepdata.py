"""HEPData's tables: what they measure, their matrices, and the forms in which they are served."""

import json
import tarfile
import zipfile

import numpy as np
import pytest
import yaml

import pdfbayes as pb
from tests.models.combination.problems import estimates, problem

ENERGY = {"name": "SQRT(S)", "units": "GeV", "value": 8000}
RHO = np.array([[1, 0.8, 0.1], [0.8, 1, -0.2], [0.1, -0.2, 1]])
CHANNELS = [{"value": name} for name in ("mumu", "ee", "emu")]
FALLING = [{"low": low, "high": low + 10} for low in (30, 20, 10)]


def axis(points, name="k", **more):
    return {"header": {"name": name, **more}, "values": points}


def table(values, errors, axes=(), header=None, qualifiers=(ENERGY,)):
    errors = [
        e if isinstance(e, dict) else {"symerror": e}
        for e in np.broadcast_to(errors, len(values)).tolist()
    ]
    rows = [{"value": v, "errors": [dict(e)]} for v, e in zip(values, errors, strict=True)]
    header = header or {"name": "SIG", "units": "pb"}
    variable = {"header": header, "qualifiers": [*qualifiers], "values": rows}
    return {"independent_variables": [*axes], "dependent_variables": [variable]}


def flattened(labels, order):
    pairs = [(i, j) for i in order for j in order]
    return {
        "independent_variables": [axis([labels[pair[side]] for pair in pairs]) for side in (0, 1)],
        "dependent_variables": [{"values": [{"value": float(RHO[pair])} for pair in pairs]}],
    }


@pytest.fixture
def write(tmp_path):
    def write(name, *documents):
        (tmp_path / name).write_text(yaml.safe_dump_all(json.loads(json.dumps(documents))))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "other",
    [
        {"header": {"name": "SIG(total)", "units": "pb"}},
        {"header": {"name": "SIG", "units": "fb"}},
        {"qualifiers": [ENERGY | {"value": 13000}]},
        {"qualifiers": [ENERGY, {"name": "RE", "value": "P P --> W+ X"}]},
        {"axes": [axis([{"low": 0, "high": 1}], units="TeV")]},
    ],
)
def test_tables_of_different_things_are_not_averaged(write, other):
    same = {"axes": [axis([{"low": 0, "high": 1}])]}
    files = [
        write("a.yaml", table([31], 3, **same)),
        write("b.yaml", table([36], 3, **same | other)),
    ]
    assert estimates(files) == {
        "mu[a: k 0 to 1]": pytest.approx((31, 3)),
        "mu[b: k 0 to 1]": pytest.approx((36, 3)),
    }
    if "fb" in str(other):
        with pytest.raises(pb.InputError, match=r"b.yaml, row 1 is in fb, but .* is in pb"):
            problem(files, by_bin=True)
    else:
        assert estimates(files, by_bin=True) == {"mu": pytest.approx((33.5, 3 / 2**0.5))}


def test_one_thing_in_two_spellings_is_averaged(write):
    spelt = [
        {"name": "SQRT(S)", "units": "GEV", "value": "8000.0"},
        {"name": "Luminosity", "value": 5},
    ]
    other = table([36], 3, header={"name": "Sig", "units": "PB"}, qualifiers=spelt)
    found = estimates([write("a.yaml", table([31], 3)), write("b.yaml", other)])
    assert found == {"mu": pytest.approx((33.5, 3 / 2**0.5))}


@pytest.mark.parametrize(
    "about",
    [{"description": "At particle level"}, {"keywords": [{"name": "cmenergies", "values": [7]}]}],
)
def test_a_record_tells_its_tables_apart(write, about):
    record = write(
        "r.yaml", {"name": "A", **table([31], 3)}, {"name": "B", **about, **table([36], 3)}
    )
    assert [*estimates(record)] == ["mu[A]", "mu[B]"]
    assert estimates(f"{record}:b") == {"mu": pytest.approx((36, 3))}


@pytest.mark.parametrize(
    ("name", "labels", "count"),
    [("Channel", "ee mumu", 1), ("Channel", "ee mumu Combined", 3), ("RE", "W+ W- Z", 3)],
)
def test_only_channels_and_their_like_measure_one_quantity(write, name, labels, count):
    axes = [axis([{"value": label} for label in labels.split()], name)]
    assert len(estimates(write("t.yaml", table([1] * len(labels.split()), 1, axes)))) == count


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        (CHANNELS, CHANNELS),
        (FALLING, FALLING),
        (FALLING, [{"value": text} for text in ("30.0-40.0", "[20, 30]", "10 - 20")]),
        (FALLING, [{"value": centre} for centre in (35, 25, 15)]),
        (FALLING, [{"value": f"Bin {n}"} for n in (1, 2, 3)]),
        ([{"value": n} for n in (3, 1, 2)], [{"value": n} for n in (3, 1, 2)]),
    ],
)
def test_a_matrix_is_matched_to_the_rows_by_label(write, rows, labels):
    values = write("y.yaml", table([10, 14, 11.5], [1, 2, 1.5], [axis(rows)]))
    found = estimates(
        values, correlation=write("rho.yaml", flattened(labels, (2, 0, 1))), average=True
    )
    assert found["mu"] == pytest.approx((9.596, 0.847), abs=5e-4)


def test_other_layouts_of_a_matrix_and_ones_that_do_not_fit(write, tmp_path):
    values = write("y.yaml", table([10, "-", 11.5], [1, 2, 1.5], [axis(CHANNELS)]))
    columns = [
        {
            "header": {"name": CHANNELS[j]["value"]},
            "values": [{"value": RHO[i, j]} for i in (1, 2, 0)],
        }
        for j in (2, 0, 1)
    ]
    wide = {
        "independent_variables": [axis(CHANNELS[1:] + CHANNELS[:1])],
        "dependent_variables": columns,
    }
    (tmp_path / "rho.csv").write_text("emu,mumu,ee\n1,0.1,-0.2\n0.1,1,0.8\n-0.2,0.8,1\n")
    numbered = flattened([{"value": n} for n in (0, 1, 2)], (0, 1, 2))
    for matrix in (
        write("wide.yaml", wide),
        write("numbered.yaml", numbered),
        tmp_path / "rho.csv",
    ):
        assert problem(values, correlation=matrix).sources[0].matrix[0, 1] == 0.1
    with pytest.raises(pb.InputError, match="the label 'mumu' must stand once"):
        problem(values, correlation=write("other.yaml", flattened(FALLING, (0, 1, 2))))
    with pytest.raises(pb.InputError, match="the label 'row 1' must stand once"):
        problem({"value": [1, 2, 3], "stat": 1}, correlation=tmp_path / "other.yaml")


@pytest.mark.parametrize(("plus", "minus"), [("5%", -8), (10, "-4%")])
def test_a_percentage_on_one_side(write, plus, minus):
    (error,) = problem(
        write("y.yaml", table([200], {"asymerror": {"plus": plus, "minus": minus}}))
    ).sources
    assert (*error.up, *error.down) == pytest.approx((10, -8))


@pytest.mark.parametrize(
    ("error", "message"),
    [
        ({"symerror": 1, "units": "%"}, r"errors.0.units', '%', is not part of HEPData's format"),
        ({"symerror": 1, "asymerror": {"plus": 1}}, "both symerror and asymerror"),
        ({"symerror": 1, "label": "stat [%]"}, "does not read as a standard deviation"),
    ],
)
def test_a_field_that_is_not_understood_is_refused(write, error, message):
    with pytest.raises(pb.InputError, match=message):
        problem(write("y.yaml", table([200], error)))


CSV = """#: table_doi: 10.17182/hepdata.0.v1/t1
#: name: Table 1
#: description: Two lines,
of which the second has no mark.

#: data_file: a.yaml
#: SQRT(S) [GeV],,,8000.0
k,k LOW,k HIGH,Expected
35,30,40,3
25,20,30,2
15,10,20,1

#: SQRT(S) [GeV],,,8000.0
k,k LOW,k HIGH,SIG [pb],stat +,stat -,"sys,jes +","sys,jes -"
35,30,40,10,6%,-6%,-0.8,0.8
25,20,30,14,2,-2,,
15,10,20,11.5,0.9,-0.9,1.2,-1.2
"""


def test_a_download_of_csv_files_with_a_matrix(tmp_path):
    rows = "".join(f"{i + 1},{j + 1},{RHO[i, j]}\n" for i, j in np.ndindex(3, 3))
    with zipfile.ZipFile(tmp_path / "r.zip", "w") as archive:
        archive.writestr("r/Table1.csv", CSV)
        archive.writestr("r/Table2.csv", "#: name: Table 2\nBin,Bin,Correlation\n" + rows)
        archive.writestr("__MACOSX/r/._Table1.csv", b"\xff")
    found = problem(tmp_path / "r.zip", correlation=f"{tmp_path / 'r.zip'}:Table 2")
    assert found.names == ["mu[k 30 to 40]", "mu[k 20 to 30]", "mu[k 10 to 20]"]
    assert (found.inputs.value.tolist(), found.inputs.unit) == ([10, 14, 11.5], "pb")
    np.testing.assert_allclose(
        found.least_squares.covariance, RHO * np.outer([1, 2, 1.5], [1, 2, 1.5])
    )


def test_a_record_is_the_same_in_every_wrapping(reference, write, tmp_path):
    folder = reference("hepdata/sample")
    with (
        zipfile.ZipFile(tmp_path / "r.zip", "w") as zipped,
        tarfile.open(tmp_path / "r.tar.gz", "w:gz") as tar,
    ):
        for file in folder.iterdir():
            zipped.write(file, file.name)
            tar.add(file, f"HEPData-yaml/{file.name}")
    head, *listed = yaml.safe_load_all((folder / "submission.yaml").read_text())
    inlined = [
        yaml.safe_load((folder / each.pop("data_file")).read_text()) | each for each in listed
    ]
    wanted = estimates(folder / "submission.yaml")
    assert len(wanted) == 23  # every row: tables 5 and 6 share a bin, but not their reaction
    assert wanted["mu[Table 2]"] == pytest.approx((6.7, np.linalg.norm([0.7, 0.35, 0.3])))
    for path in (
        folder,
        tmp_path / "r.zip",
        tmp_path / "r.tar.gz",
        write("r.yaml", head, *inlined),
    ):
        assert estimates(path) == wanted
    (tmp_path / "r.tar.gz").write_bytes((tmp_path / "r.tar.gz").read_bytes()[:900])
    with pytest.raises(pb.InputError, match="damaged"):
        problem(tmp_path / "r.tar.gz")


def test_tables_as_they_are_served(reference):
    found = estimates(next(reference("hepdata/downloads").glob("ATLAS*")))
    assert next(iter(found.values())) == pytest.approx((353.152, np.hypot(0.612877, 6.35674)))
    found = estimates(reference("hepdata/downloads/NMC_NC_NOTFIXED__Table10.csv"))
    assert len(found) == 16
    assert found["mu[MEAN(NAME=Q**2) 0.46]"] == pytest.approx((0.9101, np.hypot(0.0412, 0.006)))


def test_hepdata_tables_with_their_matrices(reference):
    folder = reference("hepdata/CMS_TTBAR_13TEV_2L_DIF")
    found = problem(folder / "d01-x01-y01.yaml", covariance=folder / "d01-x01-y01_cov.yaml")
    assert found.least_squares.covariance[0, :2] == pytest.approx([0.078659, 0.0467451])
    folder = reference("hepdata/belle_ins1512299")
    found = problem(folder / "submission.yaml", correlation=folder / "d05-x01-y01.yaml")
    assert found.least_squares.covariance[0, 1] == pytest.approx(0.9198639 * 0.1149973 * 0.1499734)
    jets = problem(reference("hepdata/ATLAS_TTBAR_8TEV_LJ_DIF/Table_1.yaml")).inputs
    assert (jets.sources[1].up[0], jets.sources[1].down[0]) == pytest.approx(
        np.array([0.38586, -0.38551]) * 0.0168532
    )
    for path in reference("hepdata").glob("*/Table*.yaml"):
        twice = problem([path, path])
        assert twice.least_squares.ndof == len(twice.inputs.value) // 2
