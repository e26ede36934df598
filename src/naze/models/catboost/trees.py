"""CatBoost's trees, and the statistics of categories that they test."""

import struct
from typing import Any

import numpy as np

from naze.models.catboost.adapter import CatBoostAdapter
from naze.models.catboost.encoding import CatBoostEncoding
from naze.models.catboost.labels import MIXER, key_of
from naze.models.catboost.stored import Combination, Field, StoredModel
from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError
from naze.trees.combinations import CombinedEnsemble
from naze.trees.ensemble import NUMERIC, Nodes, TreeEnsemble, join
from naze.trees.kernels.levels import TEST, symmetric_nodes
from naze.trees.kernels.statistics import ABOVE, EMPTY, EQUAL, LABEL, LOOKUP, PART, Statistics

Part = tuple[int, int, float, bool]  # the fields of PART, less its factor


def read(adapter: CatBoostAdapter, stored: StoredModel) -> TreeEnsemble:
    is_symmetric = not len(stored.trees.array(Field.STEPS, "<u4"))
    parts = {each: _parts(stored, each) for each in {counter.combination for counter in stored.counters}}
    is_combined = any(len({part[0] for part in each}) > 1 for each in parts.values())
    if is_combined and not is_symmetric:
        raise UnsupportedModelError("a split tests a combination of columns, and its trees are not symmetric")
    if stored.derived and not is_symmetric:
        raise UnsupportedModelError("it splits on texts or embeddings, and its trees are not symmetric")
    width = adapter.n_features or 0
    tests = _tests(stored, width)
    nodes, sizes = _symmetric(stored, tests) if is_symmetric else _nested(stored, tests)
    scale, bias = adapter.estimator.get_scale_and_bias()
    np.multiply(nodes.value, scale, out=nodes.value)
    starts, output = np.cumsum([0, *sizes]), np.zeros(len(sizes))
    intercept = np.broadcast_to(bias, stored.n_outputs)
    encoding = _encoding(adapter, stored, _statistics(stored, parts))
    if is_combined:
        return CombinedEnsemble(
            nodes, starts, output, intercept, encoding, statistics=encoding.statistics, n_plain=encoding.n_plain
        )
    return TreeEnsemble(nodes, starts, output, intercept, encoding, symmetric=is_symmetric)


def _tests(stored: StoredModel, width: int) -> Array:
    """What each of the model's numbered splits asks of the columns of `CatBoostEncoding`."""
    numbers = stored.numbers.values()
    tests = [(column, border, left) for column, borders, left in numbers for border in borders.tolist()]
    n_yes_or_no = len(stored.derived) + sum(map(len, stored.one_hot.values()))
    tests += [(width + i, 0.5, True) for i in range(n_yes_or_no)]
    for column, counter in enumerate(stored.counters, width + n_yes_or_no):
        tests += [(column, border, True) for border in counter.borders.tolist()]
    return np.array(tests or [(0, 0.0, True)], TEST)


def _encoding(adapter: CatBoostAdapter, stored: StoredModel, statistics: Statistics) -> CatBoostEncoding:
    first_read = statistics.parts["column"][statistics.lookups["first_part"]]
    origins = np.array([*range(adapter.n_features or 0), *stored.derived, *first_read.tolist()])
    places = _places_of_derived(stored)
    return CatBoostEncoding(adapter, hashes_labels=True, origins=origins, statistics=statistics, derived=places)


def _places_of_derived(stored: StoredModel) -> Array:
    """For each split on a text or an embedding: a tree that makes it, and its bit in that tree's leaf index."""
    splits = stored.trees.array(Field.SPLITS, "<i4") - sum(len(each.borders) for each in stored.numbers.values())
    starts = stored.trees.array(Field.STARTS, "<i4")
    positions = np.flatnonzero((splits >= 0) & (splits < len(stored.derived)))
    trees = np.searchsorted(starts, positions, "right") - 1
    places = np.zeros((len(stored.derived), 2), np.int64)
    places[splits[positions]] = np.column_stack([trees, positions - starts[trees]])
    return places


def _parts(stored: StoredModel, combination: Combination) -> list[Part]:
    """In the order in which they enter a key."""
    parts = [(stored.categories[i], LABEL, 0.0, False) for (i,) in struct.iter_unpack("<i", combination.categories)]
    for i, border in struct.iter_unpack("<if", combination.borders):
        parts.append((stored.numbers[i].column, ABOVE, border, not stored.numbers[i].missing_left))
    for i, hashed in struct.iter_unpack("<ii", combination.one_hot):
        parts.append((stored.categories[i], EQUAL, hashed, False))
    return parts


def _statistics(stored: StoredModel, parts: dict[Combination, list[Part]]) -> Statistics:
    """A test of one label counts as a statistic too, whose table has one key."""
    tables: list[tuple[list[Part], Array, Array]] = []
    for column, hashes in stored.one_hot.items():
        for key in map(key_of, hashes.tolist()):
            keys = np.array([EMPTY, key] if key % 2 else [key, EMPTY], np.uint64)
            tables.append(([(column, LABEL, 0.0, False)], keys, keys != EMPTY))
    tables += [(parts[counter.combination], counter.counts.keys, counter.values()) for counter in stored.counters]

    all_parts: list[Any] = []
    lookups, all_keys, all_values = [], [np.zeros(0, np.uint64)], [np.zeros(0, np.float32)]
    first_key, n_keys, n_values = {}, 0, 0
    for read, keys, values in tables:
        if id(keys) not in first_key:  # counters that differ in their prior share them
            first_key[id(keys)] = n_keys
            all_keys.append(keys)
            n_keys += len(keys)
        lookups.append((len(all_parts), len(read), first_key[id(keys)], n_values, len(keys) - 1))
        all_parts += [(*part, MIXER ** (len(read) + 1 - i) % 2**64) for i, part in enumerate(read)]
        all_values.append(values)
        n_values += len(values)
    return Statistics(
        np.array(lookups, LOOKUP), np.array(all_parts, PART), np.concatenate(all_keys), np.concatenate(all_values)
    )


def _nodes(left: Array, tests: Array, cover: Array, value: Array) -> Nodes:
    numeric, no_gain = np.full(len(left), NUMERIC), np.full(len(left), np.nan)
    column, threshold, missing_left = tests["column"], tests["threshold"], tests["missing_left"]
    return Nodes(left, left + 1, column, threshold, missing_left, numeric, cover, value, no_gain)


def _leaves(stored: StoredModel) -> tuple[Array, Array]:
    values = stored.trees.array(Field.LEAF_VALUES, "<f8").reshape(-1, stored.n_outputs)
    weights = stored.trees.array(Field.LEAF_WEIGHTS, "<f8")
    if len(weights) != len(values):
        raise UnsupportedModelError("it does not hold the weights of its leaves")
    return values, weights


def _symmetric(stored: StoredModel, tests: Array) -> tuple[Nodes, list[int]]:
    """The nodes, and their number in each tree. The last split is the root, as in CatBoost's own SHAP values."""
    depths = stored.trees.array(Field.SIZES, "<i4").astype(np.int64)
    splits = stored.trees.array(Field.SPLITS, "<i4")
    values, weights = _leaves(stored)
    if len(splits) != depths.sum() or len(values) != (1 << depths).sum():
        raise UnsupportedModelError("its trees have other sizes than it states")
    return symmetric_nodes(depths, tests.take(splits), values, weights), ((2 << depths) - 1).tolist()


def _nested(stored: StoredModel, tests: Array) -> tuple[Nodes, list[int]]:
    """A stored node has the distance to each child. Where that is 0, the node's own leaf stands for the child."""
    steps = stored.trees.array(Field.STEPS, "<u4").view("<u2").reshape(-1, 2).tolist()
    splits = stored.trees.array(Field.SPLITS, "<i4")
    leaf_of = stored.trees.array(Field.VALUE_OF_NODE, "<u4") // stored.n_outputs
    values, weights = _leaves(stored)
    trees = []
    for root in stored.trees.array(Field.STARTS, "<i4").tolist():
        walked, left = [(root, any(steps[root]))], []
        for node, is_split in walked:  # grows as it is walked, breadth first
            left.append(len(walked) if is_split else -1)
            if is_split:
                walked += [(node + step, step > 0 and any(steps[node + step])) for step in steps[node]]
        nodes, are_splits = np.array(walked).T
        leaves = np.where(are_splits, 0, leaf_of[nodes])
        cover = weights[leaves]
        for i in np.flatnonzero(are_splits)[::-1].tolist():
            cover[i] = cover[left[i]] + cover[left[i] + 1]
        trees.append(_nodes(np.array(left), tests[splits[nodes] * are_splits], cover, values[leaves]))
    return join(trees)[0], [len(tree.left) for tree in trees]
