"""From quoted errors and a user's settings to checked sources; nothing is changed unsaid."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pdfbayes.errors import InputError, unknown
from pdfbayes.io.quoted.formats import read_square
from pdfbayes.io.quoted.gvm import from_covariance
from pdfbayes.io.quoted.records import Error, Quoted
from pdfbayes.models.combination.settings import ErrorSettings, SourceSettings
from pdfbayes.models.combination.sources import Doubt, Source, UncertainCorrelation
from pdfbayes.stats.definiteness import SINGULAR, smallest_eigenvalue

MOST_CORRELATED = 3000  # measurements
_NEGLIGIBLE = 1e-4  # an error on an error


@dataclass(frozen=True)
class Budget:
    """The sources as they are quoted, where each is `relative`, and what was assumed or changed.

    `follows` says which take the card's own error on the error.
    """

    quoted: Quoted
    sources: list[Source]
    relative: list[np.ndarray]
    follows: list[bool]
    notes: list[str]

    def at(self, expected: np.ndarray) -> list[Source]:
        """Return the sources with relative errors as fractions of `expected`, not of the values."""
        value = self.quoted.value
        ratio = abs(np.divide(expected, value, out=np.ones(len(value)), where=value != 0))
        factors = [np.where(relative, ratio, 1.0) for relative in self.relative]
        pairs = zip(self.sources, factors, strict=True)
        return [replace(s, up=s.up * factor, down=s.down * factor) for s, factor in pairs]

    def doubting(self, error_on_error: float) -> "Budget":
        """Return the budget with another value of the card's own error on the error."""
        doubts = (Doubt.gamma(error_on_error),) * len(self.quoted.value)
        pairs = zip(self.sources, self.follows, strict=True)
        return replace(self, sources=[replace(s, doubts=doubts) if f else s for s, f in pairs])


def resolve(quoted: Quoted, settings: ErrorSettings) -> Budget:
    """Apply the settings to the quoted errors."""
    notes = list(quoted.notes)
    errors = {error.key: error for error in _with_totals(quoted, settings, notes)}
    chosen = {name.lower(): each for name, each in settings.sources.items()}
    if settings.correlation is not None:
        chosen["total"] = chosen.get("total", SourceSettings()).model_copy(
            update={"correlation": settings.correlation}
        )
    for name, each in settings.sources.items():
        if each.covariance is not None:
            matrix = _square(each.covariance, quoted, "covariance", f"sources.{name}")
            errors[name.lower()] = from_covariance(name, matrix, f"The covariance of '{name}'")
        elif name.lower() not in errors:
            known = [error.name for error in errors.values()]
            raise InputError(unknown("source under 'sources':", name, known))
    if not errors:
        raise InputError(f"{quoted.origin} gives no errors. Add a column 'stat'.")
    sources, relative, follows = [], [], []
    for key, error in errors.items():
        each = chosen.get(key, SourceSettings())
        correlation = _correlation(error, each, quoted, notes)
        doubts = _own_doubts(error, each)
        follows.append(doubts is None and error.kind != "stat")
        independent = isinstance(correlation, float) and correlation == 0
        shared = not independent if error.shared_scale is None else error.shared_scale
        shared = shared if each.scales == "auto" else each.scales == "shared"
        if independent and (negative := (error.up < 0) & ~error.is_asymmetric).any():
            raise InputError(
                f"{error.places[negative.argmax()]}: the error {error.up[negative][0]:g} is "
                "negative. Only a source that is declared correlated can have a sign."
            )
        kind = error.kind != "systematic"
        sources.append(Source(error.name, error.up, error.down, correlation, doubts, shared, kind))
        relative.append(
            error.percent if each.relative is None else np.full(len(error.up), each.relative)
        )
    budget = Budget(quoted, sources, relative, follows, notes)
    _check_total(budget)
    if settings.error_on_error < _NEGLIGIBLE:
        return budget
    if not any(follows):
        notes.append("The error on the error has no effect, as no systematic error takes it.")
    return budget.doubting(settings.error_on_error)


def _with_totals(quoted: Quoted, settings: ErrorSettings, notes: list[str]) -> list[Error]:
    """Return the errors, or their total if a matrix for that is given."""
    if settings.covariance is None and settings.correlation is None:
        return quoted.errors
    if settings.covariance is not None and settings.correlation is not None:
        raise InputError("Give the total 'covariance' or the total 'correlation', but not both.")
    total = np.sqrt(sum((e.size**2 for e in quoted.errors), np.zeros(len(quoted.value))))
    found = Error.symmetric("total", total, quoted.origin)
    if settings.covariance is not None:
        matrix = _square(settings.covariance, quoted, "covariance", "the card")
        found = from_covariance("total", matrix, "The covariance")
        if quoted.errors and (differs := ~np.isclose(found.up, total, rtol=0.1, atol=0)).any():
            row = differs.argmax()
            raise InputError(
                f"'covariance' stands for all errors, but gives {quoted.names[row]} the error "
                f"{found.up[row]:.3g}, where {quoted.origin} gives {total[row]:.3g}. If it is "
                "that of one source, put it under that source's name in 'sources'."
            )
    elif len(quoted.errors) == 1:
        return [replace(quoted.errors[0], name="total")]
    elif any(error.is_asymmetric.any() for error in quoted.errors):
        notes.append("Asymmetric errors are symmetrised, to make the total that is correlated.")
    if len(quoted.errors) > 1 or any(error.is_asymmetric.any() for error in quoted.errors):
        notes.append("The matrix of the total error takes the place of the separate errors.")
    return [found]


def _square(given: Any, quoted: Quoted, kind: str, owner: str) -> np.ndarray:
    if isinstance(given, str):
        return read_square(Path(given), quoted.names, kind)
    matrix, size = np.array(given), len(quoted.value)
    if matrix.shape != (size, size):
        raise InputError(
            f"The {kind} matrix in {owner} has {len(matrix)} by {matrix.shape[1]} numbers, but "
            f"{quoted.origin} has {size} measurements."
        )
    return matrix


def _correlation(error: Error, settings: SourceSettings, quoted: Quoted, notes: list[str]) -> Any:
    given = error.correlation if settings.correlation is None else settings.correlation
    acts = error.size != 0
    if isinstance(given, dict | float):
        lowest = given.get("low", 0.0) if isinstance(given, dict) else given
        if lowest * (acts.sum() - 1) < -1:
            raise InputError(
                f"'{error.name}' acts on {acts.sum()} measurements, which cannot all have a "
                f"correlation below {-1 / (acts.sum() - 1):.3g}."
            )
        if isinstance(given, float):
            return given
        if lowest < 0 and error.is_asymmetric.any():
            raise InputError(
                f"'{error.name}' is asymmetric, so its correlation's prior must start "
                "at 0 or above."
            )
        if "low" in given:
            return UncertainCorrelation(1.0, 1.0, given["low"], given["high"])
        total = given["mean"] * (1 - given["mean"]) / given["sd"] ** 2 - 1
        return UncertainCorrelation(total * given["mean"], total * (1 - given["mean"]), 0.0, 1.0)
    where = f"The correlation matrix of '{error.name}'" + (
        f", {given}," if isinstance(given, str) else ""
    )
    matrix = _square(given, quoted, "correlation", f"sources.{error.name}") * np.outer(acts, acts)
    matrix /= 100 if np.allclose(np.diag(matrix)[acts], 100) else 1
    matrix += np.diag(~acts)
    if (wrong := (abs(matrix) > 1 + 1e-4) | np.diag(abs(np.diag(matrix) - 1) > 1e-4)).any():
        i, j = np.argwhere(wrong)[0]
        raise InputError(
            f"{where} has {matrix[i, j]:g} in row {i + 1}, column {j + 1}. Its diagonal must be 1, "
            "and the rest from -1 to 1. A covariance matrix goes under 'covariance'."
        )
    np.fill_diagonal(matrix, 1)
    if not (np.triu(matrix, 1).any() and np.tril(matrix, -1).any()):  # only a triangle is given
        return matrix + matrix.T - np.eye(len(matrix))
    if (gap := abs(matrix - matrix.T)).max() > 1e-4:
        i, j = np.unravel_index(gap.argmax(), gap.shape)
        notes.append(
            f"{where} is not symmetric: for {quoted.names[i]} and {quoted.names[j]} it has both "
            f"{matrix[i, j]:g} and {matrix[j, i]:g}. The mean of each such pair is used."
        )
    return (matrix + matrix.T) / 2


def _own_doubts(error: Error, settings: SourceSettings) -> tuple[Doubt | None, ...] | None:
    """Return the prior of each scale factor, if the source has its own setting."""
    count = len(error.up)
    if given := settings.inverse_gamma:
        return (Doubt.inverse_gamma(given.shape, given.rate),) * count
    if (width := settings.error_on_error) is not None:
        return (Doubt.gamma(width) if width >= _NEGLIGIBLE else None,) * count
    if settings.gamma_variance is None and not np.any(error.gamma_variance):
        return None
    each = error.gamma_variance if settings.gamma_variance is None else settings.gamma_variance
    return tuple(
        Doubt.gamma_variance(r) if r >= _NEGLIGIBLE else None for r in np.broadcast_to(each, count)
    )


def _check_total(budget: Budget) -> None:
    """Require that the errors which can be integrated out leave no combination exact."""
    quoted, sources = budget.quoted, budget.sources
    if not (total := np.sum([abs(source.size) for source in sources], axis=0)).all():
        raise InputError(f"{quoted.origin}: {quoted.names[total.argmin()]} has no error.")
    normal = []
    for source in sources:
        keep = ~source.is_asymmetric if source.is_independent else ~source.is_asymmetric.any()
        keep = keep | (source.is_likelihood and source.is_independent)
        normal.append(replace(source, up=source.up * keep, down=source.down * keep))
    if all(source.is_independent for source in sources):
        regular = bool(np.any([source.size for source in normal], axis=0).all())
    elif len(total) > MOST_CORRELATED:
        raise InputError(
            f"{quoted.origin}: at most {MOST_CORRELATED} measurements can be correlated."
        )
    else:
        regular = _is_regular(normal)
    if not regular:
        raise InputError(
            f"{quoted.origin}: the total covariance matrix, less any asymmetric systematic errors, "
            "is not positive definite, so some combination of the measurements has no error. Give "
            "each a 'stat' error, check the correlations or, for a normalised distribution, leave "
            "out the last bin."
        )


def _is_regular(sources: list[Source]) -> bool:
    return smallest_eigenvalue(np.asarray(sum(s.covariance() for s in sources))) > SINGULAR


def sound(sources: list[Source], repair: bool) -> tuple[list[Source], list[str]]:
    """Return sources whose covariance stays positive as they are scaled, and notes on any change.

    An indefinite matrix does no harm in a fixed sum that is positive definite.
    """
    lowest = {
        s.name: np.linalg.eigvalsh(s.correlation)[0]
        for s in sources
        if isinstance(s.correlation, np.ndarray)
    }
    if not (faulty := [name for name, value in lowest.items() if value < -1e-8]):
        return sources, []
    varying = {
        s.name
        for s in sources
        if any(s.doubts or ())
        or s.is_asymmetric.any()
        or isinstance(s.correlation, UncertainCorrelation)
    }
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
            values, vectors = np.linalg.eigh(source.correlation)
            matrix = (vectors * values.clip(0)) @ vectors.T
            matrix /= np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
            changes.append(f"{source.name} by {abs(matrix - source.correlation).max():.2f}")
            source = replace(source, correlation=matrix)
        mended.append(source)
    note = (
        f"{fault} They were repaired: those eigenvalues were set to zero and the diagonal scaled "
        f"back to 1. Coefficients changed by at most: {', '.join(changes)}. The least-squares "
        "average uses the matrices as given."
    )
    return mended, [note]
