"""Friedman's H: how much pairs of features interact."""

from itertools import combinations
from typing import Any

import numpy as np

from naze.data.column import Column
from naze.methods.tables import Rows
from naze.results.importance import Importance
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.progress import Progress
from naze.runtime.validation import check_count


def friedman_h(
    model: Any,
    data: Any,
    features: list[Any] | None = None,
    *,
    n_features: int = 6,
    n_samples: int = 400,
    target: Any = None,
    scale: str | None = "raw",
    batch_size: int | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Importance:
    """How much pairs of features interact (Friedman and Popescu 2008).

    Args:
        features: The features whose pairs are measured; by default the ``n_features`` with the largest effects.
        n_samples: The rows used, whose square is the model rows for each pair.

    Returns:
        For each pair, the standard deviation of the joint partial dependence less the two single ones, in the output's
        unit. ``details["h"]`` is Friedman's H, the same as a share of the joint one's; it is large also where both
        features hardly matter, so it does not set the order.
    """
    check_count("n_features", n_features, least=2)
    check_count("n_samples", n_samples, least=2)
    rows = Rows(model, data, scale, None, batch_size, n_jobs, target).whole()
    n = len(rows.table)
    sample = np.sort(np.random.default_rng(random_state).permutation(n)[:n_samples])
    rows.background = table = rows.table.rows(sample)
    columns = list(range(table.width)) if features is None else [rows.positions(each)[0] for each in features]
    if len(set(columns)) < 2:
        raise ArgumentError("An interaction needs two features or more. Name them in a list.")
    mixer, n_kept = rows.mixer(), len(columns) if features else min(n_features, len(columns))

    with Progress(len(columns) + n_kept * (n_kept - 1) / 2, "Friedman's H", progress) as bar:

        def centred(*which: int) -> Array:
            """Partial dependence at each row's own values, of which the distinct ones are enough."""
            codes = np.stack([Column(table.column(j)).factors[0] for j in which], 1)
            _, first, back = np.unique(codes, axis=0, return_index=True, return_inverse=True)
            curves = mixer.sweep(np.array(which), table.rows(first), np.arange(len(table)), rows.outputs.of)
            mean = (np.sum([each.sum(0) for each in curves], 0) / len(table))[back.ravel()]
            bar.advance(1)
            return np.asarray(mean - mean.mean(0))

        single = {j: centred(j) for j in columns}
        pairs = list(combinations(sorted(sorted(single, key=lambda j: -single[j].var(0).sum())[:n_kept]), 2))
        joint = np.array([centred(*pair) for pair in pairs])
    size = (joint - [single[a] + single[b] for a, b in pairs]).std(1)
    size[size < 1e-12 * np.abs(joint).max()] = 0  # what rounding leaves of an additive model
    h = size / np.maximum(joint.std(1), 1e-300)
    names = tuple(" × ".join(rows.players.columns[j] for j in pair) for pair in pairs)
    size, h = rows.outputs.squeezed(size), rows.outputs.squeezed(h)
    notes = {"note": f"on {len(table):,} of the {n:,} rows"} if len(table) < n else {}
    return Importance(
        size,
        np.full(size.shape, np.nan),
        names,
        rows.outputs.names,
        "interaction strength",
        rows.model.unit,
        {"h": h},
        notes,
    )
