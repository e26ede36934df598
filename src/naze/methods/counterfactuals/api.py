"""`counterfactuals`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from naze.data.edits import edited
from naze.data.groups import Groups
from naze.data.index import as_fields
from naze.data.table import Table
from naze.methods.counterfactuals import quality, trials
from naze.methods.counterfactuals.domains import Direction
from naze.methods.counterfactuals.goal import ClassGoal, Goal, RangeGoal
from naze.methods.counterfactuals.outliers import OutlierGoal
from naze.methods.counterfactuals.solve import Solver
from naze.methods.counterfactuals.space import Found, Rules, Space, Wish
from naze.problem import Problem
from naze.results.counterfactuals import Counterfactuals
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import WitnessError
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_count, check_positive, refuse

_ROWS_AT_ONCE = 256


def counterfactuals(
    model: Any,
    data: Any,
    *,
    background: Any = None,
    target: Any = None,
    threshold: float | None = None,
    fixed: Iterable[str | int] | None = None,
    limits: Mapping[Any, Any] | None = None,
    directions: Mapping[Any, Direction] | None = None,
    costs: Mapping[Any, float] | None = None,
    groups: Groups | None = None,
    n_options: int = 1,
    max_changes: int | None = None,
    budget: float = 1.0,
    random_state: int | None = 0,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Counterfactuals:
    """Find the fewest changes to each row that bring the model to another outcome, and among those the smallest.

    The search is exact for trees and linear models, through Pipelines, and a batched one serves any other model. The
    model's own ``predict`` confirms every answer. A change's distance is the share of the background that a number
    passes over, and 1 for another category.

    Args:
        model: A fitted model or Pipeline, or a function of rows.
        data: The n rows to change: a frame, an array, or one row as a dict. At most 1,000 columns.
        background: Real rows, such as the training data. New values have their range, decimals and categories.
        target: The class wanted, or one for each row; by default each row's likeliest other class. For a regressor
            a tuple ``(low, high)``, of which one end may be None. For a detector, ``"inlier"`` or ``"outlier"``.
        threshold: The probability that ``target`` must reach, in place of the model's own decision.
        fixed: The columns or groups that must not change.
        limits: By column, a tuple ``(low, high)`` or a list of values, which narrows what it may change to.
        directions: By column, ``"up"`` or ``"down"`` where it can change only one way.
        costs: By column, a factor on its distances; 1 by default. They decide among equally few changes.
        groups: Names for lists of columns that count as one change, and take their values together from a row of the
            background. The columns that ``get_dummies`` makes of one category are a group by themselves.
        n_options: The most answers for a row. Each changes another set of features, and none contains another's.
        max_changes: The most features that one answer may change; by default any number.
        budget: The most work for one row, as a multiple of the usual. It counts steps, so a result is repeatable.
        random_state: The seed of the nudges, and of the batched search.
        batch_size: The most rows in one call of the model.
        n_jobs: Threads; by default all cores.
        progress: Whether to show a progress bar; by default only for slow work.

    Returns:
        The `Counterfactuals`: m changed ``rows``, the ``source`` of each, (m,), and which inputs are ``optimal``, (n,).

    Examples:
        >>> ways = naze.counterfactuals(model, X[:5], background=X, fixed=["age"])
        >>> bool((model.predict(ways.rows) != model.predict(X[:5])[ways.source]).all())
        True
        >>> bool(ways.optimal.all())
        True
    """
    check_count("n_options", n_options, required=True)
    check_count("max_changes", max_changes)
    check_positive("budget", budget, required=True)
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress, random_state=random_state)
    ends = target if isinstance(target, tuple) else None
    asked = target if ends is None else None
    problem = Problem.of_table(model, data, background=background, target=asked, groups=groups, run=run)
    problem.reference("counterfactuals")
    goal = _goal(problem, ends, threshold)
    space = Space(problem, Rules(fixed=fixed, limits=limits, directions=directions, costs=costs))
    wish = Wish(n_options=n_options, max_changes=max_changes or space.width, budget=float(budget))
    solver = Solver(space, goal, wish, run.seed)

    every = np.arange(len(space.table))
    already = np.concatenate([goal.confirms(space.table.rows(part), every[part]) for part in _parts(problem, every)])
    found = {row: Found([], is_proven=True) for row in every.tolist()}
    unmet = every[~already]
    with problem.progress(len(unmet), "Counterfactuals") as bar:
        for part in _parts(problem, unmet):
            found |= solver(unmet[part])
            bar.advance(len(unmet[part]))
    return _result(problem, solver, list(found.values()), already)


def _goal(problem: Problem, ends: tuple[Any, ...] | None, threshold: float | None) -> Goal:
    if ends is None and problem.model.adapter.task != "outliers":
        return ClassGoal(problem, threshold)
    refuse("a range or an outlier detector", threshold=threshold)
    return OutlierGoal(problem) if ends is None else RangeGoal(problem, ends)


def _parts(problem: Problem, rows: Array) -> list[slice]:
    table = problem.rows.table
    most = min(_ROWS_AT_ONCE, BATCH_CELLS // (quality.NUDGES * table.width))
    return batches(len(rows), min(most, problem.model.batch_rows(table, dense=True)))


def _result(problem: Problem, solver: Solver, found: list[Found], already: Array) -> Counterfactuals:
    space, goal, inputs = solver.space, solver.goal, problem.rows
    source = np.repeat(np.arange(len(found)), [len(own.changes) for own in found])
    changes = np.array([change for own in found for change in own.changes]).reshape(len(source), space.width)
    survival: list[float] = []
    for part in _parts(problem, source):
        survival += trials.run(space, goal.holds, quality.survival(space, source[part], changes[part], solver.seed))

    places = _places_in_given(problem)
    order = np.argsort(places)
    rows = edited(inputs.given, source, {places[j]: edit for j, edit in space.edits(changes).items()})
    after, prediction = _confirmed(problem, goal, rows, source)
    fields: dict[str, Any] = {
        "before": space.table.cells[:, order].astype(object),
        "after": after[:, order].astype(object),
        "changed": ~np.isnan(changes)[:, order],
        "feature_names": tuple(space.players.columns[j] for j in order),
        "source": source,
        "n_changes": np.array([len(space.changed(change)) for change in changes], int),
        "distance": np.array(
            [space.distance(row, change) for row, change in zip(source.tolist(), changes, strict=True)]
        ),
        "typicality": quality.Typicality(space)(source, changes),
        "survival": np.array(survival),
        "prediction_before": goal.shown(problem.own, np.arange(len(found))),
        "prediction": prediction,
        "already": already,
        "optimal": np.array([own.is_proven for own in found]),
        "method": solver.method,
        "scale": problem.unit,
    }
    return Counterfactuals(**fields | goal.as_fields() | as_fields(inputs.index), given_rows=rows.native)


def _places_in_given(problem: Problem) -> list[int]:
    """Where each of the model's columns stands in the user's table."""
    given, table = problem.rows.given, problem.rows.table
    if not given.named:
        return list(range(table.width))
    place = {name: j for j, name in enumerate(given.names)}
    return [place[name] for name in table.names]


def _confirmed(problem: Problem, goal: Goal, rows: Table, source: Array) -> tuple[Array, Array]:
    """The cells and predictions of the very rows that the user gets, which pass the witness as any data does."""
    if not len(source):
        return np.zeros((0, problem.rows.table.width)), np.zeros(0)
    changed = problem.on(rows, confirmed=False)
    prediction = goal.shown(changed.own, source)
    is_met = goal.confirms(changed.rows.table, source)
    if not is_met.all():
        raise WitnessError(
            f"{problem.model.name} met the target for {np.count_nonzero(~is_met)} changed rows once, and then did not. "
            "It is random, or its rounding depends on the batch. Fix its seed, or ask for a slightly stricter target."
        )
    return changed.rows.table.cells, prediction
