"""From quoted errors and a user's settings to checked sources; nothing is changed unsaid."""

from dataclasses import replace

import numpy as np

from pdfbayes.errors import InputError, unknown
from pdfbayes.io.covariance_matrix import Matrix
from pdfbayes.io.files import check_limit
from pdfbayes.io.quoted.labels import may_be_statistical
from pdfbayes.io.quoted.records import Error, Quoted
from pdfbayes.models.combination.data import read_square
from pdfbayes.models.combination.definiteness import check_total
from pdfbayes.models.combination.problem import Inputs
from pdfbayes.models.combination.settings import ErrorSettings, SourceSettings
from pdfbayes.models.combination.sources import CorrelationPrior, ErrorSource, ScalePrior

MOST_ROWS, MOST_SOURCES = 100_000, 2000


def resolve(quoted: Quoted, settings: ErrorSettings) -> Inputs:
    """Apply the settings to the quoted errors."""
    check_limit(quoted.origin, len(quoted.value), MOST_ROWS, "rows")
    check_limit(quoted.origin, len(quoted.errors), MOST_SOURCES, "sources of error")
    notes = list(quoted.notes)
    errors = {error.key: error for error in _with_totals(quoted, settings, notes)}
    chosen = {name.lower().strip(" ."): each for name, each in settings.sources.items()}
    if settings.correlation is not None:
        total = chosen.get("total", SourceSettings())
        chosen["total"] = total.model_copy(update={"correlation": settings.correlation})
    for name, each in settings.sources.items():
        key = name.lower().strip(" .")
        if each.covariance is not None:
            matrix = read_square(each.covariance, quoted, "covariance", f"sources.{name}")
            found = ErrorSource.from_covariance(name, matrix, f"The covariance of '{name}'")
            if key in errors and isinstance(each.covariance, str):
                _check_sizes(found, errors[key], quoted, f"{each.covariance} gives", "")
            errors[key] = found
        elif key not in errors:
            known = [error.name for error in errors.values()]
            raise InputError(unknown("source under 'sources':", name, known))
    if not errors:
        raise InputError(f"{quoted.origin} gives no errors. Add a column 'stat'.")
    sources = []
    for key, error in errors.items():
        each = chosen.get(key, SourceSettings())
        source = _scaled(_correlated(ErrorSource.of(error), each, quoted, notes), each, settings)
        if each.relative is not None:
            source = replace(source, relative=np.full_like(source.relative, each.relative))
        _check_signs(source, quoted)
        sources.append(source)
    check_total(quoted, sources)
    if settings.error_on_error:
        if not any(source.is_default for source in sources):
            notes.append("The error on the error has no effect, as no systematic error takes it.")
        notes += [
            f"'{s.name}' is taken as systematic. If it is exact, set its error_on_error to 0."
            for s in sources
            if s.is_default and may_be_statistical(s.name)
        ]
    return Inputs(
        names=quoted.names,
        value=quoted.value,
        quantity=quoted.quantity,
        variables=quoted.variables,
        sources=sources,
        repair=settings.repair,
        notes=notes,
    )


def _with_totals(quoted: Quoted, settings: ErrorSettings, notes: list[str]) -> list[Error]:
    """Return the errors, or their total if a matrix for that is given."""
    errors = list(quoted.errors)
    if settings.covariance is None and settings.correlation is None:
        return errors
    if settings.covariance is not None and settings.correlation is not None:
        raise InputError("Give the total 'covariance' or the total 'correlation', but not both.")
    if settings.covariance is None and len(errors) == 1:
        return [replace(errors[0], name="total", kind="total")]
    size = np.sqrt(sum((e.size**2 for e in errors), np.zeros(len(quoted.value))))
    total = found = Error.absolute("total", size, -size)
    is_asymmetric = any(error.is_asymmetric.any() for error in errors)
    if settings.covariance is not None:
        matrix = read_square(settings.covariance, quoted, "covariance", "the card")
        found = ErrorSource.from_covariance("total", matrix, "The covariance")
        advice = " If it is that of one source, put it under that source's name in 'sources'."
        if errors:
            _check_sizes(
                found, total, quoted, "'covariance' stands for all errors, but gives", advice
            )
    elif is_asymmetric:
        notes.append("Asymmetric errors are symmetrised, to make the total that is correlated.")
    if len(errors) > 1 or is_asymmetric:
        notes.append("The matrix of the total error takes the place of the separate errors.")
    return [found]


def _check_sizes(found: Error, given: Error, quoted: Quoted, subject: str, advice: str) -> None:
    """Refuse a covariance matrix that contradicts the table, as one in other units would."""
    for row in np.flatnonzero(~np.isclose(found.up, abs(given.size), rtol=0.1, atol=0)).tolist():
        raise InputError(
            f"{subject} {quoted.names[row]} the error {found.up[row]:.3g}, where {quoted.origin} "
            f"gives {abs(given.size[row]):.3g}.{advice}"
        )


def _check_signs(source: ErrorSource, quoted: Quoted) -> None:
    if source.is_independent and not (quoted.signed and source.kind == "systematic"):
        for row in np.flatnonzero((source.up < 0) & ~source.is_asymmetric).tolist():
            raise InputError(
                f"{quoted.place(source, row)}: the error {source.up[row]:g} is negative. Only a "
                "source that is declared correlated can have a sign."
            )
    for row in np.flatnonzero(source.is_likelihood & (source.up * source.down > 0)).tolist():
        raise InputError(
            f"{quoted.place(source, row)}: the sides {source.up[row]:+g} and {source.down[row]:+g} "
            "have one sign, which only a systematic error can."
        )


def _correlated(
    source: ErrorSource, settings: SourceSettings, quoted: Quoted, notes: list[str]
) -> ErrorSource:
    """Return the source with the correlation of its settings, or else of its file, checked."""
    given, acts, prior = settings.correlation, source.size != 0, None
    if isinstance(given, str | list):
        matrix = read_square(given, quoted, "correlation", f"sources.{source.name}")
        source = replace(source, rho=0.0, matrix=matrix)
    elif isinstance(given, dict):
        if "low" in given:
            mean = (given["low"] + given["high"]) / 2
            prior = CorrelationPrior(1.0, 1.0, given["low"], given["high"])
        else:
            total = (mean := given["mean"]) * (1 - mean) / given["sd"] ** 2 - 1
            prior = CorrelationPrior(total * mean, total * (1 - mean), 0.0, 1.0)
        source = replace(source, rho=mean, rho_prior=prior, matrix=None)
    elif given is not None:
        source = replace(source, rho=given, matrix=None)
    if (lowest := prior.low if prior else source.rho) * (acts.sum() - 1) < -1:
        raise InputError(
            f"'{source.name}' acts on {acts.sum()} measurements, which cannot all have a "
            f"correlation below {-1 / (acts.sum() - 1):.3g}."
        )
    if prior and lowest < 0 and source.is_asymmetric.any():
        raise InputError(
            f"'{source.name}' is asymmetric, so its correlation's prior must start at 0 or above."
        )
    if source.matrix is None:
        return source
    where = f"The correlation matrix of '{source.name}'" + f", {given}," * isinstance(given, str)
    matrix = source.matrix * np.outer(acts, acts)
    matrix /= 100 if np.allclose(np.diag(matrix)[acts], 100) else 1
    return replace(source, matrix=_symmetric(matrix + np.diag(~acts), where, quoted.names, notes))


def _symmetric(matrix: Matrix, where: str, names: list[str], notes: list[str]) -> Matrix:
    if (wrong := (abs(matrix) > 1 + 1e-4) | np.diag(abs(np.diag(matrix) - 1) > 1e-4)).any():
        i, j = np.argwhere(wrong)[0]
        raise InputError(
            f"{where} has {matrix[i, j]:g} in row {i + 1}, column {j + 1}. Its diagonal must be 1, "
            "and the rest from -1 to 1. A covariance matrix goes under 'covariance'."
        )
    np.fill_diagonal(matrix, 1)
    # Only a triangle is given, which matching it to the measurements may have shuffled.
    if not (matrix * matrix.T - np.eye(len(matrix))).any():
        return matrix + matrix.T - np.eye(len(matrix))
    if (gap := abs(matrix - matrix.T)).max() > 1e-4:
        i, j = np.unravel_index(gap.argmax(), gap.shape)
        notes.append(
            f"{where} is not symmetric: for {names[i]} and {names[j]} it has both "
            f"{matrix[i, j]:g} and {matrix[j, i]:g}. The mean of each such pair is used."
        )
    return (matrix + matrix.T) / 2


def _scaled(source: ErrorSource, own: SourceSettings, card: ErrorSettings) -> ErrorSource:
    """Return the source with the scale factors of its settings, or its file, or else the card."""
    prior, is_default = source.scale_prior, False
    if own.inverse_gamma:
        prior = ScalePrior(-2.0, own.inverse_gamma.shape, own.inverse_gamma.rate)
    elif own.error_on_error is not None:
        prior = ScalePrior.gamma(own.error_on_error)
    elif own.gamma_variance is not None:
        prior = ScalePrior.gamma_variance(own.gamma_variance)
    elif is_default := source.kind != "stat" and not np.any(prior.shape):
        prior = ScalePrior.gamma(card.error_on_error)
    shared = not source.is_independent if source.shared is None else source.shared
    shared = shared if own.scales == "auto" else own.scales == "shared"
    return replace(source, scale_prior=prior, is_default=is_default, shared=shared)
