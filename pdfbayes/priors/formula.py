"""Distributions made from a formula for the density, normalised where the range is finite."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from numpyro.distributions import Distribution, ImproperUniform, constraints
from numpyro.distributions.constraints import Constraint

from pdfbayes.errors import InputError
from pdfbayes.priors.arguments import Floats, Scalar, Vector, is_traced, shown
from pdfbayes.priors.polygon import Polygon
from pdfbayes.priors.supports import between

# Nodes are evenly spaced in v, with logit((x - low) / (high - low)) = 2 sinh v. They crowd towards
# both ends over hundreds of decades, and the trapezoidal rule converges exponentially.
_REACH = 6.5
_CELLS = (2**12, 2**15, 2**18)
_TRACED_CELLS = 2**11
_AIM, TOLERANCE = 1e-6, 1e-3

T = TypeVar("T")
# From one value to its log density and the relative error of that density
Formula = Callable[[Floats], tuple[Scalar, Scalar]]


def run_now(function: Callable[[], T]) -> T:
    """Return the results of a function of constants as NumPy arrays, even within a JAX trace."""
    return jax.device_get(jax.jit(function).lower().compile()())


def _log_density(formula: Formula, value: Floats, support: Constraint, event_dim: int) -> Floats:
    value = jnp.asarray(value, float)
    signature = "(n)->()" if event_dim else "()->()"
    inside = jnp.vectorize(lambda x: formula(x)[0], signature=signature)(value)
    return jnp.where(support(value), inside, -jnp.inf)


class Unnormalised(ImproperUniform):
    """A prior known up to a factor, which can be neither drawn from nor used for an evidence."""

    pytree_data_fields = ("formula", "low", "high")

    def __init__(self, formula: Partial, low: Floats, high: Floats) -> None:
        self.formula, self.low, self.high = formula, low, high
        super().__init__(between(low, high), (), np.broadcast_shapes(low.shape, high.shape))

    def log_prob(self, value: Floats, intermediates: object = None) -> Floats:
        """Return the log density, up to a constant."""
        return _log_density(self.formula, value, self.support, self.event_dim)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> Floats:
        """Refuse, as there is no such thing as a draw from this prior."""
        raise NotImplementedError(
            "This prior is not normalised, so it cannot be drawn from. It would be for a single "
            "parameter on a finite range."
        )


class _Table(NamedTuple):
    polygon: Polygon  # the density of v
    log_norm: Scalar
    mean: Scalar
    variance: Scalar
    errors: Vector  # relative to the norm: from its ends, undefined values, the formula, the rule


class Normalised(Distribution):
    """A prior of one number on a finite range; it may be singular at the ends, if integrable.

    The density is the formula's own. Its norm and distribution function come from a table.
    """

    pytree_data_fields = ("formula", "low", "high", "table", "_support")

    def __init__(self, formula: Partial, low: Floats, high: Floats) -> None:
        self.formula, self.low, self.high = formula, low, high
        self._support = constraints.interval(low, high)
        if is_traced(formula, low, high):
            self.table = _tabulate(formula, low, high, _TRACED_CELLS)
        else:
            self.table = _converged_table(formula, low, high)
        super().__init__()

    def log_prob(self, value: Floats, intermediates: object = None) -> Floats:
        """Return the normalised log density; NaN if traced arguments defeat the quadrature."""
        return _log_density(self.formula, value, self.support, 0) - self.table.log_norm

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> Floats:
        """Draw by inverting the distribution function."""
        return self.icdf(jax.random.uniform(key, sample_shape))

    def cdf(self, value: Floats) -> Floats:
        """Return the probability below `value`."""
        x = jnp.clip(value, self.low, self.high)
        logit = jnp.log(x - self.low) - jnp.log(self.high - x)
        return self.table.polygon.tails(jnp.arcsinh(logit / 2))[0]

    def icdf(self, q: Floats) -> Floats:
        """Return the value below which the probability is `q`."""
        return _position(2 * jnp.sinh(self.table.polygon.quantile(q, 1 - q)), self.low, self.high)

    @property
    def mean(self) -> Floats:
        """The mean."""
        return self.table.mean

    @property
    def variance(self) -> Floats:
        """The variance."""
        return self.table.variance


def _position(logit: Floats, low: Floats, high: Floats) -> Floats:
    step = (high - low) * jax.nn.sigmoid(-jnp.abs(logit))
    return jnp.where(logit < 0, low + step, high - step)


def _converged_table(formula: Formula, low: Floats, high: Floats) -> _Table:
    for cells in _CELLS:
        table = run_now(partial(_tabulate, formula, low, high, cells))
        if table.errors[-1] < _AIM or not table.errors[:-1].max() < TOLERANCE:
            break
    reasons = (
        "it diverges too fast at an end, as 1/x does at 0. Move that end",
        "it is zero throughout, or undefined in part. Check that the measurement depends on the "
        "parameter, and that its rates, widths and probabilities are valid in the whole range",
        "the average over the data does not converge. Raise 'nodes', and check that the range of "
        "the data does not depend on the parameter",
        "it diverges inside the range, or has structure too fine to integrate. Narrow the range",
    )
    for reason, error in zip(reasons, table.errors, strict=True):
        if error >= TOLERANCE:
            raise InputError(
                f"The prior cannot be normalised from 'low', {shown(low)}, to 'high', "
                f"{shown(high)}: {reason}."
            )
    return table


def _tabulate(formula: Formula, low: Scalar, high: Scalar, cells: int) -> _Table:
    v = np.linspace(-_REACH, _REACH, cells + 1)
    logit, width = 2 * np.sinh(v), high - low
    # Closer to an end than this, rounding spoils the distance, so a power law takes over.
    first, last = (
        sign * jnp.log(jnp.clip(1e-10 * jax.lax.stop_gradient(jnp.abs(end) / width), 1e-60, 1e-4))
        for sign, end in ((1, low), (-1, high))
    )
    kept = jnp.append(jnp.clip(logit, first, last), jnp.array([first + 1, last - 1]))
    x = _position(kept, low, high)
    # One pass finds the undefined values, so that the other's gradient never meets them.
    log_f, error = _at_each(jax.lax.stop_gradient(formula), jax.lax.stop_gradient(x))
    defined, positive = log_f < jnp.inf, jnp.isfinite(log_f)
    if is_traced(formula, low, high):
        log_f = _at_each(formula, jnp.where(positive, x, x[jnp.argmax(positive)]))[0]
    log_f = jnp.where(positive, log_f, 0.0) + jax.nn.log_sigmoid(kept) + jax.nn.log_sigmoid(-kept)
    slope = jnp.where(logit < 0, log_f[-2] - log_f[0], log_f[-3] - log_f[-1])
    slope = jnp.where(jnp.where(logit < 0, positive[-2], positive[-1]), slope, 0.0)
    x, kept, log_f, error = x[:-2], kept[:-2], log_f[:-2], error[:-2]
    defined, positive = defined[:-2], positive[:-2]
    log_f = jnp.where(positive, log_f + slope * (logit - kept) + np.log(2 * np.cosh(v)), -jnp.inf)
    log_sum = jax.nn.logsumexp(log_f)
    share, step = jnp.exp(log_f - log_sum), v[1] - v[0]
    # Undefined values count as zero only where the density has died away before them.
    cliffs = jnp.where(defined[:-1] != defined[1:], share[:-1] + share[1:], 0.0).sum() / step
    errors = jnp.array(
        [
            jnp.nan_to_num(share[0] + share[-1]) / step,
            jnp.where(positive.any(), cliffs, jnp.inf),
            jnp.where(share > 0, share * jnp.nan_to_num(error, nan=1.0), 0.0).sum(),
            abs(share[::2].sum() - share[1::2].sum()),
        ]
    )
    log_norm = jnp.where(errors.max() < TOLERANCE, log_sum + jnp.log(step * width), jnp.nan)
    mean = share @ x
    polygon = Polygon.through(v, share[:-1], share[1:])
    return _Table(polygon, log_norm, mean, share @ (x - mean) ** 2, errors)


def _at_each(formula: Formula, x: Vector) -> tuple[Vector, Vector]:
    """Evaluate in batches, as each value may take a quadrature of its own."""
    rows = jnp.pad(x, (0, -len(x) % 128), mode="edge").reshape(-1, 128)
    log_f, error = jax.lax.map(jax.vmap(formula), rows)
    return log_f.ravel()[: len(x)], error.ravel()[: len(x)]
