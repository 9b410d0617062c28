"""Users' functions as keys for compiled code."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.custom_batching import sequential_vmap

_MARK = 7919  # a number of points by which to know their axis


class Staged:
    """A function, traced once, that equals another when both compute the same thing.

    JAX reuses compiled code for static arguments that compare equal. Comparing users' functions by
    identity would recompile a model that is defined anew, and would silently reuse stale code for
    one whose globals have changed. So they are compared by the program that they trace to.
    """

    def __init__(self, function: Callable[..., Any], *example: Any) -> None:
        # The wrapper keeps JAX from answering with an earlier trace of the same function.
        self._jitted: Any = jax.jit(lambda *arguments: function(*arguments))
        traced = self._jitted.trace(*example)
        text = traced.lower().as_text()
        if "@lapack_" in text and _would_deadlock(self._jitted, *example):
            self._jitted = _one_at_a_time(self._jitted)
        digest = hashlib.sha256(text.encode())
        digest.update(repr(jax.tree.structure(traced.out_info)).encode())
        for constant in traced.jaxpr.consts:
            digest.update(np.asarray(_plain(constant)).tobytes())
        # A callback's Python code is not part of the program, so it matches nothing else.
        self._key = id(self) if "callback" in str(traced.jaxpr) else digest.digest()

    def __call__(self, *arguments: Any) -> Any:
        """Call the function as it was when it was staged."""
        return self._jitted(*arguments)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Staged) and self._key == other._key


def factorises(jitted: Any, *example: Any) -> bool:
    """Say whether a function calls LAPACK, which `vmap` can deadlock; see `_would_deadlock`."""
    return "@lapack_" in jitted.trace(*example).lower().as_text()


def _would_deadlock(function: Callable[..., Any], point: Any, *rest: Any) -> bool:
    """Say whether calling `function` on many points would factorise a stack of large matrices.

    JAX shares such a stack out to its thread pool, and waits within that pool. Two at once can
    then wait for ever. Small matrices come in stacks that large only if there are few parameters.
    """
    many = jax.ShapeDtypeStruct((_MARK, *point.shape), point.dtype)
    batched = jax.vmap(function, (0, *[None] * len(rest)))
    text = jax.jit(batched).trace(many, *rest).lower().as_text()
    sizes = re.findall(rf"@lapack_.*? : \(tensor<{_MARK}x(?:\d+x)*(\d+)x\d+x[a-z]", text)
    return any(int(size) > 5 or point.size <= 10 for size in sizes)


def _one_at_a_time(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the function, such that `vmap` makes a loop of it and of its gradient."""

    def pull_back(point: Any, data: Any, cotangent: Any) -> Any:
        return jax.vjp(lambda point: function(point, data), point)[1](cotangent)[0]

    forward, backward = map(sequential_vmap, (function, pull_back))
    looped = jax.custom_vjp(lambda point, data: forward(point, data))
    looped.defvjp(lambda *a: (forward(*a), a), lambda a, ct: (backward(*a, ct), None))
    return jax.jit(looped)


def _plain(constant: Any) -> Any:
    is_key = jax.dtypes.issubdtype(constant.dtype, jax.dtypes.prng_key)
    return jax.random.key_data(constant) if is_key else constant
