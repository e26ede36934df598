"""Running any method again, on other inputs or with other options."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from naze.data.column import cell_text, cells_differ
from naze.data.index import by_label
from naze.inputs.base import Inputs
from naze.inputs.tables import TableInputs
from naze.results.attribution import Attribution
from naze.results.methods import LOSS_SCALES
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.signatures import parameters_of

COMPARED_ROWS, COMPARED_COLUMNS = 1000, 200


def accepts(method: Callable[..., Any], name: str) -> bool:
    return name in parameters_of(method)


def run(method: Callable[..., Any], model: Any, data: Any, /, **options: Any) -> Any:
    """``method`` with those of the options that it takes and that are set."""
    if not callable(method):
        raise ArgumentError(f"method must be a function such as naze.shap; got {method!r}.")
    taken = {name: value for name, value in options.items() if value is not None and accepts(method, name)}
    return method(model, data, **taken)


def targets_of(result: Any) -> Any:
    """What an attribution explains, to ask for the same again."""
    if not isinstance(result, Attribution) or result.target is None:
        return None
    if "bound" in result.diagnostics:
        targets = list(result.as_rows().diagnostics["bound"])
        if isinstance(targets[0], str):
            raise ArgumentError(f"A saved result only describes its target. Pass it as target=: {targets[0]}.")
        return targets
    if result.function is not None:
        return result.function
    if "item" in result.axes or np.ndim(result.target):
        return np.atleast_1d(result.target).tolist()
    return result.target


def in_order_of(inputs: Inputs, a: Attribution) -> Attribution:
    """An attribution that the user brings, with its rows in the order of the data that it is of."""
    if not isinstance(a, Attribution):
        raise ArgumentError(f"attribution must be a naze.Attribution; got a {type(a).__name__}.")
    a = a.as_rows()
    if a.is_difference or a.scale in LOSS_SCALES:
        raise ArgumentError("A check takes the attribution of one model's output, and not of a loss or a difference.")
    if "offset" in a.diagnostics:
        raise ArgumentError("A check calls the model without an offset. Give it an attribution made without offset=.")
    if a.index is not None:
        rows = by_label(pd.Series(range(len(a)), a.row_labels()), inputs.index, "the attribution", positional="data")
        a = a[rows.to_numpy()]
    if len(a) != len(inputs):
        raise DataError(f"The attribution is of {len(a):,} inputs, and the data has {len(inputs):,}. They must match.")
    if isinstance(inputs, TableInputs) and not {"item", "step"} & set(a.axes):
        _check_same_cells(inputs, a)
    return a


def _check_same_cells(rows: TableInputs, a: Attribution) -> None:
    """Two tables that are both indexed 0, 1, 2 and so on match by their labels, whatever they hold."""
    places = {name: j for j, name in enumerate(a.feature_names)}
    table = rows.table.rows(slice(0, COMPARED_ROWS))
    for j, name in enumerate(rows.players.columns[:COMPARED_COLUMNS]):
        if name not in places or not len(a) or isinstance(a.data[0, places[name]], tuple):
            continue
        explained, given = a.data[:COMPARED_ROWS, places[name]], table.column(j)
        if (differs := cells_differ(explained, given)).any():
            i = int(differs.argmax())
            raise DataError(
                f"In row {cell_text(a.row_labels()[i])}, {name!r} is {cell_text(explained[i])} in the attribution and "
                f"{cell_text(given[i])} in the data. Give the attribution of these very rows."
            )
