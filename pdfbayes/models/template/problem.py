"""A template fit that is ready to sample."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import numpyro.distributions as dist

from pdfbayes.engine.analysis import few
from pdfbayes.engine.target.functions import Formula
from pdfbayes.engine.tree import Labels
from pdfbayes.errors import InputError, unknown
from pdfbayes.io.functions import function_of
from pdfbayes.models.template.channels import workspace_of
from pdfbayes.models.template.constraints import Constraints
from pdfbayes.models.template.data import Workspace, read_workspace
from pdfbayes.models.template.model import NUISANCE, Parameters
from pdfbayes.models.template.parameters import Parameter, modifiers, parameters_of
from pdfbayes.models.template.settings import TemplateSettings
from pdfbayes.models.template.yields import Yields
from pdfbayes.priors.written import distribution

_SYSTEMATICS = ("normsys", "histosys", "lumi")


@dataclass(frozen=True)
class Problem:
    """A workspace with the user's choices; `priors` are those that the user has set."""

    settings: TemplateSettings
    workspace: Workspace
    edges: dict[str, np.ndarray]
    parameters: dict[str, Parameter]
    priors: dict[str, dist.Distribution]
    functions: dict[str, Formula]
    poi: str | None
    notes: list[str]

    @property
    def own(self) -> list[Parameter]:
        """The parameters that have sites of their own, in the order of their names."""
        chosen = (
            p for p in self.parameters.values() if p.name in self.priors or p.constraint == "flat"
        )
        return sorted((p for p in chosen if not p.fixed.all()), key=lambda p: p.name)

    @property
    def constrained(self) -> list[Parameter]:
        """Those that share the site "nuisance"."""
        own = {p.name for p in self.own}
        return [p for p in self.parameters.values() if p.name not in own and not p.fixed.all()]

    @property
    def nuisances(self) -> list[str]:
        """The names of that site's numbers."""
        return [
            n
            for p in self.constrained
            for n, fixed in zip(p.elements, p.fixed, strict=True)
            if not fixed
        ]

    @property
    def doubts(self) -> dict[str, float]:
        """The errors on errors that are not zero."""
        given = self.settings.error_on_error
        each = {
            p.name: given.get(p.name, given.get("default", 0.0))
            for p in self.constrained
            if p.kind in _SYSTEMATICS
        }
        return {name: width for name, width in each.items() if width > 0}

    @property
    def labels(self) -> Labels:
        """Names along the site "nuisance"."""
        return (
            Labels({NUISANCE: ["constraint"]}, {"constraint": self.nuisances})
            if self.constrained
            else Labels()
        )

    @property
    def start(self) -> dict[str, Any]:
        """The workspace's initial values, for the sites whose priors surely allow them."""

        def inside(p: Parameter) -> np.ndarray:
            margin = np.minimum(1e-3 * (p.high - p.low), 0.1 * p.moments[1])
            return np.clip(p.init, p.low + margin, p.high - margin)

        found = {p.name: inside(p).reshape(p.shape) for p in self.own if p.name not in self.priors}
        if self.constrained:
            found[NUISANCE] = np.concatenate([inside(p)[~p.fixed] for p in self.constrained])
        return found

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `template_model`."""
        everything, own, constrained = [*self.parameters.values()], self.own, self.constrained
        priors = {
            p.name: self.priors.get(p.name)
            or dist.Uniform(p.low.reshape(p.shape), p.high.reshape(p.shape))
            for p in own
        }
        names = [name for p in everything for name in p.elements]
        sampled = [*(name for p in own for name in p.elements), *self.nuisances]
        places = {name: place for place, name in enumerate([*names, *sampled])}
        starts = np.cumsum([0, *(len(p.init) for p in everything)]).tolist()
        taken = {name for function in self.functions.values() for name in function.takes}
        parameters = Parameters(
            priors,
            Constraints(constrained, self.doubts, self._correlation()) if constrained else None,
            np.concatenate([np.empty(0), *(p.init for p in everything)]),
            np.array([places[name] for name in names], int),
            tuple(self.functions.values()),
            tuple(
                (p.name, start, p.shape)
                for p, start in zip(everything, starts, strict=False)
                if p.name in taken
            ),
        )
        observed = {each.name: each.data for each in self.workspace.observations}
        counts = np.concatenate([observed[channel.name] for channel in self.workspace.channels])
        yields = Yields.of(self.workspace, self.parameters, [*self.functions])
        return {"counts": counts, "yields": yields, "parameters": parameters}

    def _correlation(self) -> np.ndarray | None:
        if not self.settings.correlations:
            return None
        names, doubts = self.nuisances, self.doubts
        known = [p.name for p in self.constrained if p.kind in _SYSTEMATICS]
        matrix = np.eye(len(names))
        for first, second, rho in self.settings.correlations:
            for name in {first, second} - {*known}:
                raise InputError(unknown("free systematic under 'correlations':", name, known))
            for name in {first, second} & doubts.keys():
                raise InputError(
                    f"'{name}' cannot both be correlated and have an error on its error."
                )
            i, j = names.index(first), names.index(second)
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

    def with_fixed(self, values: Mapping[str, Any]) -> "Problem":
        """Return the problem with these parameters fixed."""
        changed = {
            name: replace(p, init=np.broadcast_to(values[name], p.init.shape), fixed=p.fixed | True)
            for name, p in self.parameters.items()
            if name in values
        }
        return replace(self, parameters=self.parameters | changed)


def prepare(settings: TemplateSettings) -> Problem:
    """Read the templates, and give every parameter its prior."""
    edges, given = {}, settings.workspace  # type: ignore[var-annotated]
    if settings.channels:
        workspace, edges = workspace_of(settings.channels, settings.template_statistics)
    else:
        workspace = read_workspace(
            Path(given) if isinstance(given, str) else given, settings.patches, settings.patch_name
        )
    measurements = {each.name: each.config for each in workspace.measurements}
    name = settings.measurement or next(iter(measurements))
    if name not in measurements:
        raise InputError(unknown("measurement", name, measurements))
    notes = [f"Of the workspace's measurements, '{name}' is fitted."] * (len(measurements) > 1)
    uncertain = [s.name for _, s, m in modifiers(workspace) if m.type == "staterror"]
    if settings.channels and uncertain:
        notes.append(
            f"The templates' own statistical errors count for {few([*dict.fromkeys(uncertain)])}. "
            "'template_statistics: false' leaves them out."
        )
    parameters = parameters_of(workspace, measurements[name].parameters)
    functions = _functions(settings, workspace, parameters)
    systematics = ["default", *(n for n, p in parameters.items() if p.kind in _SYSTEMATICS)]
    for key, names, known in (
        ("priors", settings.priors, parameters),
        ("fixed", settings.fixed, parameters),
        ("error_on_error", settings.error_on_error, systematics),
    ):
        for each in (each for each in names if each not in known):
            raise InputError(unknown(f"parameter under '{key}':", each, known))
    of_doubts = ("scale", "systematic") * any(settings.error_on_error.values())
    for each in parameters.keys() & {NUISANCE, "counts", "constraint", *of_doubts}:
        raise InputError(f"A parameter cannot be named '{each}', which is taken. Rename it.")
    for each in settings.priors.keys() & {*settings.fixed, *settings.error_on_error}:
        raise InputError(
            f"'{each}' has a prior, so it cannot be fixed or have an error on its error."
        )
    priors = {}
    for each, written in settings.priors.items():
        prior, parameter = distribution(each, written), parameters[each]
        if prior.shape() not in ((), parameter.shape):
            raise InputError(
                f"The prior of '{each}' has shape {prior.shape()}, and it has {parameter.shape}."
            )
        priors[each] = prior if prior.shape() == parameter.shape else prior.expand(parameter.shape)
        parameters[each] = replace(parameter, fixed=parameter.fixed & False)
    if settings.poi and settings.poi not in (
        scalars := [n for n, p in parameters.items() if not p.shape]
    ):
        raise InputError(unknown("poi", settings.poi, scalars))
    problem = Problem(
        settings, workspace, edges, parameters, priors, functions, None, notes
    ).with_fixed(settings.fixed)
    poi = settings.poi or measurements[name].poi or next(iter(priors), "")
    if poi in parameters and not (problem.parameters[poi].fixed.all() or parameters[poi].shape):
        return replace(problem, poi=poi)
    notes += [f"The parameter of interest, '{poi}', is not a free one of this model."] * bool(poi)
    return problem


def _functions(
    settings: TemplateSettings, workspace: Workspace, parameters: dict[str, Parameter]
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
                parameters.setdefault(name, Parameter.of(name, "normfactor"))
        found[process] = Formula.of(function, parameters, {})
        if shape := found[process].shape(
            {n: p.init.reshape(p.shape) for n, p in parameters.items()}
        ):
            raise InputError(
                f"The factor of '{process}' must be one number, but has shape {shape}."
            )
    return found
