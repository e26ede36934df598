"""`weak_spots`: short rules for the groups of rows on which a model does badly."""

from itertools import islice
from typing import Any

import numpy as np

from naze.data.column import Column
from naze.data.groups import column_position
from naze.data.index import as_fields
from naze.methods.labels import Labels
from naze.methods.losses import Loss, LossFunction, LossName
from naze.methods.weak_spots.confirming import confirmed, interval, is_bad_enough, is_binary
from naze.methods.weak_spots.search import Rule, Search
from naze.methods.weak_spots.variables import Variable, variables_of
from naze.problem import Problem
from naze.results.weak_spots import Spot, WeakSpots
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_count

MOST_FEATURES = 2000
SPARE_RULES = 3
"""The search finds up to this many rules more than are wanted, since some will not be confirmed."""


def weak_spots(
    model: Any,
    data: Any,
    y: Any,
    *,
    loss: LossName | LossFunction | None = None,
    features: list[str | int] | None = None,
    max_conditions: int = 3,
    max_spots: int = 5,
    min_rows: int = 20,
    batch_size: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> WeakSpots:
    """Find short rules for the groups of rows on which the model does badly.

    The rules are found on a random half of the rows, and tested and measured on the other half. Where the losses are
    even, the chance of any spot is about 1% or less. The rows must be independent, and new to the model.

    Args:
        model: A fitted model or Pipeline, or a function from rows to numbers.
        data: A table: an array, a pandas, polars or Arrow frame, or a sparse matrix. Columns are matched by name.
        y: The true label or value of each row. A Series is matched by its index.
        loss: ``"zero_one"``, the default for a classifier, by its own ``predict``; ``"absolute_error"``, the default
            otherwise; ``"squared_error"``; ``"log_loss"``; or a function of ``y`` and the model's probabilities or
            predictions, which gives a number from zero up for each row.
        features: The columns that rules may test, also ones that the model does not take. By default the model's.
        max_conditions: The most conditions in a rule, each on its own feature.
        max_spots: The most rules to give.
        min_rows: The fewest rows that a spot has.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        random_state: The seed that halves the rows. None draws a new one.
        n_jobs: Threads; by default all cores.

    Returns:
        `WeakSpots`: the rules that were confirmed, the worst first, each with its rows, its error and an interval.

    Examples:
        >>> garbled = y.where(X["plan"] != "pro", 1 - y)
        >>> naze.weak_spots(model, X, garbled).rules
        ['plan = pro']
    """
    check_count("max_conditions", max_conditions, required=True)
    check_count("max_spots", max_spots, required=True)
    check_count("min_rows", min_rows, least=10, required=True)
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, random_state=random_state)
    problem = Problem.of_table(model, data, run=run)
    n = len(problem.rows)
    if n < 2 * min_rows:
        raise DataError(f"Spots of {min_rows:,} rows or more cannot be told among {n:,}. Pass more rows.")
    labels = Labels(problem, y)
    if loss is None:
        loss = "absolute_error" if labels.decisions is None else "zero_one"
    measure = Loss(labels, loss)
    losses = measure.of_rows()
    if losses.min() < 0:
        raise ArgumentError(f"loss gave {losses.min():.3g} for a row. It must give numbers from zero up.")
    variables = _variables(problem, features)

    confirming = np.random.default_rng(run.seed).permutation(n) % 2 == 1
    searched = np.flatnonzero(~confirming)
    members: dict[Rule, Array] = {}
    if losses[searched].any():
        search = Search(variables, searched, losses[searched], max_conditions, min_rows // 2)
        for rule in islice(search.rules(), max_spots + SPARE_RULES):
            inside = _members(rule, variables)
            stands_out = inside.sum() >= min_rows and is_bad_enough(inside[searched], losses[searched])
            if stands_out and (inside.mean() <= 0.5 or not members):  # after the first, a majority is no news
                members[rule] = inside
    candidates = list(members)
    kept = confirmed([members[rule][confirming] for rule in candidates], losses[confirming])[:max_spots]
    spots = [_spot(candidates[i], variables, members[candidates[i]], confirming, losses) for i in kept]
    return WeakSpots(
        spots=tuple(sorted(spots, key=lambda spot: -spot.error)),
        losses=losses,
        confirming=confirming,
        scale=measure.unit,
        **as_fields(problem.rows.index),
    )


def _variables(problem: Problem, features: Any) -> list[Variable]:
    rows = problem.rows
    if features is None:
        table, names = rows.table, rows.players.columns
        positions = list(range(table.width))
    elif isinstance(features, str) or not np.iterable(features) or not list(features):
        raise ArgumentError(f"features must list one or more columns; got {features!r}.")
    else:
        table, names = (rows.given, rows.given.names) if rows.given.named else (rows.table, rows.players.columns)
        positions = list(dict.fromkeys(column_position(names, feature) for feature in features))
    if len(positions) > MOST_FEATURES:
        raise DataError(f"Rules are sought in up to {MOST_FEATURES:,} columns; got {len(positions):,}. Pass features=.")
    nominal = {rows.players.columns[j] for j, need in problem.model.needs(rows.table.width).items() if need.is_nominal}
    columns = ((names[j], table.columns([j])) for j in positions)
    return [
        variable
        for name, own in columns
        for variable in variables_of(name, Column(own.cells[:, 0]), name in nominal or bool(own.category_columns))
    ]


def _members(rule: Rule, variables: list[Variable]) -> Array:
    return np.asarray(np.all([test.passes(variables[test.variable].codes) for test in rule], axis=0))


def _spot(rule: Rule, variables: list[Variable], members: Array, confirming: Array, losses: Array) -> Spot:
    inside = losses[members & confirming]
    low, high = interval(inside, is_binary(losses))
    return Spot(
        conditions=tuple(
            variables[test.variable].condition(test.low, test.high, test.negated) for test in sorted(rule)
        ),
        members=members,
        error=float(inside.mean()),
        low=low,
        high=high,
        elsewhere=float(losses[~members & confirming].mean()),
    )
