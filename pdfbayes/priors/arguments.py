"""Checking the arguments of priors."""

from collections.abc import Callable
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from pdfbayes.errors import InputError

# A prior's numbers are NumPy's while they are known, and JAX's when they are traced.
Floats = Float[jax.Array | np.ndarray, "..."]
Scalar = Float[jax.Array | np.ndarray, ""]
Vector = Float[jax.Array | np.ndarray, "n"]


def is_traced(*values: object) -> bool:
    """Say whether any number in `values` is unknown until compiled code runs."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def array_module(*values: object) -> ModuleType:
    """Return NumPy, which needs no compiling, unless some of `values` are traced."""
    return jnp if is_traced(*values) else np


def shown(value: object) -> str:
    """Write a number or an array for a message."""
    with np.printoptions(threshold=8, formatter={"float_kind": "{:.8g}".format}):
        return np.array2string(np.asarray(value), separator=", ")


def numbers(
    name: str, value: object, test: Callable[[np.ndarray], np.ndarray], wanted: str
) -> Floats:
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


def non_negative(name: str, value: object) -> Floats:
    """Return `value` as an array of finite floats that are 0 or more."""
    return numbers(name, value, lambda x: np.isfinite(x) & (x >= 0), "finite and not negative")


def common_shape(**arrays: Floats) -> tuple[int, ...]:
    """Return the shape to which the named arguments broadcast."""
    try:
        return np.broadcast_shapes(*map(np.shape, arrays.values()))
    except ValueError:
        shapes = ", ".join(f"'{name}' {np.shape(array)}" for name, array in arrays.items())
        raise InputError(f"These shapes do not match: {shapes}.") from None


def bounds(low: object, high: object) -> tuple[Floats, Floats]:
    """Return the ends of a range as arrays; None stands for no bound."""
    low = numbers("low", -np.inf if low is None else low, lambda x: x == x, "a number")
    high = numbers("high", np.inf if high is None else high, lambda x: x == x, "a number")
    common_shape(low=low, high=high)
    if not is_traced(low, high) and np.any(low >= high):
        raise InputError(f"'low' is {shown(low)}, but must be below 'high', {shown(high)}.")
    return low, high
