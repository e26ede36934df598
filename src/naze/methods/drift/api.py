"""`drift`: the change in a model's mean output between two sets of rows, shared among the features."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from naze.data.groups import Groups
from naze.data.table import Table
from naze.methods.drift.movements import movement_of
from naze.methods.drift.pairs import PairWalks, variance_of_mean
from naze.methods.shap.engine import Algorithm, ShapOptions
from naze.methods.shap.tables import TableShap, closed_form_for
from naze.models.model import Model
from naze.models.target import is_selection
from naze.models.units import Scale
from naze.problem import Problem
from naze.results.drift import Drift, Movement
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError, UnsupportedModelError
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_count

DEFAULT_ROWS = 500_000
MOST_FEATURES = 1000
SMALL_TREE_NODES = 1024
"""Tree SHAP on smaller trees takes time by the rows of both sets added, and on larger ones by their product."""
MOST_TREE_PAIRS = 10**7
"""Pairs of rows times large trees: so many take some seconds."""


def drift(
    model: Any,
    before: Any,
    after: Any,
    *,
    target: Any = None,
    scale: Scale | None = None,
    groups: Groups | None = None,
    n_samples: int | None = None,
    batch_size: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Drift:
    """Share the change in the model's mean output, from one set of rows to another, among the features.

    The values are the mean SHAP values of ``after`` with ``before`` as the background. They add up exactly, also where
    they are sampled, and every row counts.

    Args:
        model: A fitted model or Pipeline, or a function from rows to numbers.
        before: The earlier rows: an array, a pandas, polars or Arrow frame, or a sparse matrix.
        after: The later rows, as many or not. Columns are matched by name.
        target: A class label, an output's index or name, or a function of the outputs. By default the positive class of
            a binary classifier, and otherwise every output.
        scale: ``"raw"``, ``"probability"`` or ``"prediction"``. By default the probability of a classifier, the
            prediction of a regressor, and otherwise the raw score.
        groups: Names for sets of columns that each act as one feature.
        n_samples: The model rows to spend in all, where there is no closed form: 500,000 by default. It is never fewer
            than twice the features for each row of the larger set.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        random_state: The seed of any sampling. None draws a new one.
        n_jobs: Threads; by default all cores.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        A `Drift` whose ``values`` are (p,), or (p, k) for several outputs, with how each feature's distribution moved.

    Examples:
        >>> older = X.assign(age=X["age"] + 15)
        >>> moved = naze.drift(model, X, older)
        >>> moved.to_frame().index[0]
        'age'
        >>> change = model.predict_proba(older)[:, 1].mean() - model.predict_proba(X)[:, 1].mean()
        >>> np.allclose(moved.values.sum(), change)
        True
    """
    check_count("n_samples", n_samples)
    if before is None or after is None:
        raise ArgumentError("drift compares two sets of rows. Pass both the earlier and the later.")
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress, random_state=random_state)
    asked = {"target": target, "scale": scale, "groups": groups, "run": run}
    forward = Problem.of_table(model, after, background=before, **asked).as_a_whole()
    backward = Problem.of_table(forward.model, before, background=after, **asked)
    earlier = forward.reference("drift")
    backward.confirm()
    outputs = forward.target.of(forward.model(earlier)), forward.prediction
    budget = n_samples or DEFAULT_ROWS
    shares = _without_sampling(forward, backward, budget) or _sampled(forward, outputs, budget)
    rows = forward.rows
    order = rows.players.order_in(rows.given.names) if rows.given.named else list(range(len(rows.players)))
    typed = {*earlier.category_columns, *rows.table.category_columns}
    squeezed = forward.target.squeezed
    return Drift(
        values=squeezed(shares.values[order]),
        std_error=squeezed(shares.std_error[order]),
        before=squeezed(outputs[0]).mean(0),
        after=squeezed(outputs[1]).mean(0),
        movements=tuple(_movement(forward, earlier, typed, player) for player in order),
        counts=(len(earlier), len(rows)),
        feature_names=tuple(rows.players.names[player] for player in order),
        output_names=forward.target.names,
        scale=forward.unit,
        method=shares.method,
        diagnostics=shares.notes,
    )


@dataclass(frozen=True)
class _Shares:
    """(players, outputs), in the model's order."""

    values: Array
    std_error: Array
    method: str
    notes: dict[str, Any] = field(default_factory=dict)


def _without_sampling(forward: Problem, backward: Problem, budget: int) -> _Shares | None:
    """Each set is explained against the other, which gives the part of the error that is due to its own rows."""
    method = _affordable_method(forward, budget)
    if method is None:
        return None
    try:
        explained = [TableShap(each, ShapOptions(method=method))(each) for each in (forward, backward)]
    except UnsupportedModelError:
        return None
    if any(each.std_error.any() for each in explained):
        return None
    values = []
    for problem, each in zip((forward, backward), explained, strict=True):
        in_order = each[:, list(problem.rows.players.names)].values
        values.append(in_order.reshape(*in_order.shape[:2], -1))
    return _Shares(values[0].mean(0), np.sqrt(sum(map(variance_of_mean, values))), method)


def _affordable_method(problem: Problem, budget: int) -> Algorithm | None:
    model = problem.model
    n_pairs = len(problem.rows) * len(problem.reference("drift"))
    if model.is_raw and is_selection(problem.asked):
        closed_form = closed_form_for(model)
        if closed_form == "linear":
            return "linear"
        if closed_form == "tree" and n_pairs * _n_large_trees(model) <= MOST_TREE_PAIRS:
            return "tree"
    return "exact" if 2 * n_pairs * 2 ** len(problem.rows.players) <= budget else None


def _n_large_trees(model: Model) -> int:
    if model.members is not None:
        return sum(map(_n_large_trees, model.members.models))
    try:
        return int((np.diff(model.trees().starts) > SMALL_TREE_NODES).sum()) if model.adapter.has_trees else 0
    except UnsupportedModelError:
        return 0


def _sampled(problem: Problem, outputs: tuple[Array, Array], budget: int) -> _Shares:
    n_players = len(problem.rows.players)
    if n_players > MOST_FEATURES:
        raise DataError(
            f"Sampling the drift takes up to {MOST_FEATURES:,} features; got {n_players:,}. Pass groups=, or "
            "scale='raw' for a linear or tree model."
        )
    walks = PairWalks(problem.mixer().with_rows(problem.rows.table), problem.target, n_players, *outputs)
    n_rounds = walks.rounds_within(budget)
    with problem.progress(n_rounds, "Drift") as progress:
        values, error = walks.estimate(n_rounds, np.random.default_rng(problem.run.seed), progress)
    return _Shares(values, error, "permutation", {"model_rows": n_rounds * walks.rows_per_round})


def _movement(problem: Problem, earlier: Table, typed: set[int], player: int) -> Movement:
    """Of the player's column that moved most. The columns ``typed`` have a category dtype."""
    players = problem.rows.players
    needs = problem.model.needs(earlier.width)
    found = []
    for j in players.members[player]:
        cells = [table.columns([j]).cells[:, 0] for table in (earlier, problem.rows.table)]
        is_nominal = j in typed or (j in needs and needs[j].is_nominal)
        found.append(movement_of(players.columns[j], cells[0], cells[1], is_nominal))
    return max(found, key=lambda movement: movement.distance)
