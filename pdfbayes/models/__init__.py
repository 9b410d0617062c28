"""The model zoo: a folder for each model, and its plain NumPyro programs by name."""

import lazy_loader

from pdfbayes import registry

__getattr__, __dir__, __all__ = registry.extended(
    "programs", *lazy_loader.attach(__name__, list(registry.MODELS.values()))
)
