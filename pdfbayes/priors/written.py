"""Priors as a card writes them, such as ``{Uniform: [0, 5]}``, and back again."""

import inspect
from collections.abc import Callable

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions.constraints import is_dependent

from pdfbayes.errors import InputError, unknown
from pdfbayes.priors.histogram import Histogram
from pdfbayes.priors.split_normal import SplitNormal
from pdfbayes.types import PyTree


def numeric(value: PyTree) -> PyTree:
    """Refuse numbers with a comma, which YAML takes for text, and convert other numeric text."""

    def convert(leaf: object) -> object:
        if not isinstance(leaf, str) or leaf.strip("0123456789+-−.,eEdD") or "_" in leaf:
            return leaf
        try:
            number = float(leaf.translate(str.maketrans("−,dD", "-.ee")))
        except ValueError:
            return leaf
        if "," in leaf:
            raise InputError(f"{leaf!r} has a comma. Write a decimal point, or a list in brackets.")
        return number

    return jax.tree.map(convert, value)


def distribution(site: str, given: object) -> dist.Distribution:
    """Return the prior written as "flat", ``{Uniform: [0, 5]}`` or ``{Normal: {loc: 0, ...}}``."""
    if isinstance(given, dist.Distribution):
        return given
    if is_flat(given):
        return dist.ImproperUniform(dist.constraints.real, (), ())
    if not (isinstance(given, dict) and len(given) == 1):
        raise InputError(
            f"The prior of '{site}' is {given!r}, but must be like {{Uniform: [0, 5]}}."
        )
    ((name, arguments),) = given.items()
    families = {n: getattr(dist, n) for n in dist.__all__ if n[0].isupper()}
    families |= {"SplitNormal": SplitNormal, "Histogram": Histogram}
    family = {n.lower(): f for n, f in families.items()}.get(str(name).lower())
    if family is None:
        raise InputError(unknown(f"distribution for '{site}':", name, families))
    arguments = numeric(arguments)
    try:
        with numpyro.validation_enabled():
            found = _made(family, arguments)
        if np.any(getattr(found, "low", -np.inf) >= getattr(found, "high", np.inf)):
            raise ValueError("its lower end must be below its upper one.")
    except (TypeError, ValueError, AssertionError) as error:
        raise InputError(f"The prior {given!r} of '{site}' is not valid: {error}") from None
    return found


def _made(family: Callable[..., dist.Distribution], arguments: object) -> dist.Distribution:
    if not isinstance(arguments, dict):
        listed = arguments if isinstance(arguments, list) else [arguments]
        arguments = inspect.signature(family).bind(*listed).arguments
    given = {
        name: np.array(value) if isinstance(value, list) or hasattr(value, "to_numpy") else value
        for name, value in arguments.items()
    }
    # People write 0 for 0.0, and some distributions cannot differentiate past an integer.
    for name, constraint in getattr(family, "arg_constraints", {}).items():
        if name in given and (is_dependent(constraint) or not constraint.is_discrete):
            given[name] = given[name] * 1.0
    return family(**given)


def is_flat(given: object) -> bool:
    """Say whether a prior is left flat over all real numbers."""
    return given is None or (isinstance(given, str) and given.lower() == "flat")


def described(prior: object) -> str:
    """Return a prior in a few words, whether it is a distribution or is written as in a card."""
    if is_flat(prior) or isinstance(prior, dist.ImproperUniform):
        return "flat"
    if isinstance(prior, dict):
        ((name, given),) = prior.items()
        inside = [f"{k}={v}" for k, v in given.items()] if isinstance(given, dict) else given
        return f"{name}({', '.join(map(str, inside if isinstance(inside, list) else [inside]))})"
    names = [name for name in inspect.signature(type(prior)).parameters if hasattr(prior, name)]
    shown = {name: getattr(prior, name) for name in names}
    inside = [
        f"{name}={described(value) if isinstance(value, dist.Distribution) else f'{value:g}'}"
        for name, value in shown.items()
        if isinstance(value, dist.Distribution) or np.asarray(value).dtype.kind in "iuf"
        if np.ndim(value) == 0
    ]
    return f"{type(prior).__name__}({', '.join(inside)})"
