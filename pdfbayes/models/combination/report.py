"""A combination in its report."""

from pdfbayes.engine.analysis import p_in_words
from pdfbayes.engine.result import Fit
from pdfbayes.models.combination import plots
from pdfbayes.plots.matrices import corner
from pdfbayes.plots.observations import band
from pdfbayes.plots.posteriors import marginal
from pdfbayes.report.page import Section, estimates, table
from pdfbayes.stats.rounding import plus_minus
from pdfbayes.types import Json

_MOST_PLOTTED = 4


def sections(fit: Fit) -> list[Section]:
    """Return the result beside the classical ones, and what moves it."""
    found = fit.results
    names = list(found["estimates"])[:_MOST_PLOTTED]
    of_means = "mu" in found["priors"] and not fit.settings["expectation"]
    figures = [plots.forest(fit, name) for name in names] if of_means else [band(fit, "y")]
    figures.append(corner(fit, names) if len(names) > 1 else marginal(fit, names[0]))
    classical = {
        name: {
            "posterior": plus_minus(each["mean"], each["sd"]),
            "least squares (BLUE)": _pair(found["least_squares"]["estimates"][name]),
            "PDG method": _pair(found["pdg"]["estimates"][name]),
        }
        for name, each in found["estimates"].items()
    }
    text = "Ticks on the error bars mark the statistical errors. " * of_means + (
        "Least squares symmetrises asymmetric errors, and takes relative ones of its result. The "
        f"posterior predictive check of χ² gives {p_in_words(found)}."
    )
    tables = [table(classical), estimates(found["estimates"], found["priors"])]
    return [
        Section("Result", text, [*figures, *tables]),
        *scale_sections(fit),
        _sources(found, names),
        *(_measurements(found, name) for name in names[: 1 if of_means and len(names) > 1 else 2]),
        *_scan(fit, names),
    ]


def _pair(found: Json) -> str:
    return plus_minus(found["value"], found["error"]) if found["error"] else "undetermined"


def scale_sections(fit: Fit) -> list[Section]:
    """Return the section on the scale factors, if there are any."""
    if not (scales := fit.results["scales"]):
        return []
    titles = ("median", "central 68% from", "to", "P(factor > 1)")
    ordered = sorted(scales.items(), key=lambda pair: -pair[1]["median"])
    rows = {name: dict(zip(titles, each.values(), strict=True)) for name, each in ordered}
    text = "The factors by which the data say that the quoted errors should be multiplied."
    return [Section("Scale factors", text, [plots.scale_factors(fit), table(rows, 30)])]


def _sources(found: Json, names: list[str]) -> Section:
    ordered = sorted(
        found["sources"].items(), key=lambda pair: -abs(pair[1]["error"][names[0]] or 0)
    )
    rows = {
        source: {f"error on {name}": each["error"][name] for name in names}
        | {"correlation": each["correlation"], "prior": each["prior"]}
        for source, each in ordered
    }
    text = (
        "Each source's share of the error, with scale factors and correlations at their posterior "
        "medians. In a Gaussian combination the shares add in quadrature to the total."
    )
    return Section("Impact of the sources", text, [table(rows)])


def _measurements(found: Json, name: str) -> Section:
    rows = {}
    for label, each in found["measurements"].items():
        rows[label] = {
            "value": plus_minus(each["value"], sum(each["error"]) / 2),
            "weight": each["weight"][name],
            "pull": each["pull"],
            "least squares moves by": each["least_squares_shift"][name],
        }
        if refit := found["without"].get(label):
            rows[label]["posterior without it"] = plus_minus(refit[name]["mean"], refit[name]["sd"])
    text = (
        "Weights are for the errors as inferred. A pull is the distance from what all the other "
        "measurements say, with the errors as quoted. The last columns leave the measurement out."
    )
    return Section(f"Impact of the measurements on {name}", text, [table(rows)])


def _scan(fit: Fit, names: list[str]) -> list[Section]:
    if not (points := fit.results["scan"]):
        return []
    rows = {
        f"{point['error_on_error']:g}": {
            name: plus_minus(point["estimates"][name]["mean"], point["estimates"][name]["sd"])
            for name in names
        }
        for point in points
    }
    text = "The fit repeated with other errors on the errors. Each is known to 3% of its width."
    return [Section("Scan over the error on the error", text, [plots.scan(fit), table(rows)])]
