"""After sampling: draw what was integrated out, check the compression, and attach the physics."""

import numpy as np
from jaxtyping import Float

from pdfbayes.engine.extension import extend
from pdfbayes.engine.result import Fit
from pdfbayes.models.pdf.least_squares import BestFit
from pdfbayes.models.pdf.problem import Problem
from pdfbayes.models.pdf.results import groups
from pdfbayes.stats.resampling import spread_out
from pdfbayes.stats.scale_mixture import draw_scales

_KEPT_DRAWS = 4000  # of xf: enough to know its mean and width to 2% of that width
_CHECKED_DRAWS = 1000  # for which every cross section is computed in full

# The spread of (sampled χ² - exact χ²) over the posterior. A shift in any mean is at most half
# this, in standard deviations.
_MAX_COMPRESSION_ERROR = 0.1


def flat_draws(fit: Fit, problem: Problem) -> dict[str, Float[np.ndarray, "draw ..."]]:
    """Return every site with one axis of draws, and `xf`; `alpha_s` is there even if fixed."""
    sites = fit.tree["posterior"].data_vars.items()
    draws = {str(name): v.values.reshape(-1, *v.shape[2:]) for name, v in sites}
    xf = problem.form.on_grid(draws["form"], draws.get("residual"))
    fixed = {} if problem.priors.alpha_s else {"alpha_s": problem.observables.table.alpha_s}
    return draws | {"xf": xf} | {name: np.repeat(value, len(xf)) for name, value in fixed.items()}


def complete(sampled: Fit, problem: Problem) -> tuple[Fit, BestFit]:
    """Return the fit with all biases, scales, xf and cross sections, and the least-squares fit."""
    draws, sources, compressed = flat_draws(sampled, problem), problem.sources, problem.compressed
    xf, alpha_s = draws["xf"], draws["alpha_s"]
    shape = sampled.tree["posterior"].sizes["chain"], sampled.tree["posterior"].sizes["draw"]
    bias = np.zeros((len(xf), len(sources.group)))
    for site, which in (("bias", sources.uncertain), ("linked_bias", sources.linked)):
        bias[:, which] = draws[site] if which.any() else 0.0

    def amplitudes(rows: np.ndarray) -> Float[np.ndarray, "draw amplitude"]:
        shift = bias[rows][:, sources.linked] @ compressed.linked
        return shift + compressed.likelihood.theory(xf[rows], alpha_s[rows])

    few = spread_out(len(xf), _CHECKED_DRAWS)
    theory = problem.observables.predict(xf[few], alpha_s[few])
    misfit = problem.observables.data.value - theory - problem.errors.shift(bias[few])
    exact = np.sum(problem.errors.with_widths(sources.normal).whiten(misfit.T) ** 2, axis=0)
    sampled_bias = draws["bias"][few] if sources.uncertain.any() else None
    error = np.std(compressed.likelihood.chi2(amplitudes(few), sampled_bias) - exact)
    problems = []
    if not error < _MAX_COMPRESSION_ERROR:
        problems.append(
            f"The compressed likelihood is off by {error:.2g} in χ² over this posterior, which "
            "lies far from the least-squares fit. Look for priors that the data contradict."
        )

    rng = np.random.default_rng([sampled.sampling["seed"], 1])
    added, scale = {}, draw_scales(bias, sources.error_on_error * sources.uncertain, rng)
    if "linked_scale" in draws:
        scale[:, sources.linked] = draws["linked_scale"][:, sources.group[sources.linked]]
    if sources.error_on_error.any():
        added["scale"] = scale
    if sources.normal.any():
        everything = np.vstack([*map(amplitudes, np.array_split(np.arange(len(xf)), 32))])
        free, known = ~sources.linked, bias[:, sources.uncertain]
        bias[:, free] = compressed.biases.complete(everything, sources.uncertain[free], known, rng)
    if not sources.uncertain.all():
        added["bias"] = bias
    added = {name: value.reshape(*shape, -1) for name, value in added.items()}
    completed = extend(sampled, added, groups.pointwise_labels(problem), problems)

    kept, tree = spread_out(len(xf), _KEPT_DRAWS), completed.tree
    best = problem.best_near({str(n): v.values for n, v in sampled.tree["mode"].data_vars.items()})
    tree["partons"] = groups.partons(xf[kept], alpha_s[kept], kept, shape)
    tree["cross_sections"] = groups.cross_sections(problem, best, theory, bias[few])
    tree["cross_sections"].attrs["compression_error"] = float(error)
    return completed, best
