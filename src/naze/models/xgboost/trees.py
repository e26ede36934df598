"""XGBoost, from its JSON model."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from naze.data.table import Table
from naze.models.xgboost.adapter import XGBoostAdapter
from naze.runtime.arrays import Array
from naze.trees.encoding import Encoding
from naze.trees.ensemble import NUMERIC, CategorySets, Nodes, TreeEnsemble


@dataclass
class XGBoostEncoding(Encoding):
    missing: float = np.nan  # the wrapper's own mark for a missing value

    def __call__(self, table: Table, columns: Array) -> Array:
        values = super().__call__(table, columns)
        return values if np.isnan(self.missing) else np.where(values == np.float32(self.missing), np.nan, values)


def read(adapter: XGBoostAdapter) -> TreeEnsemble:
    learner = adapter.dump()
    booster = learner["gradient_booster"]
    model = booster.get("gbtree", booster)["model"]
    trees = model["trees"]
    if adapter.wrapped and (best := adapter.booster.attr("best_iteration")) is not None:
        trees = trees[: model["iteration_indptr"][int(best) + 1]]  # a bare Booster predicts with every round
    sizes = [len(tree["left_children"]) for tree in trees]
    starts = np.cumsum([0, *sizes])

    def gather(key: str, dtype: Any) -> Array:
        return np.fromiter(chain.from_iterable(tree[key] for tree in trees), dtype, starts[-1])

    left, right = gather("left_children", np.int32), gather("right_children", np.int32)
    condition, missing_left = gather("split_conditions", np.float32), gather("default_left", np.bool_)
    value = condition[:, None].astype(np.float64)
    if trees and int(trees[0]["tree_param"]["size_leaf_vector"]) > 1:
        value = np.concatenate([_leaf_vectors(tree) for tree in trees])
    dropout = booster.get("weight_drop") or model.get("weight_drop") or []
    weights = np.array([*dropout, *[1] * len(trees)][: len(trees)], np.float32)

    sets, category = CategorySets(), np.full(starts[-1], NUMERIC)
    for start, tree in zip(starts.tolist(), trees, strict=False):
        spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
        for node, first, size in spans:
            category[start + node] = sets.add_codes(tree["categories"][first : first + size])
    swap = (category != NUMERIC) & (left >= 0)  # XGBoost sends the members of a set right

    nodes = Nodes(
        left=np.where(swap, right, left),
        right=np.where(swap, left, right),
        column=gather("split_indices", np.int32),
        threshold=np.nextafter(condition, np.float32(-np.inf)),  # its test is x < t, in float32
        missing_left=missing_left ^ swap,
        category=category,
        cover=gather("sum_hessian", np.float32),
        value=value * np.repeat(weights, sizes)[:, None],
        gain=gather("loss_changes", np.float32),
    )
    encoding = XGBoostEncoding(adapter, absent=np.nan, missing=adapter.missing)
    output, intercept = model["tree_info"][: len(trees)], _intercept(adapter, learner)
    return TreeEnsemble(nodes, starts, output, intercept, encoding, sets.array(), float(np.finfo(np.float32).eps))


def _leaf_vectors(tree: Any) -> Array:
    """At a leaf of a multi-output tree, the right child is a row of the leaf weights."""
    weights = np.array(tree["leaf_weights"], np.float32).reshape(-1, int(tree["tree_param"]["size_leaf_vector"]))
    rows = np.where(np.array(tree["left_children"]) < 0, tree["right_children"], 0)
    return np.asarray(weights[rows], np.float64)


def _intercept(adapter: XGBoostAdapter, learner: Any) -> Array:
    """The base score is stored after the link: as a scalar before 3.1, and as one entry per output since."""
    stored = np.array(learner["learner_model_param"]["base_score"].strip("[]").split(","), np.float32)
    score = np.broadcast_to(stored, adapter.n_outputs)
    if adapter.loss in ("binary:logistic", "reg:logistic"):
        return -np.log(1 / score - 1)  # in float32 and in this form, to round as XGBoost does
    if adapter.loss == "reg:expectileerror":  # each later output is stored as the one before plus a softplus
        return np.append(score[0], np.log(np.expm1(np.maximum(np.diff(score) - 1e-6, 1e-6))))
    return np.log(score) if adapter.raw_unit == "log" else score
