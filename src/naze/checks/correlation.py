"""Correlation: which columns move together, and how far masking them apart leaves the data."""

from typing import Any

import numpy as np
import pandas as pd

from naze.checks.coincidence import Coincidences
from naze.checks.derived import Derived, derived_columns
from naze.data.column import Column
from naze.data.containers import as_table
from naze.data.terms import of_column, terms_of
from naze.results.check import Chart, Check, Verdict
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.language import tr
from naze.runtime.seeds import seed_from

MOST_ROWS = 5000
LEAST_ROWS = 40
MOST_COLUMNS = 2000
QUERIES = 500
DERIVED_FROM = 0.85
"""The correlation with its fit from other columns at which a column joins them."""
SOME_STRAY, MOST_STRAY = 0.2, 0.5
"""Of masked rows, the share that lie further from the data than 95% of real rows do."""


def association(first: list[Column], second: list[Column]) -> Array:
    """From 0 to 1: the size of Spearman's correlation between two ordered columns, and otherwise Cramér's V."""

    def ranks(columns: list[Column]) -> Array:
        ranked = pd.DataFrame(np.stack([column.numbers for column in columns], 1)).rank()
        centred = (ranked - ranked.mean()).fillna(0).to_numpy()
        return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300))

    strengths = np.abs(ranks(first).T @ ranks(second))
    both_ordered = np.outer([column.is_ordered for column in first], [column.is_ordered for column in second])
    if not both_ordered.all():
        first_codes = [column.bins(8, 20).codes for column in first]
        second_codes = [column.bins(8, 20).codes for column in second]
        for i, j in np.argwhere(~both_ordered):
            strengths[i, j] = _cramers_v(first_codes[i], second_codes[j])
    return np.asarray(strengths.clip(max=1))


def _cramers_v(a: Array, b: Array) -> float:
    """With Bergsma's correction, so that many levels in few rows do not look dependent."""
    n = len(a)
    a_levels = a.max() + 1
    b_levels = b.max() + 1
    counts = np.bincount(a * b_levels + b, minlength=a_levels * b_levels).reshape(a_levels, -1)
    counts = counts[counts.any(1)][:, counts.any(0)]
    rows, columns = np.array(counts.shape) - 1
    excess = (counts**2 / np.outer(counts.sum(1), counts.sum(0))).sum() - 1 - rows * columns / max(n - 1, 1)
    room = min(size - size**2 / max(n - 1, 1) for size in (rows, columns))
    return float(np.sqrt(max(excess, 0) / room)) if room > 0 else 0.0


def correlation(data: Any, *, threshold: float = 0.7, random_state: int | None = 0) -> Check:
    """Find clusters of dependent columns. Credit among those is ambiguous, and masking one makes impossible rows.

    Columns cluster in pairs, by their association. A column that is left alone joins the columns that it follows from,
    as a square, a total or a product does. The result's ``groups`` holds the clusters, ready for ``groups=``. Up to
    5,000 rows are used.

    Args:
        data: A table.
        threshold: The mean association, from 0 to 1, at which columns join a cluster. A column joins those that it
            follows from at this correlation with its fit, or at 0.85 if that is more.
        random_state: The seed of any sampling. None draws a new one.

    Returns:
        A `Check` whose ``figures["association"]`` is (columns, columns). ``figures["derived"]`` maps each column that
        follows from others to their names.

    Examples:
        >>> naze.checks.correlation(X.assign(months=12 * X["age"])).groups
        {'age + months': ['age', 'months']}
    """

    if not isinstance(threshold, int | float) or not 0 < threshold <= 1:
        raise ArgumentError(f"threshold must lie between 0 and 1; got {threshold!r}.")
    table = as_table(data)
    rng = np.random.default_rng(seed_from(random_state))
    if table.width > MOST_COLUMNS:
        raise DataError(
            f"This check takes up to {MOST_COLUMNS:,} columns; got {table.width:,}. Pass the important ones."
        )
    if len(table) < LEAST_ROWS or table.width < 2:
        return Check("correlation", "warn", tr("There are too few rows or columns to measure dependence."))
    table = table.rows(rng.permutation(len(table))[:MOST_ROWS])
    names = table.names
    columns = [Column(table.column(j)) for j in range(table.width)]
    matrix = association(columns, columns)
    coincidences = Coincidences(columns)
    by_chance = coincidences.of_pairs(matrix >= threshold)
    cluster = _cluster_of_each_column(np.where(by_chance, 0, matrix), threshold)
    alone = np.flatnonzero(np.bincount(cluster)[cluster] == 1)
    derived = derived_columns(columns, alone, max(threshold, DERIVED_FROM))
    derived = [each for each in derived if not coincidences.explain(each.column, each.sources)]
    cluster, derived = _joined(cluster, derived)
    groups = _named_groups(names, cluster)
    apart, grouped = _strays(names, columns, [np.arange(table.width), cluster], rng)
    verdict, summary = _verdict(apart if apart > _stray_by_chance(len(table)) else 0, has_groups=bool(groups))
    findings = [
        tr(
            "{apart:.0%} of masked rows lie far from the data, and {grouped:.0%} with the clusters kept "
            "together; 5% of real rows do.",
            apart=apart,
            grouped=grouped,
        )
    ]
    findings += [tr("Cluster: {names}.", names=", ".join(each)) for each in groups.values()]
    sources = {names[each.column]: [names[j] for j in each.sources] for each in derived}
    findings += [tr("“{name}” follows from {names}.", name=name, names=", ".join(of)) for name, of in sources.items()]
    figures = {
        "groups": groups,
        "derived": sources,
        "association": matrix,
        "columns": names,
        "far": apart,
        "far_when_grouped": grouped,
    }
    chart = _pairs_chart(names, np.where(by_chance, 0, matrix), threshold)
    return Check("correlation", verdict, summary, figures=figures, charts=(chart,), findings=tuple(findings))


def _cluster_of_each_column(matrix: Array, threshold: float) -> Array:
    from scipy.cluster.hierarchy import fcluster, linkage

    distances = 1 - matrix[np.triu_indices(len(matrix), 1)]
    return np.asarray(fcluster(linkage(distances, "average"), 1 - threshold, "distance") - 1)


def _joined(cluster: Array, derived: list[Derived]) -> tuple[Array, list[Derived]]:
    """The clusters with each derived column among its sources, and those of ``derived`` that joined any."""
    joining = []
    for each in derived:
        numbers = np.unique(cluster[[each.column, *each.sources]])
        if len(numbers) > 1:
            cluster = np.where(np.isin(cluster, numbers), numbers[0], cluster)
            joining.append(each)
    return cluster, joining


def _named_groups(names: tuple[str, ...], cluster: Array) -> dict[str, list[str]]:
    """The clusters of several columns. A pair is named for both, and a larger one for its first and a count."""
    groups = {}
    for number in np.unique(cluster):
        members = [names[j] for j in np.flatnonzero(cluster == number)]
        if len(members) == 2:
            groups[" + ".join(members)] = members
        elif len(members) > 2:
            groups[f"{members[0]} + {len(members) - 1}"] = members
    return groups


def _verdict(stray_share: float, has_groups: bool) -> tuple[Verdict, str]:
    """With the sentence that sums it up."""
    if not has_groups and stray_share < SOME_STRAY:
        return "pass", tr("No column was found to move with another, or to follow from several others.")
    verdict: Verdict = "fail" if stray_share >= MOST_STRAY else "warn"
    if has_groups:
        return verdict, tr(
            "Some columns move together, so credit within each cluster is ambiguous; explain each cluster as one group."
        )
    return verdict, tr(
        "The columns depend on each other in many weak ways, so explanations rest partly on unrealistic rows."
    )


def _pairs_chart(names: tuple[str, ...], matrix: Array, threshold: float) -> Chart:
    first, second = np.triu_indices(len(names), 1)
    strengths = matrix[first, second]
    top = np.argsort(-strengths, kind="stable")[:10]
    return Chart(
        kind="bars",
        title=tr("The most dependent pairs"),
        labels=tuple(f"{names[first[i]]} × {names[second[i]]}" for i in top),
        series={"": strengths[top]},
        axis=tr("Association"),
        threshold=threshold,
    )


def _n_queries(n_rows: int) -> int:
    return min(QUERIES, n_rows // 3)


def _stray_by_chance(n_rows: int) -> float:
    """The share of strays that independent columns exceed once in a hundred times. It matters in a small table."""
    from scipy.stats import betabinom

    n = _n_queries(n_rows)
    rank = 1 + 0.05 * (n - 1)  # of the real row that sets what is far, from the furthest
    return float(betabinom.ppf(0.99, n, rank, n + 1 - rank) / n)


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
    design = np.hstack(blocks)
    owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    if not design.size:
        return [0.0] * len(partitions)
    real, known = np.split(design, [_n_queries(len(design))])
    neighbours = NearestNeighbors(n_neighbors=1).fit(known)
    real_distances, _ = neighbours.kneighbors(real)
    far = np.quantile(real_distances, 0.95) + 1e-6
    others = np.roll(real, 1, axis=0)
    shares = []
    for players in partitions:
        present = rng.random((len(real), len(names))) < 0.5
        masked = np.where(present[:, players[owner]], real, others)
        distances, _ = neighbours.kneighbors(masked)
        shares.append(float(np.mean(distances > far)))
    return shares
