"""Attributions of several batches, joined into one."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from naze.results.attribution import BY_ROW, Attribution
from naze.runtime.arrays import stacked
from naze.runtime.errors import ArgumentError


def concat(parts: Iterable[Attribution]) -> Attribution:
    """Join attributions of the same quantity, row after row.

    Args:
        parts: One or more attributions with the same features, outputs, scale and meaning of absence. Features are
            matched by name, and keep the order of the first part.

    Returns:
        An attribution of shape (rows of all parts, p), followed by any further axes that the parts have.

    Examples:
        >>> first = naze.shap(model, X[:2], background=X)
        >>> second = naze.shap(model, X[2:5], background=X)
        >>> naze.concat([first, second]).shape
        (5, 3)
    """
    given = list(parts) if isinstance(parts, Iterable) else []
    if not given or not all(isinstance(part, Attribution) for part in given):
        raise ArgumentError("concat takes a list of one or more attributions.")
    first, *rest = (part.as_rows() for part in given)
    if not rest:
        return first
    names = list(first.feature_names)
    rest = [part[:, names] if names and sorted(part.feature_names) == sorted(names) else part for part in rest]
    _check_alike(first, rest)
    every = [first, *rest]
    fields = {name: _joined([getattr(part, name) for part in every]) for name in (*BY_ROW, "target")}
    notes = {name: _joined([part.diagnostics.get(name) for part in every]) for name in first.diagnostics}
    shared_notes = {name: note for name, note in notes.items() if note is not None}
    method = " + ".join(dict.fromkeys(part.method for part in every))
    function = first.function if all(part.function is first.function for part in rest) else None
    return replace(first, **fields, method=method, function=function, diagnostics=shared_notes)


def _check_alike(first: Attribution, rest: list[Attribution]) -> None:
    for name in ("feature_names", "output_names", "scale", "absent", "axes", "is_difference"):
        for part in rest:
            if getattr(part, name) != getattr(first, name):
                raise ArgumentError(
                    f"The parts differ in {name}: {getattr(first, name)!r} and {getattr(part, name)!r}. "
                    "Explain them with the same model and options."
                )


def _joined(pieces: list[Any]) -> Any:
    """Arrays, one after another. Anything else is kept if all the pieces agree, and otherwise becomes None."""
    if not all(isinstance(piece, np.ndarray) for piece in pieces):
        agree = all(np.array_equal(piece, pieces[0]) for piece in pieces)
        return pieces[0] if agree else None
    if len({piece.shape[1:] for piece in pieces}) > 1:  # photos or texts of several sizes
        return stacked([item for piece in pieces for item in piece])
    is_numeric = [piece.dtype.kind in "biuf" for piece in pieces]
    if any(is_numeric) and not all(is_numeric):
        pieces = [piece.astype(object) for piece in pieces]
    return np.concatenate(pieces)
