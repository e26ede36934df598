"""Arrays of (rows, steps, features) that come with a background, as rows with a column for each cell."""

from collections.abc import Mapping
from dataclasses import fields as fields_of
from typing import Any, Self

import numpy as np

from naze.data.groups import Groups, Players
from naze.data.table import Items, Table
from naze.inputs.tables import TableInputs
from naze.inputs.tensors import as_array
from naze.models.flattened import Flattened
from naze.models.model import Model
from naze.models.torch.adapter import TorchAdapter
from naze.results.attribution import Attribution
from naze.results.sequences import SequenceAttribution, feature_names
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.libraries import is_tensor


def are_sequences(data: Any) -> bool:
    if isinstance(data, list):
        return bool(data) and not hasattr(data[0], "columns") and getattr(data[0], "ndim", 0) == 2
    return getattr(data, "ndim", 0) == 3


def flat(data: Any, shape: tuple[int, int], role: str) -> Array:
    """(rows, steps * features). One sequence may come without the axis of rows."""
    if isinstance(data, list) and len({np.shape(each) for each in data}) > 1:
        raise DataError(f"The sequences of the {role} differ in length. Pad them as for training.")
    cells = np.stack(list(map(as_array, data))) if isinstance(data, list) else as_array(data)
    if cells.shape[-2:] != shape or cells.ndim > 3:
        raise DataError(
            f"The {role} has shape {cells.shape}, and the background's sequences have {shape[0]} steps of "
            f"{shape[1]} features. They must match."
        )
    return cells.reshape(-1, shape[0] * shape[1])


class Sequences(TableInputs):
    """Its ``model`` takes the flat rows. The players are the cells, the steps, or the features or groups of those."""

    noun = "sequences with a background"

    def __init__(self, model: Model, data: Any, background: Any, groups: Any) -> None:
        if not len(background):
            raise DataError("The background is empty. Pass at least one sequence.")
        first = background[0]
        self.shape = (int(first.shape[0]), int(first.shape[1]))
        rows = flat(data, self.shape, "data")
        wants_tensors = is_tensor(first) and not isinstance(model.adapter, TorchAdapter)  # which makes its own
        wrapper = Flattened(model, self.shape, first.new_tensor if wants_tensors else np.asarray)
        model(Items(wrapper.unflattened(rows[:2].copy())))  # some models show what they give only once called
        self.model = Model(wrapper, model.scale, model.threads, model.batch_size)
        self.model.name = model.name
        super().__init__(self.model, rows, _groups_of_cells(groups, *self.shape))

    def with_rows(self, data: Any) -> Self:
        is_flat = isinstance(data, Table)
        return super().with_rows(data if is_flat else flat(data, self.shape, "data"))

    def attribution(self, fields: dict[str, Any]) -> Attribution:
        result = super().attribution(fields)
        if self._groups is not None or result.axes.count("feature") > 1:
            return result
        found = {each.name: getattr(result, each.name) for each in fields_of(result)}
        for name in ("values", "std_error", "data"):
            found[name] = found[name].reshape(len(result), *self.shape, *found[name].shape[2:])
        found.update(feature_names=(), axes=("row", "step", *result.axes[1:]))
        return SequenceAttribution(**found)


def _groups_of_cells(groups: Any, n_steps: int, n_features: int) -> Groups | None:
    cells = np.arange(n_steps * n_features).reshape(n_steps, n_features)
    if groups is None:
        return None
    if groups == "steps":
        return {f"step {step}": cells[step].tolist() for step in range(n_steps)}
    if groups != "features" and not isinstance(groups, Mapping):
        raise ArgumentError(
            "For sequences, groups is 'steps', 'features', or names for sets of features such as {'wind': [0, 1]}; "
            f"got {groups!r}."
        )
    players = Players(feature_names(n_features), None if groups == "features" else groups)
    by_name = zip(players.names, players.members, strict=True)
    return {name: cells[:, members].ravel().tolist() for name, members in by_name}
