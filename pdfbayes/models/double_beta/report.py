"""A 0νββ search in its report."""

import numpy as np

from pdfbayes.engine.analysis import p_in_words
from pdfbayes.engine.result import Fit
from pdfbayes.models.double_beta import plots
from pdfbayes.models.double_beta.fitting import DISCOVERY, EVIDENCE
from pdfbayes.models.double_beta.isotopes import G_A
from pdfbayes.models.double_beta.model import STEEPEST
from pdfbayes.models.double_beta.quadrature import SignalPrior
from pdfbayes.plots.posteriors import marginal
from pdfbayes.report.page import Section, estimates, table


def sections(fit: Fit) -> list[Section]:
    """Return the spectrum, the signal, the backgrounds and the priors."""
    found, settings = fit.results, fit.settings
    kind, isotope = settings["signal_prior"], settings["isotope"]
    lowest = settings["signal_min"] * (kind == "log_uniform")
    prior = SignalPrior(kind, lowest, settings["signal_max"])

    def density(signal: np.ndarray) -> np.ndarray:
        inside = (signal > prior.low) & (signal < prior.high)
        return np.where(inside, np.exp(prior.log_weight(signal)) / signal, 0.0)

    quality = (
        "Simulated from the posterior, the energies fit worse than the real ones with "
        f"{p_in_words(found)}."
    )
    if (p := found.get("p_value_of_partitions")) is not None:
        quality += f" For the numbers of events in the partitions, p = {p:.2f}."
    error = found["half_life_limit_90_mc_error"] / found["half_life_limit_90"]
    how = "by quadrature, and the draws agree"
    if error:
        how = f"from the draws, with a Monte Carlo error of {error:.1%}"
    signal = (
        f"The signal is below {found['signal_limit_90']:.3g}e-27 per year with 90% probability. "
        f"That limit is {how}. With equal prior odds, P(background only | data) of at most "
        f"{EVIDENCE:g} counts as evidence, and {DISCOVERY:g} as a discovery. The Bayes factor "
        "depends on the range of the signal's prior."
    )
    index = f"flat from 0 to {settings['background_max']:g}"
    if normal := settings["background_prior"]:
        index = "normal, {mean:g} ± {sd:g}".format(**normal)
    rows = dict(found["backgrounds"])
    priors = dict.fromkeys(rows, index)
    for name, each in found["backgrounds"].items():
        if "slope" in each:
            rows[f"slope of {name}"] = each["slope"]
            priors[f"slope of {name}"] = f"flat within ±{STEEPEST[settings['background']]:g}"
    inputs = {
        "signal": f"{kind} from {prior.low:g} to {prior.high:g}, in 1e-27 per year",
        "efficiency, bias, width": "normal; efficiencies and widths stay positive",
        "isotope": "{name}, Q = {q_value:g} keV, {molar_mass:g} kg/mol".format(**isotope),
    }
    if found["m_bb_limit_90"]:
        inputs["m_ββ"] = "G = {:g} per year, g_A = {}, M from {:g} to {:g}".format(
            isotope["phase_space"], G_A, *isotope["matrix_elements"]
        )
    posterior = marginal(
        fit, "signal", density, r"$1/T_{1/2}$ ($10^{-27}$ per year)", levels=(0.68, 0.9)
    )
    return [
        Section("Spectrum", quality, [plots.spectrum(fit)]),
        Section("Signal", signal, [posterior]),
        Section(
            "Background",
            f"The shape is {settings['background']}. Indices are in events per keV kg yr, as "
            "means over the window.",
            [estimates(rows, priors)],
        ),
        Section(
            "Priors and inputs", "", [table({name: {"": text} for name, text in inputs.items()})]
        ),
    ]
