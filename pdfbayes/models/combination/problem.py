"""A combination's inputs, and what follows from them: its program and its least squares."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax import device_get
from jaxtyping import Array, Float
from numpyro.distributions import Distribution

from pdfbayes.engine import analysis
from pdfbayes.engine.options import Options
from pdfbayes.engine.result import Fit
from pdfbayes.engine.source import Source
from pdfbayes.engine.tree import Labels
from pdfbayes.io.files import check_limit
from pdfbayes.io.quoted.records import Column
from pdfbayes.models.combination.definiteness import sound
from pdfbayes.models.combination.errors import Errors, scale_factors
from pdfbayes.models.combination.expectations import OWN_SITES, Function, Means
from pdfbayes.models.combination.fast import fast_combination
from pdfbayes.models.combination.least_squares import LeastSquares
from pdfbayes.models.combination.sources import ErrorSource
from pdfbayes.types import PyTree

MOST_QUANTITIES, MOST_PARAMETERS, MOST_OPERATIONS = 1000, 5000, 3_000_000

Parameters = Float[np.ndarray, "parameter"]
Slopes = Float[np.ndarray, "measurement parameter"]


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Measurements with their errors, as they are stored with a fit.

    Attributes
    ----------
    prior, function, priors
        The prior of the means, if it is not flat; or a function of parameters, and theirs.
    best
        The parameters of the least-squares fit, at which relative errors are taken. Until those
        are known, they are taken of the values.
    """

    names: list[str]
    value: Column
    quantity: list[str]
    variables: dict[str, Column]
    sources: list[ErrorSource]
    repair: bool
    notes: list[str]
    unit: str = ""
    prior: Distribution | None = None
    function: Callable[..., PyTree] | None = None
    priors: dict[str, Distribution] = field(default_factory=dict)
    best: Parameters | None = None


@dataclass(frozen=True)
class Problem:
    """A combination, with its `expected` values and their `slopes` at the best parameters."""

    inputs: Inputs
    expectation: Means | Function
    names: list[str]  # of the expectation's parameters, as in a summary
    linearise: Callable[[Parameters], tuple[Column, Slopes]]
    expected: Column
    slopes: Slopes

    @classmethod
    def of(cls, inputs: Inputs) -> "Problem":
        """Pair the measurements with their expectation; for means, go on to least squares."""
        value, priors = inputs.value, inputs.priors
        if inputs.function:
            function = Function.of(inputs.function, priors, inputs.variables, inputs.quantity)

            def predict(values: Array) -> Array:
                given = function.variables | dict(zip(priors, values, strict=True))
                return jnp.broadcast_to(function.formula(given), value.shape).astype(float)

            both = jax.jit(lambda values: (predict(values), jax.jacfwd(predict)(values)))
            slopes = np.zeros((len(value), len(priors)))
            found = cls(inputs, function, [*priors], lambda v: device_get(both(v)), value, slopes)
            return found if inputs.best is None else found.at(inputs.best)
        quantities = {name: i for i, name in enumerate(dict.fromkeys(inputs.quantity))}
        count = len(quantities)
        check_limit("The combination", count, MOST_QUANTITIES, "quantities")
        check_limit("The combination", count * len(value), MOST_OPERATIONS, "quantities times rows")
        index = np.array([quantities[name] for name in inputs.quantity])
        means = Means(index, inputs.prior, (count,) * (count > 1))
        names = [f"mu[{name}]" for name in quantities] if count > 1 else ["mu"]
        design = np.eye(count)[index]
        found = cls(inputs, means, names, lambda values: (values[index], design), value, design)
        if inputs.best is None:
            return found.settled(value @ design / design.sum(axis=0))
        return found.at(inputs.best)

    def at(self, best: Parameters) -> "Problem":
        """Return the problem with its relative errors taken at these parameters."""
        inputs, (expected, slopes) = replace(self.inputs, best=best), self.linearise(best)
        return replace(self, inputs=inputs, expected=expected, slopes=slopes)

    def settled(self, start: Parameters) -> "Problem":
        """Return the problem at the least-squares fit, with its relative errors taken there.

        Taken of the measured values, they would favour those that happen to be low.
        """
        problem = self.at(start)
        for _ in range(100):
            found = problem.least_squares
            if not (abs(found.step) > 1e-7 * np.sqrt(np.diag(found.covariance))).any():
                break
            there = problem.at(start := start + found.step)
            if not (np.isfinite(there.expected).all() and np.isfinite(there.slopes).all()):
                break
            problem = there
        return problem

    @cached_property
    def sources(self) -> list[ErrorSource]:
        """The sources, with relative errors as fractions of the expectations."""
        value = self.inputs.value
        ratio = abs(np.divide(self.expected, value, out=np.ones(len(value)), where=value != 0))
        return [s.times(np.where(s.relative, ratio, 1.0)) for s in self.inputs.sources]

    @cached_property
    def least_squares(self) -> LeastSquares:
        """The Gaussian fit, with every matrix as it was given."""
        return LeastSquares.of(self.sources, self.slopes, self.inputs.value - self.expected)

    @cached_property
    def checked(self) -> tuple[list[ErrorSource], list[str]]:
        """The sources that are sampled, and notes on their matrices."""
        return sound(self.sources, self.inputs.repair)

    def errors(self, extra: Column | float = 0.0) -> Errors:
        """Return the program's errors, with any `extra` independent ones."""
        # What the data say about one asymmetric error is what they say with all the others free.
        sources, given = self.checked[0], self.least_squares.precision
        own = np.max([s.size**2 * s.is_asymmetric * (s.kind == "systematic") for s in sources], 0)
        return Errors.of(sources, given / np.maximum(1 - given * own, 1e-6), extra + 0 * given)

    def operations(self, errors: Errors) -> int:
        """Return roughly the arithmetic in one evaluation of the density with these errors."""
        is_flat = not (self.inputs.function or self.inputs.prior)
        return errors.operations(len(self.names) if is_flat else 1)

    @cached_property
    def source(self) -> Source:
        """The program with its arguments, and names along its sites."""
        inputs, errors = self.inputs, self.errors()
        things = "scale factors and asymmetric errors. Use fewer, as with 'scales: shared'"
        check_limit("The combination", errors.parameters, MOST_PARAMETERS, things)
        things = "operations in its density: about 200 rows with a matrix and errors on errors"
        check_limit("The combination", self.operations(errors), MOST_OPERATIONS, things)
        factors = scale_factors(self.sources)[2]
        axes = {
            "y": ("measurement", inputs.names),
            "mu": ("quantity", [name[3:-1] for name in self.names if name[:3] == "mu["]),
            "scale": ("error", [n if r is None else f"{n}: {inputs.names[r]}" for n, r in factors]),
            "correlation": ("source", [s.name for s in inputs.sources if s.rho_prior]),
        }
        used = {site: axis for site, axis in axes.items() if axis[1]}
        labels = Labels({site: [axis] for site, (axis, _) in used.items()}, dict(used.values()))
        data = {"y": inputs.value, "errors": errors, "expectation": self.expectation}
        return Source(fast_combination, data, labels=labels, own=OWN_SITES)

    def sample(self, options: Options, progress: bool | None) -> tuple[Fit, "Problem"]:
        """Fit it, and return the problem at its least squares, which a function needs a fit for."""
        fit = analysis.sample(self.source, options, progress)
        if self.inputs.best is not None:
            return fit, self
        settled = self.settled(np.array([fit.tree["mode"][n].item() for n in self.names], float))
        if any(source.relative.any() for source in self.inputs.sources):
            fit = analysis.sample(settled.source, options, progress)
        return fit, settled
