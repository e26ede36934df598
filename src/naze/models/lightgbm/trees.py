"""LightGBM, from its text model, which is flat and so has no limit on depth."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import orjson

from naze.data.table import Table
from naze.models.lightgbm.adapter import LightGBMAdapter
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import UnsupportedModelError
from naze.trees.encoding import Encoding
from naze.trees.ensemble import NUMERIC, CategorySets, Nodes, TreeEnsemble

_IS_CATEGORY, _DEFAULT_LEFT = 1, 2  # the low bits of a decision type
_NOTHING_IS_MISSING, _ZERO_IS_MISSING = 0, 1  # its next two bits
BUFFER = 1 << 20
LIGHTGBM_ZERO = float(np.float32(1e-35))
"""LightGBM reads anything up to this magnitude as zero."""


@dataclass
class LightGBMEncoding(Encoding):
    zero_is_missing: Array = field(default_factory=lambda: np.zeros(0, bool))  # by input column

    def __call__(self, table: Table, columns: Array) -> Array:
        values = super().__call__(table, columns)
        if not table.named and table.native.dtype.kind in "iu":
            values = values.astype(np.float32).astype(np.float64)
        return np.where(np.abs(values) <= LIGHTGBM_ZERO, np.where(self.zero_is_missing[columns], np.nan, 0.0), values)


def _texts(adapter: LightGBMAdapter) -> Iterator[str]:
    """The trees up to the best round, as predict goes. LightGBM writes a text twice if it overflows its buffer."""
    booster, first = adapter.booster, adapter.first_round
    n_rounds = max(booster.best_iteration, 0) or booster.current_iteration()
    of_round = 1.2 * len(_only_trees(first)) + 1
    room = BUFFER - len(first) - 40 * (adapter.n_features or 0)  # it lists the importance of each column
    size = int(room / of_round) if room > max(BUFFER / 2, of_round) else n_rounds
    for rounds in batches(n_rounds, size):
        yield _only_trees(booster.model_to_string(rounds.stop - rounds.start, rounds.start))


def _only_trees(text: str) -> str:
    """The rest has lines that start with column names."""
    return text[text.find("\nTree=") : text.index("\nend of trees")]


def _numbers(text: str, dtype: type) -> Array:
    """orjson reads floats three times as fast as NumPy does, but neither inf nor nan."""
    if dtype is int or "n" in text:
        return np.fromstring(text, dtype, sep=" ")
    return np.array(orjson.loads(f"[{text.replace(' ', ',')}]"), dtype)


def read(adapter: LightGBMAdapter) -> TreeEnsemble:
    lines: defaultdict[str, list[str]] = defaultdict(list)
    for text in _texts(adapter):
        for line in text.split("\n"):
            key, _, numbers = line.partition("=")
            lines[key].append(numbers)
    if "1" in lines["is_linear"]:
        raise UnsupportedModelError("linear_tree=True puts a linear model in each leaf, where a constant is needed")

    def gather(key: str, dtype: type = int) -> Array:
        return _numbers(" ".join(filter(None, lines[key])), dtype)

    # Each tree's splits come first, then its leaves; a negative child c is leaf number ~c.
    n_leaves = gather("num_leaves")
    starts = np.cumsum([0, *(2 * n_leaves - 1)])
    tree = np.repeat(np.arange(len(n_leaves)), 2 * n_leaves - 1)
    is_split = np.arange(starts[-1]) - starts[tree] < n_leaves[tree] - 1
    tree = tree[is_split]

    def merged(at_splits: Array | float, at_leaves: Array | float) -> Array:
        both = np.empty(starts[-1])
        both[is_split], both[~is_split] = at_splits, at_leaves
        return both

    def children(key: str) -> Array:
        child = gather(key)
        return merged(np.where(child < 0, n_leaves[tree] - 1 + ~child, child), -1)

    column, threshold, decision = gather("split_feature"), gather("threshold", float), gather("decision_type")
    categorical, missing = decision & _IS_CATEGORY > 0, decision >> 2
    # Where nothing was missing in training, NaN is read as 0. It never belongs to a category set.
    missing_left = np.where(missing == _NOTHING_IS_MISSING, threshold >= 0, decision & _DEFAULT_LEFT > 0) & ~categorical
    zero_is_missing = np.zeros(adapter.n_features or 0, bool)
    zero_is_missing[column[(missing == _ZERO_IS_MISSING) & ~categorical]] = True

    sets, category = CategorySets(), np.full(len(column), NUMERIC)
    listed = zip(lines["cat_boundaries"], lines["cat_threshold"], strict=True)
    for t, (bounds, words) in zip(np.unique(tree[categorical]), listed, strict=True):
        ends, bits = list(map(int, bounds.split())), list(map(int, words.split()))
        first = (starts[t] - t) // 2  # the splits in earlier trees
        for i in first + np.flatnonzero(categorical[first : first + n_leaves[t] - 1]):
            category[i] = sets.add_words(bits[ends[int(threshold[i])] : ends[int(threshold[i]) + 1]])

    leaf_counts = _numbers(" ".join(line or "1" for line in lines["leaf_count"]), int)
    nodes = Nodes(
        left=children("left_child"),
        right=children("right_child"),
        column=merged(column, 0),
        threshold=merged(threshold, 0),
        missing_left=merged(missing_left, 0),
        category=merged(category, NUMERIC),
        cover=merged(gather("internal_count"), leaf_counts),
        value=merged(0, gather("leaf_value", float) / adapter.divisor)[:, None],
        gain=merged(gather("split_gain", float), 0),
    )
    k = adapter.booster.num_model_per_iteration()
    encoding = LightGBMEncoding(adapter, np.float64, zero_is_missing=zero_is_missing)
    return TreeEnsemble(nodes, starts, np.arange(len(n_leaves)) % k, np.zeros(k), encoding, sets.array())
