"""The model zoo: plain NumPyro programs, and what prepares their arguments."""

import lazy_loader

# Each model loads on first use, so that it does not wait for the others' data and libraries.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    ["b_decays", "combination", "curves", "double_beta", "pdf", "template"],
    {
        "b_decays": ["b_decays_model"],
        "combination": ["average_model", "combination_model"],
        "curves": ["efficiency_model", "histogram_model"],
        "double_beta": ["double_beta_model", "spectrum_model"],
        "pdf": ["pdf_model"],
        "template": ["template_model"],
    },
)
