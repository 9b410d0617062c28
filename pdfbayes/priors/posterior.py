"""One fit's posterior as the next one's prior, from its draws alone."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from pdfbayes.errors import InputError
from pdfbayes.priors.arguments import numbers, shown
from pdfbayes.priors.joint import Joint
from pdfbayes.priors.polygon import Piecewise, Polygon
from pdfbayes.priors.supports import between
from pdfbayes.stats.density.boundaries import evident_low
from pdfbayes.stats.density.joint import Draws, fit_joint, is_degenerate
from pdfbayes.stats.density.marginal import fit_marginal
from pdfbayes.stats.diagnostics import diagnose
from pdfbayes.stats.estimators import Chains


@runtime_checkable
class _Fit(Protocol):
    """What a prior needs of a `pdfbayes.Fit`."""

    @property
    def converged(self) -> bool: ...
    @property
    def verdict(self) -> object: ...
    def summary(self, names: str) -> pd.DataFrame: ...
    def draws(self, name: str) -> Chains: ...


def from_fit(
    fit: _Fit, names: str | Sequence[str], *, low: object = None, high: object = None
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
    if not isinstance(fit, _Fit):
        raise InputError(f"'fit' is {fit!r:.60}, but must be the result of pb.fit or pb.load.")
    if not fit.converged:
        raise InputError(f"A fit that has not converged cannot serve as a prior. {fit.verdict}")
    labels = _elements(fit, names)
    chains = np.stack([_continuous_draws(fit, label) for label in labels], axis=-1)
    found, draws = diagnose(chains), chains.reshape(-1, len(labels))
    ess = float(min(found.ess_bulk.min(), found.ess_tail.min(), len(draws)))
    lows, highs = _bounds("low", low, labels, draws, ess), _bounds("high", high, labels, draws, ess)
    if labels == [names]:
        x, f, _ = fit_marginal(draws[:, 0], lows[0], highs[0], ess)
        polygon = Polygon.through(x, f[:-1], f[1:])
        return Piecewise(polygon, lows[0], highs[0], between(lows[0], highs[0]))
    if is_degenerate(draws):
        raise InputError(
            f"In 'names', {names!r:.80}, one number is a linear function of the others, so they "
            "have no joint density. Leave it out."
        )
    return Joint.of(fit_joint(draws, lows, highs, ess), lows, highs)


def _elements(fit: _Fit, names: str | Sequence[str]) -> list[str]:
    """Return the name of each number, with arrays spelt out."""
    listed = list(names) if isinstance(names, list | tuple) else [names]
    if not listed or not all(isinstance(name, str) for name in listed):
        raise InputError(f"'names' is {names!r:.80}, but must be a name or a list of names.")
    return [label for name in listed for label in fit.summary(str(name)).index]


def _continuous_draws(fit: _Fit, name: str) -> Chains:
    draws = fit.draws(name)
    repeats = np.unique(draws, return_counts=True)[1]
    # Metropolis repeats values too, but no converged chain rests on one for this long.
    if len(repeats) < 100 or repeats.max() > 0.02 * draws.size or draws.dtype.kind != "f":
        raise InputError(f"'{name}' is discrete or constant, at least in part, so has no density.")
    if not np.isfinite(draws).all():
        raise InputError(f"Some draws of '{name}' are not finite, so it has no density.")
    return draws


def _bounds(side: str, given: object, labels: list[str], draws: Draws, ess: float) -> np.ndarray:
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
