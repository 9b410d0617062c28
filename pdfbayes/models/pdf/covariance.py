"""The measurements' errors at a given prediction, and the χ² that they define."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

from pdfbayes.models.pdf.data.measurements import Measurements


@dataclass(frozen=True)
class Errors:
    """Absolute errors, with normal priors on the biases."""

    independent: Float[np.ndarray, "point"]
    correlated: Float[np.ndarray, "point source"]  # in units of the former
    root: Float[np.ndarray, "source n"]  # the biases are this times n unit normals

    @classmethod
    def around(cls, data: Measurements, t0: np.ndarray, root: np.ndarray | None = None) -> "Errors":
        """Scale the errors by the prediction `t0` (Ball et al., arXiv:0912.2276).

        Scaled by the data, points that fluctuate down would get smaller errors, and pull the fit
        several percent low. A counting error's variance follows the expected number of events.
        """
        there = data.at(t0, data.ratio(t0))
        root = np.eye(len(data.sources)) if root is None else root
        independent = there.independent
        return cls(independent, there.shifts / independent[:, None], root)

    def with_widths(self, widths: np.ndarray) -> "Errors":
        """Return the errors for independent biases of these standard deviations, which may be 0."""
        return replace(self, root=np.diag(np.asarray(widths, dtype=float))[:, widths > 0])

    def best_bias(self, residuals: Float[np.ndarray, "point"]) -> Float[np.ndarray, "source"]:
        """Return the biases that best explain data - theory."""
        shifts = self.correlated @ self.root
        precision = shifts.T @ shifts + np.eye(shifts.shape[1])
        return self.root @ np.linalg.solve(precision, residuals / self.independent @ shifts)

    def shift(self, bias: Float[np.ndarray, "... source"]) -> Float[np.ndarray, "... point"]:
        """Return what `bias` adds to each point."""
        return bias @ self.correlated.T * self.independent

    def whiten(self, residuals: Float[np.ndarray, "point ..."]) -> Float[np.ndarray, "point ..."]:
        """Map data - theory to independent unit normals, with the biases integrated out."""
        (directions, widths), pulls = self._principal_axes, residuals.T / self.independent
        return (pulls - (pulls @ directions * (1 - 1 / widths)) @ directions.T).T

    @property
    def log_norm(self) -> float:
        """The log density of data that equal the theory: -ln det(2π covariance) / 2."""
        widths = np.append(np.sqrt(2 * np.pi) * self.independent, self._principal_axes[1])
        return float(-np.log(widths).sum())

    @cached_property
    def _principal_axes(self) -> tuple[Float[np.ndarray, "point n"], Float[np.ndarray, "n"]]:
        directions, lengths, _ = np.linalg.svd(self.correlated @ self.root, full_matrices=False)
        return directions, np.hypot(1, lengths)
