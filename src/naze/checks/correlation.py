"""Correlation: which columns move together, and how far masking them apart leaves the data."""

from typing import Any

import numpy as np
import pandas as pd

from naze.data.column import Column
from naze.data.containers import as_table
from naze.data.terms import of_column, terms_of
from naze.results.check import Chart, Check, Verdict
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.language import tr
from naze.runtime.seeds import seed_from

MOST_ROWS, LEAST_ROWS, MOST_COLUMNS, QUERIES = 5000, 40, 2000, 500
SOME_STRAY, MOST_STRAY = 0.2, 0.5
"""Of masked rows, the share that lie further from the data than 95% of real rows do."""


def association(first: list[Column], second: list[Column]) -> Array:
    """From 0 to 1: the size of Spearman's correlation between two ordered columns, and otherwise Cramér's V."""

    def ranks(columns: list[Column]) -> Array:
        ranked = pd.DataFrame(np.stack([column.numbers for column in columns], 1)).rank()
        centred = (ranked - ranked.mean()).fillna(0).to_numpy()
        return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300))

    found = np.abs(ranks(first).T @ ranks(second))
    if not all(column.is_ordered for column in (*first, *second)):
        ours, theirs = ([column.bins(8, 20).codes for column in columns] for columns in (first, second))
        for i, j in np.argwhere(~np.outer([c.is_ordered for c in first], [c.is_ordered for c in second])):
            found[i, j] = _cramers_v(ours[i], theirs[j])
    return np.asarray(found.clip(max=1))


def _cramers_v(a: Array, b: Array) -> float:
    """With Bergsma's correction, so that many levels in few rows do not look dependent."""
    counts = np.bincount(a * (b.max() + 1) + b, minlength=(a.max() + 1) * (b.max() + 1)).reshape(a.max() + 1, -1)
    counts, n = counts[counts.any(1)][:, counts.any(0)], len(a)
    rows, columns = np.array(counts.shape) - 1
    excess = (counts**2 / np.outer(counts.sum(1), counts.sum(0))).sum() - 1 - rows * columns / max(n - 1, 1)
    room = min(size - size**2 / max(n - 1, 1) for size in (rows, columns))
    return float(np.sqrt(max(excess, 0) / room)) if room > 0 else 0.0


def correlation(data: Any, *, threshold: float = 0.7, random_state: int | None = 0) -> Check:
    """Find clusters of dependent columns. Credit among those is ambiguous, and masking one makes impossible rows.

    The result's ``groups`` holds the clusters, ready for ``groups=``. Up to 5,000 rows are used.

    Args:
        data: A table.
        threshold: The mean association, from 0 to 1, at which columns join a cluster.
        random_state: The seed of any sampling. None draws a new one.

    Returns:
        A `Check` whose ``figures["association"]`` is (columns, columns).

    Examples:
        >>> naze.checks.correlation(X.assign(months=12 * X["age"])).groups
        {'age + months': ['age', 'months']}
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    if not isinstance(threshold, int | float) or not 0 < threshold <= 1:
        raise ArgumentError(f"threshold must lie between 0 and 1; got {threshold!r}.")
    table, rng = as_table(data), np.random.default_rng(seed_from(random_state))
    if table.width > MOST_COLUMNS:
        raise DataError(
            f"This check takes up to {MOST_COLUMNS:,} columns; got {table.width:,}. Pass the important ones."
        )
    if len(table) < LEAST_ROWS or table.width < 2:
        return Check("correlation", "warn", tr("There are too few rows or columns to measure dependence."))
    table = table.rows(rng.permutation(len(table))[:MOST_ROWS])
    names, columns = table.names, [Column(table.column(j)) for j in range(table.width)]
    matrix, pairs = association(columns, columns), np.triu_indices(table.width, 1)
    cluster = fcluster(linkage(1 - matrix[pairs], "average"), 1 - threshold, "distance") - 1
    clusters = [[names[j] for j in np.flatnonzero(cluster == c)] for c in np.unique(cluster)]
    groups = {
        " + ".join(each) if len(each) < 3 else f"{each[0]} + {len(each) - 1}": each
        for each in clusters
        if len(each) > 1
    }
    apart, grouped = _strays(names, columns, [np.arange(table.width), cluster], rng)
    verdict: Verdict = "fail" if apart >= MOST_STRAY else "warn" if groups or apart >= SOME_STRAY else "pass"
    summary = tr("No columns depend strongly on each other, so each one's credit is its own.")
    if groups:
        summary = tr(
            "Some columns move together, so credit within each cluster is ambiguous; explain each cluster as one group."
        )
    elif verdict != "pass":
        summary = tr(
            "The columns depend on each other in many weak ways, so explanations rest partly on unrealistic rows."
        )
    findings = [
        tr(
            "{apart:.0%} of masked rows lie far from the data, and {grouped:.0%} with the clusters kept "
            "together; 5% of real rows do.",
            apart=apart,
            grouped=grouped,
        )
    ]
    findings += [tr("Cluster: {names}.", names=", ".join(each)) for each in groups.values()]
    top = np.argsort(-matrix[pairs], kind="stable")[:10]
    labels = tuple(f"{names[pairs[0][i]]} × {names[pairs[1][i]]}" for i in top)
    chart = Chart(
        "bars", tr("The most dependent pairs"), labels, {"": matrix[pairs][top]}, tr("Association"), threshold
    )
    figures = {"groups": groups, "association": matrix, "columns": names, "far": apart, "far_when_grouped": grouped}
    return Check("correlation", verdict, summary, figures, (chart,), tuple(findings))


def _strays(
    names: tuple[str, ...], columns: list[Column], partitions: list[Array], rng: np.random.Generator
) -> list[float]:
    """Held-out rows take half of their players from another row, and are measured against their nearest neighbour."""
    from sklearn.neighbors import NearestNeighbors

    blocks = []
    for name, column in zip(names, columns, strict=True):
        block = of_column(terms_of(name, column, 20, filled=True), column)
        if column.is_ordered:
            block[:, 0] = 2 * pd.Series(block[:, 0]).rank(pct=True)
        blocks.append(block)
    design, owner = np.hstack(blocks), np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    if not design.size:
        return [0.0] * len(partitions)
    real, known = np.split(design, [min(QUERIES, len(design) // 3)])
    distance = NearestNeighbors(n_neighbors=1).fit(known).kneighbors
    far, others = np.quantile(distance(real)[0], 0.95) + 1e-6, np.roll(real, 1, 0)
    masks = [(rng.random((len(real), len(names))) < 0.5)[:, players[owner]] for players in partitions]
    return [float(np.mean(distance(np.where(mask, real, others))[0] > far)) for mask in masks]
