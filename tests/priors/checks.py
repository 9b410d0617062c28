import jax
import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

KEY = np.zeros(2, np.uint32)
log_prob = jax.jit(lambda prior, x: prior.log_prob(x))


@jax.jit
def describe(prior, x):
    slope = jax.vmap(jax.grad(prior.log_prob))(x)
    below = prior.cdf(x)
    return prior.log_prob(x), slope, below, prior.icdf(below), prior.mean, prior.variance


def assert_is(prior, truth, rtol):
    """Compare everything that a scalar prior offers with a frozen SciPy distribution."""
    x = truth.ppf([0.001, 0.1, 0.45, 0.8, 0.999])
    log_f, slope, below, back, mean, variance = describe(prior, x)
    step = 1e-4 * np.minimum(abs(x[:, None] - truth.support()).min(axis=1), truth.std())
    true_slope = (truth.logpdf(x + step) - truth.logpdf(x - step)) / (2 * step)
    assert_allclose(log_f, truth.logpdf(x), atol=rtol)
    assert_allclose(slope, true_slope, rtol=1e-4)
    assert_allclose(below, truth.cdf(x), atol=rtol)
    assert_allclose(back, x, rtol=1e-9)
    assert_allclose([mean, variance], truth.stats(), rtol=rtol)


def assert_moments(fit, name, mean, sd, earlier=None):
    """Hold the mean and sd to the Monte Carlo error of `fit`, and of the fit behind its prior."""
    assert fit.converged, fit.verdict
    ess = [min(f.verdict.min_ess_bulk, f.verdict.min_ess_tail) for f in (fit, earlier) if f]
    draws, error = fit.draws(name).ravel(), np.sqrt(sum(1 / n for n in ess))
    assert abs(draws.mean() - mean) < 4 * sd * error
    kurtosis = stats.kurtosis((draws - mean) / sd, fisher=False)
    assert abs(draws.std() / sd - 1) < 4 * np.sqrt(kurtosis - 1) / 2 * error


def moments(x, density):
    mean = np.average(x, weights=density)
    return mean, np.sqrt(np.average((x - mean) ** 2, weights=density))
