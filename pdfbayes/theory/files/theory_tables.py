"""Files of DIS theory: the packed one that is shipped, and plain archives in the user's cache."""

import functools
from dataclasses import fields
from pathlib import Path

import numpy as np
import xarray as xr

from pdfbayes.physics.dis import Kinematics
from pdfbayes.physics.tables import DisTheory, Table
from pdfbayes.physics.xgrid import GRID
from pdfbayes.theory.files.packed import read_packed, write_packed

SHIPPED = Path(__file__).parent / "dis_nnlo_fonll.nc"

# Rows are stored as the coefficients of g, u + ū, d + d̄, s + s̄, u - ū, d - d̄ and s - s̄, less that
# of the d in the case of the s. Most then vanish for a proton or a photon, and take no room.
_COMBINATIONS = np.array(
    [
        [1, 0, 0, 0, 0, 0, 0],
        [0, 1, 1, 0, 0, 0, 0],
        [0, 0, 0, 1, 1, 0, 0],
        [0, 0, 0, -1, -1, 1, 1],
        [0, 1, -1, 0, 0, 0, 0],
        [0, 0, 0, 1, -1, 0, 0],
        [0, 0, 0, -1, 1, 1, -1],
    ]
)
# The size that xf may have at each node, so that rounding costs the same at all of them.
_ENVELOPE = GRID.nodes**-0.3 * (1 - GRID.nodes) ** 3
_STEP = 1e-6  # as a fraction of each point's size


def write_shipped(at: Kinematics, theory: DisTheory, sizes: np.ndarray, path: Path) -> None:
    """Store the theory of the points `at`, rounded in proportion to their predictions' `sizes`."""
    rows = _COMBINATIONS @ theory.table.values * _ENVELOPE / sizes[:, None, None]
    content = xr.Dataset(
        {
            "rows": (("alpha_s", "combination", "node", "point"), np.moveaxis(rows, 1, -1)),
            "size": ("point", sizes),
            "scale_shifts": (("point", "scale"), theory.scale_shifts),
            "longitudinal": ("point", theory.longitudinal),
            "f2_share": ("point", theory.f2_share),
            **{name: ("point", values) for name, values in vars(at).items()},
        },
        {"alpha_s": theory.table.alpha_s},
    )
    write_packed(content, path, {"rows": _STEP}, smooth=["alpha_s"])


@functools.cache
def read_shipped(path: Path = SHIPPED) -> tuple[Kinematics, DisTheory]:
    """Undo `write_shipped`."""
    stored = {name: variable.values for name, variable in read_packed(path).variables.items()}
    rows = np.einsum("fc,acnp->apfn", np.linalg.inv(_COMBINATIONS), stored["rows"], optimize=True)
    table = Table(rows * (stored["size"][:, None, None] / _ENVELOPE), stored["alpha_s"])
    at = Kinematics(**{field.name: stored[field.name] for field in fields(Kinematics)})
    return at, DisTheory(table, stored["scale_shifts"], stored["longitudinal"], stored["f2_share"])
