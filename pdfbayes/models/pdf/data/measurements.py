"""Measured values with their errors, from any experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from jaxtyping import Bool, Float, Shaped

from pdfbayes.physics.dis import PerPoint
from pdfbayes.physics.xgrid import Selection


@dataclass(frozen=True)
class Measurements:
    """Values and errors, all in the units of the values.

    Attributes
    ----------
    counting, additive, multiplicative
        Independent errors, which grow as the value's square root, not at all, and as the value.
    shifts, scaling
        What a bias of one quoted error adds, and whether that is in proportion to the value.
    sources
        Sources of one name are the same source in every data set.
    physical
        False for the pieces that a covariance matrix was split into, which stand
        for no cause of their own, and so get no error on their error.
    """

    data_set: Shaped[np.ndarray, "point"]
    value: PerPoint
    counting: PerPoint
    additive: PerPoint
    multiplicative: PerPoint
    shifts: Float[np.ndarray, "point source"]
    scaling: Bool[np.ndarray, "point source"]
    sources: Shaped[np.ndarray, "source"]
    physical: Bool[np.ndarray, "source"]

    @property
    def independent(self) -> PerPoint:
        """The three independent errors, added in quadrature."""
        return np.linalg.norm([self.counting, self.additive, self.multiplicative], axis=0)

    def select(self, keep: Selection) -> "Measurements":
        """Return the points that a mask or an index array picks, with all of the sources."""
        return replace(self, **{name: getattr(self, name)[keep] for name in _BY_POINT})

    def at(self, value: PerPoint, ratio: PerPoint) -> "Measurements":
        """Return other values, with the errors of a measurement `ratio` times as large."""
        return replace(
            self,
            value=value,
            counting=self.counting * np.sqrt(ratio),
            multiplicative=self.multiplicative * ratio,
            shifts=self.shifts * np.where(self.scaling, ratio[:, None], 1.0),
        )

    def ratio(self, value: PerPoint) -> PerPoint:
        """Return `value` over the measured one, as far as that is a scale for errors."""
        ratio = np.divide(value, self.value, out=np.ones(len(value)), where=self.value != 0)
        return np.maximum(ratio, 0.1)

    def with_sources(
        self, shifts: Mapping[str, PerPoint], scaling: np.ndarray | bool, physical: bool
    ) -> "Measurements":
        """Return these points with further sources."""
        added = np.reshape([*shifts.values()], (len(shifts), len(self.value))).T
        return replace(
            self,
            shifts=np.hstack([self.shifts, added]),
            scaling=np.hstack([self.scaling, np.broadcast_to(scaling, added.T.shape).T]),
            sources=np.array([*self.sources, *shifts], dtype=str),
            physical=np.append(self.physical, np.full(len(shifts), physical)),
        )

    def only_sources(self, keep: Selection) -> "Measurements":
        """Return these points with the sources that a mask picks."""
        columns = {"shifts": self.shifts[:, keep], "scaling": self.scaling[:, keep]}
        return replace(self, **columns, sources=self.sources[keep], physical=self.physical[keep])

    @classmethod
    def join(cls, parts: Sequence["Measurements"]) -> "Measurements":
        """Return the points of all `parts`, in order."""
        physical = {
            str(name): bool(flag)
            for part in parts
            for name, flag in zip(part.sources, part.physical, strict=True)
        }
        column = {name: index for index, name in enumerate(physical)}

        def widened(part: Measurements, name: str) -> np.ndarray:
            values = getattr(part, name)
            if values.ndim == 1:
                return values
            wide = np.zeros((len(values), len(column)), values.dtype)
            wide[:, [column[source] for source in part.sources]] = values
            return wide

        rows = {name: np.concatenate([widened(p, name) for p in parts]) for name in _BY_POINT}
        sources = np.array([*physical], dtype=str)
        return cls(**rows, sources=sources, physical=np.array([*physical.values()], dtype=bool))


_BY_POINT = [f.name for f in fields(Measurements) if f.name not in ("sources", "physical")]
