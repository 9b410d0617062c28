"""What a user can choose about a curve fit."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field, ValidationInfo

from pdfbayes.errors import unknown
from pdfbayes.io.functions import named_function
from pdfbayes.io.histograms import reference
from pdfbayes.io.sheet import rows_of
from pdfbayes.models.combination.settings import ErrorSettings
from pdfbayes.models.curves.shapes import SHAPES
from pdfbayes.types import PyTree


def _curve(value: object, info: ValidationInfo) -> object:
    if isinstance(value, str) and ":" not in value:
        if value.lower() not in SHAPES:
            raise ValueError(unknown("curve", value, SHAPES) + " Or name your own, as in my.py:f")
        return value.lower()
    return named_function(value, info)


def _data(value: object, info: ValidationInfo) -> object:
    return reference(value if hasattr(value, "variances") else rows_of(value), info)


class CurveSettings(ErrorSettings):
    """See `pdfbayes.fit_points` and docs/curves.md for the meaning of each key."""

    ESS: ClassVar[float] = 2000

    kind: Literal["histogram", "points", "efficiency"]
    function: Annotated[PyTree, AfterValidator(_curve)]
    data: Annotated[PyTree, AfterValidator(_data)]
    priors: dict[str, object] = Field(min_length=1)
    simulated: bool = False
