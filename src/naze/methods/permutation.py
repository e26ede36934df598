"""Permutation importance: the score that is lost when a feature's values are shuffled."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from naze.data.groups import Groups
from naze.inputs.tables import TableInputs
from naze.methods.labels import Labels
from naze.methods.scoring import Judge
from naze.problem import Problem
from naze.results.importance import Importance
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_count, check_flags

SIMILAR_ROWS = 20
"""The fewest rows in a subgroup of the conditional variant."""


def permutation_importance(
    model: Any,
    data: Any,
    y: Any,
    *,
    scoring: Any = None,
    n_repeats: int = 5,
    sample_weight: Any = None,
    groups: Groups | None = None,
    conditional: bool = False,
    batch_size: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Importance:
    """The fall in a score when each feature is shuffled (Breiman 2001). Use rows that the model was not trained on.

    Args:
        model: A fitted model or Pipeline, or a function from rows to numbers.
        data: A table: an array, a pandas, polars or Arrow frame, or a sparse matrix. Columns are matched by name.
        y: The true labels, (n,). A Series is matched to the rows by its index.
        scoring: A scikit-learn scorer or its name, or a function ``(model, X, y)`` whose higher values are better. By
            default accuracy for a model that decides, ROC AUC for one score against two classes, rank correlation for a
            ranker, and otherwise R².
        n_repeats: The shuffles, whose spread gives the standard error.
        sample_weight: Each row's weight in the score.
        groups: Names for sets of columns that are shuffled together.
        conditional: Shuffle only among rows that the other features cannot tell apart in this one (the leaves of a
            tree; Molnar et al. 2023). That measures what a feature adds to the others, and makes no impossible rows.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        random_state: The seed of any sampling. None draws a new one.
        n_jobs: Threads; by default all cores.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        An `Importance` of shape (p,), in the unit of the score. ``diagnostics["score"]`` is the score before any
        shuffle.

    Examples:
        >>> naze.permutation_importance(model, X, y, scoring="roc_auc").scale
        'roc_auc'
    """
    check_count("n_repeats", n_repeats, required=True)
    check_flags(conditional=conditional)
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress, random_state=random_state)
    problem = Problem.of_table(model, data, groups=groups, run=run)
    rows = problem.rows
    weights = None if sample_weight is None else rows.beside(sample_weight, "sample_weight")
    judge = Judge(Labels(problem, y), scoring, weights)
    shuffles = _shuffles(rows, n_repeats, conditional, np.random.default_rng(run.seed))
    total, scores = len(rows.players) * n_repeats, []
    with problem.progress(total, "Permutation importance") as bar:
        for part in batches(total, judge.shuffles_at_once):
            players, orders = zip(*islice(shuffles, part.stop - part.start), strict=True)
            scores += judge(np.array(players), np.array(orders, np.int32))
            bar.advance(len(players))
    falls = judge.baseline - np.reshape(scores, (-1, n_repeats))
    result = Importance(
        values=falls.mean(1),
        std_error=falls.std(1, ddof=1) / np.sqrt(n_repeats) if n_repeats > 1 else np.full(len(falls), np.nan),
        feature_names=rows.players.names,
        output_names=("output",),
        method="fall when shuffled among similar rows" if conditional else "fall when shuffled",
        scale=judge.name,
        diagnostics={"score": judge.baseline},
    )
    return rows.in_users_order(result)


def _shuffles(
    rows: TableInputs, n_repeats: int, conditional: bool, rng: np.random.Generator
) -> Iterator[tuple[int, Array]]:
    """Each player, several times, with the row that each row takes its values from."""
    for player in range(len(rows.players)):
        subgroups = _subgroups(rows, player) if conditional else None
        for _ in range(n_repeats):
            order = rng.permutation(len(rows))
            if subgroups is not None:
                order[np.argsort(subgroups, kind="stable")] = order[np.argsort(subgroups[order], kind="stable")]
            yield player, order


def _subgroups(rows: TableInputs, player: int) -> Array:
    from sklearn.tree import DecisionTreeRegressor

    members = rows.players.members[player]
    own = rows.standardised(members)
    _, others = rows.design([j for j in range(rows.table.width) if j not in members])
    if not own.size or not others.size:
        return np.zeros(len(own), int)
    tree = DecisionTreeRegressor(
        min_samples_leaf=SIMILAR_ROWS, max_leaf_nodes=256, min_impurity_decrease=1e-4, random_state=0
    )
    fitted = slice(None, None, len(own) // 20_000 + 1)
    return np.asarray(tree.fit(others[fitted], own[fitted]).apply(others))
