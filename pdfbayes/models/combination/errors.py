"""All errors of a combination, as the arrays that its programs take."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy.special import gammaln

from pdfbayes.io.covariance_matrix import Matrix
from pdfbayes.io.quoted.records import Column, Error
from pdfbayes.models.combination.asymmetry import Shifts, Skews, normal_part
from pdfbayes.models.combination.definiteness import MOST_CORRELATED
from pdfbayes.models.combination.sources import (
    FEW,
    CorrelationPrior,
    ErrorSource,
    ScalePrior,
    low_rank,
)

Form = Literal["diagonal", "low rank", "fixed", "dense"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Errors:
    """The errors of a combination; `of` makes them from sources.

    Attributes
    ----------
    sigma, scale_index
        The normal errors, and the place of each one's factor among (1, *scale factors). Sources
        with a correlation coefficient come first, then independent ones, then those with a matrix.
    rho, uncertain, matrices
        The coefficients, the places of those that have a prior, and the correlation matrices.
    skews, shifts
        The asymmetric errors.
    form, correlated, root, log_norm
        For speed: the form of the covariance matrix, the number of coefficients that are not 0, its
        Cholesky factor if it is fixed, and the normalisation of the scale factors' prior.
    """

    sigma: Float[np.ndarray, "source measurement"]
    scale_index: Int[np.ndarray, "source measurement"]
    scale_prior: ScalePrior | None
    rho: Float[np.ndarray, "coefficient"]
    uncertain: Int[np.ndarray, "prior"]
    rho_prior: CorrelationPrior | None
    matrices: Float[np.ndarray, "matrix measurement measurement"]
    skews: Skews | None
    shifts: Shifts | None
    form: Form = field(metadata={"static": True})
    correlated: int = field(metadata={"static": True})
    root: Matrix | None
    log_norm: float

    @classmethod
    def of(cls, sources: Sequence[ErrorSource], precision: Column, extra: Column) -> "Errors":
        """Lay out the sources, with an `extra` independent error; see `Shifts` for `precision`."""
        index, priors, _ = scale_factors(sources)
        normal = [normal_part(source) for source in sources]
        common = [i for i, s in enumerate(sources) if not s.is_independent and s.matrix is None]
        scaled = [i for i, s in enumerate(sources) if s.is_independent and index[i].any()]
        with_matrix = [i for i, s in enumerate(sources) if s.matrix is not None]
        # Independent errors that are exact act only through their sum.
        exact = [s.size for i, s in enumerate(normal) if s.is_independent and not index[i].any()]
        summed = np.linalg.norm([extra, *exact], axis=0)
        normal.append(ErrorSource.of(Error.absolute("", summed, -summed)))
        order = [*common, *scaled, len(sources), *with_matrix]
        normal = [normal[i] for i in order]
        uncertain = {place: s.rho_prior for place, s in enumerate(normal) if s.rho_prior}
        form: Form = "dense" if len(priors) or uncertain else "fixed"
        # A fixed root is the cheaper if there are many correlated sources.
        if low_rank(normal) and (
            form == "dense" or len(extra) > min(len(common) ** 2, MOST_CORRELATED)
        ):
            form = "low rank" if common else "diagonal"
        root = np.linalg.cholesky(sum(s.covariance() for s in normal)) if form == "fixed" else None
        matrices = [sources[i].correlation() for i in with_matrix]
        power, shape, rate = priors.T
        return cls(
            sigma=np.array([source.size for source in normal]),
            scale_index=np.vstack([index, 0 * index[0]])[order],
            scale_prior=ScalePrior(power, shape, rate) if len(priors) else None,
            rho=np.array([source.rho for source in normal if source.matrix is None]),
            uncertain=np.array([*uncertain], int),
            rho_prior=CorrelationPrior(*np.array([*uncertain.values()]).T) if uncertain else None,
            matrices=np.reshape(matrices, (-1, len(extra), len(extra))),
            skews=Skews.of(sources, index),
            shifts=Shifts.of(sources, index, common, precision),
            form=form,
            correlated=len(common),
            root=root,
            log_norm=float(np.sum(shape * np.log(rate) - gammaln(shape) + np.log(abs(power)))),
        )

    @property
    def parameters(self) -> int:
        """The number of their own parameters."""
        skews = len(self.skews.row) if self.skews else 0
        pulls = len(self.shifts.information) if self.shifts else 0
        return int(self.scale_index.max()) + len(self.uncertain) + skews + pulls

    def operations(self, quantities: int) -> int:
        """Return roughly the arithmetic in one evaluation of the density, for so many means."""
        count, rank = self.sigma.shape[1], self.correlated
        algebra = {
            "diagonal": 5 * self.sigma.size,
            "low rank": 5 * self.sigma.size + count * rank**2,
            "fixed": count**2 // 2,
            "dense": count**2 * (count // 3 + rank + len(self.matrices)),
        }[self.form]
        if self.whitens(quantities):
            algebra += quantities**2 * (count + quantities)
        algebra += self.shifts.common.size if self.shifts else 0
        return algebra + 10 * count

    def whitens(self, quantities: int) -> bool:
        """Say whether so many means are worth moving together with the errors' parameters."""
        varies = self.scale_prior is not None or self.rho_prior is not None
        return self.form != "diagonal" and quantities > 1 and (varies or quantities <= FEW)


def scale_factors(
    sources: Sequence[ErrorSource],
) -> tuple[
    Int[np.ndarray, "source measurement"],
    Float[np.ndarray, "factor 3"],
    list[tuple[str, int | None]],
]:
    """Return each error's place among (1, *factors), and each factor's prior, source and row."""
    index, priors = np.zeros((len(sources), len(sources[0].up)), int), [np.empty((0, 3))]
    owners: list[tuple[str, int | None]] = []
    for places, source in zip(index, sources, strict=True):
        rows = np.flatnonzero(source.is_scaled)
        firsts = rows[:1] if source.shared else rows
        places[rows] = len(owners) + 1 + np.arange(len(firsts))
        owners += [(source.name, None if source.shared else row) for row in firsts.tolist()]
        priors.append(np.transpose(np.broadcast_arrays(*source.scale_prior, places)[:3])[firsts])
    return index, np.concatenate(priors), owners
