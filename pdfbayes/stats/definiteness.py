"""Telling whether a covariance matrix leaves some combination without an error."""

import numpy as np

SINGULAR = 1e-9  # an eigenvalue of a correlation matrix below this is rounding, not information


def smallest_eigenvalue(covariance: np.ndarray) -> float:
    """Return that of the correlation matrix, or 0 if a variance is not positive."""
    if not (np.diag(covariance) > 0).all():
        return 0.0
    sd = np.sqrt(np.diag(covariance))
    return float(np.linalg.eigvalsh(covariance / np.outer(sd, sd))[0])
