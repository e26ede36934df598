"""scikit-learn's trees, forests, boostings, bagging and isolation forest."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from naze.models.sklearn.adapter import EstimatorAdapter, kept_classes, mean_path_length
from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError
from naze.runtime.libraries import lineage
from naze.trees.encoding import Encoding
from naze.trees.ensemble import NUMERIC, CategorySets, Nodes, TreeEnsemble, join

_NODE_FIELDS = {
    *("left_child", "right_child", "feature", "threshold", "impurity", "n_node_samples"),
    *("weighted_n_node_samples", "missing_go_to_left", "left_cat_bitset", "split_kind"),
}
_BITSET_SPLIT, _HASH_SPLIT = 1, 2

Member = tuple[Any, Array, int, Array | None]
"""A fitted tree, its leaf values, its first output, and the input columns that it was given (None for all)."""


def read(adapter: EstimatorAdapter) -> TreeEnsemble:
    if "BaseHistGradientBoosting" in adapter.kinds:
        return _read_histogram_boosting(adapter)
    return sum_of(adapter, list(_members(adapter)))


def sum_of(adapter: EstimatorAdapter, members: list[Member]) -> TreeEnsemble:
    from sklearn.utils import get_tags

    sets = CategorySets()
    nodes, starts = join([_nodes(adapter, member, sets) for member in members])
    output = np.array([member[2] for member in members])
    intercept = np.zeros(output.max() + nodes.value.shape[1])
    if "BaseGradientBoosting" in adapter.kinds:
        intercept = _initial_score(adapter.estimator)
    encoding = Encoding(adapter, takes_nan=get_tags(adapter.estimator).input_tags.allow_nan, takes_infinity=False)
    return TreeEnsemble(nodes, starts, output, intercept, encoding, sets.array())


def _members(adapter: EstimatorAdapter) -> Iterator[Member]:
    model, kinds = adapter.estimator, adapter.kinds
    trees = getattr(model, "estimators_", [model])
    if "AdaBoostRegressor" in kinds:
        raise UnsupportedModelError("AdaBoostRegressor predicts a weighted median of its trees, which is not a sum")
    if "BaseGradientBoosting" in kinds:
        for (_, k), tree in np.ndenumerate(trees):
            yield tree, tree.tree_.value[:, :, 0] * model.learning_rate, k, None
    elif "AdaBoostClassifier" in kinds:
        k = len(model.classes_)
        for tree, weight in zip(trees, model.estimator_weights_ / model.estimator_weights_.sum(), strict=False):
            winner = tree.classes_[tree.tree_.value[:, 0].argmax(1)]
            votes = np.where(winner[:, None] == model.classes_, weight, -weight / (k - 1))
            yield tree, np.diff(votes) if k == 2 else votes, 0, None
    elif "IsolationForest" in kinds:
        for tree, columns in zip(trees, model.estimators_features_, strict=True):
            length = tree.tree_.compute_node_depths() - 1 + mean_path_length(tree.tree_.n_node_samples)
            yield tree, length[:, None] / len(trees), 0, columns if len(columns) < model.n_features_in_ else None
    elif "BaseBagging" in kinds:
        for tree, columns in zip(trees, model.estimators_features_, strict=True):
            values = _leaf_values(tree)
            if hasattr(model, "classes_"):  # a member knows only the classes that it drew
                values = values @ np.eye(len(model.classes_))[tree.classes_.astype(int)]
            yield tree, values / len(trees), 0, columns
    else:
        for tree in trees:
            yield tree, _leaf_values(tree) / len(trees), 0, None


def _leaf_values(tree: Any) -> Array:
    value: Array = tree.tree_.value
    if not hasattr(tree, "classes_"):
        return value[:, :, 0]
    if tree.n_outputs_ == 1:
        return value[:, 0]
    return np.hstack([value[:, j, kept_classes(count)] for j, count in enumerate(tree.n_classes_)])


def _initial_score(model: Any) -> Array:
    start = model.init_
    constant = lineage(start, "sklearn") & {"DummyRegressor", "DummyClassifier"} and start.strategy != "stratified"
    if start != "zero" and not constant:
        raise UnsupportedModelError(f"its init={type(start).__name__} varies with the input, and is no tree of the sum")
    return np.asarray(model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0])


def _nodes(adapter: EstimatorAdapter, member: Member, sets: CategorySets) -> Nodes:
    tree, value, _, columns = member
    record = tree.tree_.__getstate__()["nodes"]
    if unknown := set(record.dtype.names) - _NODE_FIELDS:
        raise UnsupportedModelError(f"its trees have fields that this release of naze does not know: {sorted(unknown)}")
    left, right, cover = record["left_child"], record["right_child"], record["weighted_n_node_samples"]
    column = record["feature"] if columns is None else columns[np.maximum(record["feature"], 0)]
    category = np.full(len(record), NUMERIC)
    if "split_kind" in record.dtype.names:
        for i in np.flatnonzero((record["split_kind"] > 0) & (left >= 0)):
            category[i] = _category_set(record[i], adapter.categories.get(column[i]), sets)
    impurity = cover * record["impurity"]
    with np.errstate(invalid="ignore"):  # a survival tree stores infinity
        gain = impurity - impurity[left] - impurity[right]
    return Nodes(left, right, column, record["threshold"], record["missing_go_to_left"], category, cover, value, gain)


def _category_set(node: Any, labels: list[Any] | None, sets: CategorySets) -> int:
    if labels is None or node["split_kind"] not in (_BITSET_SPLIT, _HASH_SPLIT):
        raise UnsupportedModelError("its members have category splits of a kind that naze cannot follow")
    if node["split_kind"] == _BITSET_SPLIT:
        return sets.add_words(node["left_cat_bitset"].tolist())
    # Extra trees send a code left by the last bit of a seeded hash (Wellons's lowbias32).
    mixed = np.arange(len(labels), dtype=np.uint32) ^ node["left_cat_bitset"][0]
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        mixed = (mixed ^ mixed >> shift) * np.uint32(factor)
    return sets.add_codes(np.flatnonzero(mixed & 1))


def _read_histogram_boosting(adapter: EstimatorAdapter) -> TreeEnsemble:
    model, sets = adapter.estimator, CategorySets()
    trees = [tree for iteration in model._predictors for tree in iteration]
    record = np.concatenate([tree.nodes for tree in trees])
    starts = np.cumsum([0, *(len(tree.nodes) for tree in trees)])
    leaf = record["is_leaf"] > 0
    category = np.full(len(record), NUMERIC)
    splits = np.flatnonzero((record["is_categorical"] > 0) & ~leaf)
    for i, t in zip(splits, np.searchsorted(starts, splits, "right") - 1, strict=True):
        category[i] = sets.add_words(trees[t].raw_left_cat_bitsets[record["bitset_idx"][i]].tolist())
    # The model moves its category columns to the front before it numbers them.
    order = np.argsort([j not in adapter.categories for j in range(model.n_features_in_)], kind="stable")
    nodes = Nodes(
        left=np.where(leaf, -1, record["left"].astype(np.int64)),
        right=record["right"],
        column=order[record["feature_idx"]],
        threshold=record["num_threshold"],
        missing_left=record["missing_go_to_left"],
        category=category,
        cover=record["count"],
        value=record["value"][:, None],
        gain=record["gain"],
    )
    intercept = model._baseline_prediction.ravel()
    output = np.arange(len(trees)) % len(intercept)
    return TreeEnsemble(nodes, starts, output, intercept, Encoding(adapter, np.float64), sets.array())
