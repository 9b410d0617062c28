"""The expected events of every process in every bin, as a function of the parameters."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pdfbayes.models.template.data import Workspace
from pdfbayes.models.template.parameters import BY_BIN, Parameter

# The value, slope and curvature at +1 and -1 of each power from 1 to 6
_POWERS = np.arange(1, 7)
_MATCH = np.array(
    [
        f * side ** (_POWERS - n)
        for n, f in enumerate((_POWERS**0, _POWERS, _POWERS * (_POWERS - 1)))
        for side in (1.0, -1.0)
    ]
)


class Yields(NamedTuple):
    """A workspace as arrays; places count in (1, *all parameters' numbers, *functions' values).

    Attributes
    ----------
    nominal
        Shape (row, bin): a row for each process of a channel, and the channels' bins in turn.
    factors
        Shape (factor, row, bin): the places of what multiplies it.
    shape_of, shapes
        Shapes (histosys,) and (2 histosys, row × bin): their places, and their odd and even parts.
    norm_of, norm_cell
        Shape (normsys,): the place of each use of one, and the (row, channel) that it scales.
    polynomials, logs
        Shapes (6, normsys) and (2, normsys): its factor within ±1, and the log at +1 and -1.
    cells
        Shape (row, bin): the number of each one's (row, channel).
    """

    nominal: Any
    factors: Any
    shape_of: Any
    shapes: Any
    norm_of: Any
    norm_cell: Any
    polynomials: Any
    logs: Any
    cells: Any

    @classmethod
    def of(
        cls, workspace: Workspace, parameters: Mapping[str, Parameter], scaled: Sequence[str]
    ) -> "Yields":
        """Lay a workspace out; each process in `scaled` is multiplied by a function's value."""
        ends = np.cumsum([1, *(len(parameter.init) for parameter in parameters.values())])
        first = dict(zip(parameters, ends.tolist(), strict=False))
        channels = workspace.channels
        sizes, rows = (
            [len(c.samples[0].data) for c in channels],
            max(len(c.samples) for c in channels),
        )
        nominal = np.zeros((rows, sum(sizes)))
        factors: list[np.ndarray] = []
        shapes: dict[int, np.ndarray] = {}
        norms = []
        for number, channel in enumerate(channels):
            size, used = sizes[number], set()
            bins = slice(sum(sizes[:number]), sum(sizes[: number + 1]))
            for row, sample in enumerate(channel.samples):
                nominal[row, bins] = sample.data
                own = [ends[-1] + scaled.index(sample.name)] if sample.name in scaled else []
                for modifier in sample.modifiers:
                    place, given = first[modifier.name], np.array(modifier.numbers(size), float)
                    if modifier.type == "normsys":
                        norms.append((place, row * len(channels) + number, *given[:, 0]))
                    elif modifier.type == "histosys":
                        parts = shapes.setdefault(place, np.zeros((2, *nominal.shape)))
                        parts[:, row, bins] = (
                            (given[0] - given[1]) / 2,
                            given.mean(axis=0) - sample.data,
                        )
                    else:
                        own.append(place + np.arange(size) * (modifier.type in BY_BIN))
                        used |= {modifier.name} if modifier.type == "staterror" else set()
                factors += [np.zeros(nominal.shape, int) for _ in range(len(own) - len(factors))]
                for table, places in zip(factors, own, strict=False):
                    table[row, bins] = places
            first |= {name: first[name] + size for name in used}
        norm_of, norm_cell, high, low = np.reshape(norms, (-1, 4)).T
        up, down = np.log(high), np.log(low)
        matched = [high - 1, low - 1, high * up, -low * down, high * up**2, low * down**2]
        return cls(
            nominal,
            np.array(factors, int).reshape(-1, *nominal.shape),
            np.array([*shapes], int),
            np.reshape([*shapes.values()], (-1, 2, nominal.size))
            .swapaxes(0, 1)
            .reshape(-1, nominal.size),
            norm_of.astype(int),
            norm_cell.astype(int),
            np.linalg.solve(_MATCH, matched),
            np.array([up, down]),
            np.arange(rows)[:, None] * len(channels) + np.repeat(np.arange(len(channels)), sizes),
        )

    def at(self, values: jax.Array) -> jax.Array:
        """Return the yields, with HistFactory's interpolation codes 4 and 4p."""
        found = jnp.asarray(self.nominal)
        if len(self.shape_of):
            a = values[self.shape_of]
            even = jnp.where(abs(a) < 1, a**2 * (15 + a**2 * (3 * a**2 - 10)) / 8, abs(a))
            found += (jnp.append(a, even) @ self.shapes).reshape(found.shape)
        if len(self.norm_of):
            a, inside = values[self.norm_of], 0.0
            clipped = jnp.clip(a, -1, 1)
            for coefficient in self.polynomials[::-1]:
                inside = (inside + coefficient) * clipped
            # Beyond ±1 the factor goes on as an exponential.
            outside = (a - clipped) * jnp.where(a > 0, self.logs[0], -self.logs[1])
            logs = jnp.log(jnp.maximum(1 + inside, 1e-100)) + outside
            found *= jnp.exp(jax.ops.segment_sum(logs, self.norm_cell, found.size)[self.cells])
        for places in self.factors:
            found *= values[places]
        return found
