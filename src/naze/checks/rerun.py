"""Running any method again, on other inputs or with other options."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from naze.data.containers import as_table
from naze.results.attribution import Attribution
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError


def accepts(method: Callable[..., Any], name: str) -> bool:
    return name in inspect.signature(method).parameters


def run(method: Callable[..., Any], model: Any, data: Any, /, **options: Any) -> Any:
    """``method`` with those of the options that it takes and that are set."""
    if not callable(method):
        raise ArgumentError(f"method must be a function such as naze.shap; got {method!r}.")
    return method(
        model, data, **{name: value for name, value in options.items() if value is not None and accepts(method, name)}
    )


def some_rows(data: Any, most: int, seed: int) -> tuple[Any, Array]:
    """At most so many rows of a table, in their container, and which they are."""
    table = as_table(data)
    rows = np.sort(np.random.default_rng(seed).permutation(len(table))[:most])
    return table.rows(rows).native, rows


def targets_of(result: Any) -> Any:
    """The classes that an image's or a text's attribution explains, to ask for the same again."""
    if not isinstance(result, Attribution) or result.target is None:
        return None
    return np.atleast_1d(result.target).tolist() if "item" in result.axes or np.ndim(result.target) else result.target
