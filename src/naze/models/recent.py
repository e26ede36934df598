"""What was read from the last few boosters, so that a loop of small calls reads its model once.

An entry is found by a signature of the model's content, so a refit cannot meet an old one, and what it gives is still
compared with the model's own outputs at each call. None holds on to the user's object.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from naze.models.adapter import Adapter
    from naze.trees.ensemble import TreeEnsemble

MOST_NODES = 200_000
"""With what the kernels prepare for them, so many take about 60 MB. A larger model is read at each call."""
_entries: deque[tuple[Any, TreeEnsemble]] = deque(maxlen=4)


def forget() -> None:
    _entries.clear()


def _find(key: Any) -> TreeEnsemble | None:
    return next((trees for known, trees in list(_entries) if known == key), None)


def remembered_trees(adapter: Adapter, key: Any, read: Callable[[], TreeEnsemble]) -> TreeEnsemble:
    """``key`` stands for all that ``read`` depends on, or is None for a model that is to be read each time."""
    if key is None:
        return read()
    if (kept := _find(key)) is not None:
        if kept.prepared is None:  # only a model that comes again is worth the memory
            kept.prepared = {}
        return _bound(kept, adapter)
    trees = read()
    if trees.starts[-1] <= MOST_NODES:
        _entries.append((key, _bound(trees, None)))
    return trees


def _bound(trees: TreeEnsemble, adapter: Any) -> TreeEnsemble:
    other = copy(trees)
    other.encoding = replace(trees.encoding, adapter=adapter)
    return other
