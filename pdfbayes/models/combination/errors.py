"""All errors of a combination, as the distribution of the measurements around their expectation.

Given the scale factors and correlations, symmetric errors are normal, and their biases are
integrated out exactly. That leaves no funnel between a bias and its scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.linalg import cho_solve

from pdfbayes.models.combination.asymmetry import Morphs, Skews, skew_normal
from pdfbayes.models.combination.sources import Doubt, Scales, Source, UncertainCorrelation

_FEW = 40  # measurements, for which a whole matrix costs no more than a low-rank one


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Errors:
    """The arrays behind the noise; `of` makes them from sources.

    Attributes
    ----------
    size, which
        Shape (source, measurement): the normal errors, and the place of each one's factor among
        (1, *scales). Sources with one coefficient come first, and those with a matrix last.
    rho, rho_which
        For each of the first: its coefficient, and its place among (that, *uncertain ones).
    root
        The Cholesky factor of a covariance matrix that depends on no parameter.
    """

    size: Any
    which: Any
    rho: Any
    rho_which: Any
    matrices: Any
    root: Any
    scales: Scales | None
    correlations: UncertainCorrelation | None
    skews: Skews | None
    morphs: Morphs | None
    low_rank: bool = field(metadata={"static": True})

    @classmethod
    def of(cls, sources: Sequence[Source], precision: np.ndarray | None = None) -> "Errors":
        """Lay out the sources; `precision` only speeds up the sampling of asymmetric errors."""
        which, doubts, _ = scale_factors(sources)
        uncertain = {
            s.name: rho for s in sources if isinstance(rho := s.correlation, UncertainCorrelation)
        }
        places = {name: place for place, name in enumerate(uncertain, 1)}
        sizes, skews, morphs = _split(sources, which, places)
        with_matrix = np.array([np.ndim(source.typical_correlation) > 0 for source in sources])
        independent = np.array([source.is_independent for source in sources])
        paired = [sources[int(i)] for i in np.flatnonzero(~with_matrix & ~independent)]
        order, count = np.argsort(2 * with_matrix + independent, kind="stable"), sizes.shape[1]
        lowest = [getattr(source.correlation, "low", source.correlation) for source in paired]
        low_rank = count > _FEW and not with_matrix.any() and bool(np.all(np.array(lowest) >= 0))
        found = cls(
            size=sizes[order],
            which=which[order],
            rho=np.array([source.typical_correlation for source in paired]),
            rho_which=np.array([places.get(source.name, 0) for source in paired], int),
            matrices=np.array([sources[int(i)].correlation for i in np.flatnonzero(with_matrix)]),
            root=None,
            scales=Scales(Doubt(*np.transpose(doubts))) if doubts else None,
            correlations=UncertainCorrelation(*np.transpose([*uncertain.values()]))
            if places
            else None,
            skews=Skews(*map(np.array, zip(*skews, strict=True))) if skews else None,
            morphs=Morphs.of(morphs, np.zeros(count) if precision is None else precision)
            if morphs
            else None,
            low_rank=low_rank and bool(sizes[independent].any(axis=0).all()),
        )
        if doubts or places or independent.all():
            return found
        covariance = found.covariance(found.size, found.rho, np)
        return replace(found, root=np.linalg.cholesky(covariance), low_rank=False)

    def covariance(self, size: Any, rho: Any, xp: Any = jnp) -> Any:
        """Return the normal errors' matrix, for scaled sizes and these coefficients."""
        paired, last = size[: len(rho)], size[len(size) - len(self.matrices) :]
        matrix = xp.diag(self._independent(size, rho)) + (rho * paired.T) @ paired
        if len(self.matrices):
            matrix += (last[:, :, None] * self.matrices * last[:, None]).sum(axis=0)
        return matrix

    def _independent(self, size: Any, rho: Any) -> Any:
        own = (size[len(rho) : len(size) - len(self.matrices)] ** 2).sum(axis=0)
        return own + (1 - rho) @ size[: len(rho)] ** 2 if len(rho) else own

    def sample(self) -> tuple["Noise", Any]:
        """Sample the errors' parameters, and return the noise and each measurement's shift."""
        size, rho, scale, uncertain = self.size, self.rho, jnp.ones(1), None
        if self.scales is not None:
            scale = jnp.append(1.0, numpyro.sample("scale", self.scales))
            size = size * scale[self.which]
        if self.correlations is not None:
            a, b, low, high = self.correlations
            stretch = dist.transforms.AffineTransform(
                low, high - low, dist.constraints.unit_interval
            )
            prior = dist.TransformedDistribution(dist.Beta(a, b), stretch).to_event(1)
            uncertain = numpyro.sample("correlation", prior)
            rho = jnp.where(self.rho_which > 0, uncertain[self.rho_which - 1], rho)
        shift, count = jnp.zeros(()), size.shape[1]
        if self.skews is not None:
            shift += self.skews.shift(scale, count)
        if self.morphs is not None:
            shift += self.morphs.shift(scale, uncertain, count)
        if self.root is not None:
            return Noise(root=self.root), shift
        if not (len(rho) or len(self.matrices)):
            return Noise(variance=self._independent(size, rho)), shift
        if self.low_rank:
            return Noise(self._independent(size, rho), jnp.sqrt(rho) * size[: len(rho)].T), shift
        return Noise(root=jnp.linalg.cholesky(self.covariance(size, rho))), shift


@dataclass(frozen=True)
class Noise:
    """A normal distribution: independent `variance`s with any correlated `columns`, or a `root`."""

    variance: Any = None
    columns: Any = None
    root: Any = None

    def around(self, centre: jax.Array) -> dist.Distribution:
        """Return the distribution with this mean."""
        if self.root is not None:
            return dist.MultivariateNormal(centre, scale_tril=self.root)
        if self.columns is not None:
            return dist.LowRankMultivariateNormal(centre, self.columns, self.variance)
        return dist.Normal(centre, jnp.sqrt(self.variance))

    def solve(self, matrix: jax.Array) -> jax.Array:
        """Return the inverse covariance times `matrix`."""
        if self.root is not None:
            return cho_solve((self.root, True), matrix)
        plain = matrix / self.variance[:, None]
        if self.columns is None:
            return plain
        weighted = self.columns / self.variance[:, None]  # Woodbury's identity
        inner = jnp.eye(weighted.shape[1]) + self.columns.T @ weighted
        return plain - weighted @ jnp.linalg.solve(inner, self.columns.T @ plain)


def _split(
    sources: Sequence[Source], which: np.ndarray, places: dict[str, int]
) -> tuple[np.ndarray, list[tuple], list[tuple]]:
    """Return the errors' normal parts, and the entries of `Skews` and `Morphs` for the rest."""
    sizes, skews, morphs = np.array([source.size for source in sources]), [], []
    for source, size, factors in zip(sources, sizes, which, strict=True):
        rows = np.flatnonzero(source.is_asymmetric)
        if source.is_likelihood and source.is_independent:
            for row in rows:
                sides = (source.up[row], source.down[row], 0.0)
                size[row], *rest = skew_normal(max(sides), -min(sides))
                skews.append((row, factors[row], *rest))
        elif rows.size:
            rows = rows if source.is_independent else np.flatnonzero(size)
            morphs.append((source, rows, factors[rows], places.get(source.name, 0)))
            size[rows] = 0
    return sizes, skews, morphs


def scale_factors(
    sources: Sequence[Source],
) -> tuple[np.ndarray, list[Doubt], list[tuple[str, int | None]]]:
    """Return each error's place among (1, *factors), and each factor's prior, source and row."""
    which = np.zeros((len(sources), len(sources[0].up)), int)
    doubts: list[Doubt] = []
    owners: list[tuple[str, int | None]] = []
    for places, source in zip(which, sources, strict=True):
        acts = source.size != 0
        for row, doubt in enumerate(source.doubts or ()):
            if doubt and acts[row]:
                if not (source.shared and places.any()):
                    doubts.append(doubt)
                    owners.append((source.name, None if source.shared else row))
                places[row] = len(doubts)
    return which, doubts, owners
