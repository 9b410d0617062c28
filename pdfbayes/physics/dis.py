"""The observables of unpolarised, inclusive scattering of a charged lepton on a nucleon.

Equation numbers are those of H1 and ZEUS, arXiv:1506.06042.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Shaped

from pdfbayes.errors import InputError
from pdfbayes.physics.tables import Scheme
from pdfbayes.physics.xgrid import GRID, Selection, XGrid

PerPoint = Float[np.ndarray, "point"]
M_Z, NUCLEON_MASS = 91.1876, 0.938  # GeV
SIN2_THETA_W = 0.23127  # the effective value, as in HERAPDF2.0
BOSONS = ("EM", "gZ", "Z", "Wp", "Wm")  # "gZ" is the interference of the photon and the Z

MAX_X = 0.9  # beyond it structure functions are too small for the x grid to resolve
MAX_Q2 = 90_000.0  # GeV²
MIN_CHARGED_CURRENT_Q2 = 100.0  # GeV²; the charm quark's mass is neglected in W exchange


@dataclass(frozen=True)
class Kinematics:
    """What is measured, and where."""

    x: PerPoint
    q2: PerPoint  # GeV²
    y: PerPoint  # 0 for a structure function
    lepton_charge: PerPoint  # +1 or -1
    exchange: Shaped[np.ndarray, "point"]  # "NC" (photon and Z), "CC", or "EM" (the photon alone)
    observable: Shaped[np.ndarray, "point"]  # "sigma_r" (the reduced cross section), "F2" or "FL"
    neutrons: PerPoint  # their share of the target: 0 for protons, 0.5 for deuterons

    @property
    def charged_current(self) -> Bool[np.ndarray, "point"]:
        """Whether a W is exchanged."""
        return self.exchange == "CC"

    @classmethod
    def join(cls, parts: "list[Kinematics]") -> "Kinematics":
        """Return the points of all `parts`, in order."""
        return cls(**{k: np.concatenate([vars(at)[k] for at in parts]) for k in vars(parts[0])})

    def select(self, keep: Selection) -> "Kinematics":
        """Return the points that a mask or an index array picks."""
        return Kinematics(**{name: values[keep] for name, values in vars(self).items()})


def checked(at: Kinematics) -> Kinematics:
    """Return the points with zero for each y and charge that has no effect on its observable.

    Raises an `InputError` that names the first point which the theory does not cover.
    """
    shapes = {name: np.shape(values) for name, values in vars(at).items()}
    if set(shapes.values()) != {(np.size(at.x),)}:
        raise InputError(f"Each field of the kinematics needs one value a point, not {shapes}.")
    x, q2, y, charge, neutrons = (
        np.asarray(values, float) for values in (at.x, at.q2, at.y, at.lepton_charge, at.neutrons)
    )
    exchange, observable = np.asarray(at.exchange, str), np.asarray(at.observable, str)
    reduced, w = observable == "sigma_r", exchange == "CC"
    charged = w | (reduced & (exchange == "NC"))
    y, charge = np.where(reduced, y, 0.0), np.where(charged, charge, 0.0)
    low = Scheme().q0_squared
    rules = {
        "its exchange must be 'NC', 'CC' or 'EM'": np.isin(exchange, ["NC", "CC", "EM"]),
        "its observable must be 'sigma_r', 'F2' or 'FL'": reduced
        | np.isin(observable, ["F2", "FL"]),
        f"x must be from {GRID.x_min} to {MAX_X}": (x >= GRID.x_min) & (x <= MAX_X),
        f"Q² must be from {low} to {MAX_Q2:g} GeV²": (q2 >= low) & (q2 <= MAX_Q2),
        f"charged currents, whose quarks are taken as massless, need Q² ≥ "
        f"{MIN_CHARGED_CURRENT_Q2:g} GeV²": ~w | (q2 >= MIN_CHARGED_CURRENT_Q2),
        "a cross section needs 0 < y ≤ 1": ~reduced | ((y > 0) & (y <= 1)),
        "the lepton's charge must be +1 or -1": ~charged | (abs(charge) == 1),
        "the share of neutrons must be from 0 to 1": (neutrons >= 0) & (neutrons <= 1),
    }
    for rule, obeyed in rules.items():
        if not obeyed.all():
            index = int(obeyed.argmin())
            point = ", ".join(f"{name} = {values[index]}" for name, values in vars(at).items())
            raise InputError(f"There is no theory for point {index} ({point}): {rule}.")
    return Kinematics(x, q2, y, charge, exchange, observable, neutrons)


def coefficients(at: Kinematics) -> Float[np.ndarray, "point boson 3"]:
    """Return the factors of (F₂, F_L, xF₃) in each observable.

    Neutral currents follow Eqs. (1) and (2). In a charged current a positron emits a W⁺, and the
    structure functions are those with F₂ = xŪ + xD at leading order.
    """
    axial, vector = -0.5, -0.5 + 2 * SIN2_THETA_W
    kappa = at.q2 / (at.q2 + M_Z**2) / (4 * SIN2_THETA_W * (1 - SIN2_THETA_W))
    kappa = kappa * (at.exchange == "NC")
    w = at.charged_current
    w_bosons = [w & (at.lepton_charge > 0), w & (at.lepton_charge < 0)]
    even = np.array([~w, -kappa * vector, kappa**2 * (vector**2 + axial**2), *w_bosons])
    odd = np.array([0 * kappa, -kappa * axial, kappa**2 * 2 * vector * axial, *w_bosons])

    y_plus, y_minus = 1 + (1 - at.y) ** 2, 1 - (1 - at.y) ** 2
    reduced = np.array([y_plus, -(at.y**2), -at.lepton_charge * y_minus]) / np.where(w, 2, y_plus)
    alone = at.observable == np.array(["F2", "FL", "xF3"])[:, None]
    f2, fl, xf3 = np.where(at.observable == "sigma_r", reduced, alone)
    return np.array([f2 * even, fl * even, xf3 * odd]).T


def target_mass_weights(
    x: PerPoint, q2: PerPoint, grid: XGrid
) -> Float[np.ndarray, "point corrected=3 bare=3 x_node"]:
    """Return the map to (F₂, F_L, xF₃) from their values at the grid's nodes for no target mass.

    Georgi and Politzer's corrections, as in Schienbein et al., arXiv:0709.1775. F_L is
    r² F₂ - 2x F₁, with r² = 1 + 4x²M²/Q².
    """
    mu = NUCLEON_MASS**2 / q2
    r = np.sqrt(1 + 4 * x**2 * mu)
    xi = 2 * x / (1 + r)
    at_xi = grid.weights(xi)
    # x h and x² g, where h = ∫ du F(u) / u² and g = ∫ du (u - ξ) F(u) / u², from ξ to 1.
    h, g = np.zeros((2, *at_xi.shape))
    for offset, width in zip(*np.polynomial.legendre.leggauss(48), strict=True):
        u = xi ** ((1 + offset) / 2)
        term = (-np.log(xi) * width / 2 * x / u)[:, None] * grid.weights(u)
        h += term
        g += (x * (u - xi))[:, None] * term
    shift, m, r = (x / xi)[:, None] ** 2 * at_xi, (mu * x**2)[:, None], r[:, None]
    mu = mu[:, None]
    weights = np.zeros((len(x), 3, 3, grid.size))
    weights[:, 0, 0] = shift / r**3 + 6 * m / r**4 * h + 12 * m * mu / r**5 * g
    weights[:, 1, 0] = 4 * m / r**2 * h + 8 * m * mu / r**3 * g
    weights[:, 1, 1] = shift / r
    weights[:, 2, 2] = shift / r**2 + 2 * m / r**3 * h
    return weights
