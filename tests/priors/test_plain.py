"""Distributions go through JSON and come back the same."""

import json

import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.distributions import constraints, transforms

from pdfbayes import priors
from pdfbayes.errors import InputError
from pdfbayes.priors.plain import from_plain, to_plain
from tests.drawn import fit_of

PAIR, HALVES = np.array([0.3, 0.7]), dist.Categorical(np.array([0.4, 0.6]))
DRAWS = np.random.default_rng(0).normal(size=(2, 200, 2))
CASES = {
    "arrays": lambda: dist.Normal(PAIR, 0.1).expand((3, 2)).to_event(1),
    "truncated": lambda: dist.TruncatedNormal(1.0, 2.0, low=0.0),
    "two-sided": lambda: dist.TruncatedCauchy(1.0, 2.0, low=0.0, high=PAIR + 1),
    "log-uniform": lambda: dist.LogUniform(0.1, 10.0),
    "transformed": lambda: dist.TransformedDistribution(
        dist.Beta(2.0, 3.0),
        [
            transforms.PowerTransform(2.0),
            transforms.AffineTransform(0.0, 3.0, constraints.unit_interval),
            transforms.ExpTransform().inv,
            transforms.ExpTransform(),
        ],
    ),
    "same family": lambda: dist.MixtureSameFamily(HALVES, dist.Gamma(PAIR, 2.0)),
    "general": lambda: dist.MixtureGeneral(HALVES, [dist.Normal(), dist.StudentT(3.0)]),
    "improper": lambda: dist.ImproperUniform(constraints.positive, (), (2,)),
    "bounded": lambda: dist.ImproperUniform(constraints.greater_than(-1.0), (), ()),
    "covariance": lambda: dist.MultivariateNormal(PAIR, np.array([[2.0, 0.3], [0.3, 1.0]])),
    "masked": lambda: dist.HalfNormal(PAIR).mask(np.array([True, False])),
    "split": lambda: priors.SplitNormal(-1.0, 0.5, 2.0),
    "split and cut": lambda: priors.SplitNormal(-1.0, 0.5, 2.0, low=0.0),
    "histogram": lambda: priors.Histogram([0, 0.5, 2], [3, 1], interpolate=True),
    "counting": lambda: priors.counting_reference(3.0, 0.0),
    "joint": lambda: priors.from_fit(fit_of({"x": DRAWS}), "x"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_distribution_comes_back_with_the_same_density(name):
    before = CASES[name]()
    after = from_plain(json.loads(json.dumps(to_plain(before), allow_nan=False)))
    assert (type(after), after.shape()) == (type(before), before.shape())
    assert type(after.support) is type(before.support)
    np.testing.assert_array_equal(after.log_prob(PAIR), before.log_prob(PAIR))


def test_functions_and_other_classes_are_refused():
    class Own(dist.Normal):
        pass

    for prior in (Own(), priors.jeffreys(dist.Poisson, 0, np.inf)):
        with pytest.raises(InputError, match="cannot be stored"):
            to_plain(prior)
    for plain in ({"class": "pathlib.Path", "arguments": {}}, {"class": "numpyro.Normal"}, 3):
        with pytest.raises(InputError, match="does not describe"):
            from_plain(plain)
