"""Building the evolution kernels with hoppet."""

from functools import partial
from pathlib import Path

import numpy as np

from pdfbayes.physics.dis import M_Z
from pdfbayes.physics.evolution import (
    ALPHA_S_NODES,
    FROM_BASIS,
    KERNELS,
    PARTONS,
    Q_MAX,
    REGIONS,
    SECTORS,
    TO_BASIS,
    X_NODES,
)
from pdfbayes.physics.tables import INPUT_PARTONS, Scheme
from pdfbayes.physics.xgrid import GRID
from pdfbayes.theory import massless
from pdfbayes.theory.files.evolution_tables import Kernels, write_kernels
from pdfbayes.theory.workers import run_in_workers

_INSIDE = 1e-9  # how far the end nodes are moved, to be on their own side of a threshold


def build_evolution(folder: Path) -> None:
    """Write the files evolution_nf3.nc, evolution_nf4.nc and evolution_nf5.nc to `folder`."""
    scales = [r.nodes.clip(r.low * (1 + _INSIDE), r.high * (1 - _INSIDE)) for r in REGIONS.values()]
    tasks = {a: partial(kernels_at, a, np.concatenate(scales)) for a in ALPHA_S_NODES}
    built = run_in_workers(tasks, "the evolution tables")
    parts = zip(*(built[a] for a in ALPHA_S_NODES), strict=True)
    values, coupling = (np.stack(part, axis=1) for part in parts)
    ends = np.cumsum([region.size for region in REGIONS.values()])
    for (flavours, region), end in zip(REGIONS.items(), ends, strict=True):
        rows = slice(end - region.size, end)
        write_kernels(Kernels(values[rows], coupling[rows]), flavours, folder)


def kernels_at(alpha_s: float, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the kernels (scale, kernel, x, input x) and α_s(scale), for one α_s(M_Z).

    It sets hoppet's global state, so run it in a process of its own.
    """
    inputs = len(INPUT_PARTONS)
    full = np.empty((len(scales), len(PARTONS), len(X_NODES), inputs, GRID.size))
    massless.start(Scheme(), GRID, q_max=Q_MAX)
    for parton, node in massless.evolve_basis(Scheme(), GRID, alpha_s, M_Z):
        full[..., parton, node] = [massless.distributions(PARTONS, X_NODES, q) for q in scales]
    rotated = np.einsum("ap,qpxin,ib->qabxn", TO_BASIS, full, FROM_BASIS[:inputs], optimize=True)
    kernels = np.empty((len(scales), KERNELS, len(X_NODES), GRID.size))
    for rows, sources, stored in SECTORS:
        kernels[:, stored] = rotated[:, rows, sources].reshape(kernels[:, stored].shape)
    return kernels, np.array([massless.coupling(q) for q in scales])
