"""What every fit of a batch is asked for."""

from dataclasses import dataclass, field

from pdfbayes.engine.options import Options
from pdfbayes.types import Data, Json


@dataclass(frozen=True)
class Request:
    """The engine's options, the sites to `keep`, and the values that define the `null` model."""

    options: Options
    keep: tuple[str, ...] | None = None
    draws: bool = False
    null: Data = field(default_factory=dict)

    @property
    def identity(self) -> Json:
        """All of it, to store with a study."""
        own = {"keep": self.keep, "draws": self.draws, "null": self.null}
        return self.options.model_dump() | own
