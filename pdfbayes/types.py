"""Names for the values whose type only a user, or a stored file, knows."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Model: TypeAlias = Callable[..., object]  # a NumPyro program
Data: TypeAlias = Mapping[str, Any]  # its keyword arguments, or values by the name of their site
Json: TypeAlias = dict[str, Any]  # an object of a JSON document
PyTree: TypeAlias = Any  # arrays in any nest that JAX can map over
