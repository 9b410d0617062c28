"""Checks that covariance matrices are positive, and their repair where the user asks for it."""

from dataclasses import replace

import numpy as np

from pdfbayes.errors import InputError
from pdfbayes.io.files import check_limit
from pdfbayes.io.quoted.records import Quoted
from pdfbayes.models.combination.asymmetry import shifted_rows
from pdfbayes.models.combination.sources import ErrorSource, low_rank
from pdfbayes.stats.definiteness import SINGULAR, smallest_eigenvalue

MOST_CORRELATED = 2000  # measurements whose covariance matrix is written out


def check_total(quoted: Quoted, sources: list[ErrorSource]) -> None:
    """Require that the errors which can be integrated out leave no combination exact."""
    if not (total := np.sum([abs(source.size) for source in sources], axis=0)).all():
        raise InputError(f"{quoted.origin}: {quoted.names[total.argmin()]} has no error.")
    normal = [s.times(~np.isin(np.arange(len(total)), shifted_rows(s))) for s in sources]
    if all(source.is_independent for source in sources):
        regular = bool(low_rank(normal))
    elif not (regular := bool(low_rank(normal))):
        check_limit(quoted.origin, len(total), MOST_CORRELATED, "measurements in a matrix")
        regular = _is_regular(normal)
    if not regular:
        raise InputError(
            f"{quoted.origin}: the total covariance matrix, less any asymmetric systematic errors, "
            "is not positive definite, so some combination of the measurements has no error. Give "
            "each a 'stat' error, check the correlations or, for a normalised distribution, leave "
            "out the last bin."
        )


def _is_regular(sources: list[ErrorSource]) -> bool:
    return smallest_eigenvalue(np.asarray(sum(s.covariance() for s in sources))) > SINGULAR


def sound(sources: list[ErrorSource], repair: bool) -> tuple[list[ErrorSource], list[str]]:
    """Return sources whose covariance stays positive as they are scaled, and notes on any change.

    An indefinite matrix does no harm in a fixed sum that is positive definite.
    """
    lowest = {s.name: np.linalg.eigvalsh(s.matrix)[0] for s in sources if s.matrix is not None}
    if not (faulty := [name for name, value in lowest.items() if value < -1e-8]):
        return sources, []
    varying = {s.name for s in sources if s.is_scaled.any() or s.is_asymmetric.any() or s.rho_prior}
    fixed = [source for source in sources if source.name not in varying]
    holds = not varying or (fixed and _is_regular(fixed))
    needed = [name for name in faulty if name in varying or not holds]
    listing = ", ".join(f"{name} ({lowest[name]:.2g})" for name in needed or faulty)
    fault = f"These correlation matrices have negative eigenvalues: {listing}."
    if not needed:
        return sources, [f"{fault} The total covariance has none, so they are used as they are."]
    if not repair:
        raise InputError(
            f"{fault} The Gaussian combination can use them as they are, but no bias has such a "
            "correlation, so they cannot have errors on errors. Mend them, or set repair=true to "
            "have those eigenvalues set to zero."
        )
    mended, changes = [], []
    for source in sources:
        if source.name in needed:
            values, vectors = np.linalg.eigh(source.correlation())
            matrix = (vectors * values.clip(0)) @ vectors.T
            matrix /= np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
            changes.append(f"{source.name} by {abs(matrix - source.correlation()).max():.2f}")
            source = replace(source, matrix=matrix)
        mended.append(source)
    note = (
        f"{fault} They were repaired: those eigenvalues were set to zero and the diagonal scaled "
        f"back to 1. Coefficients changed by at most: {', '.join(changes)}. The least-squares "
        "average uses the matrices as given."
    )
    return mended, [note]
