"""How far each data set disagrees with the rest, in the fit linearised at its best point."""

import numpy as np
import xarray as xr

from pdfbayes.models.pdf.problem import Problem
from pdfbayes.models.pdf.least_squares import BestFit, Slopes
from pdfbayes.stats.tension import significance, solve


def tension_group(problem: Problem, best: BestFit, slopes: Slopes, scale: np.ndarray) -> xr.Dataset:
    """Return the tensions with the quoted errors, and with each times its `scale`."""
    data, errors = problem.observables.data, problem.errors
    sets = [*dict.fromkeys(data.data_set.tolist())]
    jacobian = (slopes.prediction / errors.independent).T
    centre = problem.fitter.standardised(best.point)
    pulls = (data.value - best.prediction) / errors.independent + jacobian @ centre
    found: dict[str, list[float]] = {"gaussian": [], "inflated": [], "alpha_s_without": []}
    for column, widths in (("gaussian", 1.0), ("inflated", scale)):
        design = np.hstack([jacobian, errors.correlated * widths @ errors.root])
        both = solve(design, pulls)
        for name in sets:
            inside = data.data_set == name
            alone, rest = (solve(design[part], pulls[part]) for part in (inside, ~inside))
            found[column].append(significance(both, alone, rest))
            if column == "gaussian":
                change = slopes.alpha_s @ (rest.mode - both.mode)[: len(centre)]
                found["alpha_s_without"].append(best.alpha_s + change)
    return xr.Dataset({name: ("data_set", v) for name, v in found.items()}, {"data_set": sets})
