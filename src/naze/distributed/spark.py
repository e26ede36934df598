"""Spark, through ``mapInArrow``."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import functions, types

from naze.distributed.task import Task


def _column(name: str) -> Any:
    """Backticks keep a dot from being read as a field of a struct."""
    return functions.col("`" + name.replace("`", "``") + "`")


def explain(task: Task, frame: Any) -> Any:
    new = [
        types.StructField(name, types.StringType() if task.copies > 1 and not i else types.DoubleType())
        for i, name in enumerate(task.columns)
    ]
    schema, needed = types.StructType([*(frame.schema[name] for name in task.keep), *new]), task.needed
    connect = "connect" in type(frame).__module__  # Spark Connect has no broadcast, so the task goes with the function
    shipped = task if connect else frame.sparkSession.sparkContext.broadcast(task)

    def run(batches: Iterator[Any]) -> Iterator[Any]:
        own: Task = getattr(shipped, "value", shipped)
        for batch in batches:
            batch = batch.rename_columns(needed)
            whole = [field.name for field in batch.schema if pa.types.is_integer(field.type)]
            values, rows = own(batch.select(own.inputs).to_pandas(), TaskContext.get().cpus(), whole)
            if len(rows):
                kept = [batch[name].take(rows) for name in own.keep]
                added = [
                    pa.array(each.to_numpy(), pa.float64() if each.dtype == float else pa.string())
                    for _, each in values.items()
                ]
                yield pa.RecordBatch.from_arrays([*kept, *added], [*own.keep, *own.columns])

    # mapInArrow itself stumbles over dots in names.
    return frame.select([_column(name).alias(f"c{j}") for j, name in enumerate(needed)]).mapInArrow(run, schema)


def sums(frame: Any, features: list[str], by: str | None) -> dict[Any, Any]:
    """By output: the count, each feature's summed size, and its summed square."""
    columns = list(map(_column, features))
    totals = [functions.sum(each) for each in (*map(functions.abs, columns), *(each * each for each in columns))]
    rows = frame.groupBy([_column(by)] if by else []).agg(functions.count("*"), *totals).collect()
    return {row[0] if by else None: row[bool(by) :] for row in rows}
