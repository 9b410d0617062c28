"""NumPy's masked arrays as data: what is masked is left out of the likelihood."""

import functools
import inspect
from collections.abc import Collection

import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution

from pdfbayes.engine.target import sites
from pdfbayes.errors import InputError
from pdfbayes.types import Data, Model, PyTree


def without_masks(model: Model, data: Data, over: Collection[str] = ()) -> tuple[Model, Data]:
    """Return a program and plain data that have the likelihood of the entries that are not masked.

    Each masked argument gets another, ``NAME_kept``. Those in `over` have a row for each fit.

    Raises
    ------
    InputError
        If a masked entry enters other than through an observation that is masked.
    """
    masked = {n: v for n, v in data.items() if np.ma.isMaskedArray(v) and np.ma.is_masked(v)}
    if not masked:
        return model, data
    program = _leaving_out(model, [*masked])
    kept = {f"{name}_kept": ~np.ma.getmaskarray(value) for name, value in masked.items()}
    # Masked places take a number that the program accepts, as it is among the data.
    fill = {name: value.max() if value.count() else 1 for name, value in masked.items()}
    plain = {**data, **{name: value.filled(fill[name]) for name, value in masked.items()}, **kept}

    def terms(given: Data, row: int) -> dict[str, bytes]:
        one = {n: v[row] if n.removesuffix("_kept") in over else v for n, v in given.items()}
        return sites.terms_at_a_draw(functools.partial(program, **one))

    for name, value in masked.items():
        other = ~fill[name] if value.dtype == bool else fill[name] + abs(fill[name]) + 1
        row = value.mask.reshape(len(value), -1).sum(axis=1).argmax() if name in over else 0
        first, second = terms(plain, row), terms(plain | {name: value.filled(other)}, row)
        for site in (site for site in first if first[site] != second[site]):
            raise InputError(
                f"The masked entries of '{name}' enter the site '{site}'. Mask the same places in "
                "what it observes, and pass that unchanged as obs=. Or drop those entries."
            )
    return program, plain


def _leaving_out(model: Model, names: list[str]) -> Model:
    signature = inspect.signature(model)
    if not (names := [name for name in names if f"{name}_kept" not in signature.parameters]):
        return model

    @functools.wraps(model)
    def program(**data: PyTree) -> object:
        kept = {name: data.pop(f"{name}_kept", None) for name in names}
        data |= {name: jnp.asarray(data[name]) for name in names}

        def edit(site: sites.Site) -> None:
            for name, mask in kept.items():
                if site["type"] == "sample" and site["value"] is data[name] and mask is not None:
                    site["fn"] = _masked(site["fn"], mask, name)
                    site["infer"] = {**site["infer"], sites.KEPT: mask}

        return sites.Edit(edit, model)(**data)

    added = [
        inspect.Parameter(f"{n}_kept", inspect.Parameter.KEYWORD_ONLY, default=None) for n in names
    ]
    ordered = sorted([*signature.parameters.values(), *added], key=lambda each: each.kind)
    vars(program)["__signature__"] = signature.replace(parameters=ordered)
    return program


def _masked(distribution: Distribution, kept: np.ndarray, name: str) -> Distribution:
    family = sites.layers(distribution)[-1]
    if family.event_dim:
        raise InputError(
            f"'{name}' is a masked array, but its {type(family).__name__} describes several "
            "numbers at once. Drop the masked entries from both."
        )
    spread = family.expand(distribution.shape())
    return spread.mask(kept & sites.unmasked(distribution)).to_event(distribution.event_dim)
