"""What an FK table has built in: an input scale, a value of α_s and a perturbative order."""

import json
import math

from pdfbayes.errors import InputError
from pdfbayes.physics.dis import M_Z
from pdfbayes.physics.evolution import Q_MAX, Q_MIN
from pdfbayes.theory.evolution import flavours_at
from pdfbayes.theory.files.pineappl_grids import GridFile

_SAME_SCALE = 1e-4  # relative: the input scale may have been typed as 1.3784 GeV


def input_scale(table: GridFile, evolve: bool) -> float:
    """Return the scale (GeV) at which to give xf to `table`, or say why there is none."""
    scale = table.blocks[0].factorisation
    if math.isclose(scale, Q_MIN, rel_tol=_SAME_SCALE):
        return Q_MIN
    mismatch = (
        f"{table.path} is an FK table for the input scale {scale:.5g} GeV (Q² = {scale**2:.5g} "
        f"GeV²), but that of the fit is {Q_MIN:.5g} GeV (Q² = {Q_MIN**2:.5g} GeV²)."
    )
    if not Q_MIN < scale <= Q_MAX:
        raise InputError(f"{mismatch} The partons cannot be evolved there; use the table's grid.")
    if not evolve:
        raise InputError(
            f"{mismatch} Pass evolve=True, or --evolve, to evolve the partons to the table's "
            "scale; from there on its own evolution and quark masses apply."
        )
    assumed, active = table.metadata.get("fk_assumptions", ""), flavours_at(scale)
    if assumed.startswith(tuple(f"Nf{fewer}" for fewer in range(3, active))):
        raise InputError(
            f"{mismatch} The table assumes {assumed[2]} flavours at its scale, where the fit has "
            f"{active}; use the table's grid."
        )
    return scale


def built_in_coupling(table: GridFile) -> float:
    """Return the α_s(M_Z) of `table`, or NaN if its metadata do not say."""
    card = theory_card(table)
    return card.get("alphas", math.nan) if abs(card.get("Qref", 0) - M_Z) < 0.1 else math.nan


def caveats(table: GridFile) -> list[str]:
    """Return a sentence for each way in which the theory of `table` may not be the fit's."""
    card = theory_card(table)
    applies = {
        "does not state its α_s. Check that it is the fit's": math.isnan(built_in_coupling(table)),
        "has varied scales built in (XIR, XIF)": {card.get("XIR", 1), card.get("XIF", 1)} != {1},
        "has QED evolution built in, which the fit lacks": card.get("QED", 0) != 0,
    }
    return [f"This FK table {text}." for text, found in applies.items() if found]


def theory_card(table: GridFile) -> dict[str, float]:
    """Return the numbers of the theory card that the NNPDF tools store, if there is one."""
    try:
        card = json.loads(table.metadata.get("theory_card") or table.metadata["theory"])
        return {key: value for key, value in card.items() if isinstance(value, int | float)}
    except (KeyError, ValueError, AttributeError):
        return {}
