"""The priors against closed forms, SciPy and quadrature."""

from itertools import pairwise
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import pdfbayes as pb
from pdfbayes import priors
from pdfbayes.priors.joint import Joint
from pdfbayes.priors.polygon import Polygon
from pdfbayes.stats.density.boundaries import evident_low
from pdfbayes.stats.density.joint import fit_joint
from pdfbayes.stats.density.marginal import fit_marginal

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


@pytest.mark.parametrize(("mode", "width"), [(3e-26, 1e-26), (80433.5, 9.4)])
@pytest.mark.parametrize("ends", [(-1.0, 2.0), (9.0, 12.0), (-12.0, -9.0)])
def test_equal_widths_give_a_truncated_normal(mode, width, ends):
    prior = priors.SplitNormal(mode, width, width, *(mode + width * np.array(ends)))
    assert_is(prior, stats.truncnorm(*ends, mode, width), 1e-7)


@given(st.floats(0.1, 10), st.floats(0.1, 10), st.floats(-0.3, 0.2), st.floats(0.3, 30))
def test_a_split_normal_matches_quadrature(minus, plus, low, high):
    def integral(power, end=high):
        def integrand(x):
            return x**power * np.exp(-((x / (minus if x < 0 else plus)) ** 2) / 2)

        return integrate.quad(integrand, low, end, points=np.clip([0, plus], low, end))[0]

    x = np.linspace(low, min(high, 0.4), 7)[1:-1]
    log_f, _, below, back, mean, variance = describe(
        priors.SplitNormal(0, minus, plus, low, high), x
    )
    norm = integral(0)
    assert_allclose(log_f, -((x / np.where(x < 0, minus, plus)) ** 2) / 2 - np.log(norm), atol=1e-6)
    assert_allclose(below, [integral(0, end) / norm for end in x], atol=1e-6)
    assert_allclose(back, x, atol=1e-9)
    assert_allclose([mean, variance + mean**2], [integral(1) / norm, integral(2) / norm], atol=1e-6)


def test_a_split_normal_takes_traced_arrays():
    @jax.jit
    def run(minus, high):
        def covered(minus):
            prior = priors.SplitNormal(1.0, minus, 3.0, high=high)
            return prior.cdf(4.0) - prior.cdf(1.0 - minus)

        prior = priors.SplitNormal(1.0, minus, 3.0, high=high)
        return covered(minus), jax.jacrev(covered)(minus), prior.sample(KEY, (4000,))

    minus = np.array([0.5, 6.0])
    covered, slope, draws = run(minus, np.inf)
    assert_allclose(covered, special.erf(0.5**0.5))
    assert_allclose(slope, 0, atol=1e-12)
    sd = np.sqrt((1 - 2 / np.pi) * (3 - minus) ** 2 + 3 * minus)
    pulls = (draws.mean(axis=0) - 1 - np.sqrt(2 / np.pi) * (3 - minus)) / sd * np.sqrt(4000)
    assert abs(pulls).max() < 4


EDGES = np.array([-1.0, 0.0, 0.5, 1.5, 2.0, 3.0, 3.2, 5.0, 6.0])
COUNTS = np.array([0.0, 3.0, 9.0, 1.0, 0.0, 5.0, 2.0, 0.0])
GRID = np.arange(-1, 6, 1e-4) + 5e-5


@given(st.lists(st.sampled_from([0, 1, 50]), min_size=8, max_size=8).filter(any), st.booleans())
def test_a_histogram_matches_scipy(counts, density):
    truth = stats.rv_histogram((np.array(counts), EDGES), density=density)
    x = np.append(EDGES[:-1] + 0.3 * np.diff(EDGES), [-2, 7])
    for shift, unit in ((0, 1e-26), (8e4, 1)):
        prior = priors.from_histogram((counts, shift + unit * EDGES), density=density)
        log_f, _, below, back, mean, variance = describe(prior, shift + unit * x)
        assert_allclose(np.exp(log_f) * unit, truth.pdf(x))
        assert_allclose(below, truth.cdf(x))
        assert_allclose((np.asarray(back)[truth.pdf(x) > 0] - shift) / unit, x[truth.pdf(x) > 0])
        assert_allclose([(mean - shift) / unit, variance / unit**2], truth.stats(), atol=1e-9)


def test_an_interpolated_histogram_leaves_empty_bins_empty():
    axis = list(pairwise(EDGES))
    uhi = SimpleNamespace(axes=(axis,), values=lambda: COUNTS)
    prior = priors.from_histogram(uhi, interpolate=True)
    centres, heights = (EDGES[1:] + EDGES[:-1]) / 2, COUNTS / np.diff(EDGES)
    truth = sum(
        np.interp(GRID, centres[a:b], heights[a:b]) * (EDGES[a] < GRID) * (EDGES[b] > GRID)
        for a, b in ((1, 4), (5, 7))
    )
    truth /= truth.sum() * 1e-4
    log_f, _, below, back, mean, variance = describe(prior, GRID)
    assert_allclose(np.exp(log_f), truth, atol=1e-9)
    assert_allclose(below, (np.cumsum(truth) - truth / 2) * 1e-4, atol=1e-7)
    assert_allclose(back[truth > 0], GRID[truth > 0])
    assert_allclose([mean, np.sqrt(variance)], moments(GRID, truth), rtol=1e-7)
    assert (prior.support.lower_bound, prior.support.upper_bound) == (0, 5)


def histogram_model(counts, y, sigma):
    x = numpyro.sample("x", priors.Histogram(1e-26 * EDGES, counts))
    numpyro.sample("y", dist.Normal(1e26 * x, sigma), obs=y)


@pytest.mark.parametrize(
    ("y", "sigma"),
    [(2.0, 3.0), (1.6, 0.1), (2.52, 0.1), (1.95, 0.1), (-0.5, 0.1)],
    ids=["wide", "at a step", "in a gap", "beside a gap", "outside"],
)
def test_the_default_fit_copes_with_a_histogram(y, sigma):
    fit = pb.fit(histogram_model, {"counts": COUNTS, "y": y, "sigma": sigma})
    prior = stats.rv_histogram((COUNTS, EDGES), density=False)
    truth = moments(1e-26 * GRID, prior.pdf(GRID) * stats.norm.pdf(y, GRID, sigma))
    assert_moments(fit, "x", *truth)
    assert prior.pdf(1e26 * fit.draws("x")).min() > 0


def test_closed_forms_of_the_information():
    x, shape = np.array([0.0, 1.0, 2.0]), np.array([[1.0, 0.3], [0.3, 2.0]])
    a, b = theta = np.array([0.3, 0.6])

    def measurements(theta):
        a, b = theta
        return [
            dist.Normal(a + b * x, b).expand([2, 3]).to_event(2),
            dist.Poisson(a * x),
            dist.Binomial(np.array([3, 4]), a),
            dist.Bernoulli(logits=b),
            dist.Multinomial(5, jnp.array([a, b, 1 - a - b])),
            dist.Exponential(a * b),
            dist.Gamma(a, b),
            dist.MultivariateNormal(theta, b * shape),
        ]

    truths = [
        2 * np.array([[3, 3], [3, 5 + 6]]) / b**2,
        np.diag([3 / a, 0]),
        np.diag([7 / a / (1 - a), 0]),
        np.diag([0, stats.logistic.pdf(b)]),
        5 * (np.diag(1 / theta) + 1 / (1 - a - b)),
        np.outer(1 / theta, 1 / theta),
        np.array([[special.polygamma(1, a), -1 / b], [-1 / b, a / b**2]]),
        np.linalg.inv(b * shape) + np.diag([0, 1 / b**2]),
    ]
    assert_allclose(priors.fisher_information(measurements, theta), sum(truths), rtol=1e-10)


def test_the_information_of_other_families_by_quadrature():
    loc, scale = np.array([3e-26, 8e4]), np.array([1e-27, 2.0])
    means = np.array([1e-3, 4.0, 3e4])

    def measurements(theta):
        shift, stretch, shape, factor = theta
        return [
            dist.StudentT(1.0, loc + shift * scale, stretch * scale),
            dist.Weibull(1e-26 * shape, 0.7),
            dist.NegativeBinomial2(factor * means, 5.0),
        ]

    truth = np.diag([2 * 0.5, 2 * 0.5, 0.7**2, np.sum(means / (1 + means / 5))])
    found = priors.fisher_information(measurements, [0.0, 1.0, 1.0, 1.0])
    assert_allclose(found, truth, rtol=priors.formula.TOLERANCE, atol=1e-6)


@pytest.mark.parametrize(
    ("measurement", "truth"),
    [
        (lambda p: dist.Binomial(10, p), stats.beta(0.5, 0.5)),
        (lambda rate: dist.Poisson(1e26 * rate), stats.powerlaw(0.5, scale=1e-24)),
        (lambda sigma: dist.Normal(0, sigma), stats.loguniform(1e-26, 8e4)),
        (lambda sigma: dist.Logistic(0, sigma), stats.loguniform(0.1, 10)),
    ],
)
def test_a_jeffreys_prior_on_a_finite_range(measurement, truth):
    assert_is(priors.jeffreys(measurement, *truth.support()), truth, 1e-4)


def test_a_jeffreys_prior_is_normalised_for_each_value_of_a_traced_background():
    def found(b):
        return priors.jeffreys(lambda s: dist.Poisson(s + b), 0, 10).log_prob(2.0)

    def truth(b):
        return -jnp.log(2 * jnp.sqrt(2 + b) * (jnp.sqrt(10 + b) - jnp.sqrt(b)))

    both = jax.jit(jax.vmap(lambda b: [jax.value_and_grad(f)(b) for f in (found, truth)]))
    assert_allclose(*both(np.array([0.01, 3.0])), rtol=1e-6)


def test_a_jeffreys_prior_keeps_the_values_that_it_was_built_with():
    power = 1
    prior = priors.jeffreys(lambda x: dist.Normal(x**power, 1.0), 0, np.inf)
    power = 2
    assert_allclose(log_prob(prior, np.array([-1.0, 1.0, 5.0])), [-np.inf, 0, 0])
    assert isinstance(prior, dist.ImproperUniform)
    with pytest.raises(NotImplementedError, match="not normalised"):
        prior.sample(KEY)


def test_objective_priors_built_inside_a_model():
    y, passed = 8e4 + np.arange(8.0), np.array([0, 7])

    def model(y, passed):
        normal = priors.jeffreys(lambda t: dist.Normal(*t), [-np.inf, 0], np.inf)
        numpyro.sample("y", dist.Normal(*numpyro.sample("theta", normal)), obs=y)
        with numpyro.plate("cuts", 2):
            p = numpyro.sample("p", priors.jeffreys(lambda p: dist.Bernoulli(p), 0, 1))
            numpyro.sample("passed", dist.Binomial(10, p), obs=passed)
        signal = numpyro.sample("signal", priors.counting_reference(0, 0))
        numpyro.sample("n", dist.Poisson(signal), obs=0)

    fit = pb.fit(model, {"y": y, "passed": passed}, init={"theta": [8e4, 1]})
    assert_moments(fit, "theta[0]", y.mean(), stats.t.std(8, scale=y.std() / np.sqrt(8)))
    for i, k in enumerate(passed):
        beta = stats.beta(k + 0.5, 10.5 - k)
        assert_moments(fit, f"p[{i}]", beta.mean(), beta.std())
    assert_moments(fit, "signal", 0.5, 0.5**0.5)


def marginal_counts(signal, background, sd):
    """Return the probability of each count, convolving a Poisson with a negative binomial."""
    k = np.arange(int(signal + background + 15 * np.sqrt(signal + sd**2 + background) + 200))
    shape, rate = (background / sd) ** 2, background / sd**2
    others = stats.nbinom.pmf(k, shape, rate / (1 + rate))
    return np.convolve(np.trim_zeros(stats.poisson.pmf(k, signal), "b"), others)[: len(k)]


@pytest.mark.parametrize(
    ("background", "sd"), [(0.01, 0.001), (0.01, 0.1), (2, 1), (30, 20), (1e4, 1), (1e4, 500)]
)
def test_the_reference_prior_is_the_root_of_the_marginal_information(background, sd):
    signals, truth = np.array([1e-4, 0.03, 1.7, 40, 900]), []
    for s in signals:
        p, up, down = (marginal_counts(s + h * s**0.5, background, sd) for h in (0, 1e-5, -1e-5))
        k = np.flatnonzero(p[: len(down)] > 1e-250)
        truth.append(np.sum(((up[k] - down[k]) / (2e-5 * s**0.5)) ** 2 / p[k]))
    prior = priors.counting_reference(background, sd)
    assert isinstance(prior, dist.ImproperUniform)
    assert_allclose(np.exp(log_prob(prior, signals)), np.sqrt(truth), rtol=1e-5)


@pytest.mark.parametrize("sd", [0, 1e-4])
def test_the_reference_prior_for_a_known_background(sd):
    signals = np.array([0, 1, 50.0])
    truth = 0.5 / np.sqrt(signals + 3) / (np.sqrt(53) - np.sqrt(3))
    assert_allclose(np.exp(log_prob(priors.counting_reference(3, sd, 50), signals)), truth, 1e-6)


X = np.array([1000.0, 1001.0, 1002.0, 1003.0])
FIRST = {"mean": [0.95], "exposure": 1e26, "events": 0, "x": X, "y": [8.1, 8.9, 10.2, 10.8]}
SECOND = {"mean": [0.9], "exposure": 2e26, "events": 1, "x": X + 1, "y": [9.2, 9.9, 11.1, 11.7]}


def three_experiments(prior, mean, exposure, events, x, y):
    mu, rate, line = (numpyro.sample(name, prior[name]) for name in ("mu", "rate", "line"))
    numpyro.sample("mean", dist.Normal(mu, 0.1), obs=mean)
    numpyro.sample("events", dist.Poisson(rate * exposure), obs=events)
    numpyro.sample("y", dist.Normal(line[0] + line[1] * x, 0.2), obs=y)


FLAT = {
    "mu": dist.Uniform(0, 1),
    "rate": dist.ImproperUniform(dist.constraints.positive, (), ()),
    "line": dist.ImproperUniform(dist.constraints.real, (), (2,)),
}


@pytest.fixture(scope="module")
def first():
    return pb.fit(lambda **data: three_experiments(FLAT, **data), FIRST, ess=4000)


def test_updating_in_steps_equals_the_joint_fit(first):
    learnt = {name: priors.from_fit(first, name) for name in ("mu", "rate", "line")}
    assert (learnt["rate"].low, learnt["rate"].high) == (0, np.inf)
    assert 0.999 < learnt["mu"].high <= 1
    fit = pb.fit(lambda **data: three_experiments(learnt, **data), SECOND, ess=4000)
    width = 0.1 / np.sqrt(2)
    mu = stats.truncnorm(-0.925 / width, 0.075 / width, 0.925, width)
    assert_moments(fit, "mu", mu.mean(), mu.std(), first)
    assert_moments(fit, "rate", 2 / 3e26, np.sqrt(2) / 3e26, first)
    design = np.vander(np.append(FIRST["x"], SECOND["x"]), 2, increasing=True)
    line = np.linalg.lstsq(design, FIRST["y"] + SECOND["y"])[0]
    covariance = 0.2**2 * np.linalg.inv(design.T @ design)
    for i in (0, 1):
        assert_moments(fit, f"line[{i}]", line[i], np.sqrt(covariance[i, i]), first)
    # The line is 1000 times better known at the data than at x = 0, and that must survive.
    at_data = fit.draws("line[0]") + 1002 * fit.draws("line[1]")
    error = np.sqrt((1 / first.verdict.min_ess_tail + 1 / fit.verdict.min_ess_tail) / 2)
    assert at_data.std() == pytest.approx(0.2 / np.sqrt(8), rel=4 * error)


@pytest.mark.parametrize(
    ("truth", "bounded"),
    [
        (stats.norm(8e4, 10), (True, False)),
        (stats.gamma(0.5, scale=1e-26), (True, False)),
        (stats.gamma(4), (True, False)),
        (stats.uniform(-3, 5), (True, True)),
        (stats.skewnorm(-5), (False, False)),
        (stats.t(6), (False, False)),
        (stats.dgamma(400), (False, False)),
    ],
    ids=lambda value: getattr(getattr(value, "dist", None), "name", ""),
)
def test_a_marginal_follows_its_draws(truth, bounded):
    n = 4000
    draws = truth.rvs(n, random_state=np.random.default_rng(0))
    low, high = evident_low(draws, n), -evident_low(-draws, n)
    assert (np.isfinite(low), np.isfinite(high)) == bounded
    x, f, _ = fit_marginal(draws, low, high, n)
    polygon = Polygon.through(x, f[:-1], f[1:])
    distance = abs(polygon.below - truth.cdf(polygon.edges)).max()
    assert distance < stats.kstwo.isf(1e-3, n)
    error = np.sqrt((truth.stats("k") + 2) / n)
    assert abs(polygon.moment(2, truth.mean()) / truth.var() - 1) < 4 * error
    if not bounded[1]:
        assert np.interp(truth.isf(1e-9), polygon.edges, polygon.above) > 1e-9


def test_a_joint_prior_keeps_modes_skewness_and_bounds():
    rng, n = np.random.default_rng(0), 4000
    which = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    centres, tilts = np.array([[0, 0], [20, 0], [0, 20]]), np.array([0.9, -0.9, 0])
    u, v, rate = *rng.standard_normal((2, n)), rng.exponential(1e-26, n)
    draws = np.column_stack([centres[which] + np.c_[u, tilts[which] * u + 0.4 * v], rate])
    bounds = np.array([-np.inf, -np.inf, 0]), np.full(3, np.inf)
    prior = Joint.of(fit_joint(draws, *bounds, n), *bounds)
    drawn = np.asarray(jax.jit(lambda prior: prior.sample(KEY, (n,)))(prior))
    truth = stats.expon.pdf(drawn[:, 2], scale=1e-26) * sum(
        weight * stats.multivariate_normal(centre, [[1, t], [t, t**2 + 0.16]]).pdf(drawn[:, :2])
        for weight, centre, t in zip([0.5, 0.3, 0.2], centres, tilts, strict=True)
    )
    # The ratio has mean 1 only if the density is normalised and is that of the draws. Its variance
    # is about the number of fitted parameters, 31, over n.
    ratio = truth / np.exp(log_prob(prior, drawn))
    assert abs(ratio.mean() - 1) < 4 * ratio.std() / np.sqrt(n)
    assert ratio.var() < stats.chi2.isf(1e-4, 31) / n
    assert drawn[:, 2].min() >= 0


def test_a_fit_that_cannot_be_a_prior_is_refused(first):
    for names, options, message in [
        ("rte", {}, "Did you mean 'rate'"),
        ([], {}, r"'names' is \[\]"),
        (["mu", "mu"], {}, "linear function of the others"),
        ("mu", {"high": 0.9}, "'high' is 0.9, but the draws of 'mu' run"),
        ("line", {"low": [0, 0, 0]}, "list of 2"),
    ]:
        with pytest.raises(pb.InputError, match=message):
            priors.from_fit(first, names, **options)
    short = pb.fit(lambda **data: three_experiments(FLAT, **data), FIRST, ess=1e6, max_draws=100)
    with pytest.raises(pb.InputError, match="has not converged"):
        priors.from_fit(short, "mu")


@pytest.mark.parametrize(
    ("build", "arguments", "message"),
    [
        (priors.SplitNormal, (0, [1, -0.5], 1), r"'minus\[1\]' is -0.5"),
        (priors.SplitNormal, (0, 1, 1, 2, 2), "'low' is 2, but must be below 'high', 2"),
        (priors.SplitNormal, (0, 1, 1, 50), "holds no probability"),
        (priors.Histogram, ([0, 1, 2], [1, -2]), r"'counts\[1\]' is -2"),
        (priors.Histogram, ([0, 3, 2], [1, 2]), "'edges' must increase, but 3 is followed by 2"),
        (priors.Histogram, ([0, 1], [1, 2]), "one more edge"),
        (priors.Histogram, ([0, 1], [0]), "some bin must be filled"),
        (priors.from_histogram, (SimpleNamespace(axes=[["ee"]], values=list),), "without edges"),
        (priors.counting_reference, (3, -1), "'background_sd' is -1"),
        (priors.counting_reference, (0, 1), "'background' is 0"),
        (priors.counting_reference, (3, 1, 0), "'high' is 0"),
        (priors.jeffreys, (lambda x: dist.Uniform(0, x), 1, 2), "Uniform depends on theta"),
        (priors.jeffreys, (lambda x: dist.Normal(0, x), 0, 1), "diverges too fast"),
        (priors.jeffreys, (lambda x: dist.Poisson(x), -1, 1), "undefined in part"),
        (priors.jeffreys, (lambda x: dist.Normal(x.sum()), [0, 0], 1), "singular"),
        (priors.jeffreys, (lambda x: x, 0, 1), "must return a NumPyro distribution"),
        (priors.fisher_information, (dist.Dirichlet, [1, 2]), "Dirichlet is not available"),
        (priors.fisher_information, (dist.Poisson, -1), "'theta' is -1"),
    ],
)
def test_bad_arguments_are_named(build, arguments, message):
    with pytest.raises(pb.InputError, match=message):
        build(*arguments)
