"""A number that knows its Monte Carlo error."""

import math
from decimal import Decimal

_RESOLUTION = 1e-15  # a smaller relative error is below the last digit of a float


class Estimate(float):
    """A float that prints only the digits that its Monte Carlo `error` supports.

    The error says how far the number would move if the sampler ran again with another seed. It is
    not the width of the posterior. The value keeps its full precision, and arithmetic on it gives
    plain floats.
    """

    __slots__ = ("error",)
    error: float

    def __new__(cls, value: float, error: float) -> "Estimate":
        """Attach `error` to `value`."""
        estimate = super().__new__(cls, value)
        estimate.error = float(error)
        return estimate

    def __reduce__(self) -> tuple[type, tuple[float, float]]:
        return type(self), (float(self), self.error)

    def __repr__(self) -> str:
        value = float(self)
        if not (math.isfinite(value) and _RESOLUTION * abs(value) < self.error < math.inf):
            return f"{value:z.6g}"
        last = Decimal(repr(self.error)).adjusted()
        shown = Decimal(value).quantize(Decimal(1).scaleb(last))
        # Zeros that only hold places would pass for digits, so they go into an exponent.
        first = shown.adjusted()
        power = 0 if last <= 0 and -5 < first < 7 else first
        return f"{shown.scaleb(-power):zf}" + (f"e{power}" if power else "")
