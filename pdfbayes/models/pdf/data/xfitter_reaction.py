"""Which xFitter data files hold inclusive DIS that our own theory computes.

Keys, defaults and constants are those of xFitter's reactions `BaseDISNC` and `BaseDISCC`. A key
that is not known here could change the prediction, so it means that our theory does not apply.
"""

import re
from typing import Any

import numpy as np

from pdfbayes.models.pdf.data.data_set import dis_kinematics
from pdfbayes.physics.dis import Kinematics

_M_W = 80.385  # GeV
_G_F = 1.16638e-5  # GeV⁻²
_ALPHA = 7.29735e-3
_PB_GEV2 = 0.389379338e9  # (ħc)²
_REACTIONS = {"nc e+-p": "NC", "cc e+-p": "CC", "muon p": "NC"}
_OBSERVABLES = {"sigred": "sigma_r", "signonred": "sigma_r", "f2": "F2", "fl": "FL"}
_KEYS = {"type", "flav", "echarge", "epolarity", "energy", "reduced"}
_OLDER_KEYS = {"e charge": "echarge", "e polarity": "epolarity", "sqrt(s)": "energy"}


class NoTheoryError(Exception):
    """Our own theory does not apply; the message is a clause that says why."""


def inclusive_dis(
    where: str, header: dict[str, list[Any]], variables: dict[str, np.ndarray]
) -> tuple[Kinematics, np.ndarray | None]:
    """Return the kinematics and, for d²σ/dx dQ² in pb/GeV², the factor that reduces it."""
    exchange, info = _term(header)
    if info.get("flav", "incl") != "incl":
        raise NoTheoryError(f"it is tagged with the flavour {info['flav']!r}")
    if _number(info, "epolarity") != 0:
        raise NoTheoryError("it has a polarised beam")
    kind = info.get("type") or ("sigred" if _reduced(exchange, info) else "signonred")
    observable = _OBSERVABLES.get(kind)
    if observable is None or (exchange == "CC" and observable != "sigma_r"):
        raise NoTheoryError(f"it is of type {kind!r}")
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
    kinematics = dis_kinematics(
        where,
        x=x,
        q2=q2,
        y=y,
        lepton_charge=1 if charge > 0 else -1,
        exchange=exchange,
        observable=observable,
        neutrons=0.0,
    )
    if kind != "signonred":
        return kinematics, None
    if exchange == "CC":
        return kinematics, 2 * np.pi * x * (1 + q2 / _M_W**2) ** 2 / (_G_F**2 * _PB_GEV2)
    return kinematics, x * q2**2 / (2 * np.pi * _ALPHA**2 * (1 + (1 - y) ** 2) * _PB_GEV2)


def _term(header: dict[str, list[Any]]) -> tuple[str, dict[str, str]]:
    """Return the exchange and the settings of the file's one theory term."""

    def texts(key: str) -> list[str]:
        found = ("" if entry is None else str(entry) for entry in header.get(key, []))
        return [text.strip().lower() for text in found]

    reaction, sources = "".join(texts("reaction")), texts("termsource")
    if reaction not in _REACTIONS and (reaction or not sources):
        raise NoTheoryError(f"its Reaction, {header.get('reaction', [''])[0]!r}, is not inclusive")
    if set(texts("theorytype")) - {"", "expression"}:
        raise NoTheoryError("its theory needs other files (TheoryType)")
    older = dict(zip(texts("cinfo"), texts("datainfo"), strict=False))
    if "normalised" in older or _number({"theoryunit": "1"} | older, "theoryunit") != 1:
        raise NoTheoryError("its theory is rescaled (CInfo)")
    if not sources:
        info = {_OLDER_KEYS.get(key, key): value for key, value in older.items()}
        if reaction == "muon p" or "reduced" not in info:
            raise NoTheoryError("its header does not say which observable it holds")
        if reaction == "nc e+-p" and not _reduced("NC", info):
            raise NoTheoryError("it is not reduced, and has no TermInfo to fix the conversion")
        return _REACTIONS[reaction], info
    if len(sources) > 1 or texts("theorexpr") != texts("termname"):
        raise NoTheoryError("its TheorExpr is more than one plain term")
    module = re.search(r"dis(nc|cc)$", sources[0])
    if not module or _REACTIONS.get(reaction, module[1].upper()) != module[1].upper():
        raise NoTheoryError(f"its TermSource is {header['termsource'][0]!r}")
    settings = (part.partition("=") for part in "".join(texts("terminfo")).split(":") if part)
    info = {key.strip(): value.strip() for key, _, value in settings}
    if extra := set(info) - _KEYS:
        raise NoTheoryError(f"its TermInfo sets {min(extra)!r}")
    return module[1].upper(), info


def _reduced(exchange: str, info: dict[str, str]) -> bool:
    return _number(info, "reduced") > 0 if "reduced" in info else exchange == "NC"


def _number(info: dict[str, str], key: str) -> float:
    try:
        return float(info.get(key, 0))
    except ValueError:
        raise NoTheoryError(f"its {key}, {info[key]!r}, is not a number") from None
