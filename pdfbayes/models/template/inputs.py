"""All that a template fit is built from, and how the user's settings make it."""

import inspect
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
from jaxtyping import Bool, Float

from pdfbayes.engine.analysis import few
from pdfbayes.engine.target.functions import Formula
from pdfbayes.errors import InputError, unknown
from pdfbayes.io.functions import function_of
from pdfbayes.models.template.channels import workspace_of
from pdfbayes.models.template.data import Configuration, Workspace, read_workspace
from pdfbayes.models.template.fast import NUISANCE, Constraints
from pdfbayes.models.template.parameters import (
    FREE,
    SYSTEMATICS,
    Parameters,
    modifiers,
    parameters_of,
)
from pdfbayes.models.template.settings import TemplateSettings
from pdfbayes.models.template.templates import Layout, Templates
from pdfbayes.priors.written import distribution
from pdfbayes.types import Data

_UNBOUNDED = 200.0  # standard deviations


@dataclass(frozen=True)
class Inputs:
    """A workspace with the user's choices.

    Attributes
    ----------
    processes, edges
        By channel, in the order of the templates' bins.
    priors
        Those that the user has set.
    """

    counts: Float[np.ndarray, " bin"]
    templates: Templates
    processes: dict[str, list[str]]
    edges: dict[str, Float[np.ndarray, " edge"]]
    parameters: Parameters
    priors: dict[str, dist.Distribution]
    functions: tuple[Formula, ...]
    correlations: list[tuple[str, str, float]]
    poi: str | None
    notes: list[str]

    @property
    def is_nuisance(self) -> Bool[np.ndarray, " number"]:
        """Which numbers share the site "nuisance"."""
        p = self.parameters
        return ~(p.fixed | np.isin(p.kind, FREE) | np.isin(p.name, [*self.priors]))

    @cached_property
    def nuisances(self) -> Parameters:
        """Those numbers."""
        return self.parameters[self.is_nuisance]

    @cached_property
    def own(self) -> dict[str, Parameters]:
        """The parameters that have sites of their own, in the order of their names."""
        p = self.parameters
        return {name: p[name] for name in sorted(p[~p.fixed & ~self.is_nuisance].rows)}

    @property
    def start(self) -> dict[str, np.ndarray]:
        """The workspace's initial values, for the sites whose priors surely allow them."""
        p = self.parameters
        margin = np.minimum(1e-3 * (p.high - p.low), 0.1 * p.sd)
        inside = np.clip(p.init, p.low + margin, p.high - margin)
        found = {n: v for n, v in p.split(inside).items() if n in self.own and n not in self.priors}
        return found | ({NUISANCE: inside[self.is_nuisance]} if self.nuisances.rows else {})

    @cached_property
    def arguments(self) -> Data:
        """The keyword arguments of `template_model`."""
        p, priors, elements = self.parameters, {}, {}
        for name, own in self.own.items():
            flat = dist.Uniform(own.low.reshape(p.shape(name)), own.high.reshape(p.shape(name)))
            priors[name], elements[name] = self.priors.get(name, flat), own.element
        if self.nuisances.rows:
            priors[NUISANCE] = Constraints(self.nuisances, self._correlation())
            elements[NUISANCE] = self.nuisances.element
        sampled = [element for name in sorted(elements) for element in elements[name]]
        places = {element: place for place, element in enumerate([*p.element, *sampled])}
        taken = {name for function in self.functions for name in function.takes}
        named = tuple((name, p.rows[name].start, p.shape(name)) for name in sorted(taken))
        order = np.array([places[element] for element in p.element], int)
        found = {"counts": self.counts, "templates": self.templates, "priors": priors}
        return found | {"layout": Layout(p.init, order, self.functions, named)}

    def _correlation(self) -> Float[np.ndarray, "n n"] | None:
        if not self.correlations:
            return None
        p = self.nuisances
        known, matrix = p[np.isin(p.kind, SYSTEMATICS)].rows, np.eye(len(p.name))
        for first, second, rho in self.correlations:
            for name in (first, second):
                if name not in known:
                    raise InputError(unknown("free systematic under 'correlations':", name, known))
                if p[name].error_on_error.any():
                    raise InputError(
                        f"'{name}' cannot both be correlated and have an error on its error."
                    )
            i, j = p.rows[first].start, p.rows[second].start
            if matrix[i, j]:
                raise InputError(
                    f"'correlations' pairs '{first}' with itself, or with '{second}' twice."
                )
            matrix[i, j] = matrix[j, i] = rho
        if (lowest := np.linalg.eigvalsh(matrix)[0]) < 1e-10:
            raise InputError(
                "The 'correlations' contradict each other: their matrix has the eigenvalue "
                f"{lowest:.2g}."
            )
        return matrix


def read(settings: TemplateSettings) -> Inputs:
    """Read the templates, and give every parameter its prior."""
    if (given := settings.workspace) is None:
        workspace, edges, additive = workspace_of(settings.channels, settings.template_statistics)
    else:
        content = Path(given) if isinstance(given, str) else given
        workspace = read_workspace(content, settings.patches, settings.patch_name)
        edges, additive = {}, []
    measurements = {each.name: each.config for each in workspace.measurements}
    name = settings.measurement or next(iter(measurements))
    if name not in measurements:
        raise InputError(unknown("measurement", name, measurements))
    config, notes = measurements[name], []
    found = parameters_of(workspace, config.parameters)
    found |= {each: replace(found[each], kind=np.array(["staterror"])) for each in additive}
    functions = _functions(settings, workspace, found)
    parameters = _with_choices(Parameters.joined([*found.values()]), settings, config)

    if len(measurements) > 1:
        notes.append(f"Of the workspace's measurements, '{name}' is fitted.")
    if unused := [each.name for each in config.parameters if each.name not in found]:
        notes.append(f"The measurement has settings for {few(unused)}, which no sample has.")
    uncertain = [s.name for _, s, m in modifiers(workspace) if found[m.name].kind[0] == "staterror"]
    if settings.channels and uncertain:
        notes.append(
            f"The templates' own statistical errors count for {few([*dict.fromkeys(uncertain)])}. "
            "'template_statistics: false' leaves them out."
        )
    poi = settings.poi or config.poi or next(iter(settings.priors), None)
    scalars = parameters.name[(parameters.name == parameters.element) & ~parameters.fixed]
    if poi and poi not in scalars:
        notes.append(f"The parameter of interest, '{poi}', is not a free one of this model.")
        poi = None
    observed = {each.name: each.data for each in workspace.observations}
    return Inputs(
        counts=np.concatenate([observed[channel.name] for channel in workspace.channels]),
        templates=Templates.of(workspace, parameters, [*functions]),
        processes={c.name: [sample.name for sample in c.samples] for c in workspace.channels},
        edges={
            c.name: edges.get(c.name, np.arange(len(observed[c.name]) + 1) + 0.5)
            for c in workspace.channels
        },
        parameters=parameters,
        priors={n: _prior(n, each, parameters.shape(n)) for n, each in settings.priors.items()},
        functions=tuple(functions.values()),
        correlations=settings.correlations,
        poi=poi,
        notes=notes,
    )


def _with_choices(p: Parameters, settings: TemplateSettings, config: Configuration) -> Parameters:
    """Check the names in the settings; fix and free parameters, and add errors on errors."""
    is_systematic, given = np.isin(p.kind, SYSTEMATICS), settings.error_on_error
    for key, names, known in (
        ("parameter under 'priors':", settings.priors, p.rows),
        ("parameter under 'fixed':", settings.fixed, p.rows),
        ("parameter under 'error_on_error':", given, ["default", *p[is_systematic].rows]),
        ("poi", [settings.poi] if settings.poi else [], p[p.name == p.element].rows),
    ):
        for each in (each for each in names if each not in known):
            raise InputError(unknown(key, each, known))
    of_scales = ("scale", "systematic") * any(given.values())
    for each in p.rows.keys() & {NUISANCE, "counts", "constraint", *of_scales}:
        raise InputError(f"A parameter cannot be named '{each}', which is taken. Rename it.")
    for each in settings.priors.keys() & {*settings.fixed, *given}:
        raise InputError(
            f"'{each}' has a prior, so it cannot be fixed or have an error on its error."
        )
    sizes = is_systematic * [given.get(name, given.get("default", 0.0)) for name in p.name]
    # The usual bounds of ±5 would cut off the very tails that an error on the error adds.
    bounded = [each.name for each in config.parameters if each.bounds]
    opened = (sizes > 0) & (p.kind != "lumi") & ~np.isin(p.name, bounded)
    return replace(
        p,
        low=np.where(opened, -_UNBOUNDED, p.low),
        high=np.where(opened, _UNBOUNDED, p.high),
        init=np.array([*map(settings.fixed.get, p.name, p.init)], float),
        fixed=p.fixed & ~np.isin(p.name, [*settings.priors]) | np.isin(p.name, [*settings.fixed]),
        error_on_error=sizes,
    )


def _prior(name: str, written: object, shape: tuple[int, ...]) -> dist.Distribution:
    prior = distribution(name, written)
    if prior.shape() not in ((), shape):
        raise InputError(f"The prior of '{name}' has shape {prior.shape()}, and it has {shape}.")
    return prior if prior.shape() == shape else prior.expand(shape)


def _functions(
    settings: TemplateSettings, workspace: Workspace, parameters: dict[str, Parameters]
) -> dict[str, Formula]:
    """Return each process's function, and add to `parameters` those that only functions take."""
    processes = [*dict.fromkeys(s.name for channel in workspace.channels for s in channel.samples)]
    found = {}
    for process, given in settings.factors.items():
        if process not in processes:
            raise InputError(unknown("process under 'factors':", process, processes))
        function = function_of(given)
        for name in inspect.signature(function).parameters:
            if name in settings.priors or name in settings.fixed:
                parameters.setdefault(name, Parameters.of(name, "normfactor"))
        found[process] = Formula.of(function, parameters, {})
        if shape := found[process].shape({n: p.split(p.init)[n] for n, p in parameters.items()}):
            raise InputError(
                f"The factor of '{process}' must be one number, but has shape {shape}."
            )
    return found
