"""Nested plain data and arrays as one compressed archive, and back into typed classes.

An archive names no class and holds no code. What it becomes is decided by the annotations of the
class that the reader asks for.
"""

import dataclasses
import inspect
import io
import json
import types
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import cattrs
import jax
import jaxtyping
import numpy as np
from numpyro.distributions import Distribution
from pydantic import BaseModel

from pdfbayes.errors import InputError
from pdfbayes.priors.plain import from_plain, to_plain
from pdfbayes.types import Data, PyTree

T = TypeVar("T")

_WHOLE: PyTree = (np.ndarray, jax.Array, jaxtyping.AbstractArray, Distribution, Callable)


class Incomplete(InputError):
    """An archive lacks something that could not be stored, such as a user's function."""


def pack(content: object) -> np.ndarray:
    """Return the bytes of an archive of `content`; dataclasses become mappings of their fields."""
    arrays: dict[str, PyTree] = {}

    def described(value: PyTree) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, str | int | float | None | Path):
            return str(value) if isinstance(value, Path) else value
        if isinstance(value, np.ndarray | jax.Array) and value.dtype != object:
            if np.ma.isMaskedArray(value):
                return {"masked": described([value.data, np.ma.getmaskarray(value)])}
            arrays[name := str(len(arrays))] = np.asarray(value)
            return {"array": name}
        if isinstance(value, Distribution):
            try:
                return {"distribution": described(to_plain(value))}
            except InputError:
                return {"absent": type(value).__name__}
        if dataclasses.is_dataclass(value):
            value = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
        if isinstance(value, Mapping | BaseModel):
            return {"mapping": [[described(k), described(v)] for k, v in dict(value).items()]}
        if isinstance(value, list | tuple | set | frozenset | np.ndarray):
            members = [described(member) for member in value]
            return {"tuple": members} if isinstance(value, tuple) else members
        name = getattr(value, "__name__", type(value).__name__)
        return {"function" if callable(value) else "absent": name}

    arrays["outline"] = np.frombuffer(json.dumps(described(content)).encode(), np.uint8)
    np.savez_compressed(archive := io.BytesIO(), allow_pickle=False, **arrays)
    return np.frombuffer(archive.getvalue(), np.uint8)


def unpack(archive: np.ndarray, function: Callable[..., object] | None = None) -> PyTree:
    """Undo `pack`, with `function` in the place of the one that could not be stored.

    Raises
    ------
    Incomplete
        If something else is missing, or no function is given for one that is.
    """

    def built(value: PyTree) -> PyTree:
        if not isinstance(value, dict):
            return list(map(built, value)) if isinstance(value, list) else value
        match [*value.items()][0]:  # noqa: RUF015
            case "array", name:
                return arrays[name]
            case "masked", pair:
                return np.ma.MaskedArray(*built(pair))
            case "distribution", plain:
                return from_plain(built(plain))
            case "mapping", pairs:
                return dict(built(pairs))
            case "tuple", members:
                return tuple(built(members))
            case "function", _ if function:
                return function
            case "function", name:
                raise Incomplete(
                    f"Your function '{name}' is not stored with the fit. Supply it with "
                    f"pb.attach(fit, {name})."
                )
        raise Incomplete(
            f"The fit's {next(iter(value.values()))} is not stored with it. Supply its program "
            "and arguments, which were in fit.source, with pb.attach(fit, model, data)."
        )

    with np.load(io.BytesIO(archive.tobytes()), allow_pickle=False) as arrays:
        return built(json.loads(arrays["outline"].tobytes()))


def structured(content: object, kind: type[T]) -> T:
    """Return unpacked `content` as the class that it was packed from."""
    converter = cattrs.Converter(forbid_extra_keys=True, detailed_validation=False)

    def is_one_of(*classes: type) -> Callable[[object], bool]:
        return lambda hint: (
            isinstance(c := typing.get_origin(hint) or hint, type) and (issubclass(c, classes))
        )

    def of_union(value: object, hint: object) -> object:
        if isinstance(value, dict | list | tuple):
            for member in typing.get_args(hint):
                if member not in (str, bool, type(None)) and not is_whole(member):
                    try:
                        return converter.structure(value, member)
                    except (TypeError, ValueError, LookupError, cattrs.ForbiddenExtraKeysError):
                        continue
        return value

    def is_whole(hint: object) -> bool:
        return hint is object or (is_one_of(*_WHOLE)(hint) and not dataclasses.is_dataclass(hint))

    unions = (typing.Union, types.UnionType)
    converter.register_structure_hook_func(is_whole, lambda value, _: value)
    converter.register_structure_hook_func(is_one_of(BaseModel), lambda v, c: c.model_validate(v))
    converter.register_structure_hook_func(lambda h: typing.get_origin(h) in unions, of_union)
    return converter.structure(content, kind)


def arguments(content: Data, function: Callable[..., object]) -> Data:
    """Return unpacked keyword arguments as the classes that `function` is annotated with."""
    hints = inspect.get_annotations(inspect.unwrap(function), eval_str=True)
    return {
        name: structured(value, hints[name])
        if name in hints and isinstance(value, dict | list | tuple)
        else value
        for name, value in content.items()
    }
