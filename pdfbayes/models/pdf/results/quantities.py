"""The numbers by which fits are compared: α_s, values of xf, and LHC cross sections."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pdfbayes.physics.xgrid import GRID
from pdfbayes.theory import collider
from pdfbayes.theory.evolution import checked_x


def quantities(xf: np.ndarray, alpha_s: np.ndarray, x: ArrayLike) -> pd.DataFrame:
    """Return a row for each draw of `xf`: α_s(M_Z), xf(`x`) at the input scale, and σ in pb."""
    x = checked_x(x)
    g, u, ubar, d, dbar, _, sbar = (xf @ GRID.weights(x).T).transpose(1, 2, 0)
    flavours = {"g": g, "uv": u - ubar, "dv": d - dbar, "Ubar": ubar, "Dbar": dbar + sbar}
    columns = {"alpha_s": alpha_s}
    for name, rows in flavours.items():
        columns |= {f"x{name}({at:g})": row for at, row in zip(x, rows, strict=True)}
    totals = collider.cross_sections(xf, alpha_s)
    return pd.DataFrame(columns | {f"sigma({name})": total for name, total in totals.items()})
