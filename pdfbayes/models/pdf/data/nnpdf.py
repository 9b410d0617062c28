"""Any data set of the nnpdf-data package, parsed once and then read from a cache."""

import contextlib
import functools
import hashlib
import importlib.metadata
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from pdfbayes.io.archives import read_arrays, write_arrays
from pdfbayes.models.pdf.data.commondata import parse_commondata
from pdfbayes.models.pdf.data.data_set import DataSet, Recipe
from pdfbayes.physics.dis import Kinematics
from pdfbayes.physics.measurements import Measurements
from pdfbayes.runtime import cache_directory

_CACHE_FORMAT = 1  # raise it whenever a set would be parsed differently
_PARTS = {"measurements": Measurements, "kinematics": Kinematics, "denominator": Kinematics}


def read_nnpdf(name: str, variant: str | None = None) -> DataSet:
    """Return a set by its full name, such as HERA_NC_318GEV_EP-SIGMARED, in any letter case.

    Parameters
    ----------
    variant
        One of the set's alternative versions, such as "legacy". Some sets have no default.
    """
    name, variant = name.strip(), variant.strip() if variant else None
    version, folder = _package()
    key = hashlib.sha256(repr((name, variant)).lower().encode()).hexdigest()[:20]
    cached = cache_directory() / f"nnpdf-data-{version}-{_CACHE_FORMAT}" / f"{key}.npz"
    with contextlib.suppress(KeyError):
        return _unpacked(read_arrays(cached) or {})
    data = parse_commondata(folder, name, variant)
    with contextlib.suppress(OSError):
        write_arrays(cached, _packed(data))
    return data


@functools.cache
def _package() -> tuple[str, Path]:
    # Importing the package itself would take far longer than reading the cache.
    package = importlib.metadata.distribution("nnpdf-data")
    return package.version, Path(str(package.locate_file("nnpdf_data/commondata")))


def _packed(data: DataSet) -> dict[str, Any]:
    arrays = {
        f"{part}.{field}": values
        for part in _PARTS
        if getattr(data, part) is not None
        for field, values in vars(getattr(data, part)).items()
    }
    header = {
        "name": data.name,
        "parts": [part for part in _PARTS if getattr(data, part) is not None],
        "variables": list(data.bins),
        "why_no_theory": data.why_no_theory,
        "recipe": asdict(data.recipe),
        "notes": data.notes,
    }
    bins = np.array(list(data.bins.values()))
    return {"header": json.dumps(header), "bins": bins, **arrays}


def _unpacked(stored: dict[str, np.ndarray]) -> DataSet:
    header = json.loads(stored["header"].item())
    bins = dict(zip(header["variables"], stored["bins"], strict=True))
    parts = {
        part: _PARTS[part](**{f: stored[f"{part}.{f}"] for f in _PARTS[part].__annotations__})
        for part in header["parts"]
    }
    operands = tuple(map(tuple, header["recipe"].pop("operands")))
    return DataSet(
        name=header["name"],
        bins=bins,
        why_no_theory=header["why_no_theory"],
        recipe=Recipe(operands=operands, **header["recipe"]),
        notes=tuple(header["notes"]),
        **parts,
    )
