"""Building the DIS tables and the evolution kernels, with hoppet and yadism.

The DIS tables are NNLO FONLL-C: massless structure functions plus the quarks' mass effects. Both
are computed at fixed nodes in x and Q², so the cost hardly depends on the number of points.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from pdfbayes.physics import dis, evolution
from pdfbayes.physics.evolution import ALPHA_S_NODES, PARTONS, Q_MAX, REGIONS, SECTORS, X_NODES
from pdfbayes.physics.tables import INPUT_PARTONS, DisTheory, Scheme, Table
from pdfbayes.physics.xgrid import GRID, lagrange_weights
from pdfbayes.theory import heavy_quarks, massless, reference
from pdfbayes.theory.files.shipped import Kernels, write_kernels
from pdfbayes.theory.massless import Scales
from pdfbayes.theory.workers import run_in_workers
from pdfbayes.types import PyTree

_CHARGES_SQUARED = np.repeat([4, 1, 1, 4, 1], 2) / 9  # of the quarks among the `PARTONS`
# The other input partons follow from these by symmetry.
_INDEPENDENT = ("g", "u", "d")
_ISOSPIN_PARTNERS = [0, 3, 4, 1, 2, 5, 6]
_INSIDE = 1e-9  # how far the end nodes are moved, to be on their own side of a threshold
_NODES_PER_UNIT = 9  # of ln ln(Q²/Λ²)
_CHUNK = 256  # points, which bounds the memory in use


def _scale_nodes(edges: Float[np.ndarray, "2"]) -> Scales:
    """Return Chebyshev nodes in ln ln Q²; none is on an edge, where the theory jumps."""
    low, high = evolution.log_log(edges)
    n = 3 + round(_NODES_PER_UNIT * (high - low))
    middle = (low + high) / 2 + (high - low) / 2 * np.polynomial.chebyshev.chebpts1(n)
    return evolution.LAMBDA**2 * np.exp(np.exp(middle))


class Projection:
    """Interpolates in Q², corrects for the target's mass and forms each point's observable.

    Only the `pieces` between `edges` (GeV², increasing) that hold a point are kept, and `q2` joins
    their nodes. A point on an edge belongs to the piece below.
    """

    def __init__(self, at: dis.Kinematics, edges: Scales) -> None:
        used, self._piece = np.unique(np.searchsorted(edges[1:-1], at.q2), return_inverse=True)
        self.pieces = [_scale_nodes(edges[index : index + 2]) for index in used]
        self.q2 = np.concatenate(self.pieces)
        self._log_log = evolution.log_log(at.q2)
        self._coefficients = dis.coefficients(at)
        self._target_mass = dis.target_mass_weights(at.x, at.q2, GRID)

    def __call__(self, functions: np.ndarray, terms: tuple[int, ...] = (0, 1, 2)) -> np.ndarray:
        """Return shape (point, ...) for `functions` of shape (Q², boson, 3, x node, ...).

        `terms` picks those to include of F₂, F_L and xF₃.
        """
        result = np.empty((len(self._piece), *functions.shape[4:]))
        ends = np.cumsum([len(piece) for piece in self.pieces])
        for index, values in enumerate(np.split(functions, ends[:-1])):
            points = np.flatnonzero(self._piece == index)
            nodes = evolution.log_log(self.pieces[index])
            for chunk in np.split(points, range(_CHUNK, len(points), _CHUNK)):
                weights = np.einsum(
                    "pq,pbt,ptfx->pqbfx",
                    lagrange_weights(nodes, self._log_log[chunk]),
                    self._coefficients[chunk][..., terms],
                    self._target_mass[chunk][:, terms],
                    optimize=True,
                )
                result[chunk] = np.tensordot(weights, values, axes=4)
        return result


def build_theory(
    at: dis.Kinematics, scheme: Scheme, alpha_s: Float[np.ndarray, "alpha_s"] = ALPHA_S_NODES
) -> DisTheory:
    """Build the theory of the points `at`, at nodes `alpha_s` that span the reference's value."""
    at = dis.checked(at)
    masses = {3: scheme.charm_mass, 4: scheme.bottom_mass}  # by the number of lighter quarks
    thresholds = np.array([*masses.values()]) ** 2
    edges = [scheme.q0_squared, *thresholds, *heavy_quarks.MAX_Q2_OVER_M2 * thresholds, dis.MAX_Q2]
    project = Projection(at, np.unique(edges))
    q2 = project.q2
    massive = {n: q2[q2 < heavy_quarks.MAX_Q2_OVER_M2 * mass**2] for n, mass in masses.items()}

    tasks: dict[object, Callable[[], PyTree]] = {}
    tasks |= {a: partial(_operators, scheme, a, q2, massive) for a in alpha_s}
    for light, scales in massive.items():
        for scale in scales:
            tasks[light, scale] = partial(
                heavy_quarks.correction_weights, GRID.nodes, scale, masses[light], light, GRID
            )
    for target in ("proton", "neutron"):
        xf = partial(_reference_partons, target)
        tasks[target] = partial(massless.scale_variations, xf, reference.ALPHA_S, scheme, GRID, q2)
    where = f"Q² from {at.q2.min():g} to {at.q2.max():g} GeV²"
    done = run_in_workers(tasks, f"the theory of {len(at.x)} points with {where}")

    targets = np.array([1 - at.neutrons, at.neutrons])
    nucleons = np.array([_reference_partons(name, GRID.nodes) for name in ("proton", "neutron")])
    rows, terms = [], []
    for a in alpha_s:
        functions, channels = done.pop(a)
        for light, scales in massive.items():
            for i, scale in enumerate(scales):
                functions[i, 0, :2] += np.einsum(
                    "focxm,ocmpn->fxpn", done[light, scale], channels[light][i], optimize=True
                )
        functions = _for_all_partons(functions)
        proton = project(functions)
        rows.append(np.einsum("tp,tpfn->pfn", targets, [proton, proton[:, _ISOSPIN_PARTNERS]]))
        expected = np.tensordot(functions, nucleons, axes=([4, 5], [1, 2]))
        terms.append([np.sum(project(expected, (term,)).T * targets, axis=0) for term in range(3)])
    f2, fl, xf3 = Table(np.array(terms), alpha_s).fixed_at(reference.ALPHA_S).values[0]
    varied = np.einsum("tp,tps->ps", targets, [project(done["proton"]), project(done["neutron"])])
    return DisTheory(
        table=Table(np.array(rows), alpha_s),
        scale_shifts=varied[:, 1:] / varied[:, :1],
        longitudinal=fl / (f2 + fl + xf3),
        f2_share=f2 / (f2 + fl + xf3),
    )


def _reference_partons(target: str, x: ArrayLike) -> Float[np.ndarray, "input_parton *x"]:
    xf = reference.input_partons(x)
    return xf[_ISOSPIN_PARTNERS] if target == "neutron" else xf


def _for_all_partons(functions: np.ndarray) -> np.ndarray:
    """Extend structure functions of the `_INDEPENDENT` partons, on axis 4, to all input partons.

    Charge conjugation swaps W⁺ with W⁻ and the sign of xF₃. No inclusive observable tells a
    massless s from a d.
    """
    bosons = [dis.BOSONS.index(name) for name in ("EM", "gZ", "Z", "Wm", "Wp")]
    conjugate = functions[:, bosons] * np.array([1, 1, -1])[:, None, None, None]
    g, u, d = np.moveaxis(functions, 4, 0)
    _, ubar, dbar = np.moveaxis(conjugate, 4, 0)
    return np.stack([g, u, ubar, d, dbar, d, dbar], axis=4)


def _operators(
    scheme: Scheme, alpha_s: float, q2: Scales, massive: dict[int, Scales]
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Return the massless structure functions of each basis function, and its `_channels`."""
    nodes = GRID.nodes
    functions = np.empty((len(q2), len(dis.BOSONS), 3, GRID.size, len(_INDEPENDENT), GRID.size))
    massless.start(scheme, GRID)
    for parton, node in massless.evolve_basis(scheme, GRID, alpha_s, dis.M_Z, _INDEPENDENT):
        functions[..., parton, node] = massless.structure_functions(nodes, q2)
    input_coupling = massless.coupling(np.sqrt(scheme.q0_squared))
    return functions, {
        light: _channels(scheme, input_coupling, light, np.sqrt(scales))
        for light, scales in massive.items()
        if len(scales)
    }


def _channels(scheme: Scheme, input_coupling: float, light: int, scales: Scales) -> np.ndarray:
    """Return what `correction_weights` multiplies, evolved with at most `light` flavours.

    The shape is (scale, power of α_s/4π, channel, x node, independent parton, input x node).
    """
    heavy, quarks = _CHARGES_SQUARED[2 * light], np.ones(2 * light)
    to_channels = np.array(
        [[heavy, *0 * quarks], [0, *heavy * quarks], [0, *_CHARGES_SQUARED[: 2 * light]]]
    )
    partons, nodes = PARTONS[: 1 + 2 * light], GRID.nodes
    channels = np.empty((len(scales), len(to_channels), GRID.size, len(_INDEPENDENT), GRID.size))
    massless.start(scheme, GRID, flavours=light)
    q0 = np.sqrt(scheme.q0_squared)
    for parton, node in massless.evolve_basis(scheme, GRID, input_coupling, q0, _INDEPENDENT):
        for i, q in enumerate(scales):
            channels[i, ..., parton, node] = to_channels @ massless.distributions(partons, nodes, q)
    couplings = np.array([massless.coupling(scale) for scale in scales]) / (4 * np.pi)
    return np.einsum("qo,qcmpn->qocmpn", couplings[:, None] ** [1, 2], channels)


def build_evolution(folder: Path) -> None:
    """Write the files evolution_nf3.nc, evolution_nf4.nc and evolution_nf5.nc to `folder`."""
    scales = [r.nodes.clip(r.low * (1 + _INSIDE), r.high * (1 - _INSIDE)) for r in REGIONS.values()]
    tasks = {a: partial(kernels_at, a, np.concatenate(scales)) for a in ALPHA_S_NODES}
    built = run_in_workers(tasks, "the evolution tables")
    parts = zip(*(built[a] for a in ALPHA_S_NODES), strict=True)
    ends = np.cumsum([region.size for region in REGIONS.values()])
    values, couplings = (np.split(np.stack(part, axis=1), ends[:-1]) for part in parts)
    for flavours, kernels in zip(REGIONS, map(Kernels, values, couplings), strict=True):
        write_kernels(kernels, flavours, folder)


def kernels_at(alpha_s: float, scales: Scales) -> tuple[np.ndarray, Scales]:
    """Return the kernels (scale, kernel, x, input x) and α_s(scale), for one α_s(M_Z).

    It sets hoppet's global state, so run it in a process of its own.
    """
    inputs = len(INPUT_PARTONS)
    full = np.empty((len(scales), len(PARTONS), len(X_NODES), inputs, GRID.size))
    massless.start(Scheme(), GRID, q_max=Q_MAX)
    for parton, node in massless.evolve_basis(Scheme(), GRID, alpha_s, dis.M_Z):
        full[..., parton, node] = [massless.distributions(PARTONS, X_NODES, q) for q in scales]
    terms = evolution.TO_BASIS, full, evolution.FROM_BASIS[:inputs]
    rotated = np.einsum("ap,qpxin,ib->qabxn", *terms, optimize=True)
    kernels = np.empty((len(scales), evolution.KERNELS, len(X_NODES), GRID.size))
    for rows, sources, stored in SECTORS:
        kernels[:, stored] = rotated[:, rows, sources].reshape(kernels[:, stored].shape)
    return kernels, np.array([massless.coupling(q) for q in scales])
