"""A mixture of normals for draws whose marginals are about standard normal.

A draw z enters only by the products of (1, z) with itself. Their sums over a component hold its
weight, mean and covariance, and their means over a small cell stand for all the draws in it. So
expectation-maximisation (EM) costs two matrix products over some hundred cells.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array

from pdfbayes.stats.density.marginal import PENALTY

_MOST_COMPONENTS = 40
_MOST_PRODUCTS = 10**7
_PLANES = 4  # along which a component is tried in two halves

Products = Float[np.ndarray, "draw one_and_z one_and_z"]
ByComponent = Float[np.ndarray, "*batch component draw"]


def products(z: Float[np.ndarray, "draw number"]) -> Products:
    """Return the outer product of (1, z) with itself for each draw."""
    padded = np.column_stack([np.ones(len(z)), z])
    return padded[:, :, None] * padded[:, None]


class Mixture(NamedTuple):
    """Each component's sum of `products`, in units of draws; leading axes hold several mixtures."""

    sums: Float[np.ndarray, "*batch component one_and_z one_and_z"]

    @classmethod
    def of(cls, shares: ByComponent, terms: Products) -> "Mixture":
        """Return the mixture whose components hold these `shares` of each draw."""
        # A sliver of variance keeps a component from collapsing onto repeated draws.
        size = terms.shape[1]
        sums = shares @ terms.reshape(-1, size**2)
        sums[..., 0] += 1e-10
        sums[..., size + 1 :: size + 1] += 1e-4
        return cls(sums.reshape(*shares.shape[:-1], size, size))

    @property
    def counts(self) -> Float[np.ndarray, "*batch component"]:
        """The number of draws in each component."""
        return self.sums[..., 0, 0]

    @property
    def roots(self) -> Float[np.ndarray, "*batch component one_and_z one_and_z"]:
        """Cholesky factors, with the mean in ``[1:, 0]`` and that of the covariance beside it."""
        return np.linalg.cholesky(self.sums / self.counts[..., None, None])

    def log_terms(self, terms: Products) -> ByComponent:
        """Return the log of count × density / φ(0), where φ is the unit normal."""
        means = self.sums / self.counts[..., None, None]
        # With the leading 1, this quadratic form is the squared Mahalanobis distance plus 1.
        forms = np.linalg.inv(means).reshape(*self.counts.shape, -1) / -2
        forms[..., 0] += np.log(self.counts) + (1 - np.linalg.slogdet(means)[1]) / 2
        return forms @ terms.reshape(len(terms), -1).T

    def log_sum(self, terms: Products) -> Float[np.ndarray, "draw"]:
        """Return the log of the sum of `log_terms` over the components."""
        return normalised(self.log_terms(terms))[1]


def normalised(log_terms: ByComponent) -> tuple[ByComponent, Float[np.ndarray, "*batch draw"]]:
    """Return each component's share of each draw, and the log of the sum over components."""
    top = log_terms.max(axis=-2, keepdims=True)
    # Subnormal numbers would slow everything down a hundredfold.
    shares = np.exp(np.maximum(log_terms - top, -200))
    total = shares.sum(axis=-2, keepdims=True)
    return shares / total, (top + np.log(total))[..., 0, :]


def fit_mixture(z: Float[np.ndarray, "draw number"], ess: float) -> tuple[Mixture, float]:
    """Return the best mixture, and its penalised log likelihood less that of unit normals."""
    size, padded = z.shape[1], np.column_stack([np.ones(len(z)), z])
    best = grown = Mixture.of(np.ones((1, 1)), (padded.T @ padded)[None])
    unit = -np.mean(z**2) * size / 2  # the mean log density under unit normals
    merit = ess * (-size / 2 - np.log(np.diag(best.roots[0])).sum() - unit)
    # Noise in a correlation would give a flat density a shape.
    if -ess * np.linalg.slogdet(np.atleast_2d(np.corrcoef(z.T)))[1] / 2 <= PENALTY * (size - 1):
        best = Mixture(len(z) * np.eye(size + 1)[None])
    z = z[:: -(-len(z) * (size + 1) ** 2 // _MOST_PRODUCTS)]
    cost = PENALTY * (size + 1) * (size + 2) / 2
    most = min(_MOST_COMPONENTS, min(ess, len(z)) / cost / 2)
    if most <= 1:
        return best, merit
    counts, cells = _cells(z)
    rng, failures, tolerance = np.random.default_rng(0), 0, 0.2 * len(z) / min(ess, 5000)
    while len(grown.sums) < most and failures < 2:
        grown, log_sum = _improved(_split(grown, counts, cells, rng), counts, cells, 30, tolerance)
        found = ess * (log_sum / len(z) - np.log(len(z)) - unit) - cost * (len(grown.sums) - 1)
        best, merit, failures = (grown, found, 0) if found > merit else (best, merit, failures + 1)
    return best, float(merit)


def _cells(z: Float[np.ndarray, "draw number"]) -> tuple[Float[np.ndarray, "cell"], Products]:
    """Return the count and the mean `products` in each occupied cell of a fine enough grid."""
    # A combination of the cells' coordinates with unrelated factors tells them apart.
    factors = np.random.default_rng(0).random(z.shape[1])
    for width in 0.25 * 0.7 ** np.arange(20):
        _, cell, counts = np.unique(np.floor(z / width) @ factors, False, True, True)
        if len(counts) >= min(100 * z.shape[1] ** 2, len(z) / 2):
            break
    terms = products(z)
    means = csr_array((1 / counts[cell], (cell, np.arange(len(z))))) @ terms.reshape(len(z), -1)
    return counts.astype(float), means.reshape(-1, *terms.shape[1:])


def _split(
    mixture: Mixture, counts: Float[np.ndarray, "cell"], cells: Products, rng: np.random.Generator
) -> ByComponent:
    """Return the shares of each cell after halving the components that gain most by it."""
    log_terms = mixture.log_terms(cells)
    shares = normalised(log_terms)[0]
    pulls = (np.linalg.inv(mixture.roots) @ cells[:, 0].T)[:, 1:]
    sides = rng.standard_normal((len(shares), _PLANES, pulls.shape[1])) @ pulls > 0
    # A core and a halo suit heavy tails.
    sides = np.hstack([sides, (pulls**2).mean(axis=1, keepdims=True) > 1])
    held = shares * counts
    halves, log_sums = _improved(np.stack([sides, ~sides], 2), held[:, None], cells, 3, -np.inf)
    gains = log_sums.max(axis=1) - (held * log_terms).sum(axis=1)
    chosen = np.argsort(-gains)[: max(1, len(gains) // 2)]
    best = Mixture(halves.sums[chosen, log_sums[chosen].argmax(axis=1)])
    parts = normalised(best.log_terms(cells))[0] * shares[chosen, None]
    return np.vstack([np.delete(shares, chosen, axis=0), *parts])


def _improved(
    shares: ByComponent,
    counts: Float[np.ndarray, "*batch cell"],
    cells: Products,
    steps: int,
    tolerance: float,
) -> tuple[Mixture, Float[np.ndarray, "*batch"]]:
    """Run EM, which keeps the draws' mean and covariance; also return the sum of log densities."""
    log_sum = np.array(-np.inf)
    for _ in range(steps):
        mixture = Mixture.of(shares * counts[..., None, :], cells)
        shares, log_densities = normalised(mixture.log_terms(cells))
        before, log_sum = log_sum, np.vecdot(counts, log_densities)
        if np.all(log_sum - before < tolerance):
            break
    return mixture, log_sum
