import numpy as np
import pytest
from scipy import stats

from pdfbayes.priors.polygon import Polygon
from pdfbayes.stats.density.boundaries import evident_low
from pdfbayes.stats.density.marginal import fit_marginal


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
