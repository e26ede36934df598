"""Permutation importance: the score that is lost when a feature's values are shuffled.

Its error is that of the rows as a sample, and of the shuffles. A row counts twice: where it takes another's value,
and where it gives its own.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal

import numpy as np

from naze.data.groups import Groups, column_position
from naze.data.library_rows import queries_in, weights_in
from naze.inputs.sequences import are_sequences
from naze.inputs.tables import TableInputs
from naze.methods.measures import wants_queries
from naze.methods.permutation_errors import errors_for
from naze.methods.scoring import judge_for
from naze.problem import Problem
from naze.results.importance import Importance
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_count, check_flags, refuse

SIMILAR_ROWS = 20
"""The fewest rows in a subgroup of the conditional variant."""


def permutation_importance(
    model: Any,
    data: Any,
    y: Any = None,
    *,
    scoring: Any = None,
    queries: Any = None,
    n_repeats: int = 5,
    sample_weight: Any = None,
    groups: Groups | Literal["features", "steps"] | None = None,
    conditional: bool = False,
    offset: Any = None,
    batch_size: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Importance:
    """The fall in a score when each feature is shuffled (Breiman 2001). Use rows that the model was not trained on.

    Args:
        model: A fitted model or Pipeline, or a function from rows to numbers.
        data: A table: an array, a pandas, polars or Arrow frame, or a sparse matrix. Columns are matched by name.
            Or an array of (rows, steps, features).
        y: The true labels, (n,). A Series is matched to the rows by its index. For a survival model, a structured array
            or two columns, of times and events. A clusterer or an outlier detector may go without, and is then compared
            with its own answers before the shuffle.
        scoring: A scikit-learn scorer or its name, or a function ``(model, X, y)`` whose higher values are better. Also
            ``"concordance"``, ``"ndcg"``, or ``"ndcg@10"`` for the first ten places. By default accuracy for a model
            that decides, ROC AUC for one score against two classes, concordance for survival, NDCG with ``queries``,
            rank correlation for a ranker without them, the adjusted Rand index for a clusterer, and otherwise R².
        queries: For a ranker, each row's query, (n,); or the name of the column of ``data`` that holds it. By default
            those in a ``DMatrix``, ``Dataset`` or ``Pool``.
        n_repeats: The shuffles. The standard error covers them and the rows.
        sample_weight: Each row's weight in the score. By default those in a ``DMatrix``, ``Dataset`` or ``Pool``.
        groups: Names for sets of columns that are shuffled together. Of sequences, whole ``"features"`` (the
            default) or ``"steps"`` are.
        conditional: Shuffle only among rows that the other features cannot tell apart in this one (the leaves of a
            tree; Molnar et al. 2023). That measures what a feature adds to the others, and makes no impossible rows.
        offset: For a booster or GLM trained with one (``base_margin``, ``init_score``, ``baseline``): each row's
            offset on the raw scale, (n,) or (n, k); one number for all; or the name of the column that holds it.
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
    if are_sequences(data):
        refuse("sequences", offset=offset)
        problem = Problem(model, data, scale=None, background=data, groups=groups or "features", run=run)
    else:
        problem = Problem.of_table(model, data, groups=groups, run=run, offset=offset, takes_offset=True)
    rows = problem.rows
    if sample_weight is None:
        sample_weight = weights_in(data)
    weights = None if sample_weight is None else rows.beside(sample_weight, "sample_weight")
    if queries is None and wants_queries(problem, scoring):
        queries = queries_in(data)
    if isinstance(queries, str):
        queries = rows.given.column(column_position(rows.given.names, queries))
    judge = judge_for(problem, y, scoring, queries, weights)
    shuffles = _shuffles(rows, n_repeats, conditional, np.random.default_rng(run.seed))
    total = len(rows.players) * n_repeats
    scores = []
    errors = errors_for(judge, n_repeats, run.seed)
    with problem.progress(total, "Permutation importance") as bar:
        for part in batches(total, judge.shuffles_at_once):
            players, orders = zip(*islice(shuffles, part.stop - part.start), strict=True)
            shuffled = judge(np.array(players), np.array(orders, np.int32))
            for i in range(len(players)):
                scores.append(shuffled.score(i))
                errors.add(shuffled, i, repeat=(part.start + i) % n_repeats)
            bar.advance(len(players))
    falls = judge.baseline - np.reshape(scores, (-1, n_repeats))
    of_shuffles = falls.std(1, ddof=1) / np.sqrt(n_repeats) if n_repeats > 1 else np.full(len(falls), np.nan)
    notes: dict[str, Any] = {"score": judge.baseline, "error_covers": "the choice of rows, and the shuffles"}
    if judge.note:
        notes["note"] = judge.note
    if np.isnan(errors.found).any():
        notes["note"] = "the score cannot be taken on parts of the rows, so its error on new rows is unknown"
    std_error = np.maximum(errors.found, np.nan_to_num(of_shuffles))
    if not judge.has_influences and (std_error > 0).any():
        # A score that few rows decide, such as a median, may stand still for a feature that matters a little.
        std_error[std_error == 0] = std_error[std_error > 0].min()
    result = Importance(
        values=falls.mean(1),
        std_error=std_error,
        feature_names=rows.players.names,
        output_names=("output",),
        method="fall when shuffled among similar rows" if conditional else "fall when shuffled",
        scale=judge.name,
        details={"shuffle_std_error": of_shuffles},
        diagnostics=notes,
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
