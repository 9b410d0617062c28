"""The parts of a study: sets of fits that share their compiled code, or some other method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Protocol

import jax
import numpy as np
from numpyro import handlers

from pdfbayes.engine.batches import fitter
from pdfbayes.engine.batches.fitter import TRACING, Fitter, Outcome
from pdfbayes.engine.batches.options import Request
from pdfbayes.engine.batches.summaries import Summaries
from pdfbayes.engine.target import sites
from pdfbayes.engine.target.program import Target, as_arrays, make_target
from pdfbayes.engine.tree import Labels
from pdfbayes.errors import InputError, ModelError, NoParametersError, unknown

Stacks = dict[str, Any]  # arguments or sites, whose arrays have a row for each fit
# From the indices of some fits to the arguments that are their own, and their true values
Source = Callable[[np.ndarray], tuple[Stacks, Stacks]]

_SURVEYED = 3  # data sets, at most, before one has a posterior


class Part(Protocol):
    """Fits that can be made anywhere, in any order: each depends on its index alone."""

    @property
    def indices(self) -> np.ndarray:
        """The fits that belong to it, in rising order."""

    def chunk_size(self, device: Any) -> int:
        """Return how many fits to make at a time."""

    def probe(self) -> list[float]:
        """Return a few numbers that change if the model or its data do."""

    def cargo(self, indices: np.ndarray) -> Any:
        """Return what a worker needs for these fits, and does not get with the part itself."""

    def fit(self, indices: np.ndarray, cargo: Any, device: Any) -> Summaries:
        """Make some of the fits."""


class Rebuilt:
    """Leaves its cached properties, which hold compiled code, behind when it goes to a worker."""

    def cargo(self, indices: np.ndarray) -> Any:
        """Return nothing, as a worker can make all that it needs."""

    def __getstate__(self) -> dict[str, Any]:
        cached = {
            n for n in vars(self) if isinstance(getattr(type(self), n, None), cached_property)
        }
        return {name: value for name, value in vars(self).items() if name not in cached}


@dataclass(frozen=True)
class Given:
    """The source of fits whose arguments, and perhaps true values, the user has supplied."""

    indices: np.ndarray
    stacks: Stacks
    truth: Stacks

    def __call__(self, indices: np.ndarray) -> tuple[Stacks, Stacks]:
        """Return the rows of these fits."""
        rows = np.searchsorted(self.indices, indices)
        return jax.tree.map(lambda stack: stack[rows], (self.stacks, self.truth))

    def __reduce__(self) -> tuple[Any, ...]:
        """Send workers only the rows that they survey; the others travel with their chunks."""
        first = self.indices[:_SURVEYED]
        return Given, (first, *self(first))


@dataclass(frozen=True)
class _Staged:
    """A fitter, and the places among its target's arrays of those that differ between fits."""

    fitter: Fitter
    places: list[bool]
    is_multimodal: bool

    def rows(self, stacks: Stacks) -> list[Any]:
        leaves = iter(jax.tree.leaves(stacks))
        return [np.asarray(next(leaves)) if differs else None for differs in self.places]


def row_of(stacks: Stacks, row: int) -> Stacks:
    """Return one fit's arguments, as arrays."""
    return jax.tree.map(lambda stack: np.asarray(stack[row]), stacks)


def places_of(data: Mapping[str, Any], own: Stacks) -> list[bool]:
    """Say which of the leaves of all arguments belong to a fit's `own`."""
    paths = jax.tree.leaves_with_path(as_arrays({**data, **own}))
    return [path[0].key in own for path, _ in paths]


def traceable(
    model: Callable[..., Any], data: Mapping[str, Any], own: Stacks
) -> tuple[Callable[..., Any], Mapping[str, Any]] | None:
    """Return a program and its data, such that compiled code takes `own` as arguments, or None."""
    data = {name: value for name, value in data.items() if name not in own}
    for program, given in ((model, data), (partial(model, **as_arrays(data)), {})):
        target = make_target(program, {**given, **own})
        pairs = zip(target.data, places_of(given, own), strict=True)
        if not any(array is None and differs for array, differs in pairs):
            return program, given
    return None


@dataclass
class Sampled(Rebuilt):
    """Fits of one program, whose arguments have the same shapes in all."""

    model: Callable[..., Any]
    data: Mapping[str, Any]
    source: Source
    indices: np.ndarray
    request: Request
    labels: Labels = field(default_factory=Labels)
    init: Mapping[str, Any] | None = None

    def chunk_size(self, device: Any) -> int:
        """Return a number of fits that takes about a second, or less if each is slow."""
        if self._main.is_multimodal or self.request.options.sampler != "auto":
            return 1
        work = self._main.fitter.target.program.layout.size**1.5 * self.request.options.ess
        return int(np.clip(1.5e6 // work, 1, 512)) * (1 if device.platform == "cpu" else 64)

    def probe(self) -> list[float]:
        """Return the first fit's log density at a few points."""
        target = self._main.fitter.target
        z = np.cos(np.arange(3 * target.program.layout.size)).reshape(3, -1)
        with TRACING:
            return np.asarray(jax.jit(jax.vmap(target.log_density))(z)).tolist()

    def cargo(self, indices: np.ndarray) -> Any:
        """Return the fits' own rows, if those were given and cannot be simulated."""
        return self.source(indices) if isinstance(self.source, Given) else None

    def fit(self, indices: np.ndarray, cargo: Any, device: Any) -> Summaries:
        """Make the fits, and with a null model also its evidences."""
        with TRACING:
            staged, null = self._main, self._null
        (stacks, truth), shapes = cargo or self.source(indices), staged.fitter.shapes
        names = [
            self.labels.element(s, i) for s in staged.fitter.sites for i in np.ndindex(shapes[s])
        ]
        sites_of = [site for site in staged.fitter.sites for _ in np.ndindex(shapes[site])]
        kept = np.flatnonzero([site in (self.request.keep or shapes) for site in sites_of])
        found = Summaries.blank(
            [names[i] for i in kept], indices, self.request.draws, bool(self.request.null)
        )
        true = [
            np.reshape(truth[s], (len(indices), -1)) if s in truth
            else np.full((len(indices), sites_of.count(s)), np.nan)
            for s in staged.fitter.sites
        ]  # fmt: skip
        found.arrays["truth"][:] = np.hstack(true)[:, kept]
        for outcome in staged.fitter.fit(staged.rows(stacks), indices, device):
            record(found, outcome, kept)
        if self.request.null:
            self._divide(found, null, stacks, device)
        return found

    def _divide(self, found: Summaries, null: _Staged | None, stacks: Stacks, device: Any) -> None:
        """Turn the evidences into Bayes factors against the null model."""
        arrays = found.arrays
        if null is None:
            program = partial(self._null_model, **as_arrays(self.data))
            with TRACING:
                each = jax.vmap(lambda own: sites.log_density_at(partial(program, **own), {}))
                arrays["log_bayes_factor"] -= np.asarray(jax.jit(each)(stacks))
            return
        for rows, _, columns, problem in null.fitter.fit(
            null.rows(stacks), arrays["index"], device
        ):
            arrays["log_bayes_factor"][rows] -= columns.get("log_z", np.nan)
            errors = arrays["log_bayes_factor_error"][rows], columns.get("log_z_error", np.nan)
            arrays["log_bayes_factor_error"][rows] = np.hypot(*errors)
            if problem:
                arrays["converged"][rows] = False
                found.problems[int(arrays["index"][rows[0]])] = f"The null model: {problem}"

    def _null_model(self, **data: Any) -> None:
        fixed = {name: np.asarray(value, float) for name, value in self.request.null.items()}
        handlers.block(handlers.substitute(partial(self.model, **data), fixed), hide=[*fixed])()

    @cached_property
    def _main(self) -> _Staged:
        with TRACING:
            return self._stage(self.model, self.request.keep, self.init)

    @cached_property
    def _null(self) -> _Staged | None:
        if not self.request.null:
            return None
        program = self._main.fitter.target.program
        for name in self.request.null.keys() - dict(program.layout.shapes):
            raise InputError(unknown("parameter in null", name, dict(program.layout.shapes)))
        program.roles.require_clear("A Bayes factor")
        if not program.roles.is_normalised:
            name = (program.roles.prior + program.roles.unnormalised)[0]
            raise ModelError(f"A Bayes factor needs normalised priors, and '{name}' has none.")
        try:
            return self._stage(self._null_model, (), None)
        except NoParametersError:
            return None

    def _stage(self, model: Callable[..., Any], keep: Any, init: Any) -> _Staged:
        """ModeSearch the first data set, or the next if that one has no posterior at all."""
        stacks = self.source(self.indices[:_SURVEYED])[0]
        for row in range(count := len(self.indices[:_SURVEYED])):
            target = make_target(model, {**self.data, **row_of(stacks, row)})
            try:
                pilot, is_multimodal = fitter.survey(target, self.request.options, init)
                break
            except ModelError:
                if row == count - 1:
                    raise
        chosen = kept_sites(target, keep)
        made = Fitter(target, pilot, self.request.options, chosen, bool(self.request.null), init)
        return _Staged(made, places_of(self.data, stacks), is_multimodal)


def kept_sites(target: Target, keep: tuple[str, ...] | None) -> tuple[str, ...]:
    """Return the latent sites, which are always diagnosed, and then the others to `keep`."""
    for name in set(keep or ()) - set(target.program.names):
        raise InputError(unknown("site to keep", name, target.program.names))
    latent = [name for name, _ in target.program.layout.shapes]
    return tuple(dict.fromkeys([*latent, *(target.program.names if keep is None else keep)]))


def record(found: Summaries, outcome: Outcome, kept: np.ndarray) -> None:
    """Enter an outcome, with the quantities at the places `kept`."""
    renamed = {"log_z": "log_bayes_factor", "log_z_error": "log_bayes_factor_error"}
    found.fill(outcome.rows, **{renamed.get(n, n): v for n, v in outcome.columns.items()})
    if outcome.draws is not None:
        with np.errstate(all="ignore"):  # a fit that failed may have run off to infinity
            found.describe(outcome.rows, outcome.draws[:, kept])
    if outcome.problem:
        found.problems[int(found.arrays["index"][outcome.rows[0]])] = outcome.problem
