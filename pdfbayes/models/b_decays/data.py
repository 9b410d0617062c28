"""The measurements of the rare B-decay fit, each beside its prediction."""

from dataclasses import dataclass

import numpy as np
import numpyro.distributions as dist
from jaxtyping import Float

from pdfbayes.errors import InputError, about, require_known
from pdfbayes.io.cells import numbered
from pdfbayes.io.quoted.table import read_measurements
from pdfbayes.models.b_decays.polynomials import MEASUREMENTS, POLYNOMIALS, read_polynomials
from pdfbayes.models.b_decays.predictions import Predictions
from pdfbayes.models.b_decays.settings import BDecaySettings
from pdfbayes.priors.written import distribution
from pdfbayes.stats.two_sided import sides
from pdfbayes.types import Json


@dataclass(frozen=True)
class Inputs:
    """The arguments of `b_decays_model`, with the names and reference values of its numbers."""

    measurements: list[str]
    measured: Float[np.ndarray, "n"]
    plus: Float[np.ndarray, "n"]
    minus: Float[np.ndarray, "n"]
    predictions: Predictions
    priors: dict[str, dist.Distribution | float]
    standard_model: dict[str, float]
    nuisances: list[str]
    notes: tuple[str, ...]

    @property
    def free(self) -> dict[str, dist.Distribution]:
        """The priors of the coefficients that are fitted."""
        return {n: p for n, p in self.priors.items() if isinstance(p, dist.Distribution)}


def read(settings: BDecaySettings) -> Inputs:
    """Read the measurements and their predictions."""
    quoted = read_measurements(settings.measurements or MEASUREMENTS)
    polynomials = read_polynomials(settings.polynomials or POLYNOMIALS)
    for name, observable in zip(quoted.names, quoted.quantity, strict=True):
        with about(f"{quoted.origin}, {name}"):
            require_known("observable", observable, among=polynomials.observables)
    for error in quoted.errors:
        for row in np.flatnonzero((error.up < 0) & ~error.is_asymmetric)[:1]:
            raise InputError(
                f"{quoted.place(error, row)}: the error {error.up[row]:g} is negative."
            )
    plus, minus = sides(quoted.errors) if quoted.errors else np.zeros((2, len(quoted.value)))
    for row in np.flatnonzero(plus * minus == 0)[:1]:
        raise InputError(f"{quoted.origin}: {quoted.names[row]} needs an error on both sides.")
    priors: Json = {n: dist.Uniform(*c.range) for n, c in polynomials.coefficients.items()}
    require_known("coefficient", *settings.priors, *settings.fixed, among=priors)
    priors |= {name: distribution(name, given) for name, given in settings.priors.items()}
    priors |= settings.fixed
    experiments = [name.rsplit(" (", 1)[0] for name in quoted.names]
    inputs = Inputs(
        numbered([f"{q}, {e}" for q, e in zip(quoted.quantity, experiments, strict=True)]),
        quoted.value,
        plus,
        minus,
        Predictions.of(polynomials, quoted.quantity),
        priors,
        {name: each.standard_model for name, each in polynomials.coefficients.items()},
        polynomials.nuisances,
        quoted.notes,
    )
    if not inputs.free or any(isinstance(p, dist.ImproperUniform) for p in priors.values()):
        raise InputError(
            "Some coefficient must be free, and all priors proper for the Bayes factor."
        )
    return inputs
