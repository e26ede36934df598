"""scikit-learn's wrappers and transformers: what is inside them, and which inputs feed which outputs."""

from collections.abc import Iterator
from copy import copy
from typing import Any, TypeAlias

import numpy as np

from naze.models.sklearn.wrappers import active
from naze.runtime.errors import UnsupportedModelError
from naze.runtime.libraries import lineage, stock_name

Sources: TypeAlias = list[frozenset[int]]
"""For each output column, the input columns that it may depend on."""

_ONE_TO_ONE = {
    "Binarizer",
    "MaxAbsScaler",
    "MinMaxScaler",
    "OrdinalEncoder",
    "PowerTransformer",
    "QuantileTransformer",
    "RobustScaler",
    "StandardScaler",
}


def trace(steps: list[Any], sources: Sources, width: int | None) -> Sources:
    """Follow ``sources`` through ``steps``, which give ``width`` columns in the end.

    A step that is not known to work column by column is taken to mix all that it is given.
    """
    for position, step in enumerate(steps):
        after = getattr(steps[position + 1], "n_features_in_", None) if position + 1 < len(steps) else width
        known = _trace_step(step, sources, after)
        if known is None:
            mixed = frozenset().union(*sources)
            if after is None and width is not None:
                return [mixed] * width
            known = [mixed] * (after or len(step.get_feature_names_out()))
        sources = known
    if width is not None and len(sources) != width:
        raise UnsupportedModelError(f"the Pipeline was traced to {len(sources)} columns, but gives {width}")
    return sources


def branches(transformer: Any) -> Iterator[tuple[Any, list[int], slice]]:
    """A ColumnTransformer's parts: each one's transformer, input columns and output columns."""
    for name, part, _ in transformer.transformers_:
        outputs = transformer.output_indices_[name]
        if outputs.stop > outputs.start:
            yield part, list(transformer._transformer_to_input_indices[name]), outputs


def _trace_step(step: Any, sources: Sources, width: int | None) -> Sources | None:
    name = stock_name(step)
    if name == "Pipeline":
        return trace(active(step.steps), sources, width)
    if name == "FrozenEstimator":
        return trace([step.estimator], sources, width)
    if name == "ColumnTransformer":
        return [
            source
            for part, inputs, outputs in branches(step)
            for source in trace([part], [sources[j] for j in inputs], outputs.stop - outputs.start)
        ]
    try:
        if name == "FeatureUnion":
            parts = [part for _, part in step.transformer_list if part != "drop"]
            return [source for part in parts for source in trace([part], sources, None)]
        origins = column_origins(step, len(sources))
    except AttributeError:  # a part that cannot tell its width
        return None
    return None if origins is None else [sources[j] for j in origins]


def column_origins(step: Any, n: int) -> list[int] | None:
    """The one input column behind each output of a step that works column by column; None for any other."""
    name, columns = stock_name(step), np.arange(n)
    origins: Any
    if (
        step == "passthrough"
        or name in _ONE_TO_ONE
        or (name == "FunctionTransformer" and (step.func is None or isinstance(step.func, np.ufunc)))
    ):
        origins = columns
    elif name and "SelectorMixin" in lineage(step, "sklearn"):
        origins = step.get_support(indices=True)
    elif name == "OneHotEncoder":
        origins = np.repeat(columns, step._n_features_outs)
    elif name == "TargetEncoder":
        origins = np.repeat(columns, len(step.encodings_) // n)
    elif name == "KBinsDiscretizer":
        origins = np.repeat(columns, 1 if step.encode == "ordinal" else step.n_bins_)
    elif name == "SplineTransformer":
        origins = np.repeat(columns, step.n_features_out_ // n)
    elif name == "MissingIndicator":
        origins = step.features_
    elif name == "SimpleImputer":
        origins = [int(output.rpartition("x")[2]) for output in _names_by_position(step, n)]
    else:
        return None
    return [int(j) for j in origins]


def _names_by_position(step: Any, n: int) -> list[str]:
    """A step's output names had its inputs been called x0, x1, and so on."""
    anonymous = copy(step)
    vars(anonymous).pop("feature_names_in_", None)
    return list(anonymous.get_feature_names_out([f"x{j}" for j in range(n)]))
