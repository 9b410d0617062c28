"""The result of a batch: each fit's verdict and estimates, as arrays over the fits."""

import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtri

from pdfbayes.engine.batches import studies
from pdfbayes.engine.batches.summaries import BY_QUANTITY, LEVELS, SAMPLERS, Summaries, gathered
from pdfbayes.engine.elements import Names
from pdfbayes.engine.result import check_level
from pdfbayes.engine.storage import open_tree, write_tree
from pdfbayes.errors import ConvergenceWarning, InputError, unknown
from pdfbayes.io.typeset import Table

FILE = "toys.nc"


@dataclass(frozen=True, eq=False, repr=False)
class Toys:
    """Many fits. Every method returns an array with an entry for each, or a table of a study.

    A fit that has not converged keeps its place, and methods then raise a `ConvergenceWarning`.
    """

    dataset: xr.Dataset

    @classmethod
    def of(cls, chunks: Sequence[Summaries], definition: dict[str, Any]) -> "Toys":
        """Put finished chunks together."""
        whole = gathered(chunks)
        last = {"quantiles": ("level",), "draws": ("draw",)}
        variables = {
            name: (("fit", "name", *last.get(name, ())) if name in BY_QUANTITY else "fit", array)
            for name, array in whole.arrays.items()
        }
        coords = {"fit": variables.pop("index")[1], "name": whole.names, "level": LEVELS}
        attrs = {"format_version": definition["format_version"], "study": json.dumps(definition)}
        attrs |= {"problems": json.dumps(whole.problems), "samplers": json.dumps(SAMPLERS)}
        return cls(xr.Dataset(variables, coords, attrs))

    def __len__(self) -> int:
        return self.dataset.sizes["fit"]

    @property
    def converged(self) -> np.ndarray:
        """Whether each fit met every criterion."""
        return self.dataset["converged"].values

    @property
    def problems(self) -> dict[int, str]:
        """By index, why each fit that has not converged fell short."""
        stored = json.loads(self.dataset.attrs["problems"])
        return dict(sorted((int(index), text) for index, text in stored.items()))

    @property
    def names(self) -> list[str]:
        """The numbers that were kept, named as in a fit's summary."""
        return self.dataset["name"].values.tolist()

    @property
    def samplers(self) -> np.ndarray:
        """The method that gave each fit's result."""
        return np.array(json.loads(self.dataset.attrs["samplers"]))[self.dataset["sampler"].values]

    @property
    def study(self) -> dict[str, Any]:
        """The definition of the study."""
        return json.loads(self.dataset.attrs["study"])

    @property
    def points(self) -> np.ndarray:
        """Each fit's point of the scan; all are 0 without one."""
        study = self.study
        count = len(next(iter(study["scan"].values()), [0]))
        return self.dataset["fit"].values // (study["size"] // count)

    @property
    def log_bayes_factor(self) -> np.ndarray:
        """The logarithm of each Bayes factor against the null model."""
        if "log_bayes_factor" not in self.dataset:
            raise InputError("Bayes factors need a null model, as in null={'signal': 0}.")
        self.warn_unless_converged()
        return self.dataset["log_bayes_factor"].values

    def mean(self, name: str) -> np.ndarray:
        """Return the posterior means."""
        return self._column("mean", name)

    def sd(self, name: str) -> np.ndarray:
        """Return the posterior standard deviations."""
        return self._column("sd", name)

    def median(self, name: str) -> np.ndarray:
        """Return the posterior medians."""
        return _quantile(self._column("quantiles", name), 0.5)

    def upper_limit(self, name: str, level: float = 0.90) -> np.ndarray:
        """Return the values that the parameter is below with probability `level`."""
        return _quantile(self._column("quantiles", name), level)

    def lower_limit(self, name: str, level: float = 0.90) -> np.ndarray:
        """Return the values that the parameter is above with probability `level`."""
        check_level(level)
        return _quantile(self._column("quantiles", name), 1 - level)

    def interval(self, name: str, level: float = 0.68) -> np.ndarray:
        """Return the central intervals, with shape (fit, 2)."""
        check_level(level)
        stored = self._column("quantiles", name)
        return np.stack([_quantile(stored, (1 + side * level) / 2) for side in (-1, 1)], axis=1)

    def truth(self, name: str) -> np.ndarray:
        """Return the values that the data were simulated from; NaN if they are not known."""
        return self.dataset["truth"].values[:, self._place(name)]

    def rank(self, name: str) -> np.ndarray:
        """Return the posterior probabilities below the truth."""
        return self._column("rank", name)

    def draws(self, name: str) -> np.ndarray:
        """Return draws with shape (fit, draw), if the batch was asked to keep them."""
        if "draws" not in self.dataset:
            raise InputError("This batch kept only summaries. Run it with draws=True.")
        return self._column("draws", name)

    def expected_limit(self, name: str, level: float = 0.90) -> Table:
        """Return the mean and median upper limit and its 68% and 95% bands, along any scan."""
        return studies.spread(self, self.upper_limit(name, level))

    def discovery(self, thresholds: Sequence[float] = (0.01, 1e-4)) -> Table:
        """Return how often P(null | data) is at most each threshold, with equal prior odds."""
        return studies.discovery(self, thresholds)

    def coverage(self, names: Names = None) -> Table:
        """Return the bias, the pulls, and how often intervals and limits hold the truth."""
        return studies.coverage(self, names)

    def calibration(self, names: Names = None) -> Table:
        """Test that the truth's ranks are uniform, as they are for a truth from the prior."""
        return studies.calibration(self, names)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a netCDF file, whole or not at all."""
        write_tree(xr.DataTree(self.dataset), path, overwrite)

    @property
    def headline(self) -> str:
        """The verdict in one line."""
        failed, (kinds, counts) = (
            (~self.converged).sum(),
            np.unique(self.samplers, return_counts=True),
        )
        used = "; ".join(f"{kinds[i]}: {counts[i]}" for i in np.argsort(-counts))
        if failed:
            return f"NOT CONVERGED: {failed} of {len(self)} fits ({used})"
        return f"Converged: all {len(self)} fits ({used})"

    def __repr__(self) -> str:
        shown = list(self.problems.items())[:3]
        lines = [self.headline, *(f"  - Index {index}: {text}" for index, text in shown)]
        if len(self) < (size := self.study["size"]):
            lines.append(f"This is a shard of a study of {size} fits.")
        more = ", ..." * (len(self.names) > 12)
        return "\n".join([*lines, f"Kept: {', '.join(self.names[:12])}{more}"])

    def warn_unless_converged(self) -> None:
        """Raise a `ConvergenceWarning` if any fit has not converged."""
        if not self.converged.all():
            text = f"{self.headline}. They are included; .converged and .problems say which."
            warnings.warn(text, ConvergenceWarning, stacklevel=4)

    def _place(self, name: str) -> int:
        if name not in self.names:
            raise InputError(unknown("scalar parameter", name, self.names))
        return self.names.index(name)

    def _column(self, kind: str, name: str) -> np.ndarray:
        place = self._place(name)
        self.warn_unless_converged()
        return self.dataset[kind].values[:, place]


def _quantile(stored: np.ndarray, level: float) -> np.ndarray:
    """Interpolate between the stored levels, in a way that is exact for a normal posterior."""
    check_level(level)
    if not LEVELS[0] - 1e-12 <= level <= LEVELS[-1] + 1e-12:
        raise InputError(
            f"A batch keeps quantiles from {LEVELS[0]} to {LEVELS[-1]}, not {level:g}."
        )
    place = min(
        float(np.interp(ndtri(level), ndtri(LEVELS), range(len(LEVELS)))), len(LEVELS) - 1 - 1e-12
    )
    below, above = stored[:, int(place)], stored[:, int(place) + 1]
    return below + place % 1 * (above - below)


def load_toys(path: str | os.PathLike[str]) -> Toys:
    """Read a file written by `Toys.save`, or a finished study's folder."""
    path = Path(path).expanduser()
    path = path / FILE if path.is_dir() else path
    dataset = open_tree(path).to_dataset()
    if "study" not in dataset.attrs:
        raise InputError(f"{path} holds no batch of fits. A single fit opens with pb.load.")
    return Toys(dataset)
