"""What a combination tells its user: the classical averages, and the lines that are printed."""

from collections.abc import Iterable

import numpy as np

from pdfbayes.engine import analysis
from pdfbayes.models.combination.least_squares import pdg_average
from pdfbayes.models.combination.problem import Problem
from pdfbayes.stats.rounding import plus_minus
from pdfbayes.types import Json

_MOST_HIGHLIGHTS = 6


def classical(problem: Problem) -> Json:
    """Return the least-squares average, and the PDG's with its scale factor."""
    found, sources = problem.least_squares, problem.sources
    values, errors = problem.inputs.best + found.step, np.sqrt(np.diag(found.covariance))
    scaled, factor = list(zip(values, errors * found.scale_factor, strict=True)), found.scale_factor
    is_one = not problem.inputs.function and len(values) == 1
    if is_one and all(source.is_independent for source in sources):
        mean, error, factor = pdg_average(problem.inputs.value, sources)
        scaled = [(mean, error)]

    def by_name(pairs: Iterable[tuple[float, float]]) -> dict[str, dict[str, float]]:
        named = zip(problem.names, pairs, strict=True)
        return {name: {"value": value, "error": error} for name, (value, error) in named}

    fit = {"chi2": found.chi2, "ndof": found.ndof, "p_value": found.p_value}
    return {
        "least_squares": {"estimates": by_name(zip(values, errors, strict=True)), **fit},
        "pdg": {"estimates": by_name(scaled), "scale_factor": factor},
    }


def highlights(results: Json) -> dict[str, str]:
    """Return the lines that are printed."""
    unit, blue, pdg = results["unit"], results["least_squares"], results["pdg"]
    estimates = list(results["estimates"].items())
    shown = {name: analysis.in_words(found, unit) for name, found in estimates[:_MOST_HIGHLIGHTS]}
    if len(estimates) > _MOST_HIGHLIGHTS:
        shown["..."] = f"and {len(estimates) - _MOST_HIGHLIGHTS} more"
    own = [
        name
        for name, source in results["sources"].items()
        if not source["prior"].startswith(
            ("exact", f"error on the error {results['error_on_error']:.3g};")
        )
    ]
    shown["Error on the error"] = (
        f"{results['error_on_error']:g}" + f"; its own for {analysis.few(own)}" * bool(own)
    )
    quality = f"χ² = {blue['chi2']:.4g} for {blue['ndof']} degrees of freedom"
    factor = f"scale factor {pdg['scale_factor']:.2f}"
    for label, found, text in (
        ("Least squares (BLUE)", blue, quality),
        ("PDG method", pdg, factor),
    ):
        (first, *others) = found["estimates"].values()
        value = f"{plus_minus(first['value'], first['error'])} {unit}".strip()
        shown[label] = text if others else f"{value}, {text}"
    groups: dict[str, list[str]] = {}
    for name, source in results["sources"].items():
        kind = "Uncorrelated errors" if source["correlation"] == 0 else "Correlated errors"
        groups.setdefault(kind, []).append(name)
    shown |= {kind: analysis.few(names) for kind, names in groups.items()}
    for name, each in sorted(results["scales"].items(), key=lambda pair: -pair[1]["median"])[:1]:
        inflated = each["median"] > 1.05
        shown["Largest scale factor"] = f"{each['median']:.2f} ({name})" if inflated else "about 1"
    return shown
