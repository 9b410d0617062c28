"""The fitted spectrum of a 0νββ search, and whether an unbinned fit describes its events."""

import numpy as np
import xarray as xr
from scipy.special import kl_div

from pdfbayes.engine.analysis import BAND_LEVELS
from pdfbayes.engine.restaging import latent_draws
from pdfbayes.engine.result import Fit
from pdfbayes.models.double_beta.problem import Problem

_DRAWS = 4000


def _draws(fit: Fit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return evenly spaced draws of the signal, and of each background's index and slope."""
    draws = {name: v.reshape(len(v), -1) for name, v in latent_draws(fit, _DRAWS).items()}
    return draws["signal"], draws["background"], draws.get("slope", 0 * draws["background"])


def group(fit: Fit, problem: Problem, shown_signal: float) -> xr.Dataset:
    """Return the counts, and on finer bins the background's band and one signal, per keV."""
    search, edges, counts = problem.search, problem.edges, problem.counts
    low, high = search.windows.min(), search.windows.max()
    if edges is None or counts is None:
        edges = np.linspace(low, high, int(np.clip((high - low) / 2, 20, 200)) + 1)
        counts = np.histogram(problem.energy, edges)[0]
    fine = np.union1d(np.linspace(low, high, 1001), search.windows)
    _, index, slope = (draws[::8] for draws in _draws(fit))
    background, signal = (each / np.diff(fine) for each in search.spectrum(fine, index, slope))
    variables = {
        "counts": ("bin", counts),
        "edges": ("edge", edges),
        "fine_edges": ("fine_edge", fine),
        "background": (("level", "fine_bin"), np.quantile(background, BAND_LEVELS, axis=0)),
        "signal": ("fine_bin", shown_signal * signal),
    }
    return xr.Dataset(variables, {"level": [*BAND_LEVELS]}, {"q_value": search.isotope.q_value})


def p_values(fit: Fit, problem: Problem, seed: int) -> dict[str, float]:
    """Return posterior predictive p-values of the events' energies, and of their partitions."""
    search, rng = problem.search, np.random.default_rng([seed, 2])
    signal, index, slope = _draws(fit)
    of, q = search.of, search.isotope.q_value
    low, high = search.windows.min(), search.windows.max()
    reach = 2 * np.median(of["width"] * of["sigma"]) if len(search.spans) else 1.0
    even = np.linspace(low, high, 25)
    edges = np.union1d(even[abs(even - q) > reach], [q - reach, q + reach])  # the peak has one bin
    background, peak = search.spectrum(edges, index, slope)
    decays = search.isotope.decays * of["exposure"] * of["eff_tot"] * of["contained"]
    some = slice(None, None, 1 + len(decays) // 1000)
    by_partition = (
        index[some][:, of["background"]] * search.spans * of["exposure"] + signal[some] * decays
    )

    def p_value(observed: np.ndarray, expected: np.ndarray) -> float:
        real, fake = (kl_div(n, expected).sum(axis=1) for n in (observed, rng.poisson(expected)))
        return float(np.mean((fake >= real) | np.isclose(fake, real, rtol=1e-9, atol=0)))

    p = p_value(np.histogram(problem.energy, edges)[0], background + signal * peak)
    counts = np.bincount(problem.partition, minlength=len(decays))
    error = max(np.sqrt(p * (1 - p) / len(signal)), 1 / len(signal))
    return {
        "p_value": p,
        "p_value_mc_error": error,
        "p_value_of_partitions": p_value(counts, by_partition),
    }
