"""The rare B-decay fit in its report."""

from pdfbayes.engine.result import Fit
from pdfbayes.models.b_decays import plots
from pdfbayes.report.page import Section, table
from pdfbayes.stats.rounding import plus_minus, with_mc_error


def sections(fit: Fit) -> list[Section]:
    """Return the solutions, their pulls, and the nuisance parameters."""
    found = fit.results
    rows = {}
    for number, each in enumerate(found["solutions"], 1):
        row = {name: plus_minus(c["mean"], c["sd"]) for name, c in each["coefficients"].items()}
        weight = with_mc_error(each["weight"], each["weight_mc_error"])
        rows[f"solution {number}"] = row | {"weight": weight, "mean χ²": each["mean_chi2"]}
    rows |= {"Standard Model": found["standard_model"], "prior": found["priors"]}
    text = (
        "The weights' errors are those of the sampling alone. The Bayes factor sets these priors "
        "against the Standard Model's fixed values, and falls as they widen."
    )
    made = [
        Section("Solutions", text, [plots.coefficients(fit), table(rows)]),
        Section("Pulls", "Each measurement with its experiment.", [plots.solution_pulls(fit)]),
    ]
    if "nuisance" in fit.tree["posterior"]:
        pulls = {
            n: {"mean ± sd": plus_minus(r["mean"], r["sd"])}
            for n, r in fit.summary("nuisance").iterrows()
        }
        made.append(Section("Nuisance parameters", "Each has a unit normal prior.", [table(pulls)]))
    return made
