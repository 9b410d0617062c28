"""Fits made from NumPy draws of known distributions, and the exact answers for those."""

import json
from dataclasses import asdict, replace

import numpy as np
import xarray as xr
from scipy import signal, special

import pdfbayes as pb
from pdfbayes.engine.tree import SAMPLE_DIMS, Labels
from pdfbayes.engine.verdict import judge
from pdfbayes.stats.diagnostics import diagnose


def normals(rng, shape, memory=0.0, hold=0.0):
    """Return unit normal AR(1) chains that repeat their last draw with probability `hold`."""
    noise = rng.standard_normal(shape)
    noise[..., 1:] *= np.sqrt(1 - memory**2)
    moves = np.cumsum(rng.random(shape) >= hold, axis=-1)
    return np.take_along_axis(signal.lfilter([1], [1, -memory], noise), moves - moves[..., :1], -1)


def uniforms(rng, shape, memory=0.0, hold=0.0):
    return special.ndtr(normals(rng, shape, memory, hold))


def fit_of(values, mode=None, problems=()):
    """Return a fit of draws with shape (chain, draw, ...), with only the given `problems`."""
    labels = Labels()
    found = {name: diagnose(draws) for name, draws in values.items()}
    shape = next(iter(values.values())).shape[:2]
    verdict = replace(judge(found, np.zeros(shape), 400, labels, []), problems=problems)
    groups = {"posterior": labels.dataset(values, SAMPLE_DIMS)}
    groups |= {"diagnostics": labels.diagnostics(found)}
    tree = xr.DataTree.from_dict(groups | ({"mode": labels.dataset(mode)} if mode else {}))
    tree.attrs = {"format_version": 1, "verdict": json.dumps(asdict(verdict))}
    tree.attrs["sampling"] = json.dumps({"ess": 400})
    return pb.Fit(tree)


class Tabulated:
    """A density on a fine grid, with its quantiles and smallest intervals by quadrature."""

    def __init__(self, density, low, high):
        self.edges = np.linspace(low, high, 200_001)
        self.x = (self.edges[1:] + self.edges[:-1]) / 2
        self.mass = density(self.x) / density(self.x).sum()
        self.mode = self.x[self.mass.argmax()]

    def ppf(self, u):
        return np.interp(u, np.append(0, np.cumsum(self.mass)), self.edges)

    def smallest(self, level):
        falling = np.sort(self.mass)[::-1]
        inside = self.mass >= falling[np.searchsorted(np.cumsum(falling), level)]
        return self.edges[np.diff(inside, prepend=False, append=False)].reshape(-1, 2)


def ripples(high):
    return Tabulated(lambda x: x**4 * np.sin(x**2) ** 2, 0, high)
