"""Dask, through ``map_partitions``."""

from typing import Any

import dask
import pandas as pd

from naze.distributed.task import Task


def _run(rows: Any, task: Task) -> Any:
    values, which = task(rows, cores=1)  # Dask gives each task one thread
    kept = rows[task.keep].iloc[which]
    return pd.concat([kept.reset_index(drop=True), values], axis=1).set_axis(kept.index)


def explain(task: Task, frame: Any) -> Any:
    needed = frame[task.needed]
    # As one key of the graph, the explainer reaches each worker once.
    return needed.map_partitions(_run, dask.delayed(task, traverse=False), meta=_run(needed._meta, task))


def _partial_sums(rows: Any, features: list[str], by: str | None) -> Any:
    values = rows[features].reset_index(drop=True)
    parts = pd.concat([pd.Series(1.0, values.index), values.abs(), values**2], axis=1, ignore_index=True)
    return parts.groupby(rows[by].to_numpy(object) if by else [""] * len(rows)).sum() if len(rows) else parts


def sums(frame: Any, features: list[str], by: str | None) -> dict[Any, Any]:
    """By output: the count, each feature's summed size, and its summed square."""
    meta = _partial_sums(frame._meta, features, by)
    totals = frame.map_partitions(_partial_sums, features, by, meta=meta, clear_divisions=True).compute()
    return {key if by else None: row.tolist() for key, row in totals.groupby(level=0).sum().iterrows()}
