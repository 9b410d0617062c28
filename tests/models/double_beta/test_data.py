import json

import numpy as np
import pandas as pd
import pytest

import pdfbayes as pb
from tests.models.double_beta.searches import EVENTS, PARTITIONS, K, inputs_of


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "A,1,",
            "A,30,",
            r"events.csv, line 2, at 2038.1 keV, is in no partition.*covers its time",
        ),
        ("B,3,", "C,3,", r"events.csv, line 5.*no partition: there is none of C"),
        ("A,11,20", "A,5,20", r"events.csv, line 6.*in 2 partitions.*partitions.csv, line 3"),
        ("A,2,", "A,12,", r"line 3 is in a partition with no exposure"),
        ("2077", "high", r"events.csv, line 6, column 'energy': 'high' is not a number"),
        (",energy", ",energy [MeV]", r"another unit"),
        ("A,1,", "A,01/02/2018,", r"line 2.*not clearly a time"),
        ("0.7,0.05", "0.7,-0.05", r"partitions.csv, line 4, column 'efficiency_sigma'.*negative"),
        ("0.7,0.05", "70,0.05", r"line 4.*above 1"),
        ("width_sigma", "widht_sigma", r"Did you mean 'width_sigma'"),
        ("A,5,2077", "A,5,2077\n" * 3000, r"Raise 'background_max'"),
        ("detector,timestamp", "weight,timestamp", r"events.csv: Unknown column 'weight'"),
        ("bias_sigma", "tau", r"line 2, column 'tau'.*is for a tail"),
        ("bias_sigma", "fwhm", r"line 2, column 'width'.*contradicts that row's 'fwhm'"),
    ],
    ids=range(14),
)
def test_faulty_files(own, old, new, message):
    with pytest.raises(pb.InputError, match=message):
        inputs_of(**own(EVENTS.replace(old, new), PARTITIONS.replace(old, new)))


def test_dates_and_the_wrong_isotope(own):
    events = "date,energy\n2018-03-01 12:00,2039\n13 Mar 2018,2000\n14/03/2018,2001\n"
    partitions = (
        "start,end,exposure,efficiency,fwhm\n2018-03-01,2018-03-10,5,.5,3\n"
        "2018-03-11,2018-04-01,5,.5,3\n"
    )
    assert inputs_of(**own(events, partitions)).partition.tolist() == [0, 1, 1]
    with pytest.raises(pb.InputError, match=r"Xe136.*not in the fit window"):
        inputs_of(**own(), isotope="Xe136")


def test_tables_in_memory_percentages_and_another_level(own):
    files = own()
    frames = {kind: pd.read_csv(files[kind]) for kind in ("events", "partitions")}
    frames["partitions"]["efficiency"] = ["60%", "60 %", "70%"]
    limit = pb.half_life_limit(**files, limit_level=0.95)
    assert pb.half_life_limit(**files | frames, limit_level=0.95) == pytest.approx(limit)
    assert limit < pb.half_life_limit(**files)
    frames["events"]["energy"] /= 1000
    with pytest.raises(pb.InputError, match=r"'events', row 1 has the energy 2.0381.*in keV"):
        pb.half_life_limit(**files | frames)


def test_the_keys_of_zeronufit_are_read_or_refused(tmp_path):
    def limit(row=(), group=(), top=(), event=()):
        own = {"exposure": 1000, "eff_tot": 0.69, "width": 2.5 / 2.355, "width_sigma": 0.042}
        own |= {"fwhm": 2.5, "fwhm_sigma": 0.1, "eff_psd": 0.8, **dict(row)}
        groups = {"g": {"range": [[1930, 2190]], "bkg_name": "B", **dict(group)}}
        content = {"fit_groups": groups, "partitions": {"g": [own]}, **dict(top)}
        (tmp_path / "p.json").write_text(json.dumps(content))
        (tmp_path / "e.json").write_text(json.dumps({"events": [{"energy": 2000, **dict(event)}]}))
        return pb.half_life_limit(events=tmp_path / "e.json", partitions=tmp_path / "p.json")

    assert limit() == pytest.approx(1e27 * K * 690 / np.log(10), rel=1e-3)
    for change, message in (
        ({"row": {"fwhm": 2.6}}, "contradicts that row's 'fwhm'"),
        ({"row": {"fwhm_sigma": 0.2}}, "contradicts that row's 'fwhm_sigma'"),
        ({"row": {"frac": 0.3}}, "is for a tail"),
        ({"row": {"livetime_fraction": 0.5}}, "livetime_fraction"),
        ({"row": {"bkg_name": "other"}}, "bkg_name"),
        ({"group": {"energy_scale_group_name": "all"}}, "energy_scale_group_name"),
        ({"group": {"signal_name": "gaussian_plus_lowEtail"}}, "no column 'frac'"),
        ({"top": {"energy_unit": "MeV"}}, "energy_unit"),
        ({"event": {"weight": 0.5}}, "weight"),
    ):
        with pytest.raises(pb.InputError, match=message):
            limit(**change)
