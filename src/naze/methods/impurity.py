"""The gain of a tree model's splits."""

from typing import Any

import numpy as np

from naze.data.groups import Groups, Players
from naze.models.model import Model
from naze.results.importance import Importance
from naze.runtime.errors import UnsupportedModelError


def impurity_importance(model: Any, *, groups: Groups | None = None) -> Importance:
    """The fall in impurity or loss that a feature's splits brought in training, summed to the original columns.

    It favours columns with many values, and knows only the training data; `permutation_importance` does neither.
    CatBoost keeps no gain, so its own measure, the change in the prediction, stands in.

    Args:
        model: A fitted tree model, alone or at the end of a Pipeline.
        groups: Names for sets of columns that each act as one feature.

    Returns:
        An `Importance` of shape (p,). ``details["share"]`` sums to 1.

    Examples:
        >>> naze.impurity_importance(model).feature_names
        ('age', 'income', 'plan')
    """
    wrapped = Model(model)
    adapter, method = wrapped.adapter, "total gain"
    if not adapter.has_trees or adapter.task == "outliers":
        raise UnsupportedModelError(
            f"{wrapped.name} has no splits that lower an impurity. Use naze.permutation_importance."
        )
    if (own := adapter.gains()) is not None:
        gains, method = own
    else:
        trees = wrapped.trees()
        splits = trees.nodes.left >= 0
        gains = np.bincount(
            trees.sources[trees.nodes.column[splits]], trees.nodes.gain[splits], adapter.n_features or 0
        )
    players, used = Players(wrapped.input_names, groups, adapter.spelling), np.flatnonzero(gains)
    try:
        values = np.bincount(wrapped.owners(players, len(gains), used), gains[used], len(players))
    except UnsupportedModelError as error:
        raise UnsupportedModelError(
            f"The gain has no original columns: {error}. Use naze.permutation_importance."
        ) from error
    return Importance(
        values, 0 * values, players.names, ("output",), method, "", {"share": values / (values.sum() or 1)}
    )
