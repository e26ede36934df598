"""The user's own object, called the way the user calls it, as a check on naze's way of calling it.

A check that went through naze's conversions would repeat their mistakes, so this one takes rows from what the user
passed, and the outermost object with all its wrappers.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, cast

import narwhals as nw
import numpy as np
import pandas as pd

from naze.data.frames import PandasTable, RecordTable
from naze.data.joining import same_types
from naze.data.table import Items, SparseTable, Table
from naze.models.model import Model
from naze.models.outputs import checked_outputs
from naze.models.units import LINKED_UNITS
from naze.runtime.arrays import Array
from naze.runtime.batching import evenly_spaced
from naze.runtime.errors import DataError, ModelError, ModelFailedError, WitnessError, in_short, name_of, warn
from naze.runtime.libraries import lineage

WITNESSED_ROWS = 32
REGROUPED = 3e-3
"""The share by which rounding may move an output that is computed among other rows, or in another precision."""

_confirmed: ContextVar[list[tuple[Model, Table]] | None] = ContextVar("confirmed", default=None)
_found: ContextVar[dict[Hashable, Any] | None] = ContextVar("found", default=None)


@contextmanager
def remembering() -> Iterator[None]:
    """For one job of many methods: a model that has agreed on a whole table is not asked again about the like."""
    with _confirmed.set([]), _found.set({}):
        yield


def once[Found](question: Hashable, find: Callable[[], Found]) -> Found:
    """What a trial of a model shows. While `remembering`, it is made once."""
    found = _found.get()
    if found is None:
        return find()
    if question not in found:
        found[question] = find()
    return cast(Found, found[question])


def _was_confirmed(model: Model, given: Table) -> bool:
    return any(
        (earlier.given is model.given and earlier.scale == model.scale)
        and (rows.names == given.names and same_types(rows, given))
        for earlier, rows in _confirmed.get() or ()
    )


def confirm(model: Model, given: Table, table: Table, own: Array | None = None) -> None:
    """Compare on some rows of the user's table ``given``, of which ``table`` is the model's view.

    ``own`` is what naze has found for the first so many rows, if it has called the model already. The user's call has
    fewer rows than naze's, which shows an answer that depends on the others.
    """
    if _was_confirmed(model, given):
        return
    n = len(table if own is None else own)
    picked = evenly_spaced(n, WITNESSED_ROWS)
    own = naze_calls(model, given, table, picked) if own is None else own[picked]
    for skipped in dict.fromkeys([len(picked) // 4 or len(picked) // 2, 0]):  # a model may need more than one row
        asked = picked[skipped:]
        for users_rows in _ways_to_ask(model, given, table, asked):
            try:
                answer = ask(model, users_rows(), len(asked))
            except ModelFailedError as error:
                failure = error
                continue
            if not _is_the_answer(model, own[skipped:], answer):
                _look_closer(model, table.rows(asked), users_rows, own, answer)
            elif (confirmed := _confirmed.get()) is not None and n > WITNESSED_ROWS:
                confirmed.append((model, given))
            return
    warn_unconfirmed(model.given, failure)


def follows_its_batch(model: Model) -> WitnessError:
    return WitnessError(
        f"What {name_of(model.given)} gives for a row depends on the other rows in the call, so a row has no "
        "prediction of its own. Let each step use what it learnt in training, and nothing of the batch."
    )


def confirm_items(model: Model, items: Callable[[], Any], own: Array) -> None:
    """The same for one text or image, which ``items`` gives as the model takes it."""
    answer = ask(model, items(), 1)
    if not _is_the_answer(model, own, answer):
        _look_closer(model, Items(items()), items, own, answer)


def warn_unconfirmed(model: Any, failure: ModelFailedError) -> None:
    warn(
        f"naze could not check its view of this {name_of(model)} against a direct call, which failed with "
        f"{in_short(failure.__cause__ or failure)}. Compare the result's prediction with the model's own."
    )


def agree(ours: Array, theirs: Array, tolerance: float) -> bool:
    """Of two classes, one side may give only the second's probability."""
    if {ours.shape[1], theirs.shape[1]} == {1, 2}:
        ours, theirs = ours[:, -1:], theirs[:, -1:]
    if ours.shape != theirs.shape:
        return False
    in_32_bits = bool((theirs.astype(np.float32) == theirs).all())
    allowed = tolerance * (np.abs(theirs).max() + 0.1 * in_32_bits) + 1e-4 * np.ptp(theirs)
    return bool(np.abs(ours - theirs).max() <= allowed)


def _users_rows(given: Table, table: Table, rows: Array) -> Any:
    """A copy of some rows as the user gave them. Only the columns are picked, as naze promises to match their names."""
    native = given.expendable_rows(rows)
    if not table.named or given.names == table.names or isinstance(given, SparseTable):
        return native
    if not given.named:
        return pd.DataFrame(np.asarray(native), columns=list(table.names)).infer_objects()
    names = [name for name in table.names if name in given.names]  # one that the Pipeline drops may be absent
    if isinstance(native, pd.DataFrame):
        column_named = {str(column): column for column in native.columns}
        return native[[column_named[name] for name in names]]
    return nw.from_native(native).select(names).to_native()


def _ways_to_ask(model: Model, given: Table, table: Table, rows: Array) -> Iterator[Callable[[], Any]]:
    """naze takes more than the libraries do, and then its own copy of the rows must serve.

    That is so for categories as plain strings, and for a missing cell of a dict or of Arrow, which has no one meaning.
    """
    is_foreign = isinstance(given, RecordTable) or lineage(given.native, "pyarrow")
    has_foreign_gaps = is_foreign and pd.isna(given.rows(rows).cells).any()
    refuse_miswritten(model, given, table)
    is_retyped = bool(_miswritten(model, table))
    if not has_foreign_gaps and not is_retyped and (model.steps or model.adapter.takes_as_is(table)):
        yield partial(_users_rows, given, table, rows)
    yield lambda: model.rows_for(table.rows(rows))


def _miswritten(model: Model, table: Table) -> list[int]:
    if model.whole_numbers is None:
        return []
    is_converted = model.steps and lineage(table.native, "pyarrow")
    return model.whole_numbers.miswritten(table.to_pandas() if is_converted else table.native)


def refuse_miswritten(model: Model, given: Table, table: Table) -> None:
    """The user's own pandas frame has a prediction of its own, which retyping it would change."""
    if not isinstance(given, PandasTable) or given.is_from_records:
        return
    for j in _miswritten(model, table):
        if (table.native.iloc[:, j] % 1 == 0).any():
            raise DataError(
                f"Column {table.names[j]!r} holds integers in one of the data and the background, and floats in the "
                f"other, and {name_of(model.given)} answers otherwise for 2 than for 2.0. Give both the type of "
                "training; astype('Int64') keeps integers beside missing cells."
            )


def ask(model: Model, rows: Any, n: int) -> Array:
    """What the user's own call gives for ``n`` rows."""
    adapter = model.adapter

    def call() -> Any:
        if adapter.method is None:
            return adapter.predict(_through_steps(model, rows))
        return adapter.as_outputs(getattr(model.given, adapter.method)(rows))

    return model.as_outputs(model.call(model.given, call, n_rows=n), n)


def _through_steps(model: Model, rows: Any) -> Any:
    for step in model.steps:
        rows = step.transform(rows)
    return rows


def _is_the_answer(model: Model, own: Array, answer: Array) -> bool:
    linked = model.adapter.linked(own) if model.is_raw else own
    return agree(linked, answer, model.adapter.tolerance)


def _look_closer(model: Model, rows: Table, users_rows: Callable[[], Any], own: Array, answer: Array) -> None:
    """Rounding may be the cause, or a link that naze does not know. ``own`` ends with the outputs for ``rows``."""
    adapter, name = model.adapter, name_of(model.given)
    alone = model(rows)
    if not agree(alone, model(rows), adapter.tolerance):
        raise WitnessError(
            f"{name} gives different answers each time for the same input, so there is no one prediction to explain. "
            "Fix its seed, or turn off its sampling."
        )
    if not agree(np.vstack([own[: -len(rows)], alone]), own, max(adapter.tolerance, REGROUPED)):
        raise follows_its_batch(model)
    if _is_the_answer(model, alone, answer):
        return
    if not model.is_raw or not _is_the_raw_score(model, rows, users_rows, alone, answer):
        raise mismatch(model.given, answer[0])
    if adapter.raw_unit in LINKED_UNITS:
        adapter.raw_unit = "score"


def _is_the_raw_score(model: Model, rows: Table, users_rows: Callable[[], Any], own: Array, answer: Array) -> bool:
    """Whether the library itself gives this raw score, and leads from it to the answer."""
    adapter = model.adapter
    response = model.call(model.estimator, lambda: adapter.response(model.transform(rows)))
    if not agree(model.as_outputs(response, len(rows)), answer, adapter.tolerance):
        return False
    if adapter.raw_unit in LINKED_UNITS and _is_overridden(model.estimator, adapter.method):
        raise WitnessError(
            f"{model.name} has its own {adapter.method}, which does not follow from the raw score that naze would "
            f"explain. Pass scale={adapter.unit!r} to explain what that method gives."
        )
    raw = model.call(model.estimator, lambda: adapter.predict_raw(_through_steps(model, users_rows())))
    return raw is not None and agree(own, checked_outputs(raw, len(rows), model.name), adapter.tolerance)


def _is_overridden(estimator: Any, method: str | None) -> bool:
    """Whether classes of more than one library define it."""
    owners = [kind for kind in type(estimator).__mro__ if method in vars(kind)]
    return len({kind.__module__.partition(".")[0] for kind in owners}) > 1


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
            ask(model, _users_rows(given, table, rows), len(rows))
        except ModelError:
            raise error from error.__cause__
        raise WitnessError(
            f"{name_of(model.given)} takes these rows when it is called directly, but not in the way that naze calls "
            f"it ({in_short(error.__cause__ or error)}). The fault is naze's. Pass a function that calls the model."
        ) from error.__cause__
