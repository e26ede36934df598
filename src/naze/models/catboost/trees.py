"""CatBoost, from its JSON model."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import orjson

from naze.data.table import Table
from naze.models.catboost.adapter import CatBoostAdapter, catboost_labels
from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError, blaming
from naze.runtime.validation import listing
from naze.trees.encoding import Encoding
from naze.trees.ensemble import NUMERIC, Nodes, TreeEnsemble, join


@dataclass
class CatBoostEncoding(Encoding):
    """After the input's own columns come the category splits, one column each: 1 where a row goes right.

    CatBoost keeps only hashes of labels, so it is asked itself, through a model with one stump per split.
    """

    stumps: Any = None
    origins: Array = field(default_factory=lambda: np.zeros(0, int))  # the input column of each encoded column
    answers: dict[int, dict[Any, Array]] = field(default_factory=dict)

    def sources(self, columns: Array) -> Array:
        return np.asarray(self.origins[columns])

    def __call__(self, table: Table, columns: Array) -> Array:
        numeric, sources = columns < table.width, self.sources(columns)
        encoded = np.empty((len(columns), len(table))).T
        encoded[:, numeric] = self.numbers(table, columns[numeric])
        for j in np.unique(sources[~numeric]).tolist():
            labels = catboost_labels(table.cells[:, j], table.names[j])
            position = {label: i for i, label in enumerate(dict.fromkeys(labels))}
            sides = self._sides(j, list(position), table.width)[:, columns[sources == j] - table.width]
            encoded[:, sources == j] = sides[[position[label] for label in labels]]
        return encoded

    def _sides(self, column: int, labels: list[Any], width: int) -> Array:
        """(labels, stumps): the side that each label of one column takes."""
        known = self.answers.get(column, {})
        if new := [label for label in labels if label not in known]:
            rows = np.zeros((len(new), width), object)
            rows[:, column] = new
            with blaming(self.adapter.estimator):
                known = known | dict(zip(new, self.stumps.calc_leaf_indexes(rows).astype(np.uint8), strict=True))
            if len(known) <= 10_000:  # a service that meets ever new labels must not grow
                self.answers[column] = known
        return np.array([known[label] for label in labels])


class _Splits:
    """Turns CatBoost's splits into (encoded column, threshold, whether NaN goes left)."""

    def __init__(self, adapter: CatBoostAdapter, features: Any) -> None:
        self.names = adapter.estimator.feature_names_
        self.floats = {feature["feature_index"]: feature for feature in features.get("float_features", ())}
        self.cats = {f["feature_index"]: f["flat_feature_index"] for f in features.get("categorical_features", ())}
        self.origins = list(range(len(self.names)))
        self.on_categories: dict[int, tuple[int, Any]] = {}
        # Splits are numbered through all borders and values: numbers first, then one-hot, then statistics.
        self.first_statistic = sum(len(feature["borders"] or ()) for feature in self.floats.values())
        self.first_statistic += sum(len(f.get("values") or ()) for f in features.get("categorical_features", ()))
        self.statistics = [ctr["elements"] for ctr in features.get("ctrs", ()) for _ in ctr["borders"]]

    def __call__(self, split: Any) -> tuple[int, float, bool]:
        if split["split_type"] == "FloatFeature":
            feature = self.floats[split["float_feature_index"]]
            left = feature["nan_value_treatment"] != "AsTrue"
            return feature["flat_feature_index"], float(np.float32(split["border"])), left
        if split["split_index"] not in self.on_categories:
            self.on_categories[split["split_index"]] = len(self.origins), split
            self.origins.append(self._category_column(split))
        return self.on_categories[split["split_index"]][0], 0.5, True

    def _category_column(self, split: Any) -> int:
        if split["split_type"] == "OneHotFeature":
            return int(self.cats[split["cat_feature_index"]])
        columns = {
            self.cats[part["cat_feature_index"]]
            if "cat_feature_index" in part
            else self.floats[part["float_feature_index"]]["flat_feature_index"]
            for part in self.statistics[split["split_index"] - self.first_statistic]
        }
        if len(columns) > 1:
            raise UnsupportedModelError(
                f"a split tests a combination of columns ({listing(self.names[j] for j in sorted(columns))}); "
                "train with max_ctr_complexity=1 to avoid those"
            )
        return int(columns.pop())


def read(adapter: CatBoostAdapter) -> TreeEnsemble:
    model = adapter.estimator
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise UnsupportedModelError("its trees split on features derived from text or embeddings")
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model.save_model(str(path), format="json")
        dump = orjson.loads(path.read_bytes())
        splits = _Splits(adapter, dump["features_info"])
        if "oblivious_trees" in dump:
            trees = [_symmetric(tree, splits) for tree in dump["oblivious_trees"]]
        else:
            trees = [_nested(tree, splits) for tree in dump["trees"]]
        stumps = _stumps(dump, splits, path) if splits.on_categories else None
    nodes, starts = join(trees)
    scale, bias = dump["scale_and_bias"]
    intercept = np.broadcast_to(bias, nodes.value.shape[1])
    encoding = CatBoostEncoding(adapter, hashes_labels=True, stumps=stumps, origins=np.array(splits.origins))
    nodes, output = nodes._replace(value=nodes.value * scale), np.zeros(len(starts) - 1)
    return TreeEnsemble(nodes, starts, output, intercept, encoding, symmetric="oblivious_trees" in dump)


def _nodes(left: Array, tests: Array, cover: Array, value: Array) -> Nodes:
    numeric, no_gain = np.full(len(left), NUMERIC), np.full(len(left), np.nan)
    return Nodes(left, left + 1, tests[:, 0], tests[:, 1], tests[:, 2], numeric, cover, value, no_gain)


def _symmetric(tree: Any, splits: _Splits) -> Nodes:
    """Split i sets bit i of the leaf index, so the last split is the root, as in CatBoost's own SHAP values."""
    levels = [splits(split) for split in reversed(tree["splits"] or ())]
    covers = [np.array(tree["leaf_weights"], float)]
    for _ in levels:
        covers.insert(0, covers[0][::2] + covers[0][1::2])
    leaves = np.array(tree["leaf_values"]).reshape(len(covers[-1]), -1)
    left = 2 * np.arange(2 * len(leaves) - 1) + 1
    left[len(leaves) - 1 :] = -1
    tests = np.repeat([*levels, (0, 0, 0)], [len(cover) for cover in covers], axis=0)
    return _nodes(left, tests, np.concatenate(covers), np.vstack([np.zeros_like(leaves[1:]), leaves]))


def _nested(root: Any, splits: _Splits) -> Nodes:
    nodes, left = [root], []
    for node in nodes:  # grows as it is walked, breadth first
        left.append(len(nodes) if "split" in node else -1)
        nodes += [node["left"], node["right"]] if "split" in node else []
    cover = np.array([node.get("weight", 0) for node in nodes], float)
    value = np.zeros((len(nodes), np.size(nodes[-1]["value"])))
    for i in reversed(range(len(nodes))):
        if left[i] < 0:
            value[i] = nodes[i]["value"]
        else:
            cover[i] = cover[left[i]] + cover[left[i] + 1]
    tests = np.array([splits(node["split"]) if "split" in node else (0, 0, 0) for node in nodes])
    return _nodes(np.array(left), tests, cover, value)


def _stumps(dump: Any, splits: _Splits, path: Path) -> Any:
    from catboost import CatBoost

    stumps = [
        {"leaf_values": [0, 1], "leaf_weights": [1, 1], "splits": [split]} for _, split in splits.on_categories.values()
    ]
    model = {key: dump[key] for key in ("features_info", "ctr_data", "model_info") if key in dump}
    path.write_bytes(orjson.dumps(model | {"oblivious_trees": stumps, "scale_and_bias": [1, [0]]}))
    return CatBoost().load_model(str(path), format="json")
