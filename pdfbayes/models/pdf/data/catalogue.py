"""The built-in measurements, and the reader that an entry of a card calls for."""

from dataclasses import replace

import numpy as np

from pdfbayes.errors import InputError
from pdfbayes.models.pdf.data.data_set import DataSet
from pdfbayes.models.pdf.data.nnpdf import read_nnpdf
from pdfbayes.models.pdf.data.table import read_table
from pdfbayes.models.pdf.data.xfitter import read_xfitter
from pdfbayes.models.pdf.settings import DataEntry

# Our label, and nnpdf-data's name and variant. HERA's number is √s in GeV.
EXPERIMENTS: dict[str, dict[str, tuple[str, str | None]]] = {
    "hera": {
        "NC e+p 318": ("HERA_NC_318GEV_EP-SIGMARED", None),
        "NC e+p 300": ("HERA_NC_300GEV_EP-SIGMARED", None),
        "NC e+p 251": ("HERA_NC_251GEV_EP-SIGMARED", None),
        "NC e+p 225": ("HERA_NC_225GEV_EP-SIGMARED", None),
        "NC e-p 318": ("HERA_NC_318GEV_EM-SIGMARED", None),
        "CC e+p 318": ("HERA_CC_318GEV_EP-SIGMARED", None),
        "CC e-p 318": ("HERA_CC_318GEV_EM-SIGMARED", None),
    },
    "bcdms": {
        "BCDMS p": ("BCDMS_NC_NOTFIXED_P_EM-F2", "legacy"),
        "BCDMS d": ("BCDMS_NC_NOTFIXED_D_EM-F2", "legacy"),
    },
    "nmc": {
        "NMC p": ("NMC_NC_NOTFIXED_P_EM-SIGMARED", "legacy"),
        "NMC d/p": ("NMC_NC_NOTFIXED_EM-F2", "legacy"),
    },
    "slac": {
        "SLAC p": ("SLAC_NC_NOTFIXED_P_EM-F2", "legacy"),
        "SLAC d": ("SLAC_NC_NOTFIXED_D_EM-F2", "legacy"),
    },
}


def read_entry(entry: DataEntry) -> list[DataSet]:
    """Return the data sets that one item of `data` names."""
    if entry.file is not None:
        if entry.file.suffix.lower() == ".dat":
            return [read_xfitter(entry.file)]
        return [read_table(entry.file, entry.covariance, entry.covariance_mode)]
    name = str(entry.set)
    if name.lower() not in EXPERIMENTS:
        if "_" not in name:
            raise InputError(
                f"Unknown data {name!r}. Give one of {', '.join(EXPERIMENTS)}, a name from "
                "nnpdf-data such as ATLAS_Z0_13TEV_TOT, or a file."
            )
        return [read_nnpdf(name, entry.variant)]
    sets = EXPERIMENTS[name.lower()]
    by_index = any(isinstance(item, int) for item in (*(entry.keep or ()), *entry.drop))
    if by_index or entry != DataEntry(set=name, cuts=entry.cuts, keep=entry.keep, drop=entry.drop):
        raise InputError(
            f"'{name}' is several data sets, and takes no options but regions to keep or drop. "
            f"Name them one by one: {', '.join(full for full, _ in sets.values())}."
        )
    return [_relabelled(read_nnpdf(*origin), label) for label, origin in sets.items()]


def _relabelled(data_set: DataSet, label: str) -> DataSet:
    old = data_set.measurements
    sources = np.array([name.replace(data_set.name, label) for name in old.sources], dtype=str)
    new = replace(old, data_set=np.full(len(old.value), label), sources=sources)
    return replace(data_set, name=label, measurements=new)
