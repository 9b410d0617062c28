"""What a user can choose about the rare B-decay fit."""

from typing import ClassVar

from pydantic import Field

from pdfbayes.settings import ExistingPath, Settings
from pdfbayes.types import Json


class BDecaySettings(Settings):
    """See `pdfbayes.fit_b_decays` for the meaning of each key."""

    ESS: ClassVar[float] = 4000

    measurements: ExistingPath | None = None
    polynomials: ExistingPath | None = None
    priors: Json = Field(default_factory=dict)
    fixed: dict[str, float] = Field(default_factory=dict)
