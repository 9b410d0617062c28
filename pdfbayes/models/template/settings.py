"""What a user can choose about a template fit."""

from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, Field, PlainValidator, ValidationInfo, model_validator

from pdfbayes.io.functions import Function
from pdfbayes.io.histograms import Given
from pdfbayes.settings import ErrorOnError, ExistingPath, Settings, listed, located
from pdfbayes.types import Json


def _workspace(value: object, info: ValidationInfo) -> object:
    return value if isinstance(value, dict | None) else str(located(Path(str(value)), info))


class Variation(Settings):
    """A process at +1σ and -1σ of a systematic: two factors, or two histograms."""

    up: Given
    down: Given = None


def _variation(value: object) -> object:
    if isinstance(value, str) and value.strip().endswith("%"):
        return {"up": 1 + float(value.strip()[:-1]) / 100}
    if isinstance(value, int | float) and value >= 1:
        raise ValueError(f"it could be a factor, {{up: {value:g}}}, or a size, {100 * value:g}%")
    return {"up": 1 + value} if isinstance(value, int | float) else value


class Process(Settings):
    """One process in one channel."""

    template: Given
    errors: Given = None
    normalisation: Annotated[list[str], BeforeValidator(listed)] = Field(default_factory=list)
    systematics: dict[str, Annotated[Variation, BeforeValidator(_variation)]] = Field(
        default_factory=dict
    )


class ChannelSettings(Settings):
    """One histogram of counts, and the processes that fill it."""

    observed: Given
    edges: list[float] | None = None
    processes: dict[str, Process] = Field(min_length=1)


class TemplateSettings(Settings):
    """See `pdfbayes.fit_templates` for the meaning of each key."""

    ESS: ClassVar[float] = 2000

    workspace: Annotated[str | Json | None, PlainValidator(_workspace)] = None
    patches: Annotated[list[ExistingPath], BeforeValidator(listed)] = Field(default_factory=list)
    patch_name: str | None = None
    measurement: str | None = None
    channels: dict[str, ChannelSettings] = Field(default_factory=dict)
    template_statistics: bool = True
    poi: str | None = None
    priors: Json = Field(default_factory=dict)
    fixed: dict[str, float] = Field(default_factory=dict)
    factors: dict[str, Function] = Field(default_factory=dict)
    correlations: list[tuple[str, str, Annotated[float, Field(gt=-1, lt=1)]]] = Field(
        default_factory=list
    )
    error_on_error: Annotated[
        dict[str, ErrorOnError],
        BeforeValidator(lambda v: v if isinstance(v, dict) else {"default": v}),
    ] = Field(default_factory=dict)
    limit_level: float = Field(0.95, gt=0, lt=1)
    simulated: bool = False

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.workspace is None) == (not self.channels) or (
            self.channels and (self.patches or self.patch_name)
        ):
            raise ValueError("Give either a 'workspace', with any 'patches', or 'channels'.")
        if not (self.channels or self.template_statistics):
            raise ValueError("'template_statistics' is for 'channels'. Put the rest under 'fixed'.")
        return self
