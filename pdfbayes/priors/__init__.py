"""Priors that physicists need and NumPyro lacks; each is an ordinary NumPyro distribution."""

import lazy_loader

_PUBLIC = {
    "counting": ["counting_reference"],
    "fisher": ["fisher_information", "jeffreys"],
    "histogram": ["Histogram", "from_histogram"],
    "posterior": ["from_fit"],
    "split_normal": ["SplitNormal"],
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_PUBLIC)
