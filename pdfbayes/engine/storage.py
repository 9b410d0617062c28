"""Writing a fit's tree to a netCDF file, and reading it back."""

import os
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import xarray as xr

from pdfbayes.engine.tree import FORMAT_VERSION
from pdfbayes.errors import InputError
from pdfbayes.io.atomic import replacing


def write_tree(tree: xr.DataTree, path: str | os.PathLike[str], overwrite: bool) -> None:
    """Write the file whole or not at all."""
    path = Path(path).expanduser()
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists; pass overwrite=True to replace it.")
    with replacing(path) as partial:
        tree.to_netcdf(partial, engine="h5netcdf")


def open_tree(path: Path) -> xr.DataTree:
    """Read any netCDF file into memory."""
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as stored:
            return stored.load()
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is no netCDF file: {error}") from None


def read_tree(path: str | os.PathLike[str]) -> xr.DataTree:
    """Read a file, or the posterior in a run's folder, if its format is known."""
    path = Path(path).expanduser()
    if (path / "study.json").exists():
        raise InputError(f"{path} holds a batch of fits, which opens with pb.load_toys.")
    path = path / "posterior.nc" if path.is_dir() else path
    tree = open_tree(path)
    if "study" in tree.attrs:
        raise InputError(f"{path} holds a batch of fits, which opens with pb.load_toys.")
    check_version(path, tree.attrs, FORMAT_VERSION)
    return tree


def check_version(path: Path, attributes: Mapping[Any, Any], newest: int) -> None:
    """Refuse what another program or a later release has stored."""
    version = attributes.get("format_version")
    if not isinstance(version, Integral):
        raise InputError(f"{path} was not written by pdfbayes: it has no format_version.")
    if int(version) > newest:
        raise InputError(
            f"{path} has format version {version}, and this pdfbayes reads up to {newest}. "
            "Upgrade pdfbayes to open it."
        )
