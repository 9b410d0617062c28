import jax
import numpy as np
import pytest
from scipy import special

from pdfbayes.engine.samplers.metric import unit_metric
from pdfbayes.engine.samplers.warmup import State, Tuning, end_window


def test_a_window_gives_a_normals_covariance_on_the_host_and_in_compiled_code():
    rng = np.random.default_rng(0)
    covariance = np.array([[4.0, 1.9], [1.9, 1.0]])
    # The draws are far from having that covariance; their gradients make up for it.
    u = rng.normal(size=(8, 1000, 2))
    states = State(u, np.zeros(u.shape[:2]), -u @ np.linalg.inv(covariance))

    def learn(metric, states, tune_length=False):
        return end_window(metric, Tuning.first(2, True), states, True, tune_length)

    first = unit_metric(np.zeros(2), np.ones(2))
    for each in (learn, jax.jit(learn)):
        root = each(first, states)[0].root
        np.testing.assert_allclose(root @ root.T, covariance, rtol=0.01)
    # Independent draws need hardly longer paths.
    length = learn(first, states, tune_length=True)[1].length
    assert length == pytest.approx(np.pi / 2 * 1.1**0.5, rel=4 / 6400**0.5)


@pytest.mark.parametrize("first", [1e-3, 30.0])
def test_the_step_size_settles_where_the_acceptance_is_as_asked(first):
    tuning = Tuning(first, 1.0)
    for _ in range(100):
        tuning = tuning.adapted(special.erfc(np.array([tuning.step_size**2])), 0.9)
    assert tuning.step_size == pytest.approx(special.erfcinv(0.9) ** 0.5, rel=1e-3)
