"""From a user's settings to the arguments of the parton fit's program."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pdfbayes.errors import InputError, unknown
from pdfbayes.models.pdf.biases import Biases
from pdfbayes.models.pdf.compression import Compressed, compress
from pdfbayes.models.pdf.covariance import Errors
from pdfbayes.models.pdf.data import Observables, assemble
from pdfbayes.models.pdf.forms import FORMS, Form, residual
from pdfbayes.models.pdf.forms.custom import custom_form
from pdfbayes.models.pdf.least_squares import BestFit, LeastSquares
from pdfbayes.models.pdf.linked import Linked
from pdfbayes.models.pdf.positivity import positivity_map
from pdfbayes.models.pdf.priors import FormPrior, Prior, Priors
from pdfbayes.models.pdf.settings import NormalPrior, PdfSettings
from pdfbayes.models.pdf.sources import Sources, describe_sources
from pdfbayes.physics.evolution import ALPHA_S_NODES
from pdfbayes.physics.measurements import Measurements
from pdfbayes.physics.tables import check_coupling


@dataclass(frozen=True)
class Problem:
    """A parton fit that is ready to sample, by ``fit(pdf_model, problem.arguments)``."""

    form: Form
    priors: Priors
    observables: Observables
    sources: Sources
    errors: Errors
    best: BestFit
    compressed: Compressed

    @classmethod
    def solve(cls, fitter: LeastSquares, sources: Sources, start: np.ndarray | None) -> "Problem":
        """Scale the errors by the best fit, and compress the likelihood around it."""
        best, errors = fitter.iterate_t0(sources.root, start)
        compressed = compress(fitter.observables, errors, sources, *fitter.variations(best.point))
        return cls(
            fitter.form, fitter.priors, fitter.observables, sources, errors, best, compressed
        )

    def with_data(self, data: Measurements) -> "Problem":
        """Return the same fit of other measurements at the same points."""
        fitter = replace(self.fitter, observables=replace(self.observables, data=data))
        return self.solve(fitter, self.sources, self.best.point)

    @property
    def fitter(self) -> LeastSquares:
        """The same fit as a least-squares problem."""
        return LeastSquares(self.form, self.priors, self.observables)

    @property
    def chief_sets(self) -> np.ndarray:
        """For each source, the data set that it moves by the most errors."""
        sets, which = np.unique(self.observables.data.data_set, return_inverse=True)
        return sets[np.argmax(np.eye(len(sets))[which].T @ self.errors.correlated**2, axis=0)]

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `pdf_model`."""
        sources, likelihood, biases, linked = self.sources, self.compressed.likelihood, None, None
        if sources.uncertain.any():
            widths = sources.error_on_error[sources.uncertain]
            biases = Biases.prepare(widths, likelihood.biases.precision)
        if sources.linked.any():
            linked = Linked.prepare(sources, self.compressed.linked)
        arguments = {"form": self.form, "priors": self.priors, "likelihood": likelihood}
        return arguments | {"biases": biases, "linked": linked}

    @property
    def start(self) -> dict[str, Any]:
        """The sites' values at the least-squares fit, to pass to `fit` as `init`."""
        normal, others = np.split(self.best.point, [len(self.form.priors)])
        values = {"form": self.priors.form.values(normal)}
        if self.priors.residual_sd is not None:
            values["residual"] = others[: np.prod(residual.SHAPE)].reshape(residual.SHAPE)
        if self.priors.alpha_s is not None:
            # The tables' ends are the edge of the prior's support, where no chain can start.
            inside = ALPHA_S_NODES[[0, -1]] + [1e-6, -1e-6]
            values["alpha_s"] = np.clip(self.best.alpha_s, *inside)
        bias = self.errors.best_bias(self.observables.data.value - self.best.prediction)
        for site, which in (("bias", self.sources.uncertain), ("linked_bias", self.sources.linked)):
            if which.any():
                values[site] = bias[which]
        return values

    def best_near(self, values: Mapping[str, Any]) -> BestFit:
        """Return `best`, or a better least-squares minimum near the given values of the sites."""
        others = [np.ravel(values[site]) for site in ("residual", "alpha_s") if site in values]
        start = np.concatenate([self.priors.form.normal(values["form"]), *others])
        found = self.fitter.minimise(self.errors, start)
        return min(self.best, found, key=lambda best: best.chi2 + best.penalty)


def prepare(settings: PdfSettings) -> Problem:
    """Read and cut the data, pair them with their theory, and make the fit ready to sample."""
    form, coupling = _form(settings), settings.alpha_s
    fitted = isinstance(coupling, NormalPrior)
    central = coupling.mean if isinstance(coupling, NormalPrior) else coupling
    check_coupling(central, ALPHA_S_NODES)
    priors = Priors(
        form=FormPrior.of([*form_priors(settings, form).values()]),
        residual_sd=residual.coefficient_width(settings.residual, form.additive) or None,
        alpha_s=(coupling.mean, coupling.sd) if isinstance(coupling, NormalPrior) else None,
        positivity=positivity_map() if settings.positivity else None,
    )
    observables = assemble(settings, ALPHA_S_NODES if fitted else np.array([central]))
    data, sources = describe_sources(
        observables.data, settings.error_on_error, settings.correlations
    )
    table = observables.table if fitted else observables.table.fixed_at(central)
    fitter = LeastSquares(form, priors, replace(observables, data=data, table=table))
    return Problem.solve(fitter, sources, start=None)


def form_priors(settings: PdfSettings, form: Form) -> dict[str, Prior]:
    """Return the prior of each of the form's parameters."""
    priors = dict(form.priors)
    for name, given in settings.priors.items():
        if name not in priors:
            raise InputError(unknown("parameter under 'priors':", name, priors))
        above = max(priors[name].above, -np.inf if given.above is None else given.above)
        if given.mean <= above:
            raise InputError(
                f"'priors.{name}.mean' is {given.mean}, but {name} must be above {above:g}."
            )
        priors[name] = Prior(given.mean, given.sd, above)
    return priors


def _form(settings: PdfSettings) -> Form:
    additive = settings.residual_kind == "additive"
    if isinstance(settings.form, str):
        return _built_in(settings.form, additive)
    priors = {name: Prior(prior.mean, prior.sd) for name, prior in settings.priors.items()}
    return replace(custom_form(settings.form, priors), additive=additive)


@functools.cache  # compiled code belongs to the object
def _built_in(name: str, additive: bool) -> Form:
    return replace(FORMS[name], additive=additive)
