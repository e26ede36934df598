"""As much of FlatBuffers as CatBoost's binary format needs. A field is known by its place in the schema."""

import struct
from typing import Any

import numpy as np

from naze.runtime.arrays import Array

_INTEGER, _FLOAT, _BYTE = (struct.Struct(code).unpack_from for code in ("<i", "<f", "<b"))


class Record:
    """One table of the buffer. It opens with the distance to the list of its fields' offsets, where 0 means absent."""

    __slots__ = ("_buffer", "_offsets", "_start")

    def __init__(self, buffer: bytes, pointer: int) -> None:
        self._buffer = buffer
        self._start = pointer + _INTEGER(buffer, pointer)[0]
        layout = self._start - _INTEGER(buffer, self._start)[0]
        n_fields = buffer[layout] // 2 - 2
        self._offsets = struct.unpack_from(f"<{n_fields}H", buffer, layout + 4)

    def position(self, field: int) -> int:
        """Where in the buffer a field lies, or 0."""
        offset = self._offsets[field] if field < len(self._offsets) else 0
        return self._start + offset if offset else 0

    def integer(self, field: int, default: int = 0) -> int:
        position = self.position(field)
        return _INTEGER(self._buffer, position)[0] if position else default

    def number(self, field: int, default: float = 0.0) -> float:
        position = self.position(field)
        return _FLOAT(self._buffer, position)[0] if position else default

    def choice(self, field: int) -> int:
        position = self.position(field)
        return _BYTE(self._buffer, position)[0] if position else 0

    def record(self, field: int) -> "Record":
        return Record(self._buffer, self.position(field))

    def records(self, field: int) -> list["Record"]:
        start, length = self._vector(field)
        return [Record(self._buffer, start + 4 * i) for i in range(length)]

    def array(self, field: int, dtype: Any) -> Array:
        start, length = self._vector(field)
        return np.frombuffer(self._buffer, dtype, length, start)

    def raw(self, field: int, item_size: int = 1) -> bytes:
        start, length = self._vector(field)
        return self._buffer[start : start + length * item_size]

    def _vector(self, field: int) -> tuple[int, int]:
        """Where its items start, and how many there are."""
        position = self.position(field)
        if not position:
            return 0, 0
        position += _INTEGER(self._buffer, position)[0]
        return position + 4, _INTEGER(self._buffer, position)[0]
