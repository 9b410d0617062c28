import sys

import numpy as np
import pytest

import pdfbayes as pb
from pdfbayes.physics.evolution import ALPHA_S_NODES
from pdfbayes.physics.tables import coupling_weights
from pdfbayes.theory.grids import read_convolutions
from tests.evolved import TOY, changed, convolve, with_hoppet

pineappl = pytest.importorskip("pineappl")

LHC = [
    *(f"lhc/ATLAS_WZ_TOT_13TEV-ATLASWZTOT13TEV81PB_{boson}_tot" for boson in ("WP", "WM", "Z")),
    "lhc/CMSTTBARTOT13TEV-TOPDIFF13TEVTOT",
]
DIS, FK_TABLE = "dis/HERA_NC_300GEV_EP_SIGMARED", "fktable/HERA_CC_318GEV_EM_SIGMARED"
# As for top quarks: three leading orders, of which QCD's is not the first, and a logarithm.
ELECTROWEAK = [(*powers, 0, 0, 0) for powers in ((1, 1), (0, 2), (2, 0), (2, 1), (3, 0))]
ELECTROWEAK.append((3, 0, 1, 0, 0))
CHANNELS = {
    1: [[([2], 1.0), ([-1], 0.5)], [([21], 1.0)], [([22], 1.0), ([6], 1.0)]],
    2: [[([2, -1], 1.0), ([4, 2], 0.3)], [([21, 1], 1.0), ([-2, 21], 2.0)], [([22, 6], 1.0)]],
}


def read_convolution(path):
    return read_convolutions([path])[0]


def write_grid(path, hadrons=(2212, 2212), scales=([100.0, 900.0],), x=(0.003, 0.05, 0.3), **given):
    """Write three bins of random weights; `scales` has the nodes of each scale, in GeV²."""
    boc, forms = pineappl.boc, pineappl.boc.ScaleFuncForm
    kind = pineappl.convolutions.ConvType(*given.get("kind", (False, False)))
    channels = given.get("channels", CHANNELS[len(hadrons)])
    orders = given.get("orders", [(1, 2, 0, 0, 0), (2, 2, 0, 0, 0), (2, 2, 0, 1, 0)])
    nodes = [*scales, *(list(x[i:]) for i in range(len(hadrons)))]
    grid = pineappl.grid.Grid(
        pid_basis=getattr(pineappl.pids.PidBasis, given.get("basis", "Pdg")),
        channels=[boc.Channel(channel) for channel in channels],
        orders=[boc.Order(*order) for order in orders],
        bins=boc.BinsWithFillLimits.from_fill_limits([0.0, 0.5, 2.0, 6.0]),
        convolutions=[pineappl.convolutions.Conv(kind, pid) for pid in hadrons],
        interpolations=[pineappl.interpolation.Interp(1e-3, 1.0) for _ in nodes],
        kinematics=[
            *map(boc.Kinematics.Scale, range(len(scales))),
            *map(boc.Kinematics.X, range(len(hadrons))),
        ],
        scale_funcs=boc.Scales(
            given.get("renormalisation", forms.Scale(0)),
            forms.Scale(len(scales) - 1),
            forms.NoScale(0),
        ),
    )
    random = np.random.default_rng(0)
    for where in np.ndindex(len(orders), 3, len(channels)):
        weights = random.uniform(size=list(map(len, nodes)))
        grid.set_subgrid(*where, pineappl.subgrid.ImportSubgridV1(weights, nodes).into())
    for key, value in given.get("metadata", {}).items():
        grid.set_metadata(key, value)
    (grid.write_lz4 if path.suffix == ".lz4" else grid.write)(str(path))
    return path


def write_table(path, q2, **metadata):
    channels = [[([pid, 100], 1.0)] for pid in (21, 100, 203, 115)]
    given = {"orders": [(0,) * 5], "channels": channels, "basis": "Evol", "metadata": metadata}
    return write_grid(path, scales=([q2],), **given)


def test_single_draws_match_pineappl(hera, reference):
    *lhc, dis, table = (
        reference(f"pineappl/{name}.pineappl.lz4") for name in [*LHC, DIS, FK_TABLE]
    )
    alpha_s = hera.tree["partons"]["alpha_s"].values
    fit, bins = changed(hera, [alpha_s.argmin(), alpha_s.argmax()]), range(37, 112)
    fixed, stored = changed(fit, alpha_s=0.118), fit.tree["partons"]
    inputs = [*zip(stored["xf"].values, stored["alpha_s"].values, strict=True)]
    files = [*((path, []) for path in lhc), (dis, bins), (table, [])]
    *draws, at_fixed = with_hoppet(convolve, [*inputs, (inputs[0][0], 0.118)], files)
    found = pb.predict(fit, *lhc)
    assert set(found.summary()["order"]) == {"NLO QCD"}
    np.testing.assert_allclose(found.draws, [np.concatenate(draw[:4]) for draw in draws], 1e-4)
    np.testing.assert_allclose(pb.predict(fit, dis, bins=bins).draws, [d[4] for d in draws], 1e-4)
    np.testing.assert_allclose(pb.predict(fixed, table, evolve=True).draws[0], at_fixed[5], 1e-4)
    with pytest.raises(pb.InputError, match=r"Bin 0 of .* needs Q = 0\.2121 GeV.* 37-111 are in"):
        pb.predict(fit, dis)
    assert read_convolution(dis).bin_labels == ("Q2", "x")


def test_other_beams_bases_and_scales_match_pineappl(tmp_path):
    paths = [
        write_grid(tmp_path / "ppbar", (2212, -2212)),
        write_grid(tmp_path / "pbar", (-2212,)),
        write_grid(tmp_path / "two", scales=([50.0, 4000.0], [9.0, 30.0, 700.0])),
        write_table(tmp_path / "table", 1.9),
        write_grid(tmp_path / "weak", orders=ELECTROWEAK),
        write_grid(tmp_path / "gluon 0", (2212, -2212), channels=[[([0, 2], 1.0), ([1, 0], 2.0)]]),
        write_grid(tmp_path / "twice", orders=[(1, 2, 0, 0, 0)] * 2, scales=([100.0, 100.0],)),
    ]
    (expected,) = with_hoppet(convolve, [(None, 0.121)], [(path, []) for path in paths])
    for path, values in zip(paths, expected, strict=True):
        np.testing.assert_allclose(read_convolution(path).apply(TOY, 0.121)[0], values, 1e-4)


@pytest.mark.slow
def test_every_published_grid_matches_pineappl(reference):
    grids = read_convolutions(sorted(reference("global").glob("*/*.lz4")))
    grids = [grid.select(np.setdiff1d(grid.bins, [*grid.out_of_range])) for grid in grids]
    (expected,) = with_hoppet(convolve, [(None, 0.118)], [(g.file.path, g.bins) for g in grids])
    for grid, values in zip(grids, expected, strict=True):
        found = grid.apply(TOY, 0.118)[0]
        np.testing.assert_allclose(found, values, 1e-3, err_msg=str(grid.file.path))


@pytest.mark.parametrize("hadrons", [(2212,), (2212, -2212)])
def test_the_form_in_a_basis_gives_the_same_values(tmp_path, hadrons):
    whole = read_convolution(write_grid(tmp_path / "grid", hadrons))
    basis, c = np.eye(7)[:, :, None] * TOY, np.linspace(0.5, 2, 7)
    chosen = whole.select([2, 0, 2])
    form = np.tensordot(coupling_weights(ALPHA_S_NODES, 0.116), chosen.in_basis(basis), axes=1)
    assert form.shape == (3, *[7] * chosen.hadrons)
    found = form @ c if chosen.hadrons == 1 else form @ c @ c
    np.testing.assert_allclose(found, whole.apply(c[:, None] * TOY, 0.116)[0, [2, 0, 2]], 1e-4)
    assert chosen.bin_limits.tolist() == [[[2, 6]], [[0, 0.5]], [[2, 6]]]
    assert chosen.bin_labels == ("",)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kind": (True, False)}, "polarised parton"),
        ({"metadata": {"polarized": "True"}}, "polarised parton"),
        ({"kind": (False, True)}, "fragmentation function"),
        ({"hadrons": (2212, 1000822080)}, "nucleus .* 1000822080"),
        ({"x": (1e-8, 0.1, 0.2)}, "Bin 0 of .* needs x = 1e-08"),
        ({"scales": ([100.0, 4e10],)}, r"needs Q = 2e\+05 GeV"),
        (
            {
                "scales": ([9.0], [30.0]),
                "renormalisation": pineappl.boc.ScaleFuncForm.QuadraticSum(0, 1),
            },
            "mixes several scales",
        ),
    ],
)
def test_a_grid_that_cannot_be_used_says_why(tmp_path, given, message):
    with pytest.raises(pb.InputError, match=message):
        read_convolution(write_grid(tmp_path / "grid", **given)).apply(TOY, 0.118)


@pytest.mark.parametrize("name", ["grid.pineappl", "grid.pineappl.lz4"])
def test_a_damaged_file_is_an_error_and_prints_nothing(tmp_path, capfd, name):
    sound, path = write_grid(tmp_path / name).read_bytes(), tmp_path / "damaged"
    for content in [b"", b"no grid", *(sound[:end] for end in (12, 60, len(sound) // 2))]:
        path.write_bytes(content)
        with pytest.raises(pb.InputError, match="damaged is damaged"):
            read_convolution(path)
    # The format has no checksum, so a changed weight cannot be seen; a changed length can.
    refused = 0
    for position in range(5, 100, 8):
        path.write_bytes(sound[:position] + bytes([sound[position] ^ 255]) + sound[position + 1 :])
        try:
            read_convolution(path).apply(TOY, 0.118)
        except pb.InputError:
            refused += 1
    assert refused >= 3
    assert capfd.readouterr() == ("", "")


def test_a_missing_package_gives_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pineappl", None)
    with pytest.raises(pb.InputError, match=r"pip install 'pdfbayes\[grids\]'"):
        read_convolution(tmp_path / "grid")
