"""The keys of a card that names the user's own NumPyro program, and the objects behind them."""

import inspect
from typing import Literal

from pydantic import Field

from pdfbayes.engine.evidence.choice import Method
from pdfbayes.engine.target.program import as_arrays
from pdfbayes.errors import InputError, require_known
from pdfbayes.io.columns import read_columns
from pdfbayes.io.functions import Function, function_of
from pdfbayes.priors.written import numeric
from pdfbayes.settings import ExistingPath, Settings
from pdfbayes.types import Json, Model

Program = tuple[Model, dict[str, object]]


class Requote(Settings):
    """A card's `sensitivity` section."""

    parameter: str
    priors: dict[str, dict[str, object]] = Field(min_length=1)


class OwnSettings(Settings):
    """A card for any NumPyro program; docs/own-model.md has the meaning of each key."""

    function: Function
    data: Json = Field(default_factory=dict)
    table: ExistingPath | None = None
    level: float = Field(0.68, gt=0, lt=1)
    limit_level: float = Field(0.90, gt=0, lt=1)
    statistic: Literal["deviance", "chi2"] = "deviance"
    evidence: Method | None = None
    alternatives: dict[str, Function] = Field(default_factory=dict)
    model_priors: dict[str, float] | None = None
    sensitivity: Requote | None = None

    def programs(self) -> dict[str, Program]:
        """Return the alternatives and then the card's own program, each with the data it takes."""
        own = self.function.rpartition(":")[2]
        if own in self.alternatives:
            raise InputError(f"The alternative '{own}' has the name of the card's own function.")
        models = {n: function_of(t) for n, t in (self.alternatives | {own: self.function}).items()}
        takes = {name: list(inspect.signature(model).parameters) for name, model in models.items()}
        known = list(dict.fromkeys(name for names in takes.values() for name in names))
        data = as_arrays(numeric(self.data))
        require_known("key under 'data':", *data, among=known)
        columns = read_columns(self.table, known) if self.table else {}
        for name in data.keys() & columns:
            raise InputError(f"'{name}' is both under 'data' and a column of {self.table}.")
        data |= columns
        return {n: (models[n], {k: v for k, v in data.items() if k in takes[n]}) for n in models}
