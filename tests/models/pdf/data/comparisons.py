"""What the tests of the readers share."""

from dataclasses import asdict

import numpy as np
from numpy.testing import assert_allclose

HERA = {
    "NCep_920": "HERA_NC_318GEV_EP-SIGMARED",
    "NCep_820": "HERA_NC_300GEV_EP-SIGMARED",
    "NCep_575": "HERA_NC_251GEV_EP-SIGMARED",
    "NCep_460": "HERA_NC_225GEV_EP-SIGMARED",
    "NCem": "HERA_NC_318GEV_EM-SIGMARED",
    "CCep": "HERA_CC_318GEV_EP-SIGMARED",
    "CCem": "HERA_CC_318GEV_EM-SIGMARED",
}


def independent(m):
    return np.sqrt(m.counting**2 + m.additive**2 + m.multiplicative**2)


def covariance(m):
    return np.diag(independent(m) ** 2) + m.shifts @ m.shifts.T


def assert_same_covariance(found, expected, tolerance=1e-12):
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert_allclose(found / scale, expected / scale, rtol=0, atol=tolerance)


def assert_same_data(found, expected):
    np.testing.assert_equal(asdict(found), asdict(expected))
