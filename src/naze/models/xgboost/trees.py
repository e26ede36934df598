"""XGBoost, from its stored model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from naze.data.table import Table
from naze.models.xgboost.adapter import XGBoostAdapter, release
from naze.models.xgboost.stored import Joined, StoredTrees
from naze.runtime.arrays import Array
from naze.trees.encoding import Encoding
from naze.trees.ensemble import NUMERIC, CategorySets, Nodes, TreeEnsemble

_OF_NODES = {"left_children", "right_children", "default_left", "split_indices", "split_conditions"}
_OF_NODES |= {"sum_hessian", "loss_changes", "categories_nodes"}


@dataclass
class XGBoostEncoding(Encoding):
    missing: float = np.nan  # the wrapper's own mark for a missing value

    def __call__(self, table: Table, columns: Array) -> Array:
        values = super().__call__(table, columns)
        if np.isnan(self.missing):
            return values
        marked = values == np.float32(self.missing)
        if release() >= (3, 5):  # which no longer looks for the mark among the codes of a frame's categories
            marked[:, np.isin(columns, list(self.adapter.labels(table)))] = False
        return np.where(marked, np.nan, values)


def read(adapter: XGBoostAdapter) -> TreeEnsemble:
    learner = adapter.learner
    booster = learner["gradient_booster"]
    model = booster.get("gbtree", booster)["model"]
    trees: StoredTrees = model["trees"]
    n = trees.count
    if adapter.wrapped and (best := adapter.booster.attr("best_iteration")) is not None:
        n = model["iteration_indptr"][int(best) + 1]  # a bare Booster predicts with every round

    arrays = trees.gather(_OF_NODES, n)

    def gather(key: str) -> Array:
        return arrays[key].values

    left, sizes = arrays["left_children"]
    starts = np.cumsum([0, *sizes])
    right, missing_left = gather("right_children"), gather("default_left") > 0
    condition = gather("split_conditions").astype(np.float32)
    value = condition[:, None].astype(np.float64)
    if n and (width := int(trees.last["tree_param"]["size_leaf_vector"])) > 1:
        value = _leaf_vectors(trees, width, np.where(left < 0, right, 0), sizes)
    dropout = booster.get("weight_drop") or model.get("weight_drop") or []
    weights = np.array([*dropout, *[1] * n][:n], np.float32)

    sets, category = _category_sets(trees, arrays["categories_nodes"], starts)
    swap = (category != NUMERIC) & (left >= 0)  # XGBoost sends the members of a set right

    nodes = Nodes(
        left=np.where(swap, right, left),
        right=np.where(swap, left, right),
        column=gather("split_indices"),
        threshold=np.nextafter(condition, np.float32(-np.inf)),  # its test is x < t, in float32
        missing_left=missing_left ^ swap,
        category=category,
        cover=gather("sum_hessian"),
        value=value * np.repeat(weights, sizes)[:, None],
        gain=gather("loss_changes"),
    )
    encoding = XGBoostEncoding(adapter, absent=np.nan, missing=adapter.missing)
    output, intercept = model["tree_info"][:n], _intercept(adapter, learner)
    return TreeEnsemble(nodes, starts, output, intercept, encoding, sets.array(), float(np.finfo(np.float32).eps))


def _category_sets(trees: StoredTrees, splits: Joined, starts: Array) -> tuple[CategorySets, Array]:
    sets, category, n = CategorySets(), np.full(starts[-1], NUMERIC), len(starts) - 1
    nodes, counts = splits
    if not len(nodes):
        return sets, category
    arrays = trees.gather({"categories", "categories_segments", "categories_sizes"}, n)
    codes, lengths = arrays["categories"]
    firsts = arrays["categories_segments"].values + np.repeat(np.cumsum([0, *lengths[:-1]]), counts)
    spans = zip(nodes + np.repeat(starts[:-1], counts), firsts, arrays["categories_sizes"].values, strict=True)
    for node, first, size in spans:
        category[node] = sets.add_codes(codes[first : first + size].tolist())
    return sets, category


def _leaf_vectors(trees: StoredTrees, width: int, rows: Array, sizes: list[int]) -> Array:
    """At a leaf of a multi-output tree, the right child is a row of that tree's leaf weights."""
    weights, lengths = trees.gather({"leaf_weights"}, len(sizes))["leaf_weights"]
    firsts = np.cumsum([0, *lengths[:-1]]) // width
    return np.asarray(weights.reshape(-1, width)[rows + np.repeat(firsts, sizes)], np.float64)


def _intercept(adapter: XGBoostAdapter, learner: Any) -> Array:
    """The base score is stored after the link: as a scalar before 3.1, and as one entry per output since."""
    stored = np.array(learner["learner_model_param"]["base_score"].strip("[]").split(","), np.float32)
    score = np.broadcast_to(stored, adapter.n_outputs)
    if adapter.loss in ("binary:logistic", "reg:logistic"):
        return -np.log(1 / score - 1)  # in float32 and in this form, to round as XGBoost does
    if adapter.loss == "reg:expectileerror":  # each later output is stored as the one before plus a softplus
        return np.append(score[0], np.log(np.expm1(np.maximum(np.diff(score) - 1e-6, 1e-6))))
    if adapter.loss == "reg:squaredlog1perror":
        return np.log1p(score)
    return np.log(score) if adapter.raw_unit == "log" else score
