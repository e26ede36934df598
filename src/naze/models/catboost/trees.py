"""CatBoost's trees, and the statistics of categories that they test."""

import struct
from functools import cache

import numpy as np

from naze.models.catboost.adapter import CatBoostAdapter
from naze.models.catboost.counters import Combination
from naze.models.catboost.encoding import CatBoostEncoding
from naze.models.catboost.labels import MIXER, key_of
from naze.models.catboost.stored import Field, StoredModel
from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError
from naze.trees.combinations import CombinedEnsemble
from naze.trees.ensemble import NUMERIC, Nodes, TreeEnsemble, join
from naze.trees.kernels.levels import TEST, symmetric_nodes
from naze.trees.kernels.statistics import ABOVE, EMPTY, EQUAL, LABEL, LOOKUP, PART, Statistics

Part = tuple[int, int, float, bool]  # the fields of PART, less its factor


def read(adapter: CatBoostAdapter, stored: StoredModel) -> TreeEnsemble:
    is_symmetric = not len(stored.trees.array(Field.STEPS, "<u4"))
    parts = {each: _parts(stored, each) for each in dict.fromkeys(stored.counters.combinations)}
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
    numbers, counters = stored.numbers.values(), stored.counters
    n_yes_or_no = len(stored.derived) + sum(map(len, stored.one_hot.values()))
    n_later = n_yes_or_no + len(counters.n_borders)
    counts = [*(len(each.borders) for each in numbers), *[1] * n_yes_or_no, *counters.n_borders.tolist()]
    if not sum(counts):
        return np.array([(0, 0.0, True)], TEST)
    tests = np.zeros(sum(counts), TEST)
    tests["column"] = np.repeat([*(each.column for each in numbers), *range(width, width + n_later)], counts)
    tests["threshold"] = np.concatenate([*(each.borders for each in numbers), [0.5] * n_yes_or_no, counters.borders])
    tests["missing_left"] = np.repeat([each.missing_left for each in numbers] + [True] * n_later, counts)
    return tests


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
    counters = stored.counters
    tested = [(column, key_of(each)) for column, hashes in stored.one_hot.items() for each in hashes.tolist()]
    pairs = np.array([[EMPTY, key] if key % 2 else [key, EMPTY] for _, key in tested], np.uint64).ravel()
    reads = [*([(column, LABEL, 0.0, False)] for column, _ in tested), *parts.values()]
    all_parts = [(*part, _factor(len(read) - i)) for read in reads for i, part in enumerate(read)]
    places = {combination: i for i, combination in enumerate(parts, len(tested))}
    read_by = np.array([*range(len(tested)), *map(places.get, counters.combinations)], int)
    n_parts, n_keys = np.array(list(map(len, reads)), int), np.r_[np.full(len(tested), 2), counters.n_keys]

    lookups = np.zeros(len(read_by), LOOKUP)
    lookups["first_part"], lookups["n_parts"] = (n_parts.cumsum() - n_parts)[read_by], n_parts[read_by]
    lookups["first_key"] = np.r_[: len(pairs) : 2, len(pairs) + counters.first_key]
    lookups["first_value"], lookups["mask"] = n_keys.cumsum() - n_keys, n_keys - 1
    keys, values = np.concatenate([pairs, counters.keys]), np.concatenate([pairs != EMPTY, counters.values()])
    return Statistics(lookups, np.array(all_parts, PART), keys, values)


@cache
def _factor(place: int) -> int:
    """Of the part at this place from the end, from 1."""
    return pow(MIXER, place + 1, 2**64)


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
