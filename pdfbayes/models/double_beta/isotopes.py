"""The isotopes of 0νββ searches, and what a half-life says about the Majorana mass."""

from typing import NamedTuple

import numpy as np

UNIT = 1e-27  # of the signal 1/T½, per year
_AVOGADRO = 6.022e23  # rounded as in ZeroNuFit, so that the likelihoods agree
_ELECTRON_MASS = 510998.95e3  # meV
G_A = 1.2724


class Isotope(NamedTuple):
    """Q in keV, the molar mass in kg, the phase-space factor per year, and a range of |M|."""

    name: str
    q_value: float
    molar_mass: float
    phase_space: float | None = None
    matrix_elements: tuple[float, float] | None = None

    @property
    def decays(self) -> float:
        """The decays in one kg yr of the isotope, at a signal of 1 `UNIT`."""
        return np.log(2) * _AVOGADRO * UNIT / self.molar_mass

    def majorana_mass(self, half_life: float) -> list[float] | None:
        """Return m_ββ in meV for the largest and the smallest matrix element, if they are known."""
        if not (self.phase_space and self.matrix_elements):
            return None
        unit = _ELECTRON_MASS / (G_A**2 * np.sqrt(self.phase_space * half_life))
        return sorted(unit / element for element in self.matrix_elements)


# Only germanium comes with nuclear inputs: those of GERDA's result, PRL 125, 252502.
ISOTOPES = {
    each.name: each
    for each in (
        Isotope("Ge76", 2039.06, 0.07592, 2.37e-15, (2.66, 6.04)),
        Isotope("Se82", 2997.9, 0.081917),
        Isotope("Mo100", 3034.40, 0.099907),
        Isotope("Te130", 2527.52, 0.129906),
        Isotope("Xe136", 2457.83, 0.135907),
    )
}
