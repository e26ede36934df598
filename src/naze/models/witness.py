"""The user's own object, called the way the user calls it, as a check on naze's way of calling it.

A check that went through naze's conversions would repeat their mistakes, so this one takes rows from what the user
passed, and the outermost object with all its wrappers.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

import narwhals as nw
import numpy as np
import pandas as pd

from naze.data.table import Items, RecordTable, SparseTable, Table
from naze.models.model import Model
from naze.models.outputs import checked_outputs
from naze.models.units import LINKED_UNITS, through_link
from naze.runtime.arrays import Array
from naze.runtime.errors import ModelError, ModelFailedError, WitnessError, in_short, name_of
from naze.runtime.libraries import lineage

WITNESSED_ROWS = 32


def confirm(model: Model, given: Table, table: Table, own: Array | None = None) -> bool:
    """Compare on some rows of the user's table ``given``, of which ``table`` is the model's view.

    ``own`` is what naze has found for the first so many rows, if it has called the model already. The user's call has
    fewer rows than naze's, which shows an answer that depends on the others. Returns whether any could be compared.
    """
    n = len(table if own is None else own)
    picked = _comparable(given, np.arange(0, n, n // WITNESSED_ROWS + 1))
    if not len(picked):
        return False
    own = naze_calls(model, given, table, picked) if own is None else own[picked]
    asked = picked[len(picked) // 4 or len(picked) // 2 :]
    own = own[-len(asked) :]
    for users_rows in _ways_to_ask(model, given, table, asked):
        with suppress(ModelFailedError):
            answer = _ask(model, users_rows, len(asked))
            if not _is_the_answer(model, own, answer):
                _look_closer(model, table.rows(asked), own, answer)
            return True
    return False


def confirm_items(model: Model, items: Any, own: Array) -> None:
    """The same for one text or image, held in ``items`` as the model takes it, for which naze found ``own``."""
    answer = _ask(model, items, 1)
    if not _is_the_answer(model, own, answer):
        _look_closer(model, Items(items), own, answer)


def agree(ours: Array, theirs: Array, tolerance: float) -> bool:
    """Of two classes, one side may give only the second's probability."""
    if {ours.shape[1], theirs.shape[1]} == {1, 2}:
        ours, theirs = ours[:, -1:], theirs[:, -1:]
    if ours.shape != theirs.shape:
        return False
    in_32_bits = bool((theirs.astype(np.float32) == theirs).all())
    allowed = tolerance * (np.abs(theirs).max() + 0.1 * in_32_bits) + 1e-4 * np.ptp(theirs)
    return bool(np.abs(ours - theirs).max() <= allowed)


def _comparable(given: Table, rows: Array) -> Array:
    """A dict or an Arrow table has no one way to say that a cell is missing, so such rows have no user's call."""
    if isinstance(given, RecordTable) or lineage(given.native, "pyarrow"):
        return np.asarray(rows[~pd.isna(given.rows(rows).cells).any(axis=1)])
    return rows


def _users_rows(given: Table, table: Table, rows: Array) -> Any:
    """A copy of some rows as the user gave them. Only the columns are picked, as naze promises to match their names."""
    native = given.rows(rows).expendable()
    if not table.named or given.names == table.names or isinstance(given, SparseTable):
        return native
    if not given.named:
        return pd.DataFrame(np.asarray(native), columns=list(table.names)).infer_objects()
    if isinstance(native, pd.DataFrame):
        column_named = {str(column): column for column in native.columns}
        return native[[column_named[name] for name in table.names]]
    return nw.from_native(native).select(list(table.names)).to_native()


def _ways_to_ask(model: Model, given: Table, table: Table, rows: Array) -> Iterator[Any]:
    """naze takes more than the libraries do, such as plain strings for categories. Then the typed rows must serve."""
    if model.steps or model.adapter.takes_as_is(table):
        yield _users_rows(given, table, rows)
    yield model.rows_for(table.rows(rows))


def _ask(model: Model, rows: Any, n: int) -> Array:
    adapter = model.adapter

    def call() -> Any:
        if adapter.method is not None:
            return adapter.as_outputs(getattr(model.given, adapter.method)(rows))
        transformed = rows
        for step in model.steps:
            transformed = step.transform(transformed)
        return adapter.predict(transformed)

    return checked_outputs(model.call(model.given, call), n, model.name)


def _is_the_answer(model: Model, own: Array, answer: Array) -> bool:
    linked = through_link(model.adapter.raw_unit, own) if model.is_raw else own
    return agree(linked, answer, model.adapter.tolerance)


def _look_closer(model: Model, rows: Table, own: Array, answer: Array) -> None:
    """A raw score may lead to the answer by a link that naze does not know. Then it no longer claims one."""
    adapter = model.adapter
    response = model.call(model.estimator, lambda: adapter.response(model.transform(rows)))
    same_response = agree(checked_outputs(response, len(rows), model.name), answer, adapter.tolerance)
    if not same_response or not agree(model(rows), own, adapter.tolerance):
        _explain_mismatch(model, rows, own, answer)
    if adapter.raw_unit in LINKED_UNITS:
        adapter.raw_unit = "score"


def _explain_mismatch(model: Model, rows: Table, own: Array, answer: Array) -> NoReturn:
    name, tolerance = name_of(model.given), model.adapter.tolerance
    again = model(rows)
    if not agree(again, model(rows), tolerance):
        raise WitnessError(
            f"{name} gives different answers each time for the same input, so there is no one prediction to explain. "
            "Fix its seed, or turn off its sampling."
        )
    if not agree(again, own, tolerance):
        raise WitnessError(
            f"What {name} gives for a row depends on the other rows in the call, so a row has no prediction of its "
            "own. Let each step use what it learnt in training, and nothing of the batch."
        )
    raise mismatch(model.given, answer[0])


def mismatch(model: Any, answer: Array) -> WitnessError:
    shown = ", ".join(f"{value:.4g}" for value in answer.ravel()[:3])
    return WitnessError(
        f"Called directly, {name_of(model)} gives other outputs ({shown}) than naze finds in it, so naze will not "
        "explain those. It does something that naze does not know of, or is random, or looks across a batch. To "
        "explain it as a black box, pass a function that calls it."
    )


def naze_calls(model: Model, given: Table, table: Table, rows: Array) -> Array:
    """naze's own call. If it fails where the user's works, the model is not to blame."""
    try:
        return model(table.rows(rows))
    except ModelFailedError as error:
        try:
            _ask(model, _users_rows(given, table, rows), len(rows))
        except ModelError:
            raise error from error.__cause__
        raise WitnessError(
            f"{name_of(model.given)} takes these rows when it is called directly, but not in the way that naze calls "
            f"it ({in_short(error.__cause__ or error)}). The fault is naze's. Pass a function that calls the model."
        ) from error.__cause__
