"""One fit's posterior as the next one's prior, from its draws alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pdfbayes.engine.result import Fit
from pdfbayes.engine.tree import stored_name
from pdfbayes.errors import InputError
from pdfbayes.priors.joint import Joint, fit_joint
from pdfbayes.priors.marginal import evident_low, flexible
from pdfbayes.priors.polygon import Piecewise
from pdfbayes.stats.arguments import between, numbers, shown
from pdfbayes.stats.diagnostics import diagnose


def from_fit(
    fit: Fit, names: str | Sequence[str], *, low: Any = None, high: Any = None
) -> Piecewise | Joint:
    """Return a smooth, normalised density fitted to the draws of a converged fit.

    It is as accurate as the draws allow where they lie. Beyond them it falls as the fourth power
    of the distance, so data that pull a parameter out there need a joint fit.

    Parameters
    ----------
    fit
        A converged fit, which may have been loaded from a file.
    names
        The name of one number, for a scalar distribution. A list of names, or the name of an
        array, gives the joint distribution of a vector, with arrays flattened in turn.
    low, high
        Bounds: one for all numbers, or a list with one for each. Infinity means no bound. None
        takes it from the draws: the extreme draw if they end abruptly, or else 0 if all have one
        sign. The result's `low` and `high` show the bounds in force.
    """
    if not isinstance(fit, Fit):
        raise InputError(f"'fit' is {fit!r:.60}, but must be the result of pb.fit or pb.load.")
    if not fit.converged:
        raise InputError(f"A fit that has not converged cannot serve as a prior. {fit.verdict}")
    labels = _elements(fit, names)
    chains = np.stack([_continuous_draws(fit, label) for label in labels], axis=-1)
    found, draws = diagnose(chains), chains.reshape(-1, len(labels))
    ess = float(min(found.ess_bulk.min(), found.ess_tail.min(), len(draws)))
    lows, highs = _bounds("low", low, labels, draws, ess), _bounds("high", high, labels, draws, ess)
    if labels == [names]:
        polygon = flexible(draws[:, 0], lows[0], highs[0], ess).polygon
        return Piecewise(polygon, lows[0], highs[0], between(lows[0], highs[0]))
    if np.linalg.eigvalsh(np.atleast_2d(np.corrcoef(draws.T)))[0] < 1e-13:
        raise InputError(
            f"In 'names', {names!r:.80}, one number is a linear function of the others, so they "
            "have no joint density. Leave it out."
        )
    return fit_joint(draws, lows, highs, ess)


def _elements(fit: Fit, names: str | Sequence[str]) -> list[str]:
    """Return the name of each number, with arrays spelt out."""
    listed: list[Any] = list(names) if isinstance(names, list | tuple) else [names]
    if not listed or not all(isinstance(name, str) for name in listed):
        raise InputError(f"'names' is {names!r:.80}, but must be a name or a list of names.")
    sites = fit.tree["posterior"].data_vars
    return [
        label
        for name in listed
        for label in (fit.summary(name).index if stored_name(name) in sites else [name])
    ]


def _continuous_draws(fit: Fit, name: str) -> np.ndarray:
    draws = fit.draws(name)
    repeats = np.unique(draws, return_counts=True)[1]
    # Metropolis repeats values too, but no converged chain rests on one for this long.
    if len(repeats) < 100 or repeats.max() > 0.02 * draws.size or draws.dtype.kind != "f":
        raise InputError(f"'{name}' is discrete or constant, at least in part, so has no density.")
    if not np.isfinite(draws).all():
        raise InputError(f"Some draws of '{name}' are not finite, so it has no density.")
    return draws


def _bounds(side: str, given: Any, labels: list[str], draws: np.ndarray, ess: float) -> np.ndarray:
    """Return the `side` bound of each number: as given, or else as the draws suggest."""
    sign, entries = 1 if side == "low" else -1, np.asarray(given, object)
    if entries.shape not in ((), (len(labels),)):
        raise InputError(
            f"'{side}' is {given!r:.80}, but must be one bound, or a list of {len(labels)}."
        )
    ends = []
    for entry, label, x in zip(np.broadcast_to(entries, len(labels)), labels, draws.T, strict=True):
        if entry is None:
            entry = sign * evident_low(sign * x, ess) + 0.0
        ends.append(numbers(side, entry, lambda end: end == end, "a number or None"))
        if np.any(sign * x < sign * ends[-1]):
            raise InputError(
                f"'{side}' is {shown(ends[-1])}, but the draws of '{label}' run from "
                f"{shown(x.min())} to {shown(x.max())}. The bounds must hold them all."
            )
    return np.array(ends)
