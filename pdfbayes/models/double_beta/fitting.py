"""`fit_double_beta`: the half-life limit or interval of a 0νββ search, in one call."""

import warnings
from typing import Any

import numpy as np
from scipy.special import expit

from pdfbayes.engine import analysis
from pdfbayes.engine.evidence.choice import evidence
from pdfbayes.engine.options import Options
from pdfbayes.engine.result import Fit
from pdfbayes.engine.source import Source
from pdfbayes.errors import quietly
from pdfbayes.models.double_beta import spectrum
from pdfbayes.models.double_beta.exact import SignalPosterior
from pdfbayes.models.double_beta.isotopes import UNIT
from pdfbayes.models.double_beta.model import STEEPEST
from pdfbayes.models.double_beta.problem import Problem, prepare
from pdfbayes.models.double_beta.settings import DoubleBetaSettings
from pdfbayes.models.double_beta.toys import toys
from pdfbayes.stats.estimate import Estimate
from pdfbayes.stats.estimators import fraction

EVIDENCE, DISCOVERY = 0.01, 1e-4  # of P(background only | data); Caldwell and Kröninger
_LIMIT_ERROR, _QUADRATURE_ERROR = 0.008, 0.001
_MOST_ESS = 300_000


def fit_double_beta(*, progress: bool | None = None, **choices: Any) -> Fit:
    """Search for the peak of neutrinoless double beta decay.

    Besides the parameters below it takes `sampler`, `seed`, `ess`, `max_draws`, `chains`, `starts`
    and `acceptance`, as `fit` does. Unless `ess` is set, it samples until the limit is known to 1%.

    Parameters
    ----------
    events, partitions : file or list of files
        ZeroNuFit's JSON files, or tables. A DataFrame or ``{heading: column}`` will do for a file.
    spectrum : mapping, optional
        In place of `partitions`, for a binned fit: `exposure`, `efficiency`, `fwhm` and more, with
        `counts` unless there are `events`. See docs/double-beta.md.
    window : list of (low, high), optional
        The energies to fit, in keV; by default those of the files.
    isotope : str or mapping, default "Ge76"
    signal_prior : {"flat", "inverse_sqrt", "log_uniform"}
        That of the signal 1/T½, in 1e-27 per year, up to `signal_max` (1000). The last starts at
        `signal_min` (0.01).
    background : {"flat", "linear", "exponential"}
    background_max : float, default 0.1
        The end of each background index's flat prior, in events per keV kg yr.
    background_prior : mapping, optional
        ``{"mean": ..., "sd": ...}`` for a normal prior in its place.
    limit_level : float, default 0.90
        That of `half_life_limit` in the results.
    simulated : bool, default False
        Whether to label the data as simulated.

    Returns
    -------
    Fit
        Its `results` hold `half_life_limit_90` in years, m_ββ and the Bayes factor.
    """
    return run(*analysis.parse(DoubleBetaSettings, choices), progress)


def half_life_limit(**choices: Any) -> Estimate:
    """Return only the lower limit on the half-life, in years; `choices` are `fit_double_beta`'s.

    Where quadrature applies it takes milliseconds, as nothing is sampled or compiled.
    """
    settings, options = analysis.parse(DoubleBetaSettings, choices)
    problem, level = prepare(settings), settings.limit_level
    if exact := problem.exact(problem.energy, problem.partition):
        limit = Estimate(
            float(exact.quantile(level)), _QUADRATURE_ERROR * float(exact.quantile(level))
        )
        pressed = exact.probability_below(0.95 * settings.signal_max) < 0.995
    else:
        with quietly():
            fit = _sample(problem, options, options.ess == settings.ESS, None)
        limit = fit.upper_limit("signal", level)
        pressed = bool(analysis.pressing("", fit.draws("signal"), settings.signal_max))
    if pressed:
        warnings.warn("The limit reflects signal_max, and not only the data.", stacklevel=2)
    return Estimate(1 / (UNIT * limit), limit.error / (UNIT * limit**2))


def run(settings: DoubleBetaSettings, options: Options, progress: bool | None = None) -> Fit:
    """Read, sample and summarise a search."""
    problem = prepare(settings)
    exact, search = problem.exact(problem.energy, problem.partition), problem.search
    with quietly():
        fit = _sample(problem, options, exact is None and options.ess == settings.ESS, progress)
        limit, middle = (
            _quantiles(fit, exact, [0.9])[0],
            _quantiles(fit, exact, [0.84135, 0.5, 0.15865]),
        )
        log_factor, problems = _log_bayes_factor(problem, exact, options.seed, progress)
        p_null, half_life = float(expit(-log_factor)), 1 / (UNIT * limit)
        found = p_null <= EVIDENCE
        low, median, high = (1 / (UNIT * value) for value in middle)
        results = {
            "isotope": search.isotope.name,
            "half_life_limit_90": half_life,
            "half_life_limit_90_mc_error": half_life * limit.error / limit,
            "signal_limit_90": limit,
            "half_life_limit": 1 / (UNIT * _quantiles(fit, exact, [settings.limit_level])[0]),
            "half_life": {"median": median, "central_68": [low, high]} if found else None,
            "m_bb_limit_90": search.isotope.majorana_mass(half_life),
            "m_bb": search.isotope.majorana_mass(median) if found else None,
            **analysis.bayes_factor(log_factor),
            "p_background_only": p_null,
            "claim": "discovery" if p_null <= DISCOVERY else "evidence" if found else "none",
            "method": "quadrature" if exact else "sampling",
            "backgrounds": _backgrounds(fit, problem),
            "exposure": search.of["exposure"].sum(),
            "n_events": problem.observed.sum(),
            "n_events_outside_window": problem.outside,
            **(
                analysis.p_value(fit, options.seed)
                if settings.spectrum
                else spectrum.p_values(fit, problem, options.seed)
            ),
            "notes": _notes(fit, problem),
        }
        if exact:
            share = fraction(fit.draws("signal") <= limit)
            if fit.converged and abs(share - 0.9) > 5 * share.error + 0.002:
                problems.append(
                    f"Quadrature puts 90% of the signal below {limit:.4g}, but the draws put "
                    f"{share:.1%} there."
                )
        groups = {"spectrum": spectrum.group(fit, problem, middle[1] if found else limit)}
    return analysis.attach(
        fit, "double_beta", settings, results, _highlights(results, settings), groups, problems
    )


def _sample(problem: Problem, options: Options, for_limit: bool, progress: bool | None) -> Fit:
    """Sample; `for_limit`, again and longer if the limit's Monte Carlo error is too large."""
    while True:
        fit = analysis.sample(
            Source(problem.model, problem.arguments, labels=problem.labels), options, progress
        )
        limit = fit.upper_limit("signal", problem.settings.limit_level)
        excess = limit.error / limit / _LIMIT_ERROR
        if not (for_limit and fit.converged and excess > 1) or options.ess >= _MOST_ESS:
            return fit
        ess = min(max(fit.verdict.min_ess_tail, options.ess) * 1.4 * excess**2, _MOST_ESS)
        options = options.model_copy(update={"ess": float(round(ess))})


def _quantiles(fit: Fit, exact: SignalPosterior | None, levels: list[float]) -> list[Estimate]:
    if exact:
        return [Estimate(float(exact.quantile(level)), 0.0) for level in levels]
    return [fit.upper_limit("signal", level) for level in levels]


def _log_bayes_factor(
    problem: Problem, exact: SignalPosterior | None, seed: int, progress: bool | None
) -> tuple[Estimate, list[str]]:
    if exact:
        return Estimate(exact.log_bayes_factor, 0.0), []
    arguments = problem.arguments
    without = arguments | {"priors": arguments["priors"]._replace(signal=None)}
    both = [
        evidence(problem.model, data, seed=seed, progress=progress) for data in (arguments, without)
    ]
    problems = [f"The Bayes factor: {text}" for each in both for text in each.problems]
    return Estimate(both[0].log_z - both[1].log_z, np.hypot(both[0].error, both[1].error)), problems


def _elements(problem: Problem, site: str) -> dict[str, str]:
    names = problem.search.backgrounds
    return {name: f"{site}[{name}]" if len(names) > 1 else site for name in names}


def _backgrounds(fit: Fit, problem: Problem) -> dict[str, Any]:
    found = {}
    for (name, element), count in zip(
        _elements(problem, "background").items(), problem.observed, strict=True
    ):
        found[name] = analysis.estimate(fit, element) | {"events": count}
        if problem.search.shape != "flat":
            found[name]["slope"] = analysis.estimate(fit, _elements(problem, "slope")[name])
    return found


def _notes(fit: Fit, problem: Problem) -> list[str]:
    settings, notes = problem.settings, []
    if problem.outside:
        notes.append(f"Events outside the fit window, which are left out: {problem.outside}.")
    notes += analysis.pressing("the signal", fit.draws("signal"), settings.signal_max)
    if settings.signal_prior == "log_uniform":
        notes.append(
            f"Under a log-uniform prior the limit depends on signal_min, {settings.signal_min:g}."
        )
    for name, element in _elements(problem, "background").items():
        if not settings.background_prior:
            notes += analysis.pressing(
                f"the background '{name}'", fit.draws(element), settings.background_max
            )
    if settings.background == "exponential":
        for element in _elements(problem, "slope").values():
            if np.quantile(abs(fit.draws(element)), 0.2) > 0.9 * STEEPEST["exponential"]:
                notes.append(f"{element} is at the end of its prior. Narrow the 'window'.")
    if not settings.nucleus.majorana_mass(1.0):
        notes.append("For m_ββ, give the isotope's 'phase_space' and 'matrix_elements'.")
    return notes


def _highlights(results: dict[str, Any], settings: DoubleBetaSettings) -> dict[str, str]:
    events = (
        f"{results['n_events']:g} events in {results['exposure']:.5g} kg yr of {results['isotope']}"
    )
    shown = {"Data": "SIMULATED: " * settings.simulated + events}
    prior = {"flat": "flat", "inverse_sqrt": "1/√S", "log_uniform": "log-uniform"}[
        settings.signal_prior
    ]
    if found := results["half_life"]:
        shown["Half-life"] = "{:.3g} yr (68% within {:.3g} to {:.3g})".format(
            found["median"], *found["central_68"]
        )
        shown["Half-life"] += f", {prior} prior"
    else:
        shown["Half-life"] = (
            f"> {results['half_life_limit']:.3g} yr "
            f"({100 * settings.limit_level:g}% credible, {prior} prior)"
        )
    if masses := results["m_bb"] or settings.nucleus.majorana_mass(results["half_life_limit"]):
        shown["m_ββ"] = "{}{:.0f} to {:.0f} meV, by matrix element".format(
            "" if found else "< ", *masses
        )
    claim = "no evidence" if results["claim"] == "none" else results["claim"]
    shown["Bayes factor for a signal"] = (
        f"{results['bayes_factor']:.3g}, with a prior up to {settings.signal_max:g}e-27/yr"
    )
    shown["P(background only | data)"] = f"{results['p_background_only']:.3g}: {claim}"
    for name, index in list(results["backgrounds"].items())[:6]:
        low, high = np.ravel(index["smallest_68"])[[0, -1]]
        label = "Background index" + f" {name}" * (len(results["backgrounds"]) > 1)
        within = f"{index['mode']:.2e} (68% within {low:.2e} to {high:.2e})"
        shown[label] = (within if low > 0.01 * high else f"< {high:.2e} (68%)") + " per keV kg yr"
    return shown | {"Goodness of fit": analysis.p_in_words(results)}


ANALYSIS = analysis.Analysis(
    settings=DoubleBetaSettings,
    inputs=DoubleBetaSettings,
    read=lambda settings: settings,
    source=NotImplemented,
    run=run,
    converted_limit=analysis.ConvertedLimit(
        "signal", "half_life_limit", "T½ in yr", lambda signal: 1 / (UNIT * signal)
    ),
    toys=toys,
)
