"""A prepared `Explainer` over a Spark or Dask DataFrame. The engine does all the scheduling."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from naze.distributed.task import Task
from naze.methods.shap.explainer import Explainer
from naze.results.importance import Importance
from naze.results.running_totals import importance_from_sums
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.libraries import lineage

__all__ = ["explain", "importance"]


def _engine(explainer: Explainer, frame: Any) -> Any:
    if not isinstance(explainer, Explainer):
        raise ArgumentError(
            f"Expected a naze.Explainer first; got a {type(explainer).__name__}. Make one from the model."
        )
    for library, module in (("pyspark", "spark"), ("dask", "dask")):
        if "DataFrame" in lineage(frame, library):
            return import_module(f"naze.distributed.{module}")
    raise ArgumentError(
        f"Expected a Spark or Dask DataFrame; got a {type(frame).__name__}. Call the explainer on it directly."
    )


def explain(explainer: Explainer, frame: Any, *, keep: str | Sequence[str] = (), prefix: str = "") -> Any:
    """Explain every row of a Spark or Dask DataFrame, lazily.

    Args:
        explainer: A prepared `naze.Explainer`.
        frame: A Spark or Dask DataFrame that has the model's columns.
        keep: Columns to carry through, such as an identifier.
        prefix: Put before the new columns' names, so that a feature itself can be kept.

    Returns:
        A frame of the same engine: the ``keep`` columns, one column per feature, ``base_value`` and ``prediction``. A
        model with several outputs gives one row for each, named in ``output``. A sampled method adds ``max_std_error``.

    Examples:
        >>> import dask.dataframe as dd
        >>> explained = naze.distributed.explain(naze.Explainer(model), dd.from_pandas(X, npartitions=2))
        >>> list(explained.columns)
        ['age', 'income', 'plan', 'base_value', 'prediction']
    """
    engine = _engine(explainer, frame)
    return engine.explain(
        Task(explainer, list(frame.columns), [keep] if isinstance(keep, str) else list(keep), prefix), frame
    )


def importance(explainer: Explainer, explained: Any, *, prefix: str = "") -> Importance:
    """Each feature's mean absolute value in what `explain` gave, by the engine's own aggregate. This runs the job.

    Args:
        explainer: The one that `explain` was given.
        explained: What `explain` gave.
        prefix: The one that `explain` was given.

    Returns:
        An `Importance` of shape (p,), or (p, k) for several outputs.

    Examples:
        >>> import dask.dataframe as dd
        >>> explainer = naze.Explainer(model)
        >>> explained = naze.distributed.explain(explainer, dd.from_pandas(X, npartitions=2))
        >>> naze.distributed.importance(explainer, explained).values.shape
        (3,)
    """
    engine, outputs = _engine(explainer, explained), explainer.output_names
    bare = [name.removeprefix(prefix) for name in explained.columns]
    features = [prefix + name for name in explainer.features_as_in(bare)]
    if not set(features) <= set(explained.columns):
        raise DataError(
            "The frame lacks the explainer's features. Pass what naze.distributed.explain gave, and its prefix=."
        )
    by = prefix + Task.new_columns(explainer, bare)[0] if outputs[1:] else None
    found = {key: np.array(sums, float) for key, sums in engine.sums(explained, features, by).items()}
    if not found or not (n := next(iter(found.values()))[0]) > 0:
        raise DataError("The frame has no rows, so no feature has an importance.")
    size, square = np.split(np.array([found[name if by else None][1:] for name in outputs]).T / n, 2)
    return importance_from_sums(
        int(n), size, square, explainer.features_as_in(bare), outputs, "mean |SHAP value|", explainer.scale
    )
