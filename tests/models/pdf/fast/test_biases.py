import jax
import numpy as np
import pytest
from numpyro.distributions import biject_to
from scipy import integrate, stats

from pdfbayes.models.pdf.fast.biases import Biases


@pytest.mark.parametrize("sigma", [0.0, 0.1, 0.5, 0.8, 1.0])
def test_bias_coordinates_carry_the_probability_of_the_prior(sigma):
    biases = Biases.prepare(np.array([sigma]), precision=np.array([[1.5]]))
    law = biases.prior(centre=np.array([0.3]))
    transform, z = biject_to(law.support), np.linspace(-0.3, 12, 20001)[:, None]
    bias = jax.vmap(transform)(z)
    log_density = law.log_prob(bias) + jax.vmap(transform.log_abs_det_jacobian)(z, bias)
    found = 0.5 + integrate.cumulative_simpson(np.exp(log_density), x=z[:, 0], initial=0)
    for index in (20, 300, 2000, 8000, 20000):
        b = float(bias[index, 0])
        expected = stats.norm.cdf(b)
        if sigma:
            scale = stats.gamma(sigma**-2, scale=sigma**2)
            expected = scale.expect(lambda s, b=b: stats.norm.cdf(b / s), epsabs=1e-9)
        assert found[index] == pytest.approx(expected, abs=2e-5)
        assert transform.inv(bias[index]) == pytest.approx(z[index], abs=1e-10)
