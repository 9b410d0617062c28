"""Choosing among draws: by their weights, or evenly."""

import numpy as np


def systematic(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return as many indices as there are normalised `weights`, with the least added noise.

    They are in order, so that a repeated draw shows in the autocorrelation.
    """
    places = (rng.random() + np.arange(len(weights))) / len(weights)
    return np.searchsorted(np.cumsum(weights)[:-1], places)


def spread_out(total: int, most: int) -> np.ndarray:
    """Return up to `most` evenly spaced indices among `total`."""
    return np.linspace(0, total - 1, min(most, total)).astype(int)
