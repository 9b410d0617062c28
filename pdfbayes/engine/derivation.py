"""Variables that a user derives from a fit's sites, under the same checks as those."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import NoReturn

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from pdfbayes.engine.tree import SAMPLE_DIMS, Labels, site_name, stored_name
from pdfbayes.engine.verdict import Verdict, judge
from pdfbayes.errors import InputError, unknown
from pdfbayes.stats.diagnostics import Diagnostics, diagnose
from pdfbayes.types import Data

Function = Callable[[Data], ArrayLike]

# Sampling stops at its target before a derived variable is known, so that may fall a little short
# whatever the target. It needs only enough effective draws for its errors to be reliable.
_DERIVED_ESS = 100


def verdict_of(tree: xr.DataTree) -> Verdict:
    """Return the verdict that a fit's tree holds."""
    fields = json.loads(tree.attrs["verdict"])
    return Verdict(**fields | {"problems": tuple(fields["problems"])})


def derive(tree: xr.DataTree, functions: Mapping[str, Function]) -> xr.DataTree:
    """Return a fit's tree with each function's value at every draw and at the mode."""
    posterior, labels = tree["posterior"], Labels()
    if not functions:
        raise InputError('Name a function, as in derive(ratio=lambda p: p["a"] / p["b"]).')
    for name, function in functions.items():
        if stored_name(name) in {*posterior.variables, "diagnostic"}:
            raise InputError(f"The fit already has a variable or axis '{name}'. Rename this one.")
        if not callable(function):
            raise InputError(f"'{name}' must be a function of a dict of the sites' values.")
    sites = {site_name(name): v.values for name, v in posterior.data_vars.items()}
    values = {name: _evaluate(name, function, sites) for name, function in functions.items()}
    tree = with_values(tree, values, labels)
    if "mode" in tree.children:
        at_mode = _at_mode(functions, tree.children["mode"], sites)
        tree["mode"] = tree["mode"].to_dataset().assign(labels.dataset(at_mode))

    verdict, stored = verdict_of(tree), tree["diagnostics"].data_vars
    varying = [name for name, draws in values.items() if np.any(draws != draws[:1, :1])]
    if varying:
        found = {name: Diagnostics(*stored[stored_name(name)].values) for name in varying}
        new = judge(found, np.zeros(1), min(_DERIVED_ESS, verdict.min_ess_bulk), labels, [])
        r_hats = verdict.max_r_hat, new.max_r_hat
        verdict = replace(
            verdict,
            max_r_hat=None if None in r_hats else max(filter(None, r_hats)),
            min_ess_bulk=min(verdict.min_ess_bulk, new.min_ess_bulk),
            min_ess_tail=min(verdict.min_ess_tail, new.min_ess_tail),
            problems=verdict.problems or new.problems,
        )
    tree.attrs["verdict"] = json.dumps(asdict(verdict))
    return tree


def with_values(tree: xr.DataTree, values: Mapping[str, np.ndarray], labels: Labels) -> xr.DataTree:
    """Return a copy of `tree` that also holds `values` and their diagnostics."""
    tree = tree.copy()
    found = {name: diagnose(draws) for name, draws in values.items()}
    added = labels.dataset(values, SAMPLE_DIMS).drop_vars(SAMPLE_DIMS, errors="ignore")
    for name, group in {"posterior": added, "diagnostics": labels.diagnostics(found)}.items():
        merged = tree[name].to_dataset().assign(group)
        tree[name] = merged[[*merged.data_vars]]  # less the axes of what was replaced
    return tree


class _Sites(dict[str, np.ndarray]):
    """One draw's values, which names the choices when asked for an unknown site."""

    def __missing__(self, name: str) -> NoReturn:
        raise InputError(unknown("site", name, self))


@np.errstate(all="ignore")
def _evaluate(name: str, function: Function, sites: Mapping[str, np.ndarray]) -> np.ndarray:
    """Call `function` on each draw: on all at once, sums and broadcasts would mix the draws."""
    shape = next(iter(sites.values())).shape[:2]
    # Copies, lest a function that works in place change the fit.
    columns = [draws.reshape(-1, *draws.shape[2:]).copy() for draws in sites.values()]
    rows = (_Sites(zip(sites, row, strict=True)) for row in zip(*columns, strict=True))
    results = [np.array(function(row)) for row in rows]
    if len({result.shape for result in results}) > 1:
        raise InputError(f"The function for '{name}' must return the same shape for every draw.")
    values = np.stack(results)
    if values.dtype.kind not in "biuf" or values.size == 0:
        raise InputError(f"The function for '{name}' must return real numbers, not {results[0]!r}.")
    if bad := np.sum(~np.isfinite(values.reshape(len(values), -1)).all(axis=1)):
        raise InputError(f"'{name}' is not finite for {bad} of the {len(values)} draws.")
    return values.astype(np.result_type(values, int)).reshape(*shape, *values.shape[1:])


@np.errstate(all="ignore")
def _at_mode(
    functions: Mapping[str, Function], mode: xr.DataTree, sites: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return the values at the mode, but for functions of sites that were drawn afterwards."""
    known = {site_name(name): v.values for name, v in mode.data_vars.items()}
    known = {n: v for n, v in known.items() if n in sites and v.shape == sites[n].shape[2:]}
    found = {}
    for name, function in functions.items():
        try:
            value = np.array(function(_Sites({n: v.copy()[()] for n, v in known.items()})))
        except (ValueError, ArithmeticError):  # a mode on a boundary may be outside its domain too
            continue
        found[name] = value.astype(np.result_type(value, int))
    return found
