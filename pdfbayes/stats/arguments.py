"""Checking the arguments of priors, and turning their bounds into a support."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to, constraints
from numpyro.distributions.transforms import Transform

from pdfbayes.errors import InputError


def is_traced(*values: Any) -> bool:
    """Say whether any number in `values` is unknown until compiled code runs."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def shown(value: Any) -> str:
    """Write a number or an array for a message."""
    return np.array2string(np.asarray(value), threshold=8, separator=", ", formatter=_FORMAT)


_FORMAT: Any = {"float_kind": "{:.8g}".format}


def numbers(name: str, value: Any, test: Callable[[Any], Any], wanted: str) -> Any:
    """Return `value` as an array of floats, which must all pass `test` unless they are traced."""
    if is_traced(value):
        return jnp.asarray(value, float)
    try:
        array = np.asarray(value, float)
    except (TypeError, ValueError):
        raise InputError(f"'{name}' is {value!r:.80}, but must be {wanted}.") from None
    if not np.all(good := test(array)):
        index = np.unravel_index(np.argmin(good), array.shape)
        where = f"[{', '.join(map(str, index))}]" if index else ""
        raise InputError(f"'{name}{where}' is {shown(array[index])}, but must be {wanted}.")
    return array


def non_negative(name: str, value: Any) -> Any:
    """Return `value` as an array of finite floats that are 0 or more."""
    return numbers(name, value, lambda x: np.isfinite(x) & (x >= 0), "finite and not negative")


def common_shape(**arrays: Any) -> tuple[int, ...]:
    """Return the shape to which the named arguments broadcast."""
    try:
        return np.broadcast_shapes(*map(np.shape, arrays.values()))
    except ValueError:
        shapes = ", ".join(f"'{name}' {np.shape(array)}" for name, array in arrays.items())
        raise InputError(f"These shapes do not match: {shapes}.") from None


def bounds(low: Any, high: Any) -> tuple[Any, Any]:
    """Return the ends of a range as arrays; None stands for no bound."""
    low = numbers("low", -np.inf if low is None else low, lambda x: x == x, "a number")
    high = numbers("high", np.inf if high is None else high, lambda x: x == x, "a number")
    common_shape(low=low, high=high)
    if not is_traced(low, high) and np.any(low >= high):
        raise InputError(f"'low' is {shown(low)}, but must be below 'high', {shown(high)}.")
    return low, high


def between(low: Any, high: Any) -> constraints.Constraint:
    """Return the support from `low` to `high`, as one of NumPyro's own where there is one."""
    if is_traced(low, high):
        return _Range(low, high)
    below, above = np.isfinite(low), np.isfinite(high)
    if below.any() != below.all() or above.any() != above.all():
        return _Range(low, high)
    if below.all():
        return constraints.interval(low, high) if above.all() else constraints.greater_than_eq(low)
    return constraints.less_than_eq(high) if above.all() else constraints.real


class _Range(constraints.interval):
    """An interval for each element, of which any end may be infinite."""

    def feasible_like(self, prototype: Any) -> Any:
        return biject_to(self)(jnp.zeros_like(prototype))


class _ToRange(Transform):
    """NumPyro's bijection for each element's kind of range: identity, exponential or logistic."""

    def __init__(self, support: _Range) -> None:
        self.support = support

    @property
    def codomain(self) -> constraints.Constraint:
        return self.support

    def _ends(self) -> tuple[Any, Any, Any, Any]:
        """Return which ends are finite, and the ends with harmless stand-ins for the others."""
        low, high = self.support.lower_bound, self.support.upper_bound
        below, above = jnp.isfinite(low), jnp.isfinite(high)
        return below, above, jnp.where(below, low, 0.0), jnp.where(above, high, 0.0)

    def __call__(self, x: Any) -> Any:
        below, above, low, high = self._ends()
        step = jnp.exp(jnp.where(below ^ above, x, 0.0))
        inside = low + (high - low) * jax.nn.sigmoid(x)
        return jnp.select([below & above, below, above], [inside, low + step, high - step], x)

    def _inverse(self, y: Any) -> Any:
        below, above, low, high = self._ends()
        up, down = jnp.log(jnp.where(below, y - low, 1.0)), jnp.log(jnp.where(above, high - y, 1.0))
        return jnp.select([below & above, below, above], [up - down, up, down], y)

    def log_abs_det_jacobian(self, x: Any, y: Any, intermediates: Any = None) -> Any:
        below, above, low, high = self._ends()
        width = jnp.where(below & above, high - low, 1.0)
        inside = jnp.log(width) + jax.nn.log_sigmoid(x) + jax.nn.log_sigmoid(-x)
        return jnp.select([below & above, below | above], [inside, x], 0.0)

    def tree_flatten(self) -> Any:
        return (self.support,), (("support",), {})


biject_to.register(_Range, _ToRange)
