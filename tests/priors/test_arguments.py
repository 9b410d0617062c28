from types import SimpleNamespace

import numpyro.distributions as dist
import pytest

import pdfbayes as pb
from pdfbayes import priors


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
