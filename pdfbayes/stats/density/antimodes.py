"""Finding where a density falls significantly between two modes."""

from collections.abc import Iterator

import numpy as np

from pdfbayes.stats.blocks import dispersion

_MOST_GROUPS = 2000


def antimodes(ordered: np.ndarray, blocks: np.ndarray, repeats: np.ndarray) -> list[int]:
    """Return the rank of the first draw above each significant minimum of the density.

    Parameters
    ----------
    ordered
        The sorted draws.
    blocks, repeats
        For each of them, its block and how many times in a row its chain held it.
    """
    size, found = len(ordered), list[int]()
    floor = 1e-15 * (ordered[-1] - ordered[0])
    # Narrow deep minima show in small groups of draws, and shallow ones only in large groups.
    count = min(size // 8, _MOST_GROUPS)
    while count >= 5:
        edges = np.linspace(0, size - 1, count + 1).astype(int)
        members = np.diff(edges)
        shared = dispersion(np.repeat(np.arange(count), members), blocks[:-1])
        # A chain that sticks, or one heavy weight, makes a spike that is no mode.
        stuck = np.add.reduceat(repeats[:-1], edges[:-1]) / members
        low, high = count_bounds(members / np.maximum(shared, stuck), count)
        density = members / (np.diff(ordered[edges]) + floor)
        for left, bottom, right in dips(low * density, high * density):
            if not any(edges[left] < other <= edges[right + 1] for other in found):
                widest = np.diff(ordered[edges[bottom] : edges[bottom + 1] + 1]).argmax()
                found.append(int(edges[bottom] + widest + 1))
        count //= 2
    return sorted(found)


def count_bounds(effective: np.ndarray, trials: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the factors by which densities measured with `effective` draws may be off.

    Among `trials` equal densities, the bounds of two fail to overlap once in some hundred times.
    """
    # Wilson and Hilferty's quantiles of the gamma distribution.
    centre, reach = 1 - 1 / (9 * effective), (2.2 + 0.28 * np.log(trials)) / np.sqrt(9 * effective)
    low, high = (centre - reach).clip(0) ** 3, (np.maximum(centre, 8 / 9) + reach) ** 3
    return np.where(effective < 3, 0.0, low), high


def dips(low: np.ndarray, high: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Yield (left, bottom, right) wherever `high` at the bottom is below `low` on both sides."""
    top, floor, left, bottom = -np.inf, np.inf, 0, 0
    for index, (least, most) in enumerate(zip(low.tolist(), high.tolist(), strict=True)):
        closes = floor < min(top, least)
        if closes:
            yield left, bottom, index
        if closes or least > top:
            top, floor, left = least, np.inf, index
        elif most < floor:
            floor, bottom = most, index
