"""Parton luminosities, and total cross sections for W, Z and Higgs bosons in pp collisions at NLO.

With τ = M²/s and 𝓛(t) = ∫ d ln x xf(x) xf(t/x), a cross section is σ₀ ∫ dz Δ(z) 𝓛(τ/z), summed
over channels. Bosons are on shell, quarks are massless, and μ_R = μ_F. The coefficient functions Δ
are the MS-bar ones, in powers of α_s/π, with L = ln(M²/μ²): for Drell-Yan from Altarelli, Ellis
and Martinelli, Nucl. Phys. B157 (1979) 461, and for gluon fusion as in arXiv:hep-ph/9310281.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from numpy.polynomial.legendre import leggauss

from pdfbayes.physics.dis import M_Z, SIN2_THETA_W
from pdfbayes.physics.evolution import PARTONS, x_weights

M_W, M_H, M_TOP = 80.379, 125.0, 172.5  # GeV
G_FERMI = 1.1663787e-5  # GeV⁻²
PICOBARN = 0.3893794e9  # in one GeV⁻²
# |V| for (u, c) × (d, s, b), as in the theory cards of NNPDF4.0.
CKM = np.array([[0.97428, 0.22530, 0.003470], [0.22520, 0.97345, 0.041000]])
Z = Float[np.ndarray, "z"]
Pairs = Float[np.ndarray, "parton parton"]  # the factor of each pair of partons in a channel
Form = Float[np.ndarray, "*t node node"]  # K in xf @ K @ xf, for xf on the evolved nodes
_C_F = 4 / 3
_UP, _DOWN = ("u", "c"), ("d", "s", "b")


@dataclass(frozen=True)
class Coefficient:
    """Δ(z) = regular(z) + delta δ(1-z) + plus[0] [1/(1-z)]₊ + plus[1] [ln(1-z)/(1-z)]₊."""

    regular: Callable[[Z], Z] = np.zeros_like
    delta: float = 0.0
    plus: tuple[float, float] = (0.0, 0.0)


def drell_yan(log: float) -> dict[str, Coefficient]:
    """Return the O(α_s/π) terms for a vector boson, with L = `log`."""

    def annihilation(z: Z) -> Z:
        return -_C_F * ((1 + z) * (log + 2 * np.log1p(-z)) + (1 + z**2) * np.log(z) / (1 - z))

    def compton(z: Z) -> Z:
        collinear = (z**2 + (1 - z) ** 2) * (log + 2 * np.log1p(-z) - np.log(z))
        return collinear / 4 + (1 - z) * (1 + 7 * z) / 8

    virtual = _C_F * (np.pi**2 / 3 - 4 + 1.5 * log)
    return {
        "qqbar": Coefficient(annihilation, virtual, (2 * _C_F * log, 4 * _C_F)),
        "qg": Coefficient(compton),
    }


def gluon_fusion(log: float) -> dict[str, Coefficient]:
    """Return the O(α_s/π) terms for a Higgs boson in the heavy-top limit, with L = `log`."""

    def gluons(z: Z) -> Z:
        collinear = 6 * (1 / z - 2 + z * (1 - z)) * (log + 2 * np.log1p(-z) - np.log(z))
        return collinear - 6 * np.log(z) / (1 - z) - 5.5 * (1 - z) ** 3 / z

    def quark_gluon(z: Z) -> Z:
        collinear = (1 + (1 - z) ** 2) * (log + 2 * np.log1p(-z) - np.log(z))
        return (2 / 3 * (collinear + z**2) - (1 - z) ** 2) / z

    return {
        "gg": Coefficient(gluons, np.pi**2 + 5.5, (6 * log, 12)),
        "qg": Coefficient(quark_gluon),
        "qqbar": Coefficient(lambda z: 32 / 27 * (1 - z) ** 3 / z),
    }


def top_loop(higgs_mass: float, top_mass: float) -> float:
    """Return the exact LO cross section over its heavy-top limit, below the tt̄ threshold."""
    t = (2 * top_mass / higgs_mass) ** 2
    return float(1.5 * t * (1 + (1 - t) * np.arcsin(t**-0.5) ** 2)) ** 2


def _row(*partons: str) -> Float[np.ndarray, "parton"]:
    return np.isin(PARTONS, partons).astype(float)


def _both(first: np.ndarray, second: np.ndarray) -> Pairs:
    """Return the factors of a pair, either of which may come from either beam."""
    return np.outer(first, second) + np.outer(second, first)


_GLUON, _QUARKS = _row("g"), 1 - _row("g")
CHANNELS = {
    "gg": np.outer(_GLUON, _GLUON),
    "qg": _both(_QUARKS, _GLUON),
    "qq": np.outer(_QUARKS, _QUARKS),
    "qqbar": np.sum([_both(_row(q), _row(f"{q}bar")) for q in _UP + _DOWN], axis=0),
}


@dataclass(frozen=True, eq=False)
class Process:
    """The production of one boson.

    Attributes
    ----------
    mass, scale
        M and μ, in GeV.
    born, power
        σ₀ = born α_s^power, in pb.
    channels
        The first is that of the Born term.
    """

    order: str
    mass: float
    scale: float
    born: float
    power: int
    channels: dict[str, Pairs]
    corrections: Callable[[float], dict[str, Coefficient]]


def _vector_boson(mass: float, pairs: dict[tuple[str, str], float]) -> Process:
    couplings = np.sum([c * _both(_row(a), _row(b)) for (a, b), c in pairs.items()], axis=0)
    channels = {"qqbar": couplings, "qg": _both(couplings.sum(axis=0), _GLUON)}
    born = np.pi * np.sqrt(2) * G_FERMI / 3 * PICOBARN
    return Process("NLO", mass, mass, born, 0, channels, drell_yan)


_MIXING = {(u, d): CKM[i, j] ** 2 for i, u in enumerate(_UP) for j, d in enumerate(_DOWN)}
_CHARGES = dict.fromkeys(_UP, 2 / 3) | dict.fromkeys(_DOWN, 1 / 3)
PROCESSES = {
    "W+": _vector_boson(M_W, {(u, f"{d}bar"): c for (u, d), c in _MIXING.items()}),
    "W-": _vector_boson(M_W, {(f"{u}bar", d): c for (u, d), c in _MIXING.items()}),
    "Z": _vector_boson(
        M_Z, {(q, f"{q}bar"): 0.25 + (0.5 - 2 * e * SIN2_THETA_W) ** 2 for q, e in _CHARGES.items()}
    ),
    "H": Process(
        "NLO in the heavy-top limit, rescaled by the exact LO top loop",
        M_H,
        M_H / 2,
        G_FERMI / (288 * np.sqrt(2) * np.pi) * top_loop(M_H, M_TOP) * PICOBARN,
        2,
        {name: CHANNELS[name] for name in ("gg", "qg", "qqbar")},
        gluon_fusion,
    ),
}


@functools.cache
def _unit_gauss(n: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = leggauss(n)
    return (nodes + 1) / 2, weights / 2


def luminosity_form(t: np.ndarray | float) -> Form:
    """Return the K with 𝓛(t) = xf @ K @ xf."""
    u, du = _unit_gauss(64)
    t = np.asarray(t)[..., None]
    weights = x_weights(t**u).reshape(*t.shape[:-1], len(u), -1)
    # The nodes are symmetric, so t/x runs through the values of x backwards.
    return (weights * (-np.log(t) * du)[..., None]).mT @ weights[..., ::-1, :]


def correction_forms(process: Process, sqrt_s: float) -> dict[str, Form]:
    """Return each channel's K, with ∫ dz Δ(z) 𝓛(τ/z) = xf @ K @ xf at O(α_s/π)."""
    tau = (process.mass / sqrt_s) ** 2
    u, du = _unit_gauss(48)
    z = tau ** (u**3)  # crowds the nodes at the logarithms of z = 1
    dz = -np.log(tau) * 3 * u**2 * z * du
    born, shifted, forms = luminosity_form(tau), luminosity_form(tau / z), {}
    for name, term in process.corrections(2 * np.log(process.mass / process.scale)).items():
        singular = (term.plus[0] + term.plus[1] * np.log1p(-z)) / (1 - z)
        below_tau = term.plus[0] * np.log1p(-tau) + term.plus[1] * np.log1p(-tau) ** 2 / 2
        forms[name] = np.tensordot(dz * (term.regular(z) + singular), shifted, axes=1)
        forms[name] += (term.delta + below_tau - dz @ singular) * born
    return forms
