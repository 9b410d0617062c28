"""FONLL-C mass corrections to photon exchange (arXiv:1001.2312), from yadism's coefficients.

FONLL adds to the massless result the difference between a heavy quark's massive coefficient
functions and their limit for Q² ≫ m², both convolved with distributions and a coupling in which
that quark is not active. Below the quark's threshold there is no massless term to subtract from.
"""

from types import SimpleNamespace

import numpy as np
from jaxtyping import Float
from scipy.special import expit, logit
from yadism.coefficient_functions.asy import f2_nc as asymptotic_f2
from yadism.coefficient_functions.asy import fl_nc as asymptotic_fl
from yadism.coefficient_functions.heavy import f2_nc as massive_f2
from yadism.coefficient_functions.heavy import fl_nc as massive_fl
from yadism.coefficient_functions.partonic_channel import RSL

from pdfbayes.physics.xgrid import XGrid

# Beyond this Q²/m² the correction is about 1e-3 of the cross section and falls as m²/Q², and the
# interpolation error of the massive coefficients overtakes it.
MAX_Q2_OVER_M2 = 500.0
CHANNELS = ("Gluon", "Singlet", "NonSinglet")
_MASSIVE_NAMES = ("GluonVV", "SingletVV", "NonSinglet")
# Below this z the massive non-singlet formulas overflow. They grow only as ln² z, so holding them
# constant there changes nothing.
_LOWEST_Z = {"Gluon": 0.0, "Singlet": 0.0, "NonSinglet": 1e-5}


def correction_weights(
    x: Float[np.ndarray, "x"], q2: float, mass: float, light_flavours: int, grid: XGrid
) -> Float[np.ndarray, "2 power channel x x_node"]:
    """Return the correction to (F₂, F_L) for a quark of unit charge, as weights on grid nodes.

    The powers of α_s/4π start from 1. The channels multiply xg, the sum of the light quarks' xq,
    and that sum weighted by their squared charges.
    """
    point = SimpleNamespace(x=grid.x_min, Q2=q2)
    massive = _Convolution(x, q2 / (q2 + 4 * mass**2), grid)
    massless = _Convolution(x, 1.0, grid)
    weights = np.zeros((2, 2, len(CHANNELS), len(x), grid.size))
    for function, (exact, limit) in enumerate(
        [(massive_f2, asymptotic_f2), (massive_fl, asymptotic_fl)]
    ):
        for channel, name in enumerate(CHANNELS):
            terms = [(massive, 1, getattr(exact, _MASSIVE_NAMES[channel]))]
            if q2 > mass**2:
                logs = ("LL", "NLL", "NNLL")
                terms += [(massless, -1, getattr(limit, f"Asy{log}{name}")) for log in logs]
            for convolve, sign, kind in terms:
                orders = kind(point, light_flavours, m2hq=mass**2)
                for power in (1, 2):
                    if (coefficient := orders[power]()) is None:
                        continue
                    if exact is massive_fl:
                        # yadism gives the massive non-singlet F_L a virtual term. F_L has no Born
                        # term to correct, and with it the difference grows as ln Q², so drop it.
                        coefficient.loc = None
                    weights[function, power - 1, channel] += sign * convolve(
                        coefficient, _LOWEST_Z[name]
                    )
    return weights


class _Convolution:
    """Integrates C(z) xf(x/z) up to `z_max`, on nodes in z that all x share.

    Sharing them is what makes the tables quick to build, as the coefficients are costly. It needs
    no special care at z = x, where xf(x/z) vanishes smoothly.
    """

    def __init__(self, x: np.ndarray, z_max: float, grid: XGrid) -> None:
        edges = np.arange(logit(min(x.min() / z_max, 0.5)), 18.0, 0.25)
        offsets, widths = np.polynomial.legendre.leggauss(4)
        fraction = expit((edges[:, None] + 0.125 * (1 + offsets)).ravel())
        self.z = z_max * fraction
        self.dz = np.tile(0.125 * widths, len(edges)) * self.z * (1 - fraction)
        self.x, self.at_x = x, grid.weights(x)
        self.shifted = np.array([grid.weights(value / self.z) for value in x])
        self.lowest = z_max * expit(edges[0])

    def __call__(self, coefficient: RSL, lowest_z: float) -> Float[np.ndarray, "x x_node"]:
        """Return the weights for yadism's regular, singular and local parts."""

        def part(name: str, z: np.ndarray) -> np.ndarray:
            function, arguments = getattr(coefficient, name), coefficient.args[name]
            return np.array([function(value, arguments) if function else 0.0 for value in z])

        regular = part("reg", np.maximum(self.z, lowest_z)) * self.dz
        singular = part("sing", self.z) * self.dz
        # The local part at z holds minus the integral of the singular part from 0 to z.
        local = part("loc", np.array([self.lowest]))[0] - singular.sum()
        return (regular + singular) @ self.shifted + local * self.at_x
