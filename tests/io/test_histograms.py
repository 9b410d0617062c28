import hist
import numpy as np
import pytest
import uproot

import pdfbayes as pb
from pdfbayes.io.histograms import counts_of, histogram_of

ENTRIES = np.repeat([2037.5, 2038.5, 2039.5], [2, 0, 5])
EDGES = np.arange(2037.0, 2041)
FITS = {
    "templates": lambda h: pb.fit_templates(
        channels={"SR": {"observed": h, "processes": {"s": {"template": [1, 1, 1]}}}}
    ),
    "curves": lambda h: pb.fit_histogram(lambda x, a: a, h, priors={"a": "flat"}),
    "double beta": lambda h: pb.fit_double_beta(
        spectrum={"counts": h, "exposure": 1, "efficiency": 1, "fwhm": 1}
    ),
}


def filled(storage, **weight):
    return hist.Hist(hist.axis.Variable(EDGES), storage=storage()).fill(ENTRIES, **weight)


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_observations_that_are_not_poisson_counts_are_refused_by_every_fit(fit, tmp_path):
    with uproot.recreate(tmp_path / "h.root") as file:
        file["h"] = filled(hist.storage.Weight, weight=0.5)
    (tmp_path / "h.csv").write_text("x,counts,error\n2037.5,20,14\n2038.5,0,0\n2039.5,50,22\n")
    for weighted in (
        filled(hist.storage.Weight, weight=10.0),
        filled(hist.storage.Double, weight=10.0),
        filled(hist.storage.Weight) * 2,
        f"{tmp_path}/h.root:h",
        tmp_path / "h.csv",
    ):
        with pytest.raises(pb.InputError, match="weighted or scaled"):
            fit(weighted)
    masked = np.ma.masked_equal([2, 99, 5], 99)
    for given in [masked] if fit is FITS["curves"] else [masked, (masked, EDGES)]:
        with pytest.raises(pb.InputError, match="masked"):
            fit(given)
    with pytest.raises(pb.InputError, match="bin 2 is negative"):
        fit(([2, -1, 5], EDGES))


def test_plain_counts_pass_with_or_without_their_errors(tmp_path):
    (tmp_path / "h.csv").write_text("bin,counts,error,ignore:pull\n1,2,1.4,1\n2,0,0,1\n3,5,2.2,1\n")
    for given in (
        filled(hist.storage.Weight),
        filled(hist.storage.Double),
        (np.ma.array([2, 0, 5]), EDGES),
        str(tmp_path / "h.csv"),
    ):
        assert counts_of(given, "it").values.tolist() == [2, 0, 5]


def test_the_other_columns_of_a_table_are_read_or_refused(tmp_path):
    (tmp_path / "h.csv").write_text("counts,top,top_error,w,w_sumw2\n1,2.5,0.5,3,0.75\n")
    assert histogram_of(f"{tmp_path}/h.csv:top", "it").variances == 0.25
    assert histogram_of(f"{tmp_path}/h.csv:w", "it").variances == 0.75
    (tmp_path / "h.csv").write_text("counts,weight\n1,2\n")
    with pytest.raises(pb.InputError, match="Unknown column 'weight'"):
        histogram_of(str(tmp_path / "h.csv"), "it")
