"""The two sets of fits that the batch benchmarks time."""

from typing import Any

import numpy as np

CASES = ("average", "binned")


def case(name: str, count: int) -> tuple[Any, dict[str, Any], dict[str, np.ndarray]]:
    """Return the program, its shared arguments, and `count` simulated data sets."""
    import pdfbayes as pb
    from pdfbayes.cli import cards
    from pdfbayes.cli.run import Job
    from pdfbayes.models.double_beta.inputs import read

    rng = np.random.default_rng(0)
    if name == "average":
        errors = 0.1 * np.hypot(1, rng.gamma(4, 0.25, (count, 4)))
        data = {"stat": 0.1, "sys": 0.1, "error_on_error": 0.5}
        return pb.models.average_model, data, {"y": rng.normal(1, errors)}
    data = read(Job.of(cards.read(cards.example("double-beta"), [])).settings).arguments
    del data["counts"]
    return pb.models.spectrum_model, data, {"counts": rng.poisson(0.1, (count, 100))}
