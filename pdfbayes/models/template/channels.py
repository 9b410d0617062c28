"""A user's histograms, turned into a HistFactory workspace."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pdfbayes.errors import InputError
from pdfbayes.io.histograms import Histogram, counts_of, histogram_of
from pdfbayes.models.template.data import Workspace
from pdfbayes.models.template.settings import ChannelSettings, Process


def workspace_of(
    channels: Mapping[str, ChannelSettings], statistics: bool
) -> tuple[Workspace, dict[str, np.ndarray]]:
    """Return the workspace, and the edges of the channels that have one axis with known ones."""
    content: dict[str, Any] = {"channels": [], "observations": []}
    edges = {}
    for name, channel in channels.items():
        binning = _Binning(f"channels.{name}", channel.edges)
        observed = binning.read(channel.observed, "observed")
        samples = [
            _sample(title, process, binning, f"statistics_{name}" if statistics else None)
            for title, process in channel.processes.items()
        ]
        content["channels"].append({"name": name, "samples": samples})
        content["observations"].append({"name": name, "data": observed.values.tolist()})
        if binning.edges and len(binning.edges) == 1:
            edges[name] = binning.edges[0]
    free = [n for c in channels.values() for p in c.processes.values() for n in p.normalisation]
    content["measurements"] = [{"name": "fit", "config": {"poi": next(iter(free), "")}}]
    return Workspace.parse(content), edges


class _Binning:
    """Reads a channel's histograms, which must all have the same bins."""

    def __init__(self, prefix: str, edges: list[float] | None) -> None:
        if edges is not None and not (len(edges) > 1 and (np.diff(edges) > 0).all()):
            raise InputError(f"'{prefix}.edges' must rise.")
        self.prefix, self.sized_by, self.edged_by = prefix, "edges", "edges"
        self.edges: tuple[np.ndarray, ...] | None = (np.array(edges),) if edges else None
        self.size = len(edges) - 1 if edges else None

    def read(self, given: Any, key: str) -> Histogram:
        what = f"'{self.prefix}.{key}'"
        found = (counts_of if key == "observed" else histogram_of)(given, what)
        if self.size is None:
            self.size, self.sized_by = found.values.size, key
        if found.values.size != self.size:
            raise InputError(
                f"{what} has {found.values.size} bins, but '{self.sized_by}' has {self.size}."
            )
        if found.edges and not self.edges:
            self.edges, self.edged_by = found.edges, key
        if found.edges and self.edges:
            same = [*map(len, found.edges)] == [*map(len, self.edges)] and all(
                (abs(a - b) <= 1e-4 * np.diff(b).min()).all()
                for a, b in zip(found.edges, self.edges, strict=True)
            )
            if not same:
                ours, theirs = (
                    np.array2string(e[0], threshold=8) for e in (found.edges, self.edges)
                )
                raise InputError(
                    f"{what} has the bin edges {ours}, but '{self.edged_by}' has {theirs}."
                )
        return found


def _sample(
    name: str, process: Process, binning: _Binning, statistics: str | None
) -> dict[str, Any]:
    key = f"processes.{name}"
    template = binning.read(process.template, f"{key}.template")
    nominal = template.values
    modifiers: list[dict[str, Any]] = [
        {"name": n, "type": "normfactor"} for n in process.normalisation
    ]
    for title, given in process.systematics.items():
        where = f"{key}.systematics.{title}"
        if isinstance(given.up, int | float):
            down = (1 / given.up if given.up else 0) if given.down is None else given.down
            modifiers.append(
                {"name": title, "type": "normsys", "data": {"hi": given.up, "lo": down}}
            )
            continue
        up = binning.read(given.up, f"{where}.up").values
        down = (
            2 * nominal - up
            if given.down is None
            else binning.read(given.down, f"{where}.down").values
        )
        modifiers.append(
            {
                "name": title,
                "type": "histosys",
                "data": {"hi_data": up.tolist(), "lo_data": down.tolist()},
            }
        )
    errors = None if template.variances is None else np.sqrt(abs(template.variances))
    # Without sums of squared weights a histogram gives its contents, which suit only counts.
    if errors is not None and (nominal % 1).any() and np.allclose(errors**2, abs(nominal), atol=0):
        errors = None
    if process.errors is not None:
        errors = (
            None
            if np.isscalar(process.errors) and process.errors == 0
            else binning.read(process.errors, f"{key}.errors").values
        )
    if statistics and errors is not None and errors.any():
        modifiers.append({"name": statistics, "type": "staterror", "data": errors.tolist()})
    return {"name": name, "data": nominal.tolist(), "modifiers": modifiers}
