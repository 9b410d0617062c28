"""A combination that is ready to sample."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pdfbayes.engine import analysis
from pdfbayes.engine.options import Options
from pdfbayes.engine.result import Fit
from pdfbayes.engine.source import Source as ProgramSource
from pdfbayes.engine.target.functions import Formula
from pdfbayes.engine.tree import Labels
from pdfbayes.errors import InputError
from pdfbayes.io.functions import function_of
from pdfbayes.io.quoted.formats import read_quoted
from pdfbayes.io.quoted.particle_data import read_pdg
from pdfbayes.io.quoted.records import Quoted, joined
from pdfbayes.io.quoted.table import from_sheet
from pdfbayes.io.sheet import Sheet
from pdfbayes.models.combination.budget import Budget, resolve, sound
from pdfbayes.models.combination.errors import Errors, scale_factors
from pdfbayes.models.combination.least_squares import LeastSquares
from pdfbayes.models.combination.model import Function, Means, combination_model
from pdfbayes.models.combination.settings import CombinationSettings
from pdfbayes.models.combination.sources import Source, UncertainCorrelation
from pdfbayes.priors.written import distribution, is_flat

_OWN_SITES = ("y", "counts", "passed", "scale", "correlation", "skew", "pull")


@dataclass(frozen=True)
class Problem:
    """The measurements and their expectation, with relative errors taken of `expected`.

    `values` are the parameters that give those expectations, and `slopes` their derivatives.
    """

    budget: Budget
    repair: bool
    expectation: Means | Function
    names: list[str]  # of the expectation's parameters, as in a summary
    values: np.ndarray
    expected: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of(cls, budget: Budget, repair: bool, expectation: Means | Function) -> "Problem":
        """Start with relative errors of the values; for means, go on to their least squares."""
        value, count = budget.quoted.value, len(budget.quoted.value)
        if isinstance(expectation, Function):
            size = len(expectation.priors)
            unknown = np.full(size, np.nan), value, np.zeros((count, size))
            return cls(budget, repair, expectation, [*expectation.priors], *unknown)
        quantities, design = [*dict.fromkeys(budget.quoted.quantity)], expectation.design
        names = ["mu"] if design.shape[1] == 1 else [f"mu[{name}]" for name in quantities]
        means = value @ design / design.sum(axis=0)
        return cls(budget, repair, expectation, names, means, design @ means, design).settled(means)

    def settled(self, start: np.ndarray) -> "Problem":
        """Return the problem at the least-squares fit, with its relative errors taken there.

        Taken of the measured values, they would favour those that happen to be low.
        """
        linearise = self._linearise()
        problem = replace(self, values=start, **linearise(start))
        for _ in range(100):
            found = problem.least_squares
            if not (abs(found.step) > 1e-7 * np.sqrt(np.diag(found.covariance))).any():
                break
            values = problem.values + found.step
            there = linearise(values)
            if not all(np.isfinite(array).all() for array in there.values()):
                break
            problem = replace(problem, values=values, **there)
        return problem

    def _linearise(self) -> Callable[[np.ndarray], dict[str, Any]]:
        expectation = self.expectation
        if isinstance(expectation, Means):
            return lambda values: {"expected": expectation.design @ values}

        def predict(values: jax.Array) -> jax.Array:
            given = expectation.variables | dict(zip(self.names, values, strict=True))
            return jnp.broadcast_to(expectation.formula(given), self.expected.shape).astype(float)

        both = jax.jit(
            lambda values: {"expected": predict(values), "slopes": jax.jacfwd(predict)(values)}
        )
        return lambda values: jax.device_get(both(values))

    @property
    def least_squares(self) -> LeastSquares:
        """The Gaussian fit, with every matrix as it was given."""
        residual = self.budget.quoted.value - self.expected
        return LeastSquares.of(self.budget.at(self.expected), self.slopes, residual)

    @property
    def checked(self) -> tuple[list[Source], list[str]]:
        """The sources that are sampled, and notes on their matrices."""
        return sound(self.budget.at(self.expected), self.repair)

    def errors(self, extra: np.ndarray | None = None) -> Errors:
        """Return the program's errors, with any `extra` independent ones."""
        sources = self.checked[0] + ([] if extra is None else [Source("", extra, -extra)])
        if not any(source.is_asymmetric.any() for source in sources):
            return Errors.of(sources)
        # What the data say about one asymmetric error is what they say with all the others free.
        given = self.least_squares.precision
        own = np.max([s.size**2 * s.is_asymmetric * (not s.is_likelihood) for s in sources], axis=0)
        return Errors.of(sources, given / np.maximum(1 - given * own, 1e-6))

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `combination_model`."""
        return {
            "y": self.budget.quoted.value,
            "errors": self.errors(),
            "expectation": self.expectation,
        }

    @property
    def labels(self) -> Labels:
        """Names along the sites that are arrays."""
        quoted, sources = self.budget.quoted, self.budget.sources
        owners = scale_factors(sources)[2]
        axes = {
            "mu": ("quantity", [*dict.fromkeys(quoted.quantity)] * (self.names[0][:3] == "mu[")),
            "scale": ("error", [n if r is None else f"{n}: {quoted.names[r]}" for n, r in owners]),
            "correlation": (
                "source",
                [s.name for s in sources if isinstance(s.correlation, UncertainCorrelation)],
            ),
        }
        used = {site: axis for site, axis in axes.items() if axis[1]}
        return Labels({site: [axis] for site, (axis, _) in used.items()}, dict(used.values()))

    def sample(self, options: Options, progress: bool | None) -> tuple[Fit, "Problem"]:
        """Fit it, and return the problem at its least squares, which a function needs a fit for."""

        def fitted(problem: Problem) -> Fit:
            return analysis.sample(
                ProgramSource(combination_model, problem.arguments, labels=problem.labels),
                options,
                progress,
            )

        fit = fitted(self)
        if isinstance(self.expectation, Means):
            return fit, self
        settled = self.settled(
            np.array([fit.tree["mode"][name].item() for name in self.names], float)
        )
        return fitted(settled) if np.any(self.budget.relative) else fit, settled


def prepare(settings: CombinationSettings) -> Problem:
    """Read the measurements, and pair them with their errors and their expectation."""
    quoted = _read(settings)
    budget = resolve(quoted, settings)
    quantities = [*dict.fromkeys(quoted.quantity)]
    if settings.expectation:
        function, known = function_of(settings.expectation), dict(quoted.variables)
        return Problem.of(
            budget,
            settings.repair,
            with_function(function, settings.priors, known, quoted.quantity),
        )
    design = 1.0 * (np.array(quoted.quantity)[:, None] == quantities)
    prior = None if is_flat(settings.prior) else distribution("mu", settings.prior)
    if prior is not None and prior.shape() not in ((), (len(quantities),) * (len(quantities) > 1)):
        raise InputError(
            f"The prior of mu has shape {prior.shape()}, for {len(quantities)} quantities."
        )
    return Problem.of(budget, settings.repair, Means(design, prior))


def with_function(
    function: Callable[..., Any],
    priors: Mapping[str, Any],
    known: dict[str, Any],
    quantities: list[str],
) -> Function:
    """Return an expectation; a function may give a mapping with a value for each quantity."""
    for name in priors.keys() & {*_OWN_SITES, *known}:
        raise InputError(f"A parameter cannot be named '{name}', which is taken. Rename it.")
    formula = Formula.of(function, priors, known)
    for name in priors.keys() - formula.takes:
        raise InputError(f"There is a prior for '{name}', which the function does not take.")

    def by_row(**values: Any) -> Any:
        found = formula(values)
        if not isinstance(found, Mapping):
            return found
        count = len(quantities)
        return jnp.stack([jnp.broadcast_to(found[q], count)[i] for i, q in enumerate(quantities)])

    by_row.__name__ = getattr(function, "__name__", "The function")
    whole = Formula(by_row, formula.takes)
    chosen = {name: distribution(name, given) for name, given in priors.items()}
    for name in (name for name, prior in chosen.items() if prior.shape()):
        raise InputError(f"The prior of '{name}' must be that of one number.")
    if (shape := whole.shape(known | dict.fromkeys(priors, 1.0))) not in ((), (len(quantities),)):
        raise InputError(f"{by_row.__name__} returns shape {shape}, for {len(quantities)} values.")
    return Function(whole, chosen, known)


def _read(settings: CombinationSettings) -> Quoted:
    if isinstance(settings.data[0], Mapping):
        quoted = from_sheet(Sheet.of("'data'", settings.data, "row"))
    else:
        quoted = joined(
            [
                read_pdg(text[4:])
                if text.startswith("pdg:")
                else read_quoted(Path(text), settings.column)
                for text in settings.data
            ]
        )
    quantity = [""] * len(quoted.value) if settings.average else quoted.quantity
    return replace(quoted, quantity=quantity, unit=settings.unit or quoted.unit)
