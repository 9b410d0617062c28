"""Mixtures of elliptical distributions, and their adaptation to weighted draws."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float
from scipy.special import gammaln

from pdfbayes.engine.samplers.density import PerPoint, Points, Roots, Vector
from pdfbayes.engine.samplers.metric import Matrix, Metric

Table = Float[np.ndarray, "component point"]

# Each component is itself a mixture of Student's t with these degrees of freedom. The least share
# of the heavy ones bounds the weights of any posterior whose tails are no heavier than Cauchy's.
_FREEDOM = np.array([1.0, 6.0, 100.0])
_LEAST_SHARES = np.array([0.02, 0.1, 0.0])
_CHUNK_SIZE = 100_000  # numbers handled at a time, to stay in the processor's cache


@dataclass(frozen=True)
class Mixture:
    """A proposal for importance sampling.

    A component's root is a square root of its scale matrix. `tails` has the share of each of the
    degrees of freedom, the same for all components.
    """

    weights: Float[np.ndarray, " component"]
    centres: Float[np.ndarray, "component parameter"]
    roots: Float[np.ndarray, "component parameter parameter"]
    tails: Float[np.ndarray, "3"] = field(default_factory=lambda: np.array([0.03, 0.37, 0.6]))

    def draw(self, count: int, rng: np.random.Generator) -> Points:
        """Return independent draws."""
        freedom = rng.choice(_FREEDOM, count, p=self.tails)
        z = rng.standard_normal((count, self.centres.shape[1]))
        z *= np.sqrt(freedom / rng.chisquare(freedom))[:, None]
        chosen = rng.choice(len(self.weights), count, p=self.weights)
        for k, (centre, root) in enumerate(zip(self.centres, self.roots, strict=True)):
            z[chosen == k] = centre + z[chosen == k] @ root.T
        return z

    def log_density(self, z: Points) -> PerPoint:
        """Return the normalised log density."""
        chunks = np.array_split(z, 1 + len(z) * max(self.centres.shape) // _CHUNK_SIZE)
        return np.concatenate([self._terms(self._distances(c))[0] for c in chunks])

    def shares(self, z: Points) -> Table:
        """Return the probability that each point came from each component."""
        return self._terms(self._distances(z))[1].sum(axis=0)

    def metric_at(self, z: Vector) -> Metric:
        """Return the metric of the component that the point `z` most likely came from."""
        nearest = self.shares(z[None]).argmax()
        scale = np.linalg.norm(self.roots[nearest], axis=1)
        return Metric(self.centres[nearest], scale, self.roots[nearest] / scale[:, None])

    def adapted(self, z: Points, weights: PerPoint) -> "Mixture":
        """Return the mixture after an EM step on weighted draws (Cappé et al., arXiv:0710.4242).

        A component with few effective draws moves only part of the way.
        """
        size, distances = z.shape[1], self._distances(z)
        terms = self._terms(distances)[1]
        shares = terms.sum(axis=0)
        pulled = sum(t * (n + size) / (n + distances) for t, n in zip(terms, _FREEDOM, strict=True))
        centres, roots = self.centres.copy(), self.roots.copy()
        for k, own in enumerate(shares * weights):
            if not own.max() > 1e-200:
                continue
            # Truncated weights keep one lucky draw from collapsing the component (Ionides, 2008).
            own = np.minimum(own / own.sum(), max(shares[k].sum(), 1.0) ** -0.5)
            near = np.flatnonzero(own > 1e-4 / len(z))
            own = own[near] / own[near].sum()
            trust = 1 / (1 + (3 * size + 3) * (own @ own))
            own *= pulled[k, near] / shares[k, near]  # type: ignore[index]
            own /= own.sum()
            u = (z[near] - centres[k]) @ self._inverses[k].T
            shift = trust * own @ u
            u -= shift
            spread = trust * (u.T * own) @ u + (1 - trust) * np.eye(size)
            centres[k] += roots[k] @ shift
            roots[k] = roots[k] @ np.linalg.cholesky(spread)
        tails = np.maximum(terms.sum(axis=1) @ weights, _LEAST_SHARES)
        return Mixture(shares @ weights, centres, roots, tails / tails.sum())

    def joined(self, other: "Mixture", share: float) -> "Mixture":
        """Return the mixture in which `other` has that share."""
        weights = np.append((1 - share) * self.weights, share * other.weights)
        centres = np.concatenate([self.centres, other.centres])
        return Mixture(weights, centres, np.concatenate([self.roots, other.roots]), self.tails)

    def reweighted(self, weights: np.ndarray) -> "Mixture":
        """Return the components with positive `weights`, normalised."""
        kept = weights > 0
        parts = {"centres": self.centres[kept], "roots": self.roots[kept]}
        return replace(self, weights=weights[kept] / weights.sum(), **parts)

    @cached_property
    def _inverses(self) -> Roots:
        return inverse(self.roots)

    def _distances(self, z: Points) -> Table:
        """Return squared Mahalanobis distances."""
        whitened = ((z - c) @ i.T for c, i in zip(self.centres, self._inverses, strict=True))
        return np.array([np.einsum("ij,ij->i", u, u) for u in whitened]).clip(max=1e300)

    def _terms(self, distances: Table) -> tuple[PerPoint, Float[np.ndarray, "3 component point"]]:
        """Return the log density, and the shares in it of each tail and component."""
        size, freedom = self.centres.shape[1], _FREEDOM[:, None, None]
        norm = gammaln((freedom + size) / 2) - gammaln(freedom / 2)
        norm += np.log(self.tails)[:, None, None] - size / 2 * np.log(np.pi * freedom)
        volumes = np.linalg.slogdet(self.roots).logabsdet
        terms = np.log1p(distances / freedom)
        terms *= -(freedom + size) / 2
        terms += norm + (np.log(self.weights) - volumes)[:, None]
        largest = terms.max(axis=(0, 1))
        terms -= largest
        np.exp(terms, out=terms)
        total = terms.sum(axis=(0, 1))
        terms /= total
        return largest + np.log(total), terms


def inverse(root: Matrix) -> Matrix:
    """Invert a root, or each of a stack, whose rows may differ in size by many decades."""
    lengths = np.linalg.norm(root, axis=-1, keepdims=True)
    return np.linalg.inv(root / lengths) / lengths.mT


def equal_mixture(centres: object, roots: object) -> Mixture:
    """Return the mixture that gives each component the same weight."""
    centres = np.asarray(centres)
    return Mixture(np.full(len(centres), 1 / len(centres)), centres, np.asarray(roots))
