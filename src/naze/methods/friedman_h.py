"""Friedman's H: how much pairs of features interact."""

from itertools import combinations
from typing import Any

import numpy as np

from naze.data.column import Column
from naze.models.units import Scale
from naze.problem import Problem
from naze.results.importance import Importance
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_count


def friedman_h(
    model: Any,
    data: Any,
    features: list[Any] | None = None,
    *,
    n_features: int = 6,
    n_samples: int = 400,
    target: Any = None,
    scale: Scale | None = "raw",
    batch_size: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Importance:
    """How much pairs of features interact (Friedman and Popescu 2008).

    Args:
        model: A fitted model or Pipeline, or a function from rows to numbers.
        data: A table: an array, a pandas, polars or Arrow frame, or a sparse matrix. Columns are matched by name.
        features: The features whose pairs are measured; by default the ``n_features`` with the largest effects.
        n_features: How many to take, where ``features`` is left out.
        n_samples: The rows used, whose square is the model rows for each pair.
        target: A class label, an output's index or name, or a function of the outputs. By default the positive class of
            a binary classifier, and otherwise every output.
        scale: ``"raw"``, the score before the model's last link; ``"probability"``; or ``"prediction"``, a regressor's
            output after its link. The link itself makes features interact.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        random_state: The seed of any sampling. None draws a new one.
        n_jobs: Threads; by default all cores.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        For each pair, the standard deviation of the joint partial dependence less the two single ones, in the output's
        unit. ``details["h"]`` is Friedman's H, the same as a share of the joint one's; it is large also where both
        features hardly matter, so it does not set the order.

    Examples:
        >>> naze.friedman_h(model, X).feature_names
        ('age × income', 'age × plan', 'income × plan')
    """
    check_count("n_features", n_features, least=2, required=True)
    check_count("n_samples", n_samples, least=2, required=True)
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress, random_state=random_state)
    problem = Problem.of_table(model, data, target=target, scale=scale, run=run).as_a_whole()
    rows = problem.rows
    table = rows.table.rows(rows.sample(n_samples, run.seed))
    if not isinstance(features, list | tuple | None):
        raise ArgumentError(f"features must be a list of two names or more; got {features!r}.")
    columns = list(range(table.width)) if features is None else [rows.positions(each)[0] for each in features]
    if len(set(columns)) < 2:
        raise ArgumentError("An interaction needs two features or more. Name them in a list.")
    n_kept = len(columns) if features else min(n_features, len(columns))
    mixer = problem.mixer(table)
    with problem.progress(len(columns) + n_kept * (n_kept - 1) / 2, "Friedman's H") as bar:

        def centred(*which: int) -> Array:
            """Partial dependence at each row's own values, of which the distinct ones are enough."""
            codes = np.stack([Column(table.column(j)).factors[0] for j in which], 1)
            _, first, back = np.unique(codes, axis=0, return_index=True, return_inverse=True)
            curves = mixer.sweep(np.array(which), table.rows(first), np.arange(len(table)), problem.target.of)
            mean = (np.sum([each.sum(0) for each in curves], 0) / len(table))[back.ravel()]
            bar.advance(1)
            return np.asarray(mean - mean.mean(0))

        single = {j: centred(j) for j in columns}
        strongest = sorted(single, key=lambda j: -single[j].var(0).sum())[:n_kept]
        pairs = list(combinations(sorted(strongest), 2))
        joint = np.array([centred(*pair) for pair in pairs])
    strength = (joint - [single[a] + single[b] for a, b in pairs]).std(1)
    strength[strength < 1e-12 * np.abs(joint).max()] = 0  # what rounding leaves of an additive model
    h = strength / np.maximum(joint.std(1), 1e-300)
    values = problem.target.squeezed(strength)
    return Importance(
        values=values,
        std_error=np.full(values.shape, np.nan),
        feature_names=tuple(" × ".join(rows.players.columns[j] for j in pair) for pair in pairs),
        output_names=problem.target.names,
        method="interaction strength",
        scale=problem.unit,
        details={"h": problem.target.squeezed(h)},
        diagnostics={"note": f"on {len(table):,} of the {len(rows):,} rows"} if len(table) < len(rows) else {},
    )
