import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pdfbayes.engine.samplers.bfgs import maximise
from pdfbayes.engine.samplers.laplace import ascend


def banana(u, _=None):
    """Rosenbrock's function in each pair of coordinates, whose maximum is 0 where all are 1."""
    xp, x, y = u.__array_namespace__(), u[:, ::2], u[:, 1::2]
    slopes = xp.stack([40 * x * (y - x**2) + 2 * (1 - x), -20 * (y - x**2)], axis=-1)
    return -xp.sum(10 * (y - x**2) ** 2 + (1 - x) ** 2, axis=1), slopes.reshape(u.shape)


@pytest.mark.parametrize(("size", "compiled"), [(4, False), (4, True), (40, False)])
def test_every_start_reaches_the_maximum_on_the_host_and_in_compiled_code(size, compiled):
    def run(starts):
        return maximise(banana, starts, 1e-12, 500)

    starts = np.random.default_rng(0).normal(0, 2, (5, size))
    with np.errstate(all="ignore"):
        ends = jax.jit(run)(jnp.asarray(starts)) if compiled else run(starts)
    assert ends.done.all()
    np.testing.assert_allclose(ends.u, 1, atol=1e-4)
    if size == 4:
        volumes = np.linalg.slogdet(ends.inverse).logabsdet / 2
        np.testing.assert_allclose(ends.log_volume[:, 0], volumes, atol=1e-6)


def test_a_normal_in_mixed_units_has_its_exact_laplace_approximation():
    scales = np.array([1e-26, 1.0, 8e4])
    correlation = 0.9 ** abs(np.arange(3) - np.arange(3)[:, None])

    def evaluate(z):
        slope = -np.linalg.solve(correlation, (z / scales - 5).T).T
        return np.sum(slope * (z / scales - 5), axis=1) / 2, slope / scales

    starts = scales * np.random.default_rng(0).normal(0, 100, (4, 3))
    for *_, end in ascend(evaluate, starts, np.ones(3)):
        assert end.is_maximum
        np.testing.assert_allclose(end.metric.centre, 5 * scales, rtol=1e-4)
        root = end.metric.root / scales[:, None]
        np.testing.assert_allclose(root @ root.T, correlation, atol=1e-4)
