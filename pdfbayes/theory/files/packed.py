"""Files of smooth tables, small enough to ship: netCDF holding rounded cosine coefficients.

Along an axis of Chebyshev nodes a smooth table's coefficients fall geometrically, so after rounding
most are zero or a few bits long, and they compress several times better than the table does.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.fft import dctn, idctn

from pdfbayes.io.atomic import replacing


def write_packed(
    content: xr.Dataset, path: Path, steps: Mapping[str, float], smooth: Sequence[str]
) -> None:
    """Store `content`, with the variables in `steps` packed along their `smooth` dimensions.

    Each of their values comes back with an rms error of about a third of its variable's step.
    """
    content = content.copy()
    for name, step in steps.items():
        variable = content[name]
        axes = [axis for axis, dimension in enumerate(variable.dims) if dimension in smooth]
        coefficients = dctn(variable.values, 1, axes=axes, norm="ortho")
        content[name] = variable.copy(data=np.rint(coefficients / step).astype(np.int64))
        content[name].attrs |= {"step": step, "cosine_axes": axes}
    squeezed = {"zlib": True, "complevel": 9, "shuffle": True}
    encoding = {name: squeezed | {"chunksizes": content[name].shape} for name in steps}
    with replacing(path) as partial:
        content.to_netcdf(partial, engine="h5netcdf", encoding=encoding)


def read_packed(path: Path) -> xr.Dataset:
    """Undo `write_packed`."""
    content = xr.load_dataset(path, engine="h5netcdf")
    for name, variable in list(content.data_vars.items()):
        if "cosine_axes" in variable.attrs:
            axes = np.atleast_1d(variable.attrs["cosine_axes"]).astype(int).tolist()
            values = idctn(variable.values * variable.attrs["step"], 1, axes=axes, norm="ortho")
            content[name] = (variable.dims, values)
    return content
