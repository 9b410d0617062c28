"""Linear changes of coordinates that make a posterior look like a unit normal."""

from typing import Any, NamedTuple

import numpy as np

# Beyond this many parameters a dense matrix costs more than it saves.
MAX_DENSE = 1000


class Metric(NamedTuple):
    """The map z = centre + scale * (mixing @ u) from whitened coordinates u.

    Keeping each coordinate's `scale` apart leaves `mixing` free of units, so that parameters of
    size 1e-26 and 8e4 can share it. Without `mixing` the metric is diagonal.
    """

    centre: np.ndarray
    scale: np.ndarray
    mixing: np.ndarray | None

    def step(self, u: Any) -> Any:
        """Return the change in z for a change `u`; works on NumPy and JAX arrays."""
        return self.scale * (u if self.mixing is None else u @ self.mixing.T)

    def position(self, u: Any) -> Any:
        """Return z for `u`."""
        return self.centre + self.step(u)

    def whiten(self, z: np.ndarray) -> np.ndarray:
        """Return u for `z`, of shape (point, parameter)."""
        scaled = (z - self.centre) / self.scale
        return scaled if self.mixing is None else np.linalg.solve(self.mixing, scaled.T).T

    def whiten_gradient(self, gradient: np.ndarray) -> np.ndarray:
        """Turn a gradient with respect to z into one with respect to u."""
        scaled = gradient * self.scale
        return scaled if self.mixing is None else scaled @ self.mixing

    @property
    def log_volume(self) -> float:
        """The logarithm of the map's determinant."""
        mixed = 0.0 if self.mixing is None else np.linalg.slogdet(self.mixing).logabsdet
        return float(np.log(self.scale).sum() + mixed)

    @property
    def is_resolved(self) -> bool:
        """Whether floating point can tell apart the points within one unit in every direction."""
        if not np.all((self.scale > 1e-100) & (self.scale < 1e100)):
            return False
        rounding = np.finfo(float).eps * (abs(self.centre) / self.scale + 1)
        if self.mixing is None:
            return bool(rounding.max() < 0.1)
        return bool(np.linalg.svd(self.mixing / rounding[:, None], compute_uv=False).min() > 10)

    @property
    def root(self) -> np.ndarray:
        """A square root of the covariance of z if u is a unit normal."""
        return np.diag(self.scale) if self.mixing is None else self.scale[:, None] * self.mixing

    @property
    def widths(self) -> np.ndarray:
        """The standard deviation of each z if u is a unit normal."""
        return self.scale * (1.0 if self.mixing is None else np.linalg.norm(self.mixing, axis=1))


def unit_metric(centre: np.ndarray, scale: np.ndarray) -> Metric:
    """Return a metric with no correlations yet."""
    return Metric(centre, scale, np.eye(len(centre)) if len(centre) <= MAX_DENSE else None)


def refit(metric: Metric, u: np.ndarray, gradients: np.ndarray | None) -> tuple[Metric, float]:
    """Return a better metric from draws `u` of shape (draw, parameter), pooled over chains.

    With `gradients` (with respect to u) the new covariance is the geometric mean of the draws'
    covariance and the inverse of the gradients' (as in nutpie). That is exact for a normal
    posterior even from draws that have explored little of it.

    The second result is the largest factor by which any direction was stretched or shrunk.
    """
    centre = metric.position(u.mean(axis=0))
    width = u.std(axis=0)
    if gradients is not None:
        slope = gradients.std(axis=0)
        width = np.where(slope > 0, np.sqrt(width / np.where(slope > 0, slope, 1.0)), width)
    # Chains that never moved say only that the metric is far too wide.
    width = np.where(np.isfinite(width) & (width > 0), width, 0.1).clip(1e-6, 1e6)
    change = float(np.exp(np.abs(np.log(width)).max()))
    if metric.mixing is None:
        return Metric(centre, metric.scale * width, None), change

    if gradients is None:
        covariance = _shrunk_covariance(u / width, 10.0)
    else:
        spread = _shrunk_covariance(u / width, 0.25)
        values, vectors = np.linalg.eigh(_shrunk_covariance(gradients * width, 0.25))
        root, inverse_root = vectors * np.sqrt(values), vectors / np.sqrt(values)
        covariance = inverse_root @ _square_root(root.T @ spread @ root) @ inverse_root.T
    update = width[:, None] * _square_root(covariance)
    change = float(np.exp(np.abs(np.log(np.linalg.svd(update, compute_uv=False))).max()))
    mixing = metric.mixing @ update
    lengths = np.linalg.norm(mixing, axis=1)
    return Metric(centre, metric.scale * lengths, mixing / lengths[:, None]), change


def _shrunk_covariance(draws: np.ndarray, prior_draws_per_parameter: float) -> np.ndarray:
    n, size = draws.shape
    centred, prior_draws = draws - draws.mean(axis=0), prior_draws_per_parameter * size
    return (centred.T @ centred + prior_draws * np.eye(size)) / (n + prior_draws)


def _square_root(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.sqrt(values.clip(1e-14 * values.max()))) @ vectors.T
