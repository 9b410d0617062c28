"""The engine's settings, checked the same way in Python and in cards."""

from typing import Literal

from pydantic import Field

from pdfbayes.settings import Settings

Sampler = Literal["auto", "hmc", "nuts", "metropolis", "pmc"]


class SamplingOptions(Settings):
    """A card's `sampling` section; see `pdfbayes.fit` for the meaning of each key."""

    sampler: Sampler = "auto"
    ess: float = Field(400.0, ge=100, le=1e7)
    max_draws: int | None = Field(None, ge=20)
    chains: int | None = Field(None, ge=1, le=4096)
    starts: int | None = Field(None, ge=1, le=4096)
    acceptance: float | None = Field(None, gt=0.05, lt=1)


class Options(SamplingOptions):
    """All of the engine's settings."""

    seed: int = Field(0, ge=0, lt=2**63)
