import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

import pdfbayes as pb
from pdfbayes import plots
from tests.drawn import fit_of, normals

SHAPE = (4, 1500)
ODD = "W/Z $x^$"  # Matplotlib would refuse to draw this as mathematics
FIGURES = {
    "marginal": lambda fit, **place: plots.marginal(fit, ODD, **place),
    "joint": lambda fit, **place: plots.joint(fit, ODD, "n", **place),
    "correlations": lambda fit, **place: plots.correlations(fit, **place),
    "corner": lambda fit, **place: plots.corner(fit, [ODD, "x"], **place),
    "trace": lambda fit, **place: plots.trace(fit, [ODD, "n"], **place),
    "autocorrelation": lambda fit, **place: plots.autocorrelation(fit, [ODD, "fixed"], **place),
}


@pytest.fixture(scope="module")
def values():
    rng = np.random.default_rng(0)
    x, y, z = normals(rng, (3, *SHAPE), 0.5)
    found = {"x": x, ODD: 1e-26 * (0.6 * x + 0.8 * y), "two": z + rng.choice([-6, 6], SHAPE)}
    found |= {"n": rng.poisson(2.5, SHAPE), "cauchy": rng.standard_cauchy(SHAPE)}
    return found | {"fixed": np.full(SHAPE, 0.118)}


@pytest.fixture(scope="module")
def fit(values):
    return fit_of(values)


def stamps(figure):
    return sum(text.get_text() == "NOT CONVERGED" for text in figure.findobj(Text))


@pytest.mark.parametrize("kind", FIGURES)
def test_figures_draw_with_odd_names_and_tiny_units(fit, kind):
    figure = FIGURES[kind](fit)
    assert figure.png().startswith(b"\x89PNG")
    assert any(text.get_text() == ODD for text in figure.findobj(Text))
    assert (stamps(figure), plt.get_fignums()) == (0, [])


@pytest.mark.parametrize("kind", FIGURES)
def test_figures_go_into_the_users_own_and_are_stamped_there(values, kind):
    figure = Figure()
    left, right = figure.subfigures(1, 2)
    single = kind in ("marginal", "joint", "correlations")
    place = {"ax": left.subplots()} if single else {"figure": left}
    assert FIGURES[kind](fit_of(values, problems=("It is stuck.",)), **place) is figure
    assert (stamps(left), stamps(right)) == (1, 0)


def test_the_shaded_areas_are_the_levels_in_their_pieces(fit):
    *shades, _ = plots.marginal(fit, "two", levels=[0.5, 0.9]).axes[0].patches
    for shade, level in zip(shades, [0.9, 0.5], strict=True):
        heights, edges, _ = shade.get_data()
        assert heights @ np.diff(edges) == pytest.approx(level, abs=4 * 0.5 / np.prod(SHAPE) ** 0.5)
        ends = edges[np.diff(heights > 0, prepend=False, append=False)]
        np.testing.assert_allclose(ends, np.ravel(fit.interval("two", level)))


def test_ranges_ignore_heavy_tails_and_keep_a_small_far_mode(fit, values):
    ax = plots.marginal(fit, "cauchy").axes[0]
    assert np.ptp(ax.get_xlim()) < 60 < np.ptp(values["cauchy"])
    assert "out of range" in ax.texts[0].get_text()
    far = fit_of({"x": values["x"] + 100 * (values["n"] == 6)})
    assert plots.marginal(far, "x").axes[0].get_xlim()[1] > 102
    # A second posterior on the same axes leaves the first in view.
    plots.marginal(fit, "x", ax=ax, color="red")
    assert ax.get_xlim()[1] > 10


def test_priors_come_as_densities_or_as_draws(fit):
    rng, exact = np.random.default_rng(1), stats.norm(0, 3)
    prior = fit_of({name: rng.normal(0, 3, SHAPE) for name in ("x", "two")})
    places, heights = plots.marginal(fit, "x", exact.pdf).axes[0].lines[0].get_data()
    np.testing.assert_allclose(heights, exact.pdf(places))
    places, heights = plots.marginal(fit, "x", prior).axes[0].lines[0].get_data()
    size, edges = np.prod(SHAPE), places.reshape(-1, 2)
    expected = size * np.diff(exact.cdf(edges)).ravel()
    counts = size * heights[::2] * np.diff(edges).ravel()
    assert np.all(abs(counts - expected) < 4 * np.sqrt(expected + 1))
    ax = plots.joint(fit, "x", "two", prior, levels=0.68).axes[0]
    radii = np.hypot(*ax.patches[-1].get_path().vertices.T)
    assert radii.mean() == pytest.approx(3 * stats.chi(2).ppf(0.68), rel=4 / np.sqrt(size))


def test_the_correlation_and_autocorrelation_plots_show_the_true_values(fit):
    error = 2 / np.sqrt(np.prod(SHAPE))
    image = plots.correlations(fit, ["x", ODD]).axes[0].images[0].get_array()
    np.testing.assert_allclose(image, [[1, 0.6], [0.6, 1]], atol=4 * error)
    lines = plots.autocorrelation(fit, ODD).axes[0].lines[-SHAPE[0] :]
    found = np.mean([line.get_ydata()[:4] for line in lines], axis=0)
    np.testing.assert_allclose(found, 0.5 ** np.arange(4), atol=4 * error)


def test_a_trace_shows_every_chain_and_the_divergences(values):
    fit = fit_of(values)
    diverging = np.arange(np.prod(SHAPE)).reshape(SHAPE) == 1700
    fit.tree["sample_stats"] = xr.Dataset({"diverging": (("chain", "draw"), diverging)})
    ax = plots.trace(fit, ODD).axes[0]
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], values[ODD])
    assert [x for marks in ax.collections for x, _ in marks.get_offsets()] == [200]


def test_a_corner_plot_takes_constants_and_exact_relations(fit):
    more = fit.derive(double=lambda p: 2 * p["x"])
    assert len(plots.corner(more, ["x", "double", "fixed"], {"x": r"$\alpha$"}).axes) == 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: plots.marginal(fit, "x", levels=[68]), "between 0 and 1"),
        (lambda fit: plots.marginal(fit, "x", prior="flat"), "density function"),
        (lambda fit: plots.joint(fit, "x", "tow"), "Did you mean 'two'"),
        (lambda fit: plots.joint(fit, "x", "two", stats.norm.pdf), "holds its draws"),
        (lambda fit: plots.corner(fit.derive(v=lambda p: p["x"] * np.ones(9))), "Choose some"),
        (lambda fit: plots.trace(fit, []), "empty"),
    ],
)
def test_bad_input_says_what_is_wrong(fit, call, message):
    with pytest.raises(pb.InputError, match=message):
        call(fit)
