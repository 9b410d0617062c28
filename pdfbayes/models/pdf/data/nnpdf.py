"""Any data set of the nnpdf-data package, parsed once and then read from a cache."""

import functools
import hashlib
import importlib.metadata
from pathlib import Path

from pdfbayes.models.pdf.data.commondata import parse_commondata
from pdfbayes.models.pdf.data.data_set import DataSet
from pdfbayes.theory.files.cache import cached

_CACHE_FORMAT = 2  # raise it whenever a set would be parsed differently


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
    file = f"nnpdf-data-{version}-{_CACHE_FORMAT}/{key}.npz"
    return cached(file, DataSet, lambda: parse_commondata(folder, name, variant))


@functools.cache
def _package() -> tuple[str, Path]:
    # Importing the package itself would take far longer than reading the cache.
    package = importlib.metadata.distribution("nnpdf-data")
    return package.version, Path(str(package.locate_file("nnpdf_data/commondata")))
