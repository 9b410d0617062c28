"""Theory evaluated without the tables. These functions run in worker processes."""

import json

import numpy as np
import yadism
from scipy.integrate import quad

from pdfbayes.physics import dis
from pdfbayes.physics.dis import NUCLEON_MASS, target_mass_weights
from pdfbayes.physics.tables import Scheme
from pdfbayes.physics.xgrid import GRID, XGrid
from pdfbayes.theory import heavy_quarks, massless, reference

QUARKS = ("d", "dbar", "u", "ubar", "s", "sbar", "c", "cbar", "b", "bbar")
CHARGES_SQUARED = np.array([1, 1, 4, 4, 1, 1, 4, 4, 1, 1]) / 9
GRID_SCHEME = Scheme(charm_mass=1.51, bottom_mass=4.92)


def les_houches_input(x):
    dbar = 0.1939875 * x**-0.1 * (1 - x) ** 6
    ubar = (1 - x) * dbar
    u, d = 5.1072 * x**0.8 * (1 - x) ** 3 + ubar, 3.06432 * x**0.8 * (1 - x) ** 4 + dbar
    s = 0.2 * (ubar + dbar)
    return np.array([1.7 * x**-0.1 * (1 - x) ** 5, u, ubar, d, dbar, s, s])


def les_houches_evolution(x):
    scheme = Scheme(q0_squared=2.0, charm_mass=np.sqrt(2) + 1e-9, bottom_mass=4.5)
    start, names = les_houches_input(GRID.nodes), ("g", *QUARKS)
    massless.start(scheme, GRID)
    total = sum(
        start[index] * massless.distributions(names, x, 100.0)
        for index in massless.evolve_basis(scheme, GRID, 0.35, np.sqrt(2))
    )
    return dict(zip(names, total, strict=True))


def lopsided_input(x):
    """Distributions in which no two flavours are alike, so that no symmetry hides a mix-up."""
    return (les_houches_input(x).T * [1, 1, 1, 1, 1, 1.5, 0.5]).T


def mass_correction(x, q2, mass, light, grid):
    """Return shape (F₂ or F_L, power of α_s, x) in the current evolution."""
    g, *quarks = massless.distributions(("g", *QUARKS[: 2 * light]), grid.nodes, q2**0.5)
    heavy = CHARGES_SQUARED[2 * light]
    channels = [heavy * g, heavy * sum(quarks), CHARGES_SQUARED[: 2 * light] @ quarks]
    powers = (massless.coupling(q2**0.5) / (4 * np.pi)) ** np.array([1, 2])
    weights = heavy_quarks.correction_weights(x, q2, mass, light, grid)
    return np.einsum("focxm,cm,o->fox", weights, channels, powers)


def predictions(at, alpha_s):
    """Evolve `lopsided_input` itself to each point's own Q², and use a finer grid in x."""
    scheme, grid = Scheme(), XGrid(GRID.x_min, 64)
    (neutrons,) = set(at.neutrons)
    scales, index = np.unique(at.q2, return_inverse=True)

    def xf(x):
        g, u, ubar, d, dbar, s, sbar = proton = lopsided_input(x)
        return (1 - neutrons) * proton + neutrons * np.array([g, d, dbar, u, ubar, s, sbar])

    massless.start(scheme, grid)
    massless.evolve(xf, scheme, alpha_s, dis.M_Z)
    functions = massless.structure_functions(grid.nodes, scales)
    input_scale = scheme.q0_squared**0.5
    input_coupling = massless.coupling(input_scale)
    for light, mass in ((3, scheme.charm_mass), (4, scheme.bottom_mass)):
        massless.start(scheme, grid, flavours=light)
        massless.evolve(xf, scheme, input_coupling, input_scale)
        for i, q2 in enumerate(scales[scales <= heavy_quarks.MAX_Q2_OVER_M2 * mass**2]):
            functions[i, 0, :2] += mass_correction(grid.nodes, q2, mass, light, grid).sum(axis=1)
    corrected = np.einsum(
        "ptfx,pbfx->pbt", target_mass_weights(at.x, at.q2, grid), functions[index]
    )
    return np.sum(dis.coefficients(at) * corrected, axis=(1, 2))


def convolve_grid(path):
    """Return a PineAPPL grid's points, and its terms (power of α_s, point) for the reference."""
    from pineappl.grid import Grid

    grid = Grid.read(str(path))
    card = json.loads(grid.metadata["runcard"])
    (points,) = card["observables"].values()
    x, q2, y = (np.array([point[name] for point in points]) for name in ("x", "Q2", "y"))
    charge = {"positron": 1, "electron": -1}[card["ProjectileDIS"]]
    rest = (np.full(len(x), value) for value in (charge, card["prDIS"], "sigma_r", 0.0))
    massless.start(GRID_SCHEME, GRID)
    massless.evolve(reference.input_partons, GRID_SCHEME, 0.118, dis.M_Z)
    names = {21: "g"} | {
        s * (i + 1): q + "bar" * (s < 0) for i, q in enumerate("duscb") for s in (1, -1)
    }

    # The bins below hoppet's lowest scale, 1 GeV, are dropped afterwards.
    def xf(pid, x, q2):
        return massless.distributions((names[pid],), [x], max(q2, 1) ** 0.5).item()

    def coupling(q2):
        return massless.coupling(max(q2, 1) ** 0.5)

    terms = [grid.convolve(grid.convolutions, [xf], coupling, mask) for mask in np.eye(3) > 0]
    keep = q2 >= GRID_SCHEME.q0_squared
    return dis.Kinematics(x, q2, y, *rest).select(keep), np.array(terms)[:, keep]


def next_to_leading_order_as_in_the_grids(at):
    """Return σ_r with massless charm, and ln Q²/(1.2 m)² in the massless limit of the bottom."""
    massless.start(GRID_SCHEME, GRID)
    massless.evolve(reference.input_partons, GRID_SCHEME, 0.118, dis.M_Z)
    functions = massless.structure_functions(GRID.nodes, at.q2, loops=2)
    values = np.einsum("pbfx,px->pbf", functions, GRID.weights(at.x))
    for i, (x, q2) in enumerate(zip(at.x, at.q2, strict=True)):
        values[i, 0, :2] += mass_correction(at.x[[i]], q2, GRID_SCHEME.bottom_mass, 4, GRID)[
            :, 0, 0
        ]

        def splitting(z, x=x, q2=q2):
            return (z**2 + (1 - z) ** 2) * massless.distributions(("g",), [x / z], q2**0.5).item()

        pairs = massless.coupling(q2**0.5) / (2 * np.pi) * quad(splitting, x, 1, epsrel=1e-4)[0]
        values[i, 0, 0] += np.log(1.2**2) * pairs / 9
    return np.sum(dis.coefficients(at) * values, axis=(1, 2))


def yadism_target_mass_weights(x, q2, nodes):
    """Return yadism's leading-order (F₂, F_L), as weights (point, node) on xu / e_u²."""
    theory = {"PTO": 0, "FNS": "ZM-VFNS", "NfFF": 4, "TMC": 3, "MP": NUCLEON_MASS, "Q0": 1.0}
    theory |= {"mc": 1.5, "mb": 4.5, "mt": 173.0, "kcThr": 1.0, "kbThr": 1.0, "ktThr": 1.0}
    theory |= {"MZ": dis.M_Z, "MW": 80.4, "GF": 1.166e-5, "SIN2TW": dis.SIN2_THETA_W}
    theory |= {"CKM": "1 0 0 0 1 0 0 0 1", "HQ": "POLE", "nf0": 3, "n3lo_cf_variation": 0}
    points = [{"x": a, "Q2": b} for a, b in zip(x, q2, strict=True)]
    card = {"prDIS": "EM", "ProjectileDIS": "electron", "TargetDIS": "proton"}
    card |= {"PolarizationDIS": 0, "PropagatorCorrection": 0, "NCPositivityCharge": None}
    card |= {"interpolation_xgrid": list(nodes), "interpolation_is_log": True}
    card |= {"interpolation_polynomial_degree": 4}
    card |= {"observables": {"F2_light": points, "FL_light": points}}
    output = yadism.run_yadism(theory, card)
    up = list(output["pids"]).index(2)
    rows = [[p.orders[0, 0, 0, 0][0][up] for p in output[name]] for name in card["observables"]]
    return np.array(rows) / nodes * 9 / 4
