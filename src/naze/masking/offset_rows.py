"""Mixed rows for a model with offsets. A row keeps its offset, whatever values it takes from others."""

from collections.abc import Callable, Iterator
from typing import Self

from naze.data.table import Table
from naze.masking.mixed_rows import Mixer
from naze.models.offsets import Offsets
from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError

_NO_OFFSET = "a row that is not one of the data's has no offset"


class OffsetMixer:
    """A `Mixer` whose pool is the data. ``raw`` gives the scores without the offsets."""

    def __init__(self, raw: Mixer, offsets: Offsets) -> None:
        self.raw, self.offsets = raw, offsets

    def with_rows(self, table: Table, lead: bool = True) -> Self:
        raise UnsupportedModelError(_NO_OFFSET)

    def gather(self, index: Array) -> Array:
        raise UnsupportedModelError(_NO_OFFSET)

    def mix(self, masks: Array, own: Array, other: Array) -> Array:
        """The row is ``other``, with some values from ``own``."""
        return self.offsets.outputs(self.raw.mix(masks, own, other) + self.offsets.shifts[other])

    def sweep(self, players: Array, points: Table, rows: Array, of: Callable[[Array], Array]) -> Iterator[Array]:
        done = 0
        for scores in self.raw.sweep(players, points, rows, lambda scores: scores):
            shifted = scores + self.offsets.shifts[rows[done : done + len(scores)], None]
            outputs = self.offsets.outputs(shifted.reshape(-1, shifted.shape[-1]))
            yield of(outputs).reshape(len(scores), len(points), -1)
            done += len(scores)

    def in_fast_order(self, rows: Array, players: Array) -> Array:
        return self.raw.in_fast_order(rows, players)
