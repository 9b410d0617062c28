"""Distributions as plain data that JSON can hold, and back again, with no pickle.

A distribution is written as the name of its class and the arguments of its constructor. Those
are public, so they outlast the private attributes of any one version of NumPyro.
"""

import inspect
from collections.abc import Callable
from functools import cache

import jax
import numpy as np
import numpyro.distributions as dist
from jax.tree_util import Partial
from numpyro.distributions.constraints import Constraint
from numpyro.distributions.transforms import Transform

from pdfbayes.errors import InputError
from pdfbayes.priors import counting
from pdfbayes.priors.formula import Normalised, Unnormalised
from pdfbayes.priors.histogram import Histogram
from pdfbayes.priors.joint import Joint
from pdfbayes.priors.polygon import Piecewise, Polygon
from pdfbayes.priors.split_normal import SplitNormal
from pdfbayes.stats.density.joint import Regression
from pdfbayes.types import Json

_OWN = (Histogram, SplitNormal, Normalised, Unnormalised, Piecewise, Polygon, Joint, Regression)

# The attribute that keeps an argument, where its name is not the argument's.
_ATTRIBUTES = {
    (dist.TransformedDistribution, "base_distribution"): "base_dist",
    (dist.MaskedDistribution, "mask"): "_mask",
    (type(dist.transforms.ExpTransform().inv), "transform"): "inv",
    (SplitNormal, "mode"): "peak",
}
# The Cholesky factor is what NumPyro keeps of a covariance.
_DERIVED = {"validate_args", "covariance_matrix", "precision_matrix"}


def to_plain(distribution: dist.Distribution) -> Json:
    """Return the data from which `from_plain` makes exactly this distribution again.

    Raises
    ------
    InputError
        If it holds a function, or a class that is neither NumPyro's nor of ``pb.priors``.
    """
    plain = _written(distribution)
    if not (isinstance(distribution, dist.Distribution) and isinstance(plain, dict)):
        raise InputError(f"{distribution!r:.60} is not a distribution.")
    pairs = zip(*map(jax.tree.leaves, (distribution, from_plain(plain))), strict=False)
    if not all(np.allclose(a, b, rtol=0, atol=0, equal_nan=True) for a, b in pairs):
        raise InputError(f"A {type(distribution).__name__} cannot be stored exactly.")
    return plain


def from_plain(plain: Json) -> dist.Distribution:
    """Return the distribution that `to_plain` wrote, or raise an `InputError`."""
    try:
        found = _read(plain)
    except (TypeError, ValueError, AssertionError, AttributeError, NotImplementedError) as error:
        raise InputError(f"{plain!r:.80} does not describe a distribution: {error}") from None
    if not isinstance(found, dist.Distribution):
        raise InputError(f"{plain!r:.80} does not describe a distribution.")
    return found


def _counting_formula(arguments: tuple[object, ...]) -> Partial:
    return Partial(counting.log_density, *arguments)


@cache
def _constructors() -> dict[str, Callable[..., object]]:
    """Return all that a file can make us call, by name."""
    found: dict[str, Callable[..., object]] = {"pdfbayes.counting": _counting_formula}
    found |= {f"pdfbayes.{kind.__name__}": kind for kind in _OWN}
    pending: list[type] = [dist.Distribution, Constraint, Transform]
    while pending:
        kind = pending.pop()
        pending += type.__subclasses__(kind)
        if kind.__module__.startswith("numpyro.distributions."):
            found[f"numpyro.{kind.__name__}"] = kind
    return found


def _written(value: object) -> object:
    names = {kind: name for name, kind in _constructors().items()}
    if type(value) in names:
        arguments = {name: _written(given) for name, given in _arguments(value).items()}
        return {"class": names[type(value)], "arguments": arguments}
    if isinstance(value, Partial) and value.func is counting.log_density:
        return {"class": "pdfbayes.counting", "arguments": {"arguments": _written(value.args)}}
    if isinstance(value, list | tuple):
        items = [_written(item) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and np.isfinite(value):
        return float(value)
    if isinstance(value, float | np.generic | np.ndarray | jax.Array):
        array = np.asarray(value)
        # JSON has no infinity, so that goes as text.
        flat = [x if np.isfinite(x) else str(x) for x in array.ravel().tolist()]
        return {"values": flat, "dtype": array.dtype.name, "shape": list(array.shape)}
    raise InputError(
        f"A prior that holds {value!r:.60} cannot be stored: only NumPyro's distributions and "
        "those of pb.priors can, if they hold no function."
    )


def _arguments(value: object) -> dict[str, object]:
    kind = type(value)
    names = [
        name
        for name, parameter in inspect.signature(kind).parameters.items()
        if name not in _DERIVED
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    if isinstance(value, SplitNormal) and value.is_whole:
        names = names[:3]
    try:
        return {name: getattr(value, _ATTRIBUTES.get((kind, name), name)) for name in names}
    except AttributeError as error:
        raise InputError(f"A {kind.__name__} cannot be stored: {error}.") from None


def _read(plain: object) -> object:
    match plain:
        case {"class": str(name), "arguments": dict(arguments)} if name in _constructors():
            return _constructors()[name](**{key: _read(item) for key, item in arguments.items()})
        case {"values": list(values), "dtype": str(dtype), "shape": list(shape)}:
            return np.array(values, dtype).reshape(shape)
        case {"tuple": list(items)}:
            return tuple(map(_read, items))
        case list():
            return list(map(_read, plain))
        case dict():
            raise ValueError(f"{plain!r:.60} is unknown.")
    return plain
