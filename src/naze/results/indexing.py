"""Picking an attribution's features and outputs by name or position, and its rows by label."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from naze.results.base import SelectionError, positions
from naze.results.diagnostics import along
from naze.runtime.validation import listing

if TYPE_CHECKING:
    from naze.results.attribution import Attribution

BY_OUTPUT = ("values", "std_error", "base_values", "prediction")


def key_for_each_axis(a: Attribution, key: Any) -> list[Any]:
    """One key for each axis. A bare name goes to the axis that has it."""
    keys = list(key) if isinstance(key, tuple) else [key]
    name = keys[0][0] if isinstance(keys[0], list) and keys[0] else keys[0]
    if isinstance(name, str):
        if "output" in a.axes and name in a.output_names and name not in a.feature_names:
            keys = [..., *keys]
        elif "row" in a.axes:
            keys = [slice(None), *keys]
    ellipsis = next((i for i, each in enumerate(keys) if each is ...), len(keys))
    before = keys[:ellipsis]
    after = keys[ellipsis + 1 :]
    given = len(before) + len(after)
    if given > len(a.axes):
        raise SelectionError(f"This attribution has the axes {listing(a.axes)}; got {given} indices.")
    between = [slice(None)] * (len(a.axes) - given)
    return [*before, *between, *after]


def take_outputs[Kind: "Attribution"](a: Kind, key: Any) -> Kind:
    if is_everything(key):
        return a
    k = positions(key, len(a.output_names), "output", a.output_names)
    names = tuple(a.output_names[i] for i in np.atleast_1d(k))
    fields = {name: getattr(a, name)[..., k] for name in BY_OUTPUT}
    fields["diagnostics"] = along(a.diagnostics, "output", lambda figure: figure[..., k])
    if np.ndim(k):
        return replace(a, **fields, output_names=names)
    return replace(a, **fields, output_names=names, target=names[0], axes=a.axes[:-1])


def take_features[Kind: "Attribution"](a: Kind, keys: list[Any]) -> Kind:
    """For interactions, a list of features applies to both axes, and one feature gives its row of pairs."""
    chosen = [positions(key, len(a.feature_names), "feature", a.feature_names) for key in keys]
    lists = [j for j, key in zip(chosen, keys, strict=True) if np.ndim(j) and not is_everything(key)]
    if lists:
        if not np.array_equal(lists[0], lists[-1]):
            raise SelectionError("Interactions take the same list of features on both axes. Give one list.")
        chosen = [lists[0] if np.ndim(j) else j for j in chosen]
    first = a.axes.index("feature")
    values = a.values
    errors = a.std_error
    axes = list(a.axes)
    for axis, j in reversed(list(enumerate(chosen, first))):
        values = values.take(j, axis)
        errors = errors.take(j, axis)
        if not np.ndim(j):
            del axes[axis]
    kept = next((j for j in chosen if np.ndim(j)), chosen[0])
    if np.ndim(kept):
        names = tuple(a.feature_names[j] for j in kept)
    else:
        names = (" × ".join(a.feature_names[j] for j in chosen),)
    data = a.data[..., kept]
    notes = along(a.diagnostics, "feature", lambda figure: figure.take(kept, first))
    return replace(
        a, values=values, std_error=errors, data=data, diagnostics=notes, feature_names=names, axes=tuple(axes)
    )


@dataclass(frozen=True)
class ByLabel:
    attribution: Attribution

    def __getitem__(self, key: Any) -> Attribution:
        full = self.attribution.as_rows()
        labels = full.row_labels()
        has_columns = isinstance(key, tuple) and (labels.nlevels == 1 or isinstance(key[0], tuple | list | slice))
        wanted, *rest = key if has_columns else (key,)
        try:
            rows = pd.Series(np.arange(len(full)), labels).loc[wanted]
        except (KeyError, TypeError, pd.errors.IndexingError) as error:
            raise SelectionError(f"The index has no such row: {error}. It holds {listing(labels, 4)}.") from error
        return full[(np.asarray(rows), *rest)] if rest else full[np.asarray(rows)]


def is_everything(key: Any) -> bool:
    return isinstance(key, slice) and key == slice(None)
