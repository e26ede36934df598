"""As much of FlatBuffers as CatBoost's binary format needs. A field is known by its place in the schema."""

from typing import Any

import numpy as np

from naze.runtime.arrays import Array


class Records:
    """Tables of one kind, read together, since a model may have thousands.

    Each opens with the distance to the list of its fields' offsets, where 0 means absent.
    """

    def __init__(self, buffer: bytes, pointers: Any) -> None:
        self._buffer = buffer
        self._starts = np.asarray(pointers, np.int64) + self._read("<i4", pointers)
        self._layouts = self._starts - self._read("<i4", self._starts)
        self._n_fields = self._read("<u2", self._layouts) // 2 - 2

    def __len__(self) -> int:
        return len(self._starts)

    def _read(self, dtype: str, positions: Any) -> Array:
        at_each_byte: Array = np.ndarray(len(self._buffer) - np.dtype(dtype).itemsize + 1, dtype, self._buffer, 0, [1])
        return np.asarray(at_each_byte[np.asarray(positions, np.int64)])

    def _positions(self, field: int) -> Array:
        """Where in the buffer a field lies, or 0."""
        is_listed = field < self._n_fields
        offsets = self._read("<u2", (self._layouts + 4 + 2 * field) * is_listed) * is_listed
        return np.asarray((self._starts + offsets) * (offsets > 0))

    def scalars(self, field: int, dtype: str = "<i4", default: float = 0) -> Array:
        positions = self._positions(field)
        return np.where(positions > 0, self._read(dtype, positions), default)

    def inner(self, field: int) -> "Records":
        """The one table that each holds."""
        return Records(self._buffer, self._positions(field))

    def listed(self, field: int) -> "Records":
        """The tables in a vector of the only one."""
        (start,), (length,) = self._vectors(field)
        return Records(self._buffer, start + 4 * np.arange(length))

    def lengths(self, field: int) -> Array:
        return self._vectors(field)[1]

    def raw(self, field: int, item_size: int) -> list[bytes]:
        """Each one's vector."""
        starts, lengths = self._vectors(field)
        ends = starts + lengths * item_size
        return [self._buffer[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]

    def array(self, field: int, dtype: Any) -> Array:
        """The vectors of all, one after another."""
        return np.frombuffer(b"".join(self.raw(field, np.dtype(dtype).itemsize)), dtype)

    def _vectors(self, field: int) -> tuple[Array, Array]:
        """Where their items start, and how many there are."""
        positions = self._positions(field)
        is_there = positions > 0
        starts = (positions + self._read("<i4", positions)) * is_there
        return starts + 4, self._read("<i4", starts).astype(np.int64) * is_there
