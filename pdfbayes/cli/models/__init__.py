"""The models that a card can name. Each is a module with the members of `CardModel`."""

import importlib
from typing import TYPE_CHECKING, Any, Protocol, cast

from pdfbayes.errors import InputError, unknown

if TYPE_CHECKING:
    from pdfbayes.analyses.toys import Order
    from pdfbayes.batches.parts import Part
    from pdfbayes.cli.report import Section
    from pdfbayes.inference.options import Options
    from pdfbayes.inference.result import Fit
    from pdfbayes.settings import Settings

MODELS = {
    "b_decays": "pdfbayes.cli.models.b_decays",
    "combination": "pdfbayes.cli.models.combination",
    "curve": "pdfbayes.cli.models.curve",
    "double_beta": "pdfbayes.cli.models.double_beta",
    "numpyro": "pdfbayes.cli.models.own",
    "pdf": "pdfbayes.cli.models.pdf",
    "template": "pdfbayes.cli.models.template",
}


class CardModel(Protocol):
    """What the command line needs to know about a model.

    A module may also have `interest(settings)`, the number that a study of its toys is about.
    """

    TITLE: str
    SETTINGS: type["Settings"]

    def run(self, settings: Any, options: "Options") -> "Fit":
        """Fit the model; `analyses.frame.attach` gives the fit its results and highlights."""

    def toys(self, settings: Any, order: "Order") -> list["Part"]:
        """Return the pseudo-experiments of one point of a scan."""

    def sections(self, fit: "Fit") -> list["Section"]:
        """Return the model's own sections of the report, its priors among them."""


def find_model(name: str) -> CardModel:
    """Import the model called `name`."""
    if name not in MODELS:
        raise InputError(unknown("model", name, MODELS))
    return cast(CardModel, importlib.import_module(MODELS[name]))
