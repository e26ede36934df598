"""The columns of a frame of outputs or of true labels, which go by their names."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

from naze.data.spelling import fold
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.validation import listing

_NUMBERED = re.compile(r"(label|class|output|column)?[ _]?\d+( = .*)?", re.IGNORECASE)


def columns_of(frame: Any) -> tuple[str, ...]:
    """Of a frame of pandas, Polars or Arrow; none for anything else."""
    if len(getattr(frame, "shape", ())) != 2:
        return ()
    kind = type(frame)  # on a pandas frame itself, any column is an attribute
    return tuple(map(str, frame.column_names if hasattr(kind, "column_names") else getattr(frame, "columns", ())))


def are_numbered(names: Sequence[str]) -> bool:
    """Whether they are such as a library makes up."""
    return all(map(_NUMBERED.fullmatch, names))


def in_order_of(names: Sequence[str], y: Array, columns: Sequence[str], must_match: bool) -> Array:
    """The ``columns`` of ``y`` in the order of a model's ``names``.

    They go by position where one side has only numbers; and unless they ``must_match``, where the two share no name.
    """
    if len(columns) != len(names) or len(names) < 2:
        return y
    given, own = list(map(fold, columns)), list(map(fold, names))
    is_nameless = are_numbered(columns) or are_numbered(names)
    order = _order(given, own) or (None if are_numbered(names) else _order(_bare(given), _bare(own)))
    if order:
        return y[:, order]
    is_misplaced = any(column != name and column in own for column, name in zip(given, own, strict=True))
    if is_misplaced or (must_match and not is_nameless):
        raise DataError(
            f"y has the columns {listing(columns)}, and the model {listing(names)}. Name them alike, or pass y as an "
            "array in the model's order."
        )
    return y


def _order(given: Sequence[Hashable], own: Sequence[Hashable]) -> list[int] | None:
    position = {name: j for j, name in enumerate(given)}
    return [position[name] for name in own] if len(position) == len(own) and position.keys() == set(own) else None


def _bare(names: list[str]) -> list[frozenset[str]]:
    """Without the words that all of them have, such as the "p" of ``p_cat`` and ``p_dog``."""
    words = [frozenset(name.split()) for name in names]
    shared = frozenset.intersection(*words)
    return [each - shared for each in words]
