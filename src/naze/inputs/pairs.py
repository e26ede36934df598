"""The ways in which users write a pair of texts."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from naze.runtime.errors import DataError

_KEYS = (("text", "text_pair"), ("question", "context"))
"""Those of the pipelines."""


def as_pair(item: Any) -> tuple[str, str] | None:
    if isinstance(item, Mapping):
        item = next(([item[key] for key in keys] for keys in _KEYS if item.keys() == set(keys)), None)
    is_pair = isinstance(item, tuple | list) and len(item) == 2 and all(isinstance(part, str) for part in item)
    return (str(item[0]), str(item[1])) if is_pair else None


def pairs_in(data: Any, takes_only_pairs: bool) -> list[Any]:
    """The pairs of a dict or of a frame of two columns; none for anything else. A second column may be a label."""
    if isinstance(data, pd.DataFrame) and data.shape[1] == 2:
        keys = next((list(keys) for keys in _KEYS if set(keys) == set(data)), None)
        if keys is None and not takes_only_pairs:
            raise DataError(
                f"This network takes texts, and the frame has the columns {list(data)}. Pass the column of texts; or, "
                "for pairs, name them 'text' and 'text_pair', or 'question' and 'context'."
            )
        return list(data[keys or list(data)].itertuples(index=False, name=None))
    return [data] if isinstance(data, Mapping) and as_pair(data) else []


def checked_pairs(items: list[Any]) -> list[tuple[str, str]]:
    pairs = []
    for i, item in enumerate(items):
        if (pair := as_pair(item)) is None:
            raise DataError(
                f"Input number {i} is {str(item)[:60]}, and no pair of strings. Give a string for every input, or a "
                "pair for every input."
            )
        pairs.append(pair)
    return pairs
