import numpy as np

from pdfbayes.engine.tree import Labels
from pdfbayes.engine.verdict import Criteria, judge
from pdfbayes.stats.diagnostics import Diagnostics

# R-hat, ESS, divergences in 4000 draws, and whether the documented criteria hold
CASES = [
    (1.009, 400, 4, True),
    (1.01, 400, 0, False),
    (1.0, 399, 0, False),
    (1.0, 400, 5, False),
    (np.nan, np.nan, 0, False),
]


def test_a_single_fit_and_a_batch_are_held_to_the_documented_criteria():
    r_hats, sizes, divergences, passes = np.transpose(CASES)
    failed = Criteria(400).failures(r_hats, sizes, divergences / 4000).any(axis=0)
    np.testing.assert_array_equal(~failed, passes)
    for r_hat, ess, count, converged in CASES:
        found = {"x": Diagnostics(*np.array([[r_hat], [ess], [ess], [ess]]))}
        assert judge(found, np.arange(4000) < count, 400, Labels(), []).converged == converged
