import numpy as np
import pytest

from tests.drawn import fit_of, normals
from tests.stats.checks import SHAPE


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(1)
    a, b = normals(rng, (2, *SHAPE), 0.5)
    values = {"a": a, "mass": 80369 + 13 * (0.6 * a + 0.8 * b), "v": rng.normal(size=(*SHAPE, 2))}
    values |= {"rate": rng.exponential(1e-26, SHAPE), "n": rng.poisson(2.5, SHAPE)}
    return fit_of(values, mode={"a": 0.0, "mass": 80369.0, "v": np.zeros(2), "rate": 0.0, "n": 2})
