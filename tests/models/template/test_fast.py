import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.infer.util import log_density
from scipy import stats

from pdfbayes.models.template.model import template_model
from tests.models.template.workspaces import EVERY_MODIFIER, inputs_of


def test_the_constraints_are_normalised_and_drawn_as_they_are_written():
    inputs = inputs_of(workspace=EVERY_MODIFIER)
    prior, names = inputs.arguments["priors"]["nuisance"], inputs.nuisances.element
    draws = np.array(prior.sample(jax.random.key(0), (3000,)))
    tau = (50 / 3) ** 2
    known = {"jes": stats.truncnorm(-2.2, 2.8, 0.2), "u_b[0]": stats.gamma(tau + 1, scale=1 / tau)}
    known |= {"lumi": stats.norm(1.01, 0.03), "u_a[0]": stats.gamma(101, scale=0.01)}
    known |= {
        "mc_b[0]": stats.norm(1, np.hypot(0.5, 2) / 55),
        "mc_a[0]": stats.norm(1, np.hypot(0.5, 2) / 31),
    }
    wanted = sum(known[name].logpdf(draws[0, i]) for i, name in enumerate(names))
    assert prior.log_prob(draws[0]) == pytest.approx(wanted, abs=1e-8)
    assert (
        min(stats.kstest(draws[:, i], known[name].cdf).pvalue for i, name in enumerate(names))
        > 1e-3
    )
    transform = dist.biject_to(prior.support)
    z = np.linspace(-9, 9, len(names))
    np.testing.assert_allclose(transform.inv(transform(z)), z, atol=1e-8)
    wanted = np.linalg.slogdet(jax.jacfwd(transform)(z)).logabsdet
    assert transform.log_abs_det_jacobian(z, None) == pytest.approx(wanted)


def test_one_site_for_all_constraints_has_the_density_of_a_site_for_each():
    shape = {"up": [56, 41], "down": [45, 39]}
    background = {"template": [50, 40], "errors": [3, 2], "systematics": {"a": shape, "b": 0.2}}
    processes = {"s": {"template": [1, 6], "normalisation": "mu"}, "b": background}
    channels = {"SR": {"observed": [53, 49], "processes": processes}}
    priors = dict.fromkeys("ab", dist.TruncatedNormal(low=-5, high=5))
    priors["statistics_SR"] = dist.TruncatedNormal(1, np.array([0.06, 0.05]), low=1e-10, high=10)
    plain = inputs_of(channels=channels, priors=priors).arguments
    fast = inputs_of(channels=channels).arguments
    assert (len(plain["priors"]), len(fast["priors"])) == (4, 2)
    for a, b, *gamma in ([0.3, -1.7, 1.1, 0.9], [-2.0, 0.5, 0.95, 1.0]):
        each = {"mu": 1.3, "a": a, "b": b, "statistics_SR": np.array(gamma)}
        joined = {"mu": 1.3, "nuisance": np.array([a, b, *gamma])}
        wanted = float(log_density(template_model, (), plain, each)[0])
        assert log_density(template_model, (), fast, joined)[0] == pytest.approx(wanted, abs=1e-10)
