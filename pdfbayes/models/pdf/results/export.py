"""A fit as an LHAPDF6 set: posterior draws as replicas, or their principal axes as eigenvectors."""

import os
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

import numpy as np
from jaxtyping import Float

from pdfbayes import __version__
from pdfbayes.engine.result import Fit
from pdfbayes.errors import InputError
from pdfbayes.models.pdf.results.partons import input_draws
from pdfbayes.physics.collider import M_TOP
from pdfbayes.physics.dis import M_Z
from pdfbayes.physics.evolution import PDG_IDS, Q_MIN, REGIONS, X_NODES, x_weights
from pdfbayes.physics.tables import Scheme
from pdfbayes.physics.xgrid import GRID
from pdfbayes.theory.evolution import Evolution, running_coupling
from pdfbayes.theory.files.lhapdf_sets import Subgrid, checked_folder, write_set

Mixing = Float[np.ndarray, "draw member"]  # each member is a weighted sum of evolved draws
_REPLICAS = 100
_SHORTFALL = 0.01  # of any standard deviation, with the default number of eigenvectors
_X_KNOTS = 190
_Q_KNOTS = {3: 9, 4: 28, 5: 33}  # at small x the gluon changes fastest at the lowest scales


@dataclass(frozen=True)
class ExportedSet:
    """Where a set is, how many members follow member 0, and its description."""

    folder: Path
    members: int
    description: str


def export_lhapdf(
    fit: Fit,
    folder: str | os.PathLike[str],
    *,
    hessian: bool = False,
    members: int | None = None,
    overwrite: bool = False,
) -> ExportedSet:
    """Write the posterior as an LHAPDF6 set that is named for `folder`, with α_s per member.

    Parameters
    ----------
    fit
        From `fit_pdf` or `load`.
    folder
        A new or empty one.
    hessian
        Write symmetric eigenvectors about the posterior mean, in place of replicas and their mean.
    members
        How many follow member 0. By default 100 replicas, or as many eigenvectors as it takes to
        lose at most 1% of any standard deviation of xf and α_s. Fewer give errors that are too
        small, and the description says by how much.
    overwrite
        Replace a set that is there. A folder that holds anything else is never replaced.
    """
    xf, alpha_s = input_draws(fit)
    target = checked_folder(folder, overwrite)
    whole = isinstance(members, Integral) and not isinstance(members, bool)
    if members is not None and not (whole and 2 <= members <= len(xf)):
        raise InputError(
            f"'members' is {members!r}, but must be a whole number from 2 to {len(xf)}, the "
            "number of draws that the fit holds."
        )
    if hessian:
        evolution = Evolution(xf, alpha_s)
        axes, accuracy = _principal_axes(evolution, members)
        mixing = 1 / len(xf) + np.pad(axes, [(0, 0), (1, 0)])
        kind = f"Member 0 is the posterior mean, and the others are its eigenvectors. {accuracy}"
    else:
        count = members or min(_REPLICAS, len(xf))
        kept = np.arange(count) * len(xf) // count
        evolution = Evolution(xf[kept], alpha_s[kept])
        mixing = np.column_stack([np.full(count, 1 / count), np.eye(count)])
        kind = f"Members 1 to {count} are posterior draws, and member 0 is their mean."
    coupling = "Each member has its own alpha_s, so errors include that of alpha_s."
    description = (
        ("" if fit.converged else "NOT CONVERGED, DO NOT USE. ")
        + f"Bayesian NNLO fit by pdfbayes {__version__}, with the cut Q2 >= "
        + f"{fit.settings['q2_min']:g} GeV2. {kind} "
        + (coupling if np.ptp(alpha_s) else f"alpha_s(M_Z) is fixed at {alpha_s[0]:g}.")
    )
    fit.warn_unless_converged()
    subgrids = [_subgrid(evolution, mixing, flavours) for flavours in REGIONS]
    info = _info(description, "symmhessian" if hessian else "replicas")
    write_set(target, info, _x_knots(), PDG_IDS, subgrids, evolution.alpha_s @ mixing, overwrite)
    return ExportedSet(target, mixing.shape[1] - 1, description)


def _principal_axes(evolution: Evolution, count: int | None) -> tuple[Mixing, str]:
    """Return weights that step one sd along each axis, and what they lose, in words.

    The axes are those of α_s and of xf at three scales, each in units of its own sd, so that the
    small sea at large x counts as much as the gluon at small x.
    """
    draws = len(evolution.alpha_s)
    evolved = [evolution.on_nodes(q)[:, X_NODES < 0.8] for q in (Q_MIN, 10.0, 1000.0)]
    values = np.vstack([evolution.alpha_s, *(xf.reshape(-1, draws) for xf in evolved)])
    values = values[np.ptp(values, axis=1) > 1e-10]
    values -= values.mean(axis=1, keepdims=True)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    variances, vectors = (part[..., ::-1] for part in np.linalg.eigh(values @ values.T))
    rank = int((variances > 1e-12 * variances[0]).sum())
    variances, vectors = variances[:rank], vectors[:, :rank]
    # The fraction by which each sd falls short, for each number of axes.
    losses = abs(1 - np.sqrt(np.cumsum(vectors**2 * variances, axis=1)))
    enough = int(np.argmax(losses.max(axis=0) <= _SHORTFALL)) + 1
    count = count or enough
    if count > rank:
        raise InputError(f"'members' is {count}, but this posterior has only {rank} directions.")
    axes = values.T @ vectors[:, :count] / np.sqrt(variances[:count] * (draws - 1))
    lost = losses[:, count - 1]
    accuracy = f"These {count} underestimate no error of xf or alpha_s by over {_SHORTFALL:.0%}."
    if count < enough:
        accuracy = (
            f"ERRORS TOO SMALL: these {count} underestimate the errors of xf and alpha_s, by a "
            f"median of {np.median(lost):.1%} and at worst by {lost.max():.1%}. It takes {enough} "
            f"members to lose at most {_SHORTFALL:.0%} of each."
        )
    return axes - axes.mean(axis=0), accuracy


def _x_knots() -> Float[np.ndarray, "x"]:
    """Return knots for LHAPDF's cubics, whose slopes are good only where spacing varies slowly.

    They crowd at large x, where xf falls steeply, and at the lowest x, where slopes are one-sided.
    """
    log_x = np.linspace(np.log(GRID.x_min), 0, 20_000)
    u = log_x + 20 * np.exp(log_x) + 0.3 * np.log(log_x - log_x[0] + 0.05)
    return np.exp(np.interp(np.linspace(u[0], u[-1], _X_KNOTS), u, log_x)).clip(GRID.x_min)


def _subgrid(evolution: Evolution, mixing: Mixing, flavours: int) -> Subgrid:
    region = replace(REGIONS[flavours], size=_Q_KNOTS[flavours])
    knots = np.array([region.low, *region.nodes[1:-1], region.high])
    alpha_s = [running_coupling(evolution.alpha_s, q, flavours) @ mixing for q in knots]
    weights = x_weights(_x_knots())
    xf = np.empty((mixing.shape[1], _X_KNOTS, len(knots), len(PDG_IDS)), np.float32)
    for column, q in enumerate(knots):
        xf[:, :, column] = (weights @ (evolution.on_nodes(q, flavours) @ mixing)).T
    xf[..., [flavours < abs(pid) <= 5 for pid in PDG_IDS]] = 0  # not just to rounding
    return Subgrid(knots, np.transpose(alpha_s), xf)


def _info(description: str, errors: str) -> dict[str, object]:
    masses = {"MUp": 0.0, "MDown": 0.0, "MStrange": 0.0, "MCharm": Scheme().charm_mass}
    masses |= {"MBottom": Scheme().bottom_mass, "MTop": M_TOP, "MZ": M_Z}
    return {
        "SetDesc": description,
        "SetIndex": 0,
        "Authors": "",
        "Reference": "",
        "DataVersion": 1,
        "Particle": 2212,
        "OrderQCD": 2,
        "FlavorScheme": "variable",
        "NumFlavors": max(REGIONS),
        "ErrorType": errors,
        "ErrorConfLevel": 68.268949,
        "ForcePositive": 0,
        **masses,
        "AlphaS_OrderQCD": 2,
    }
