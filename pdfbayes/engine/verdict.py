"""Whether a fit has converged and, if not, what to try."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Bool

from pdfbayes.engine.tree import Labels
from pdfbayes.stats.diagnostics import Diagnostics

Each = TypeVar("Each", float, np.ndarray)  # a figure of one fit, or of each in a batch

MAX_R_HAT = 1.01
MAX_DIVERGENT_FRACTION = 1e-3


@dataclass(frozen=True)
class Verdict:
    """The worst diagnostics over all parameters, and one sentence for each failed check.

    `draws` counts all chains. Where no chain moved, `max_r_hat` is None and the sizes are 0.
    """

    max_r_hat: float | None
    min_ess_bulk: float
    min_ess_tail: float
    divergences: int
    draws: int
    problems: tuple[str, ...]

    @property
    def converged(self) -> bool:
        """Whether every check passed."""
        return not self.problems

    @property
    def headline(self) -> str:
        """The verdict and its figures in one line."""
        r_hat = "undefined" if self.max_r_hat is None else f"≤ {self.max_r_hat:.4f}"
        return (
            f"{'Converged' if self.converged else 'NOT CONVERGED'}: R-hat {r_hat}, "
            f"ESS ≥ {self.min_ess_bulk:.0f} (bulk) and {self.min_ess_tail:.0f} (tail), "
            f"{self.divergences} divergences in {self.draws} draws"
        )

    def __str__(self) -> str:
        return "\n".join([self.headline, *(f"  - {problem}" for problem in self.problems)])


class Criteria(NamedTuple):
    """The least ESS, and the limits on R-hat and on the share of transitions that diverge."""

    ess: float
    r_hat: float = MAX_R_HAT
    divergent: float = MAX_DIVERGENT_FRACTION

    def failures(self, r_hat: Each, ess: Each, divergent: Each) -> Bool[np.ndarray, "3 ..."]:
        """Say of each of a fit's worst figures whether it falls short, as NaN does."""
        return ~np.array([r_hat < self.r_hat, ess >= self.ess, divergent <= self.divergent])


def judge(
    diagnostics: Mapping[str, Diagnostics],
    diverging: Bool[np.ndarray, "..."],
    ess: float,
    labels: Labels,
    other_problems: list[str],
) -> Verdict:
    """Hold each variable's `diagnostics` and the divergences against the criteria."""
    r_hat, worst_mixed = _worst({name: d.r_hat for name, d in diagnostics.items()}, 1, labels)
    bulk, worst_bulk = _worst({name: d.ess_bulk for name, d in diagnostics.items()}, -1, labels)
    tail, worst_tail = _worst({name: d.ess_tail for name, d in diagnostics.items()}, -1, labels)
    problems, (size, where) = list(other_problems), min((bulk, worst_bulk), (tail, worst_tail))
    unmixed, too_few, diverged = Criteria(ess).failures(r_hat, size, diverging.mean())
    if not np.isfinite(r_hat):
        problems.append(
            "The chains did not move. Check that the posterior is proper and that the model's "
            "density is continuous, or try sampler='metropolis'."
        )
    elif unmixed:
        problems.append(
            f"The chains disagree: R-hat is {r_hat:.4f} for {worst_mixed}, and must be below "
            f"{MAX_R_HAT}. Raise max_draws. If it stays high, look in the trace plots for separate "
            "modes, or for a parameter that neither the data nor a proper prior holds in place."
        )
    if too_few and where:
        problems.append(
            f"There are too few effective draws: {size:.0f} for {where}, and {ess:.0f} are "
            "wanted. Raise max_draws, or reparametrise strongly curved directions."
        )
    if diverged:
        problems.append(
            f"{diverging.mean():.2%} of the transitions diverged, and at most "
            f"{MAX_DIVERGENT_FRACTION:.1%} may: part of the posterior was not explored. Write "
            "hierarchical parameters in non-centred form (numpyro.infer.reparam), and give hard "
            "limits as the support of a prior."
        )
    return Verdict(
        max_r_hat=r_hat if np.isfinite(r_hat) else None,
        min_ess_bulk=float(np.nan_to_num(bulk)),
        min_ess_tail=float(np.nan_to_num(tail)),
        divergences=int(diverging.sum()),
        draws=diverging.size,
        problems=tuple(problems),
    )


def _worst(values: Mapping[str, np.ndarray], sign: int, labels: Labels) -> tuple[float, str]:
    """Return the largest (`sign` 1) or smallest (-1) value and its label, skipping constants."""
    candidates = []
    for name, array in values.items():
        if not np.isnan(array).all():
            index = np.unravel_index(np.nanargmax(sign * array), array.shape)
            candidates.append((float(array[index]), labels.element(name, index)))
    return max(candidates, key=lambda pair: sign * pair[0], default=(np.nan, ""))
