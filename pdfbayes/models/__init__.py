"""The model zoo: plain NumPyro programs, and what prepares their arguments."""

import importlib
from typing import Any

# Imported on first use, so that one model does not wait for the others' data and libraries.
_HOMES = {
    "average_model": "combination",
    "b_decays_model": "b_decays",
    "combination_model": "combination",
    "double_beta_model": "double_beta",
    "efficiency_model": "curves",
    "histogram_model": "curves",
    "pdf_model": "pdf",
    "spectrum_model": "double_beta",
    "template_model": "template",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _HOMES.values():
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module 'pdfbayes.models' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*_HOMES, *_HOMES.values()})
