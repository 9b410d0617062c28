"""Assembling NNLO FONLL-C tables: massless structure functions plus the quarks' mass effects.

Both are computed at fixed nodes in x and Q², so the cost hardly depends on the number of points.
"""

from functools import partial
from typing import Any

import numpy as np

from pdfbayes.physics import dis
from pdfbayes.physics.evolution import ALPHA_S_NODES
from pdfbayes.physics.tables import DisTheory, Scheme, Table
from pdfbayes.physics.xgrid import GRID
from pdfbayes.theory import heavy_quarks, massless, reference
from pdfbayes.theory.projection import Projection
from pdfbayes.theory.workers import run_in_workers

_QUARKS = ("d", "dbar", "u", "ubar", "s", "sbar", "c", "cbar", "b", "bbar")
_CHARGES_SQUARED = np.repeat([1, 4, 1, 4, 1], 2) / 9
# The other input partons follow from these by symmetry.
_INDEPENDENT = ("g", "u", "d")
_ISOSPIN_PARTNERS = [0, 3, 4, 1, 2, 5, 6]


def build_theory(
    at: dis.Kinematics, scheme: Scheme, alpha_s: np.ndarray = ALPHA_S_NODES
) -> DisTheory:
    """Build the theory of the points `at`, at nodes `alpha_s` that span the reference's value."""
    at = dis.checked(at)
    masses = {3: scheme.charm_mass, 4: scheme.bottom_mass}  # by the number of lighter quarks
    thresholds = np.array([*masses.values()]) ** 2
    edges = [scheme.q0_squared, *thresholds, *heavy_quarks.MAX_Q2_OVER_M2 * thresholds, dis.MAX_Q2]
    project = Projection(at, np.unique(edges))
    q2 = project.q2
    massive = {n: q2[q2 < heavy_quarks.MAX_Q2_OVER_M2 * mass**2] for n, mass in masses.items()}

    tasks: dict[Any, Any] = {a: partial(_operators, scheme, a, q2, massive) for a in alpha_s}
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


def _reference_partons(target: str, x: Any) -> np.ndarray:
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
    scheme: Scheme, alpha_s: float, q2: np.ndarray, massive: dict[int, np.ndarray]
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


def _channels(scheme: Scheme, input_coupling: float, light: int, scales: np.ndarray) -> np.ndarray:
    """Return what `correction_weights` multiplies, evolved with at most `light` flavours.

    The shape is (scale, power of α_s/4π, channel, x node, independent parton, input x node).
    """
    heavy, quarks = _CHARGES_SQUARED[2 * light], np.ones(2 * light)
    to_channels = np.array(
        [[heavy, *0 * quarks], [0, *heavy * quarks], [0, *_CHARGES_SQUARED[: 2 * light]]]
    )
    partons, nodes = ("g", *_QUARKS[: 2 * light]), GRID.nodes
    channels = np.empty((len(scales), len(to_channels), GRID.size, len(_INDEPENDENT), GRID.size))
    massless.start(scheme, GRID, flavours=light)
    input_scale = np.sqrt(scheme.q0_squared)
    for parton, node in massless.evolve_basis(
        scheme, GRID, input_coupling, input_scale, _INDEPENDENT
    ):
        for i, scale in enumerate(scales):
            channels[i, ..., parton, node] = to_channels @ massless.distributions(
                partons, nodes, scale
            )
    couplings = np.array([massless.coupling(scale) for scale in scales]) / (4 * np.pi)
    return np.einsum("qo,qcmpn->qocmpn", couplings[:, None] ** [1, 2], channels)
