"""The parameters of a workspace, with HistFactory's bounds and constraint terms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pdfbayes.errors import InputError
from pdfbayes.models.template.data import Channel, Configured, Modifier, Sample, Workspace

# By modifier: the constraint, the initial value and the bounds.
_DEFAULTS: dict[str, tuple[Literal["flat", "normal", "poisson"], float, float, float]] = {
    "normfactor": ("flat", 1.0, 0.0, 10.0),
    "shapefactor": ("flat", 1.0, 0.0, 10.0),
    "normsys": ("normal", 0.0, -5.0, 5.0),
    "histosys": ("normal", 0.0, -5.0, 5.0),
    "lumi": ("normal", 1.0, 0.0, 10.0),
    "staterror": ("normal", 1.0, 1e-10, 10.0),
    "shapesys": ("poisson", 1.0, 1e-10, 10.0),
}
BY_BIN = ("shapefactor", "staterror", "shapesys")


@dataclass(frozen=True)
class Parameter:
    """One named parameter; each array has an entry for every number of it.

    A normal constraint has the mean `centre` and the sd `width`. A Poisson one has observed the
    count `centre`, and expects `width` times the parameter.
    """

    name: str
    kind: str
    constraint: Literal["flat", "normal", "poisson"]
    init: np.ndarray
    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    width: np.ndarray
    fixed: np.ndarray
    has_own_bounds: bool = False

    @classmethod
    def of(cls, name: str, kind: str, size: int = 1) -> "Parameter":
        """Return a parameter with its kind's defaults."""
        constraint, *values = _DEFAULTS[kind]
        init, low, high = (np.full(size, value) for value in values)
        return cls(
            name, kind, constraint, init, low, high, init, np.ones(size), np.zeros(size, bool)
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of its site."""
        return self.init.shape if self.kind in BY_BIN else ()

    @property
    def elements(self) -> list[str]:
        """The names of its numbers."""
        return [f"{self.name}[{i}]" for i in range(len(self.init))] if self.shape else [self.name]

    @property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The peak and the sd of its constraint."""
        if self.constraint == "poisson":
            return self.centre / self.width, np.sqrt(self.centre + 1) / self.width
        return self.centre, self.width


def modifiers(workspace: Workspace) -> Iterator[tuple[Channel, Sample, Modifier]]:
    """Yield every modifier, with its place."""
    for channel in workspace.channels:
        for sample in channel.samples:
            for modifier in sample.modifiers:
                yield channel, sample, modifier


def parameters_of(workspace: Workspace, configured: list[Configured]) -> dict[str, Parameter]:
    """Return the parameters, with a measurement's settings applied."""
    uses: dict[str, list[tuple[Channel, Sample, Modifier]]] = {}
    for use in modifiers(workspace):
        uses.setdefault(use[2].name, []).append(use)
    found = {name: _parameter(name, each) for name, each in uses.items()}
    for given in configured:
        if given.name in found:
            found[given.name] = _configured(found[given.name], given)
    settings = {given.name: given for given in configured}
    for name, parameter in found.items():
        if parameter.kind == "lumi" and not (
            parameter.fixed.all() or (name in settings and settings[name].sigmas)
        ):
            raise InputError(f"The measurement gives no 'sigmas' for the luminosity {name!r}.")
    return found


def _parameter(name: str, uses: list[tuple[Channel, Sample, Modifier]]) -> Parameter:
    kinds, kind = {modifier.type for *_, modifier in uses}, uses[0][2].type
    if len(kinds) > 1 and kinds != {"normsys", "histosys"}:
        raise InputError(f"The name {name!r} is that of a {' and a '.join(sorted(kinds))}.")
    if kind not in BY_BIN:
        return Parameter.of(name, kind)
    sizes = {channel.name: len(sample.data) for channel, sample, _ in uses}
    if kind == "shapefactor":
        if len(set(sizes.values())) > 1:
            raise InputError(
                f"The shapefactor {name!r} is in channels with unequal numbers of bins."
            )
        return Parameter.of(name, kind, len(uses[0][1].data))
    if kind == "shapesys" and len(uses) > 1:
        raise InputError(f"The shapesys {name!r} is in several samples, but each needs its own.")
    # A staterror has a number for every bin of every channel that it is in.
    total, variance = (
        np.concatenate([sum(part(s, m) for c, s, m in uses if c.name == own) for own in sizes])
        for part in (lambda s, m: np.array(s.data), lambda s, m: np.square(m.data, dtype=float))
    )
    fixed = (total <= 0) | (variance == 0)
    relative = np.where(fixed, 1.0, np.sqrt(variance) / np.where(fixed, 1.0, total))
    found = replace(Parameter.of(name, kind, len(total)), fixed=fixed, width=relative)
    return found if kind == "staterror" else replace(found, centre=relative**-2, width=relative**-2)


def _configured(parameter: Parameter, given: Configured) -> Parameter:
    size, where = len(parameter.init), f"The measurement's parameter {given.name!r}"
    width = given.factors if parameter.constraint == "poisson" else given.sigmas
    changes = {"init": given.inits, "centre": given.auxdata, "width": width, "bounds": given.bounds}
    arrays = {key: np.array(values, float) for key, values in changes.items() if values is not None}
    if any(len(values) != size for values in arrays.values()):
        raise InputError(f"{where} has {size} numbers, and each of its lists must have as many.")
    if "bounds" in arrays:
        arrays["low"], arrays["high"] = arrays.pop("bounds").T
    # Bins with no error stay fixed, as nothing would constrain them.
    fixed = parameter.fixed | bool(given.fixed)
    found = replace(parameter, **arrays, fixed=fixed, has_own_bounds=bool(given.bounds))  # type: ignore[arg-type]
    if ((found.low >= found.high) | (found.width <= 0))[~fixed].any():
        raise InputError(f"{where} needs bounds that rise, and widths that are positive.")
    return found
