"""Moments, quantiles and probabilities of draws with shape (chain, draw), with their errors."""

import numpy as np
from jaxtyping import Bool, Float
from scipy import special

from pdfbayes.stats.blocks import BLOCKS, block_of, error_of_mean
from pdfbayes.stats.estimate import Estimate

Chains = Float[np.ndarray, "chain draw"]

_EXACT_INTEGERS = 2**40  # large floats are whole numbers without being counts


def is_integer(draws: np.ndarray) -> bool:
    """Say whether every draw is a whole number, whatever its type."""
    return bool(np.all((draws == np.round(draws)) & (abs(draws) < _EXACT_INTEGERS)))


def standard_deviation(draws: Chains) -> Estimate:
    """Return the standard deviation; its error follows from that of the mean square."""
    span = np.ptp(draws)
    if span == 0:
        return Estimate(0.0, 0.0)
    squares = ((draws - draws.mean()) / span) ** 2
    sd = np.sqrt(squares.sum() / (draws.size - 1))
    return Estimate(span * sd, span * error_of_mean(squares) / (2 * sd))


def fraction(inside: Bool[np.ndarray, "chain draw"]) -> Estimate:
    """Return the share of draws that are `inside`; if none or all are, one draw is its error."""
    return Estimate(inside.mean(), error_of_mean(inside) or 1 / inside.size)


def quantile(draws: Chains, probability: float) -> Estimate:
    """Return a quantile, with the error of Vehtari et al., arXiv:1903.08008.

    The error of the probability below the quantile is carried through the draws' quantile function.
    """
    ordered = np.sort(draws, axis=None)
    value = np.quantile(ordered, probability, method="inverted_cdf")
    if not is_integer(ordered):
        value = np.quantile(ordered, probability)
    # The rarer side includes the value itself, so that it is never empty.
    tail = draws <= value if probability < 0.5 else draws >= value
    if tail.all():
        tail = draws == value
    share, error = tail.mean(), error_of_mean(tail)
    ess = share * (1 - share) / error**2 if error else draws.size
    # Two standard deviations on either side span more draws than one, and so are less noisy.
    ends = special.betaincinv(ess * probability + 1, ess * (1 - probability) + 1, [0.0228, 0.9772])
    low, high = np.quantile(ordered, ends)
    return Estimate(value, (high - low) / 4)


def correlations(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the correlation matrix of draws with shape (quantity, draw), and its errors.

    Both are NaN for a constant.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        scores = (draws - draws[:, :1]) / np.ptp(draws, axis=1, keepdims=True)
        scores = (scores - scores.mean(axis=1, keepdims=True)) / scores.std(axis=1, keepdims=True)
    size = draws.shape[1]
    matrix = np.clip(scores @ scores.T / size, -1, 1)
    variance = np.zeros_like(matrix)
    for block in np.split(scores, np.flatnonzero(np.diff(block_of(size))) + 1, axis=1):
        products = block @ block.T / size
        squares = np.diag(products)
        variance += (products - matrix * (squares + squares[:, None]) / 2) ** 2
    errors = np.sqrt(variance * BLOCKS / (BLOCKS - 1))
    return matrix, np.where(errors < 1e-13, 0.0, errors)
