"""Adding variables that were drawn after sampling to a fit, under the same checks."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace

import numpy as np

from pdfbayes.engine.derivation import with_values
from pdfbayes.engine.result import Fit
from pdfbayes.engine.tree import Labels, site_name
from pdfbayes.engine.verdict import judge
from pdfbayes.stats.diagnostics import Diagnostics


def extend(fit: Fit, values: Mapping[str, np.ndarray], labels: Labels, problems: list[str]) -> Fit:
    """Return the fit with more `values` of shape (chain, draw, ...), and any new `problems`."""
    tree = with_values(fit.tree, values, labels)
    stored = tree["diagnostics"].data_vars.items()
    everything = {site_name(name): Diagnostics(*v.values) for name, v in stored}
    diverging = np.arange(fit.verdict.draws) < fit.verdict.divergences
    verdict = judge(everything, diverging, fit.sampling["ess"], labels, [])
    verdict = replace(verdict, problems=(*fit.verdict.problems, *problems) or verdict.problems)
    tree.attrs["verdict"] = json.dumps(asdict(verdict))
    return Fit(tree, fit.given)
