"""Which xFitter data files hold inclusive DIS that our own theory computes.

Keys, defaults and constants are those of xFitter's reactions `BaseDISNC` and `BaseDISCC`. A key
that is not known here could change the prediction, so it means that our theory does not apply.
"""

import itertools
import re

import numpy as np

from pdfbayes.errors import InputError
from pdfbayes.models.pdf.data.data_set import dis_kinematics
from pdfbayes.physics.dis import Kinematics, PerPoint

Header = dict[str, list[str | float | None]]  # the namelist &Data, with its keys in lower case

_M_W = 80.385  # GeV
_G_F = 1.16638e-5  # GeV⁻²
_ALPHA = 7.29735e-3
_PB_GEV2 = 0.389379338e9  # (ħc)²
_REACTIONS = {"nc e+-p": "NC", "cc e+-p": "CC", "muon p": "NC"}
_OBSERVABLES = {"sigred": "sigma_r", "signonred": "sigma_r", "f2": "F2", "fl": "FL"}
_OLDER_KEYS = {"e charge": "echarge", "e polarity": "epolarity", "sqrt(s)": "energy"}
_KEYS = {"type", "flav", "reduced", "theoryunit", "ratio", "a1", "z1", "a2", "z2"}
# The errors of the polarisation are fractions of it, and so vanish with it.
_KEYS |= {*_OLDER_KEYS.values(), "pol err unc", "pol err corlpol", "pol err cortpol"}
_NEUTRONS = {(1.0, 1.0): 0.0, (2.0, 1.0): 0.5}  # their share of the target, by A and Z
_ELEMENTS = {2: "helium", 6: "carbon", 20: "calcium", 26: "iron", 29: "copper", 82: "lead"}


class NoTheoryError(Exception):
    """Our own theory does not apply; the message is a clause that says why."""


def inclusive_dis(
    where: str, header: Header, variables: dict[str, PerPoint]
) -> tuple[list[Kinematics], PerPoint | None]:
    """Return each target's kinematics and, for d²σ/dx dQ² in pb/GeV², the factor that reduces it.

    There are two targets for a ratio.
    """
    settings = _settings(header)
    info = dict(settings)
    targets, exchange = _targets(where, info), _exchange(header, info)
    for key, value in settings:
        if key not in _KEYS:
            raise NoTheoryError(f"its CInfo or TermInfo sets {key!r}")
        if value != info[key] and _number({key: value}, key) != _number(info, key):
            raise NoTheoryError(f"it gives {key} both as {value} and as {info[key]}")
    if _number(info, "theoryunit", 1) != 1:
        raise NoTheoryError("its theory is rescaled (theoryunit)")
    if info.get("flav", "incl") != "incl":
        raise NoTheoryError(f"it is tagged with the flavour {info['flav']!r}")
    if _number(info, "epolarity") != 0:
        raise NoTheoryError("it has a polarised beam")
    implied = "sigred" if _number(info, "reduced", exchange == "NC") > 0 else "signonred"
    kind = info.get("type") or implied
    observable = _OBSERVABLES.get(kind)
    if observable is None or (exchange == "CC" and observable != "sigma_r"):
        raise NoTheoryError(f"it is of type {kind!r}")
    if observable == "sigma_r" and "reduced" in info and kind != implied:
        raise NoTheoryError(f"it is of type {kind!r}, but has reduced = {info['reduced']}")
    charge = _number(info, "echarge")
    if observable == "sigma_r" and abs(charge) != 1:
        raise NoTheoryError("it does not give the lepton's charge as 1 or -1")
    at = {name.lower(): values for name, values in variables.items()}
    if not {"x", "q2"} <= set(at) or "q2min" in at:
        raise NoTheoryError("it is not given at points in x and Q2")
    x, q2 = at["x"], at["q2"]
    if observable != "sigma_r":
        y = np.zeros_like(x)
    elif "y" in at:
        y = at["y"]
    elif _number(info, "energy") > 0 and x.all():
        y = q2 / (x * _number(info, "energy") ** 2)
    else:
        raise NoTheoryError("it gives neither y nor the collision energy")
    beam = {"lepton_charge": 1 if charge > 0 else -1, "exchange": exchange}
    kinematics = dis_kinematics(where, targets, x=x, q2=q2, y=y, observable=observable, **beam)
    if kind != "signonred" or len(targets) == 2:
        return kinematics, None
    if exchange == "CC":
        return kinematics, 2 * np.pi * x * (1 + q2 / _M_W**2) ** 2 / (_G_F**2 * _PB_GEV2)
    return kinematics, x * q2**2 / (2 * np.pi * _ALPHA**2 * (1 + (1 - y) ** 2) * _PB_GEV2)


def _settings(header: Header) -> list[tuple[str, str]]:
    """Return the keys and values of the older CInfo, and then those of TermInfo."""
    older = itertools.zip_longest(_texts(header, "cinfo"), _texts(header, "datainfo"), fillvalue="")
    newer = (part.partition("=")[::2] for part in ":".join(_texts(header, "terminfo")).split(":"))
    pairs = ((key.strip(), value.strip()) for key, value in (*older, *newer))
    return [(_OLDER_KEYS.get(key, key), value) for key, value in pairs if key]


def _targets(where: str, info: dict[str, str]) -> list[float]:
    """Return the share of neutrons in the target and, for a ratio, in the one that divides it."""
    sides = "12" if _number(info, "ratio") else "1"
    nuclei = [(_number(info, f"a{side}", 1), _number(info, f"z{side}", 1)) for side in sides]
    if not all(nucleus in _NEUTRONS for nucleus in nuclei):
        names = (f"{_ELEMENTS.get(int(z), '')} (A = {a:g}, Z = {z:g})".strip() for a, z in nuclei)
        raise InputError(
            f"{where} has the nuclear target {' over '.join(names)}, by the keys A1, Z1, A2, Z2 "
            "and ratio of its header. pdfbayes fits the free proton, from protons and deuterons."
        )
    if len(nuclei) == 2 and nuclei[0] == nuclei[1]:
        raise NoTheoryError("it is a ratio, but A1, Z1, A2 and Z2 do not give two targets")
    if len(nuclei) == 1 and "ratio" not in info and _number(info, "a2"):
        raise NoTheoryError("it has a second target, A2, but does not say whether it is a ratio")
    return [_NEUTRONS[nucleus] for nucleus in nuclei]


def _exchange(header: Header, info: dict[str, str]) -> str:
    """Return "NC" or "CC", if the file's theory is one plain inclusive term."""
    reaction, sources = "".join(_texts(header, "reaction")), _texts(header, "termsource")
    if reaction not in _REACTIONS and (reaction or not sources):
        raise NoTheoryError(f"its Reaction, {header.get('reaction', [''])[0]!r}, is not inclusive")
    kinds = {*_texts(header, "theorytype"), *_texts(header, "termtype")}
    if kinds - {"", "expression", "reaction"}:
        raise NoTheoryError("its theory needs other files (TheoryType, TermType)")
    if len(sources) > 1 or _texts(header, "theorexpr") != _texts(header, "termname"):
        raise NoTheoryError("its TheorExpr is more than one plain term")
    if not sources:
        if "reduced" not in info:
            raise NoTheoryError("its header does not say which observable it holds")
        if _REACTIONS[reaction] == "NC" and _number(info, "reduced") <= 0:
            raise NoTheoryError("it is not reduced, and has no TermInfo to fix the conversion")
        return _REACTIONS[reaction]
    module = re.search(r"(?:^base|_)dis(nc|cc)$", sources[0])
    if not module or _REACTIONS.get(reaction, module[1].upper()) != module[1].upper():
        raise NoTheoryError(f"its TermSource is {header['termsource'][0]!r}")
    return module[1].upper()


def _texts(header: Header, key: str) -> list[str]:
    return ["" if entry is None else str(entry).strip().lower() for entry in header.get(key, [])]


def _number(info: dict[str, str], key: str, default: float = 0) -> float:
    try:
        return float(np.asarray_chkfinite(float(info.get(key, default))))
    except ValueError:
        raise NoTheoryError(f"its {key}, {info[key]!r}, is not a number") from None
