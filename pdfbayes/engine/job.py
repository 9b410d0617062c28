"""A card, checked against the keys of the model that it names."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, create_model

from pdfbayes import registry
from pdfbayes.engine.analysis import Analysis
from pdfbayes.engine.batches.settings import ToySettings
from pdfbayes.engine.options import Options, SamplingOptions
from pdfbayes.errors import InputError
from pdfbayes.settings import Settings
from pdfbayes.types import Json


@dataclass(frozen=True)
class Job:
    """A validated card."""

    name: str
    model: Analysis
    settings: Settings
    options: Options
    toys: ToySettings | None

    @classmethod
    def of(cls, card: Json, folder: Path = Path()) -> "Job":
        """Check a card against the keys of the model that it names; paths start at `folder`."""
        named = [value for key, value in card.items() if str(key).lower() == "model"]
        if not named:
            raise InputError(
                f"The key 'model' is missing. Its choices are: {', '.join(registry.MODELS)}."
            )
        name = str(named[0]).lower()
        model = registry.module(name, "fitting").ANALYSIS
        shared = {"seed": (int, Options.model_fields["seed"]), "model": (str, ...)}
        sampling = create_model(
            "Sampling",
            __base__=SamplingOptions,
            ess=(float, Field(model.settings.ESS, ge=100, le=1e7)),
        )
        fields: Json = shared | {"sampling": (sampling, sampling.parse({}))}
        kind = create_model(
            "Card", __base__=model.settings, toys=(ToySettings | None, None), **fields
        )
        parsed = kind.parse(card, folder)
        values = parsed.model_dump(exclude={"model", "toys"})
        options = Options.parse(values.pop("sampling") | {"seed": values.pop("seed")})
        return cls(name, model, model.settings.parse(values), options, parsed.toys)

    @property
    def card(self) -> Json:
        """The card with every default filled in."""
        sampling = self.options.model_dump()
        shared = {"seed": sampling.pop("seed"), "sampling": sampling}
        shared |= {"toys": self.toys.model_dump()} if self.toys else {}
        return {"model": self.name, **self.settings.model_dump(), **shared}
