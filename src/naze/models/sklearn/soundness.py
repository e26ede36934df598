"""Checks of the trees in a file. scikit-learn follows their indices unchecked, so a wrong one reads stray memory."""

from types import ModuleType
from typing import Any

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.libraries import lineage


def check_trees(item: Any, n_features: float = np.inf, seen: set[tuple[int, float]] | None = None) -> None:
    """Raise a ValueError if any tree inside ``item`` could leave its nodes, or the row that it is given."""
    seen = set() if seen is None else seen
    if isinstance(item, str | int | float) or (id(item), n_features) in seen:
        return
    seen.add((id(item), n_features))
    kinds = lineage(item, "sklearn")
    if "Tree" in kinds:
        _check_tree(item, n_features)
    elif "TreePredictor" in kinds:
        _check_predictor(item, n_features)
    elif kinds & {"BaseDecisionTree", "BaseForest", "BaseGradientBoosting", "BaseHistGradientBoosting"}:
        n_features = min(n_features, getattr(item, "n_features_in_", np.inf))
    for part in _parts(item):
        check_trees(part, n_features, seen)


def _parts(item: Any) -> list[Any]:
    if isinstance(item, np.ndarray):
        return list(item.flat) if item.dtype == object else []
    if isinstance(item, dict):
        return list(item.values())
    if isinstance(item, list | tuple | set):
        return list(item)
    return [] if isinstance(item, type | ModuleType) else list(getattr(item, "__dict__", {}).values())


def _check_tree(tree: Any, n_features: float) -> None:
    if not 0 < tree.node_count <= tree.capacity:
        raise ValueError("a tree miscounts its nodes")
    splits = tree.children_left != -1
    _check_splits(splits, tree.children_left, tree.children_right, tree.feature, min(n_features, tree.n_features))


def _check_predictor(predictor: Any, n_features: float) -> None:
    nodes = predictor.nodes
    splits = nodes["is_leaf"] == 0
    _check_splits(splits, nodes["left"], nodes["right"], nodes["feature_idx"], n_features)
    bitsets = nodes["bitset_idx"][splits & (nodes["is_categorical"] != 0)]
    if (bitsets >= len(predictor.raw_left_cat_bitsets)).any():
        raise ValueError("a tree names a set of categories that it lacks")


def _check_splits(splits: Array, left: Array, right: Array, feature: Array, n_features: float) -> None:
    """A child comes after its parent, which also rules out a loop."""
    parents = np.flatnonzero(splits)
    children = np.stack([left[splits], right[splits]])
    if not len(splits) or (children <= parents).any() or (children >= len(splits)).any():
        raise ValueError("a tree points outside its own nodes")
    if (feature[splits] < 0).any() or (feature[splits] >= n_features).any():
        raise ValueError("a tree splits on a column that the model lacks")
