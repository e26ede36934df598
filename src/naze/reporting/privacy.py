"""For a report without rows: nothing that fewer than `RARE` rows share may appear in it."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from naze.checks.similarity import heat_seen
from naze.data.column import Column
from naze.results.check import Chart, Check
from naze.runtime.arrays import Array
from naze.runtime.language import tr

RARE = 5


def common_values(column: Column) -> list[Any]:
    """The commonest first."""
    counts = column.cells.value_counts(dropna=False)
    return list(counts.index[counts >= RARE].tolist())


def names_for_rare_classes(y: Array) -> dict[str, str]:
    counts = Counter(map(str, y.tolist()))
    rare = [label for label, count in counts.items() if count < RARE]
    return {label: tr("rare class {n}", n=n) for n, label in enumerate(rare, 1)}


def public_grid(column: Column, n_points: int) -> list[Any]:
    """Points on an ordered column that are no row's own: its common values if those are most of it, or round ones."""
    common = [value for value in common_values(column) if not pd.isna(value)]
    if len(common) <= n_points and column.cells.isin(common).mean() > 0.9:
        return sorted(common)
    ordered = column.cells.dropna().sort_values()
    if len(ordered) < 2 * RARE:
        return []
    low, high = ordered.iloc[RARE - 1], ordered.iloc[-RARE]
    if column.is_date:
        days = pd.date_range(pd.Timestamp(low), pd.Timestamp(high), n_points + 2)[1:-1].normalize().unique()
        return [day if isinstance(low, pd.Timestamp) else day.date() for day in days]
    is_whole = bool((ordered.astype(float) % 1 == 0).all())
    ticks = np.asarray(MaxNLocator(n_points, integer=is_whole).tick_values(float(low), float(high)))
    return [round(tick) if is_whole else tick for tick in ticks.tolist() if low <= tick <= high]


def without_rare_words(check: Check, attribution: Any) -> Check:
    """The search for shortcuts in texts, less the words that few texts hold."""
    frame = attribution.to_frame()
    counts = Counter(word for word, _ in set(zip(frame["word"].str.casefold(), frame["text"], strict=True)))
    rare = {word for word, count in counts.items() if count < RARE}
    charts = tuple(filter(lambda chart: chart.labels, (_without_bars(chart, rare) for chart in check.charts)))
    words = {
        name: {word: share for word, share in shares.items() if word not in rare}
        for name, shares in check.figures["words"].items()
    }
    classes = set(map(str, check.figures["words"]))

    def hide(sentence: str) -> str:
        return re.sub(r"(?<=[“「])[^”」]+", lambda word: "…" if word[0] in rare - classes else word[0], sentence)

    return _reworded(replace(check, charts=charts, figures={"words": words}), hide)


def without_rare_maps(check: Check, attribution: Any) -> Check:
    """The search for shortcuts in images, less each class's mean map that is of only a few images."""
    counts = Counter(
        name
        for name, one in zip(attribution.target.astype(str), attribution, strict=True)
        if (heat_seen(one) > 0).any()  # a mean leaves out the blank maps
    )
    charts = []
    for chart in check.charts:
        if chart.kind == "images":
            chart = replace(chart, series={name: mean for name, mean in chart.series.items() if counts[name] >= RARE})
        if chart.series:
            charts.append(chart)
    return replace(check, charts=tuple(charts))


def _without_bars(chart: Chart, labels: set[str]) -> Chart:
    kept = [i for i, label in enumerate(chart.labels) if label not in labels]
    series = {name: values[kept] for name, values in chart.series.items()}
    return replace(chart, labels=tuple(chart.labels[i] for i in kept), series=series)


def _reworded(check: Check, reword: Callable[[str], str]) -> Check:
    return replace(check, summary=reword(check.summary), findings=tuple(map(reword, check.findings)))
