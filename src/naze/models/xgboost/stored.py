"""XGBoost's own binary form of a model, Universal Binary JSON, with the arrays of all trees taken at once.

A general decoder would make an object of every tree and a number of every node, which takes several times as long as
the rest of a small call.
"""

from collections.abc import Collection
from struct import Struct
from typing import Any, NamedTuple

import numpy as np

from naze.runtime.arrays import Array

_NUMBERS = {
    ord(marker): np.dtype(dtype)
    for marker, dtype in zip("iUIlLdD", ("i1", "u1", ">i2", ">i4", ">i8", ">f4", ">f8"), strict=True)
}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_COUNT = Struct(">xq")  # XGBoost writes every length as the marker L and 64 bits
_HEAD = Struct(">Bxxq")  # of a typed array: its type, then # and its length
_SIZES = {marker: dtype.itemsize for marker, dtype in _NUMBERS.items()}


class Joined(NamedTuple):
    """One array of several trees, and its length in each."""

    values: Array
    lengths: list[int]


def _key(name: str) -> bytes:
    return b"L" + len(name).to_bytes(8) + name.encode()


class StoredTrees:
    """The list of trees, which starts at ``start``. ``last`` is the last tree, decoded."""

    def __init__(self, raw: bytes, start: int, count: int) -> None:
        self.raw, self.start, self.count = raw, start, count
        self.last: dict[str, Any] = {}
        self.end = start
        if count:
            opening = raw[start : start + 1 + _COUNT.size + _COUNT.unpack_from(raw, start + 1)[0]]
            self.last, self.end = _decode(raw, raw.rindex(opening))

    def gather(self, names: Collection[str], n_trees: int) -> dict[str, Joined]:
        """Some arrays of the first so many trees, in one pass."""
        if not n_trees:
            return dict.fromkeys(names, Joined(np.zeros(0, np.int32), []))
        raw, position = self.raw, self.start
        pieces: dict[str, list[bytes]] = {name: [] for name in self.last if name in names}  # in the stored order
        wanted = [(_key(name) + b"[$", len(name) + _COUNT.size + 2, each) for name, each in pieces.items()]
        dtypes = [_NUMBERS[raw[raw.index(key, position) + size]] for key, size, _ in wanted]
        for _ in range(n_trees):
            for key, size, each in wanted:
                start = raw.index(key, position) + size + _HEAD.size
                marker, length = _HEAD.unpack_from(raw, start - _HEAD.size)
                position = start + length * _SIZES[marker]
                each.append(raw[start:position])
        return {name: _joined(each, dtype) for (name, each), dtype in zip(pieces.items(), dtypes, strict=True)}


def _joined(pieces: list[bytes], dtype: np.dtype[Any]) -> Joined:
    values, size = np.frombuffer(b"".join(pieces), dtype), dtype.itemsize
    return Joined(values.astype(dtype.newbyteorder("=")), [len(piece) // size for piece in pieces])


def learner(raw: bytes) -> Any:
    """As in XGBoost's JSON, but with `StoredTrees` for the list of trees."""
    return _decode(raw, 0)[0]["learner"]


def _decode(raw: bytes, position: int) -> tuple[Any, int]:
    """The value that starts here, and where it ends."""
    marker, position = raw[position], position + 1
    if marker in _NUMBERS:
        dtype = _NUMBERS[marker]
        return np.frombuffer(raw, dtype, 1, position).item(), position + dtype.itemsize
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], position
    return {"S": _text, "[": _list, "{": _object}[chr(marker)](raw, position)


def _text(raw: bytes, position: int) -> tuple[Any, int]:
    start = position + _COUNT.size
    end = start + _COUNT.unpack_from(raw, position)[0]
    return raw[start:end].decode(errors="replace"), end


def _list(raw: bytes, position: int) -> tuple[Any, int]:
    dtype = None
    if raw[position] == ord("$"):
        dtype, position = _NUMBERS[raw[position + 1]], position + 2
    (count,) = _COUNT.unpack_from(raw, position + 1)
    position += 1 + _COUNT.size
    if dtype is not None:
        return np.frombuffer(raw, dtype, count, position).tolist(), position + count * dtype.itemsize
    items = []
    for _ in range(count):
        item, position = _decode(raw, position)
        items.append(item)
    return items, position


def _object(raw: bytes, position: int) -> tuple[Any, int]:
    found: dict[str, Any] = {}
    while raw[position] != ord("}"):
        name, position = _text(raw, position)
        if name == "trees" and raw.startswith(b"[#", position):
            trees = StoredTrees(raw, position + 2 + _COUNT.size, _COUNT.unpack_from(raw, position + 2)[0])
            found[name], position = trees, trees.end
        else:
            found[name], position = _decode(raw, position)
    return found, position + 1
