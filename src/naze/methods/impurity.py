"""The gain of a tree model's splits."""

from typing import Any

import numpy as np

from naze.data.groups import Groups, Players
from naze.data.table import Table
from naze.models.model import Model
from naze.models.sklearn.pipeline import has_unknown_step
from naze.models.sklearn.trials import Trials
from naze.results.importance import Importance
from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError


def impurity_importance(model: Any, data: Any = None, *, groups: Groups | None = None) -> Importance:
    """The fall in impurity or loss that a feature's splits brought in training, summed to the original columns.

    It favours columns with many values, and knows only the training data; `permutation_importance` does neither.
    CatBoost keeps no gain, so its own measure, the change in the prediction, stands in, and for an EBM the mean size
    of its terms. Of a wrapper with several members, it is the weighted mean of their shares.

    Args:
        model: A fitted tree model, alone, in a wrapper, or at the end of a Pipeline.
        data: Rows on which to try a step of your own, to learn which column lies behind each of its outputs. A step
            that takes only numbers needs none.
        groups: Names for sets of columns that each act as one feature.

    Returns:
        An `Importance` of shape (p,). ``details["share"]`` sums to 1.

    Examples:
        >>> naze.impurity_importance(model).feature_names
        ('age', 'income', 'plan')
    """
    wrapped = Model(model)
    rows = None if data is None else wrapped.align(data)
    names = wrapped.input_names if rows is None or wrapped.feature_names else rows.names
    players = Players(names, groups, wrapped.adapter.spelling)
    values, method = _gains(wrapped, players, rows)
    return Importance(values, 0 * values, players.names, ("output",), method, "", {"share": _shares(values)})


def _shares(gains: Array) -> Array:
    return np.asarray(gains / (gains.sum() or 1))


def _gains(model: Model, players: Players, rows: Table | None) -> tuple[Array, str]:
    """Each player's, and what the measure is called."""
    if model.members is not None and (shares := model.members.shares) is not None:
        found = [_gains(member, players, rows) for member in model.members.behind_steps()]
        if len(found) == 1:
            return found[0]
        # Each library and each output has gains of its own size.
        return shares @ np.array([_shares(gains) for gains, _ in found]), "weighted share of the gain"
    if model.members is not None:
        raise UnsupportedModelError(
            f"{model.name} gives its members no fixed shares, so any gains of theirs do not add up to one of its own. "
            "Pass a member, or use naze.permutation_importance."
        )
    gains, method = _gains_by_column(model)
    if rows is None and has_unknown_step(model.steps[:1]) and not (model.n_features or model.feature_names):
        raise UnsupportedModelError(
            "This Pipeline's first step does not tell its columns. Pass data=, such as the training rows."
        )
    model.trials = Trials(model, rows)
    used = np.flatnonzero(gains)
    try:
        return np.bincount(model.owners(players, len(gains), used), gains[used], len(players)), method
    except UnsupportedModelError as error:
        may_try = rows is None and has_unknown_step(model.steps)
        remedy = "Pass data=, to try the step on, or use" if may_try else "Use"
        raise UnsupportedModelError(
            f"The gain has no original columns: {error}. {remedy} naze.permutation_importance."
        ) from error


def _gains_by_column(model: Model) -> tuple[Array, str]:
    adapter = model.adapter
    if (adapter.lookups() is None and not adapter.has_trees) or adapter.task == "outliers":
        raise UnsupportedModelError(
            f"{model.name} has no splits that lower an impurity. Use naze.permutation_importance."
        )
    if (own := adapter.gains()) is not None:
        return own
    trees = model.trees()
    splits = trees.nodes.left >= 0
    columns = trees.sources[trees.nodes.column[splits]]
    return np.bincount(columns, trees.nodes.gain[splits], adapter.n_features or 0), "total gain"
