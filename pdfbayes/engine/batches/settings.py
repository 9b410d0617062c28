"""A card's `toys` section."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from pdfbayes.settings import ExistingPath, Settings, listed
from pdfbayes.types import Json


class ToySettings(Settings):
    """What to simulate and what to keep; docs/batches.md has the meaning of each key."""

    truth: Json = Field(default_factory=dict)
    source: Literal["usual", "prior"] = "usual"
    posterior: ExistingPath | None = None
    scan: dict[str, list[object]] = Field(default_factory=dict)
    null_model: dict[str, float] = Field(default_factory=dict)
    keep: Annotated[list[str], BeforeValidator(listed)] = Field(default_factory=list)
    parameter: str | None = None
    level: float = Field(0.90, ge=0.001, le=0.999)
    draws: bool = False
    ess: float = Field(400.0, ge=100, le=1e6)
    shortcut: bool = True
