"""How the predictions of several theory files combine into one observable.

The names and meanings are those of NNPDF's validphys (`convolution.OP`), which nnpdf-data uses.
Each function takes one array for each operand, from NumPy or JAX, with the bins along the last
axis. An operand of one bin, such as the total that normalises a distribution, is broadcast.
"""

from collections.abc import Callable

from pdfbayes.types import PyTree


def _ratio_of_sums(*operands: PyTree) -> PyTree:
    half = len(operands) // 2
    return sum(operands[:half]) / sum(operands[half:])


OPERATIONS: dict[str, Callable[..., PyTree]] = {
    "NULL": lambda only: only,
    "RATIO": lambda above, below: above / below,
    "ASY": lambda plus, minus: (plus - minus) / (plus + minus),
    "ADD": lambda first, second: first + second,
    "SMT": lambda *operands: sum(operands),
    "SMN": _ratio_of_sums,
    "COM": _ratio_of_sums,
}
OPERAND_COUNTS = {"NULL": 1, "RATIO": 2, "ASY": 2, "ADD": 2, "SMT": 10, "SMN": 4, "COM": 20}
