import numpy as np

SHAPE = (8, 1000)


def assert_close(estimates, exact):
    estimates = np.array(estimates, dtype=object)
    assert estimates.shape == np.shape(exact)
    for estimate, value in zip(estimates.flat, np.ravel(exact), strict=True):
        assert abs(estimate - value) <= 4 * estimate.error
