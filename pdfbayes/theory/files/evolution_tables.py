"""The files of evolution kernels: one for each number of flavours, so that each loads fast."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from pdfbayes.physics.evolution import X_NODES
from pdfbayes.theory.files.packed import read_packed, write_packed

SHIPPED = Path(__file__).parent
# Kernels are rounded in units of this, so that the falling sea keeps its relative accuracy.
_ENVELOPE = (X_NODES**-0.3 * (1 - X_NODES.clip(max=0.75)) ** 10)[:, None]
_STEP = 1e-7


class Kernels(NamedTuple):
    """Evolution from the input scale to the Q nodes of one region.

    Attributes
    ----------
    values
        Shape (Q node, α_s node, kernel, evolved x node, input x node).
    coupling
        α_s(Q), of shape (Q node, α_s node).
    """

    values: np.ndarray
    coupling: np.ndarray


def write_kernels(kernels: Kernels, flavours: int, folder: Path) -> None:
    """Store the kernels of one region in `folder`."""
    axes = ("q", "alpha_s", "kernel", "x", "input_x")
    content = xr.Dataset(
        {"kernels": (axes, kernels.values / _ENVELOPE), "coupling": (axes[:2], kernels.coupling)}
    )
    write_packed(content, _path(flavours, folder), {"kernels": _STEP}, axes[:2])


@functools.cache
def read_kernels(flavours: int, folder: Path = SHIPPED) -> Kernels:
    """Read the kernels of one region; by default the shipped ones."""
    content = read_packed(_path(flavours, folder))
    return Kernels(content["kernels"].values * _ENVELOPE, content["coupling"].values)


def _path(flavours: int, folder: Path) -> Path:
    return folder / f"evolution_nf{flavours}.nc"
