"""Matching users' PineAPPL grids and FK tables to the points of a data set."""

from pathlib import Path

import numpy as np

from pdfbayes.errors import InputError
from pdfbayes.models.pdf.data.data_set import DataSet, Edges, Mask
from pdfbayes.models.pdf.data.observables import OPERAND_COUNTS, Operand
from pdfbayes.models.pdf.settings import DataEntry
from pdfbayes.physics.xgrid import Selection
from pdfbayes.theory.grids import Convolution, read_convolutions

_SAME = 5e-3  # relative: tables and grids round their bins differently
# Hadronic grids that are computed at points, not over bins, take them from rounded averages. Those
# for E866 are 1.5% in mass and 0.027 in rapidity away from nnpdf-data's.
_SAME_POINT, _SAME_RAPIDITY = 0.02, 0.03


def operands(data_set: DataSet, entry: DataEntry, keep: Mask) -> tuple[Operand, ...]:
    """Return the operands of the data set's recipe, for the points `keep`."""
    recipe = data_set.recipe
    found: list[Operand] = []
    if recipe.operation not in OPERAND_COUNTS:
        raise InputError(f"{data_set.name} needs the unknown operation {recipe.operation}.")
    for files in _files(data_set, entry.theory):
        grids = read_convolutions([path for path, _ in files], entry.evolve)
        sizes = [len(grid.bins) for grid in grids]
        scales = [recipe.factor * recipe.normalization.get(name, 1.0) for _, name in files]
        # A distribution may be divided by its total.
        wanted = np.array([True]) if found and sum(sizes) == 1 else keep
        gaps = [recipe.gaps.get(name, 0) * (sum(sizes) < len(wanted)) for _, name in files]
        ends, names = np.cumsum(np.add(gaps, sizes)), ", ".join(str(path) for path, _ in files)
        spans = [np.arange(end - size, end) for end, size in zip(ends, sizes, strict=True)]
        covered = np.concatenate(spans)
        if ends[-1] != len(wanted) or wanted[covered].sum() != wanted.sum():
            raise InputError(
                f"{data_set.name} has {len(keep)} points before cuts, but its theory has "
                f"{sum(sizes)} bins: {names}."
            )
        if len({grid.hadrons for grid in grids}) > 1:
            raise InputError(
                f"The theory of {data_set.name} mixes DIS and collider grids: {names}."
            )
        parts = []
        for grid, rows in zip(grids, spans, strict=True):
            # The operands of COM are cells of the acceptance, each at a mass of its own.
            if entry.check_bins and wanted is keep and recipe.operation != "COM":
                _check_bins(grid, data_set, rows)
            if wanted[rows].any():
                parts.append(grid.select(wanted[rows]))
                parts[-1].check_range()
        found.append(Operand(tuple(parts), np.repeat(scales, sizes)[wanted[covered]]))
    return tuple(found)


def _files(data_set: DataSet, given: list[Path]) -> list[list[tuple[Path, str]]]:
    """Return each operand's files, with the names that the recipe has for them."""
    named, count = data_set.recipe.operands, OPERAND_COUNTS[data_set.recipe.operation]
    names = [name for operand in named for name in operand]
    if given[0].is_dir() and len(given) == 1:
        if not names:
            raise InputError(f"{data_set.name} names no theory files to look for in {given[0]}.")
        given = [given[0] / f"{name}.pineappl.lz4" for name in names]
    stems = [path.name.partition(".pineappl")[0] for path in given]
    if data_set.recipe.operation == "COM" and set(stems) & set(names):
        raise InputError(
            f"NNPDF's grids for {data_set.name} lack the acceptance (its ACC factors), which moves "
            "the ratio by up to 6%. Multiply each grid by its factors, and list the new files."
        )
    if sorted(stems) == sorted(names):  # so that a numerator cannot pass for its denominator
        given = [given[stems.index(name)] for name in names]
    if names and len(given) == len(names):
        paths = iter(given)
        return [[(next(paths), name) for name in operand] for operand in named]
    if count == 1 or len(given) == count:
        unnamed = list(zip(given, stems, strict=True))
        return [unnamed] if count == 1 else [[file] for file in unnamed]
    raise InputError(
        f"{data_set.name} is a {data_set.recipe.operation} of {count} predictions, but 'theory' "
        f"lists {len(given)} files. It needs these, in this order: {', '.join(names)}."
    )


def _check_bins(grid: Convolution, data_set: DataSet, rows: Selection) -> None:
    """Hold each dimension of the grid against the variable of its name, or else against any."""
    variables = {name.lower(): edges[rows] for name, edges in data_set.bins.items()}
    varying = [name for name, edges in variables.items() if np.ptp(edges, axis=0).any()]
    for label, limits in zip(grid.bin_labels, grid.bin_limits.swapaxes(0, 1), strict=True):
        if label.lower() in variables:
            tried = [(label.lower(), 1.0)]
        elif np.ptp(limits, axis=0).any() and not np.array_equal(limits[:, 0], range(len(rows))):
            # Masses and scales are often squared on one side.
            tried = [(name, power) for name in varying for power in (1, 0.5, 2)]
        else:
            continue
        candidates = [abs(variables[name]) ** p * np.sign(variables[name]) for name, p in tried]
        misses = [
            np.flatnonzero(~_agree(limits, edges, grid.hadrons == 2, name))
            for (name, _), edges in zip(tried, candidates, strict=True)
        ]
        if misses and all(len(missed) for missed in misses):
            missed, edges = min(zip(misses, candidates, strict=True), key=lambda pair: len(pair[0]))
            low, high = limits[missed[0]]
            raise InputError(
                f"The bins of {grid.file.path} are not those of {data_set.name}: bin {missed[0]} "
                f"has {label or 'limits'} from {low:g} to {high:g}, and the data from "
                f"{edges[missed[0], 0]:g} to {edges[missed[0], 1]:g}. If they differ only in "
                "name or unit, set 'check_bins: false'."
            )


def _agree(first: Edges, second: Edges, hadronic: bool, variable: str) -> Mask:
    """Say whether bins have the same edges, or one is a point within the other."""
    size = abs(np.hstack([first, second])).max(axis=1)
    slack = _SAME * size
    if hadronic and not np.ptp([first, second], axis=2).any():
        slack = np.maximum(_SAME_POINT * size, _SAME_RAPIDITY * (variable == "y"))
    a_point = (np.ptp(first, axis=1) == 0) | (np.ptp(second, axis=1) == 0)
    overlap = (first[:, 0] <= second[:, 1] + slack) & (second[:, 0] <= first[:, 1] + slack)
    return np.where(a_point, overlap, abs(first - second).max(axis=1) <= slack)
