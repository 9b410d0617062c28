"""From the rows of `over` to parts: as few programs to compile as their shapes allow."""

import contextlib
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.primitives import Messenger

from pdfbayes.engine.batches.options import Request
from pdfbayes.engine.batches.parts import Given, Part, Sampled, Stacks, row_of, traceable
from pdfbayes.engine.starts import prior_draws
from pdfbayes.engine.target.program import as_arrays, check_call, make_target
from pdfbayes.errors import InputError

Model = Callable[..., Any]
_LENGTHS = "_lengths"


def checked(over: Mapping[str, Any]) -> dict[str, Any]:
    """Return each entry as an array with a row for each fit, or else as a list of its rows."""
    if not (isinstance(over, Mapping) and over):
        raise InputError("'over' must map arguments to arrays with a row for each fit: {'y': ys}.")
    columns = {name: _column(name, rows) for name, rows in over.items()}
    if len({len(rows) for rows in columns.values()}) > 1:
        lengths = ", ".join(f"'{name}' has {len(rows)}" for name, rows in columns.items())
        raise InputError(f"The arrays in 'over' must have the same length, but {lengths}.")
    for name, rows in columns.items():
        if isinstance(rows, np.ndarray):
            bad = np.isnan(rows).reshape(len(rows), rows[0].size).any(axis=1)
        else:
            bad = np.array([any(np.isnan(a).any() for a in _numbers(row)) for row in rows])
        if bad.any():
            more = f", and {bad.sum() - 1} more" * int(bad.sum() > 1)
            raise InputError(
                f"over['{name}'] has NaN in the data set at index {bad.argmax()}{more}."
            )
    return columns


def _column(name: str, rows: Any) -> Any:
    if isinstance(rows, str | Mapping) or not np.iterable(rows) or not [*islice(rows, 1)]:
        raise InputError(f"over['{name}'] must have a row for each fit; got {rows!r:.60}.")
    if _is_numeric(rows):
        return np.asarray(rows)
    return [np.asarray(row) if _is_numeric(row) else row for row in rows]


def _is_numeric(value: Any) -> bool:
    with contextlib.suppress(ValueError, TypeError):  # rows of unequal length
        return np.asarray(value).dtype.kind in "biuf"
    return False


def _numbers(row: Any) -> list[np.ndarray]:
    return [np.asarray(leaf) for leaf in jax.tree.leaves(row) if _is_numeric(leaf)]


def split(
    model: Model,
    data: Mapping[str, Any],
    columns: dict[str, Any],
    truth: Stacks,
    indices: np.ndarray,
    request: Request,
) -> list[Part]:
    """Return parts that between them have every row of `columns`."""
    data = {name: value for name, value in data.items() if name not in columns}
    check_call(model, data | columns)
    model, columns = _padded(model, data, columns) or (model, columns)
    parts: list[Part] = []

    def add(rows: np.ndarray, given: Mapping[str, Any], stacks: Stacks) -> None:
        found = traceable(model, given, row_of(stacks, 0))
        if found:
            true = jax.tree.map(lambda stack: stack[rows], truth)
            parts.append(
                Sampled(*found, Given(indices[rows], stacks, true), indices[rows], request)
            )
            return
        # The program needs the values themselves, as for a shape. Try the least varied first.
        name = min(stacks, key=lambda name: len(np.unique(_table(stacks[name]), axis=0)))
        which = np.unique(_table(stacks[name]), axis=0, return_inverse=True)[1].ravel()
        for group in map(np.flatnonzero, which == np.arange(which.max() + 1)[:, None]):
            value = jax.tree.map(
                lambda a: a if a.ndim else a.item(), row_of(stacks, group[0])[name]
            )
            rest = jax.tree.map(
                lambda s, g=group: s[g], {n: s for n, s in stacks.items() if n != name}
            )
            add(rows[group], {**given, name: value}, rest)

    for rows in _alike(columns):
        given, stacks = dict(data), {}
        for name, column in columns.items():
            first = column[rows[0]]
            if isinstance(column, np.ndarray):
                stacks[name] = column if len(rows) == len(column) else column[rows]
            elif (leaves := jax.tree.leaves(first)) and all(map(_is_numeric, leaves)):
                stacks[name] = jax.tree.map(lambda *a: np.stack(a), *(column[row] for row in rows))
            else:
                given[name] = first
        add(rows, given, stacks)
    return parts


def _table(stack: Any) -> np.ndarray:
    return np.hstack([leaf.reshape(len(leaf), -1) for leaf in jax.tree.leaves(stack)])


def _alike(columns: dict[str, Any]) -> list[np.ndarray]:
    """Group the rows that have the same structure, shapes, and whatever is not a number."""
    lists = [column for column in columns.values() if isinstance(column, list)]
    if not lists:
        return [np.arange(len(next(iter(columns.values()))))]

    def key(value: Any) -> Any:
        leaves, structure = jax.tree.flatten(value)
        if all(map(_is_numeric, leaves)):
            return str(structure), *map(np.shape, leaves)
        return value if isinstance(value, str) else id(value)

    groups: dict[Any, list[int]] = {}
    for number, row in enumerate(zip(*lists, strict=True)):
        groups.setdefault(tuple(map(key, row)), []).append(number)
    return [np.array(rows) for rows in groups.values()]


class _Masked(Messenger):
    """Leaves out of every observed site what lies beyond the true length of a padded array."""

    def __init__(self, sizes: tuple[int, ...], lengths: Any) -> None:
        self.lengths = {size: lengths[place] for place, size in enumerate(sizes)}
        super().__init__()

    def process_message(self, site: dict[str, Any]) -> None:
        if site["type"] == "sample" and site["is_observed"]:
            shape = jnp.shape(site["value"])
            shape = jnp.broadcast_shapes(
                shape[: len(shape) - site["fn"].event_dim], site["fn"].batch_shape
            )
            if shape and shape[0] in self.lengths:
                used = jnp.arange(shape[0]) < self.lengths[shape[0]]
                site["fn"] = site["fn"].mask(used.reshape(-1, *[1] * (len(shape) - 1)))


def _with_masks(model: Model, sizes: tuple[int, ...], **data: Any) -> Any:
    with _Masked(sizes, data.pop(_LENGTHS)):
        return model(**data)


def _padded(
    model: Model, data: Mapping[str, Any], columns: dict[str, Any]
) -> tuple[Model, dict[str, Any]] | None:
    """Pad rows of unequal length and mask their observations, if that leaves the density as it is.

    It does not if the program sums over such an array, or takes its length. So it is tried.
    """
    ragged = {
        name: tuple(map(len, rows))
        for name, rows in columns.items()
        if isinstance(rows, list)
        and all(isinstance(row, np.ndarray) and row.ndim for row in rows)
        and len({row.shape[1:] for row in rows if len(row)}) == 1
    }
    if not ragged or any(isinstance(columns[name], list) for name in columns.keys() - ragged):
        return None
    # Arrays that differ in their lengths get different sizes, by which their sites are known.
    size_of: dict[tuple[int, ...], int] = {}
    for lengths in sorted(set(ragged.values()), key=max):
        size_of[lengths] = max([max(lengths), *size_of.values()]) + 1
    padded = dict(columns) | {_LENGTHS: np.transpose([*size_of])}
    for name, lengths in ragged.items():
        filled = [row for row in columns[name] if len(row)]
        stack = np.empty(
            (len(lengths), size_of[lengths], *filled[0].shape[1:]),
            np.result_type(*{r.dtype for r in filled}),
        )
        for out, row in zip(stack, columns[name], strict=True):
            out[:] = row[0] if len(row) else filled[0][0]
            out[: len(row)] = row.reshape(len(row), *out.shape[1:])
        padded[name] = stack
    masked = partial(_with_masks, model, tuple(size_of.values()))
    totals = padded[_LENGTHS].sum(axis=1)
    for row in {np.where(totals > 0, totals, np.inf).argmin(), totals.argmax()}:
        plain = make_target(model, {**as_arrays(data), **{n: c[row] for n, c in columns.items()}})
        try:
            other = make_target(masked, {**data, **row_of(padded, int(row))})
        except Exception:  # whatever the program makes of arrays that it was not written for
            return None
        if other.program.layout != plain.program.layout:
            return None
        z = prior_draws(plain, 16, np.random.default_rng(0))
        found = [jax.jit(jax.vmap(target.log_density))(z) for target in (plain, other)]
        if not (
            np.isfinite(found[0]).any() and np.allclose(found[0], found[1], rtol=1e-11, atol=1e-9)
        ):
            return None
    return masked, padded
