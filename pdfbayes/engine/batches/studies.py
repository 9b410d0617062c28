"""What many fits say together: expected limits, discovery, coverage and calibration."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit, ndtr

from pdfbayes.engine.elements import Names
from pdfbayes.errors import InputError, quietly, unknown
from pdfbayes.io.typeset import Table, frame_of
from pdfbayes.stats.estimate import Estimate

if TYPE_CHECKING:
    from pdfbayes.engine.batches.result import Toys

BANDS = {"-2σ": ndtr(-2), "-1σ": ndtr(-1), "median": 0.5, "+1σ": ndtr(1), "+2σ": ndtr(2)}


def by_point(toys: "Toys") -> Iterator[tuple[str, np.ndarray]]:
    """Yield each point of the scan in words, with the mask of its fits."""
    scan, points = toys.study["scan"], toys.points
    for point in np.unique(points):
        label = ", ".join(f"{name} = {values[point]}" for name, values in scan.items())
        yield label or "all", points == point


def _table(toys: "Toys", rows: dict[str, dict[str, Any]], treatment: str) -> Table:
    failed = int((~toys.converged).sum())
    return Table(frame_of(rows), f"NOT CONVERGED: {failed} fits, which {treatment}." * bool(failed))


def _mean(values: np.ndarray) -> Estimate:
    return Estimate(values.mean(), values.std() / np.sqrt(max(len(values) - 1, 1)))


def _share(hits: np.ndarray) -> Estimate:
    return Estimate(hits.mean(), _mean(hits).error or 1 / len(hits))


def spread(toys: "Toys", values: np.ndarray) -> Table:
    """Return the mean and the bands of a number that every fit gives."""
    rows = {}
    for label, chosen in by_point(toys):
        own = values[chosen]
        rows[label] = {"mean": _mean(own)}
        for title, p in BANDS.items():
            error = np.sqrt(p * (1 - p) / len(own))
            low, middle, high = np.quantile(own, np.clip([p - error, p, p + error], 0, 1))
            rows[label][title] = Estimate(middle, (high - low) / 2)
    return _table(toys, rows, "are included as they are")


def discovery(toys: "Toys", thresholds: Sequence[float]) -> Table:
    """Return the share of fits in which the null model's probability is at most each threshold."""
    p_null, rows = expit(-toys.log_bayes_factor), {}
    for label, chosen in by_point(toys):
        rows[label] = {
            f"P(null) ≤ {threshold:g}": _share(((p_null <= threshold) & toys.converged)[chosen])
            for threshold in thresholds
        }
    return _table(toys, rows, "count as no discovery")


def with_truth(toys: "Toys", names: Names) -> list[str]:
    """Return the numbers that `names` stand for, by default all whose truth is known."""
    known = [name for name in toys.names if np.isfinite(toys.truth(name)).all()]
    if not known:
        raise InputError("This needs the true values. Use pb.toys, or pass truth= to pb.batch.")
    found = []
    for name in [names] if isinstance(names, str) else names or known:
        if not (own := [n for n in known if name in (n, n.partition("[")[0])]):
            raise InputError(unknown("parameter with a known truth", name, known))
        found += own
    toys.warn_unless_converged()
    return found


def _rows(toys: "Toys", names: list[str]) -> Iterator[tuple[str, str, np.ndarray]]:
    for name in names:
        for label, chosen in by_point(toys):
            yield name if label == "all" else f"{name}; {label}", name, chosen


@np.errstate(all="ignore")
def coverage(toys: "Toys", names: Names) -> Table:
    """Return each number's bias and pulls, and the coverage of its intervals and limit."""
    rows, chosen_names = {}, with_truth(toys, names)
    with quietly():  # once is enough
        for label, name, chosen in _rows(toys, chosen_names):
            truth = toys.truth(name)
            bias = (toys.mean(name) - truth)[chosen]
            pull = bias / toys.sd(name)[chosen]
            squares = _mean((pull - pull.mean()) ** 2)
            width = Estimate(np.sqrt(squares), squares.error / (2 * np.sqrt(squares)))
            rows[label] = {"bias": _mean(bias), "mean pull": _mean(pull), "sd of pulls": width}
            for level in (0.68, 0.95):
                low, high = toys.interval(name, level).T
                hits = (low <= truth) & (truth <= high) & toys.converged
                rows[label][f"in central {level:.0%}"] = _share(hits[chosen])
            hits = (truth <= toys.upper_limit(name, 0.9)) & toys.converged
            rows[label]["below 90% limit"] = _share(hits[chosen])
    return _table(toys, rows, "count as misses, and are included in the bias and pulls")


def calibration(toys: "Toys", names: Names) -> Table:
    """Return Kolmogorov-Smirnov tests of uniform ranks (after Talts et al., arXiv:1804.06788).

    A posterior of the wrong width leaves the ranks' centre alone, so their distance from the
    centre is tested as well.
    """
    from scipy.stats import kstest  # slow to import

    rows = {}
    for label, name, chosen in _rows(toys, with_truth(toys, names)):
        ranks = toys.dataset["rank"].sel(name=name).values[chosen]
        rows[label] = {
            "mean rank": _mean(ranks),
            "p of ranks": float(f"{kstest(ranks, 'uniform').pvalue:.2g}"),
            "p of their spread": float(f"{kstest(abs(2 * ranks - 1), 'uniform').pvalue:.2g}"),
        }
    return _table(toys, rows, "are included as they are")
