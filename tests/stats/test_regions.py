import numpy as np
import pytest
from matplotlib.path import Path
from scipy import special, stats

from tests.drawn import fit_of, normals
from tests.stats.checks import SHAPE, assert_close


def ellipse(level):
    return -2 * np.pi * np.log(1 - level)


def ring(a, b):
    return (2 + a / 5) * np.array(
        [np.cos(2 * np.pi * special.ndtr(b)), np.sin(2 * np.pi * special.ndtr(b))]
    )


# From two unit normals: the draws, the exact area at 90%, and the numbers of pieces and outlines.
REGIONS = {
    "correlated, in odd units": (
        lambda a, b: (1e-26 * a, 8e4 + a + 1e-3 * b),
        1e-29 * ellipse(0.9),
        (1, 1),
    ),
    "cut at its peak": (lambda a, b: (abs(a), b + abs(a)), ellipse(0.9) / 2, (1, 1)),
    "in a corner": (
        lambda a, b: -special.log_ndtr([a, b]),
        stats.gamma(2).ppf(0.9) ** 2 / 2,
        (1, 1),
    ),
    "far modes": (
        lambda a, b: (a + 500 * np.sign(np.sin(1e4 * b)), b),
        2 * ellipse(0.9),
        (2, 2),
    ),
    "ring": (ring, 8 * np.pi / 5 * stats.norm.ppf(0.95), (1, 2)),
}


@pytest.mark.parametrize("case", REGIONS)
def test_a_region_has_the_exact_area_and_holds_its_level(case, rng):
    transform, area, counts = REGIONS[case]
    x, y = transform(*normals(rng, (2, *SHAPE), 0.3))
    region = fit_of({"x": x, "y": y}).region("x", "y", 0.9)
    assert_close(region.area, area)
    assert region.area.error < 0.05 * area
    assert (region.pieces, len(region.outlines)) == counts
    fresh = np.array(transform(*rng.normal(size=(2, 20_000))))
    inside = region.contains(*fresh)
    assert inside.mean() == pytest.approx(0.9, abs=4 * np.sqrt(0.09 * (2 / x.size + 1 / 20_000)))
    enclosed = sum(Path(outline).contains_points(fresh.T) for outline in region.outlines) % 2
    assert np.mean(enclosed != inside) < 0.002


def test_a_region_reaches_a_boundary_and_does_not_cross_it(rng):
    values = {name: rng.gamma(k, size=SHAPE) for name, k in {"x": 1, "y": 1, "fading": 2}.items()}
    fit = fit_of(values)
    found = fit.region("x", "y").contains([0, -0.05, 0.5, 9, np.nan], [0, 0.5, 0, 9, 0])
    assert found.tolist() == [True, False, True, False, False]
    assert np.concatenate(fit.region("x", "fading", 0.997).outlines).min() > -1e-9


def test_a_region_keeps_a_peak_in_a_corner_and_ends_at_a_slanted_boundary(rng):
    a, b = rng.normal(size=(2, 60_000))
    x, y = a, -0.6 * a + 0.8 * b
    rates = np.array([x, y])[:, (x > 0) & (y > 0)][:, :4000].reshape(2, 4, -1)
    region = fit_of(dict(zip("xy", rates, strict=True))).region("x", "y")
    assert (region.contains(0, 0), len(region.outlines)) == (True, 1)
    light, heavy = np.sort(rng.normal(size=(2, *SHAPE)), axis=0)
    region = fit_of({"light": light, "heavy": heavy}).region("light", "heavy", 0.9)
    assert_close(region.area, ellipse(0.9) / 2)
    assert 0 < np.diff(region.outlines[0]).min() + 0.01 < 0.02
    assert region.contains([-0.01, 0.01], 0).tolist() == [True, False]


@pytest.mark.parametrize("case", ["flat", "curve", "point mass", "integer", "heavy tails"])
def test_a_region_of_an_awkward_shape_holds_its_level(case, rng):
    transform = {
        "flat": lambda a, b: special.ndtr([a, b]),
        "curve": lambda a, b: (a, a**2),
        "point mass": lambda a, b: (np.maximum(a, 0), a + b),
        "integer": lambda a, b: (np.round(a), a + b),
        "heavy tails": lambda a, b: stats.cauchy.ppf(special.ndtr([a, b])),
    }[case]
    x, y = transform(*rng.normal(size=(2, 4, 500)))
    region = fit_of({"x": x, "y": y}).region("x", "y", 0.9)
    inside = region.contains(*transform(*rng.normal(size=(2, 20_000))))
    assert inside.mean() == pytest.approx(0.9, abs=4 * np.sqrt(0.09 * (1 / x.size + 1 / 20_000)))
