"""The exceptions and warnings that pdfbayes raises on purpose."""

import contextlib
import difflib
import warnings
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

# Exit statuses
BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 2, 3, 130


class InputError(ValueError):
    """Something the user gave is wrong; the message says what, in one paragraph."""


class ModelError(InputError):
    """A NumPyro program cannot be fitted as it is written."""


class NoParametersError(ModelError):
    """A program has nothing to fit, though it has an evidence."""


class ConvergenceWarning(UserWarning):
    """A number comes from a fit that has not converged."""


def quietly() -> warnings.catch_warnings:
    """Hold back warnings about convergence, in a block whose results go out with the verdict."""
    return warnings.catch_warnings(action="ignore", category=ConvergenceWarning)


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not a known `kind` of thing, and suggest the nearest one."""
    by_lower_case = {option.lower(): option for option in known}
    options = list(by_lower_case.values())
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    hint = f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
    more = ", ..." if len(options) > 25 else "."
    return f"Unknown {kind} {name!r}.{hint} The choices are: {', '.join(options[:25])}{more}"


def require_known(kind: str, *names: object, among: Collection[str]) -> None:
    """Refuse the first of `names` that is `unknown`."""
    for name in names:
        if name not in among:
            raise InputError(unknown(kind, name, among))


@contextlib.contextmanager
def about(subject: object) -> Iterator[None]:
    """Begin the message of any `InputError` in a block with the file or thing that it is about."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{subject}: {error}") from None


def beside(path: Path) -> str:
    """Name the file that a missing one was probably meant to be, if there is one."""
    nearest = difflib.get_close_matches(path.name, [p.name for p in path.parent.glob("*")], 1, 0.8)
    return f" (but there is {nearest[0]})" if nearest else ""
