"""Several inputs of one network: all at once as one vector, or one of them while the others are held."""

from collections.abc import Mapping
from functools import partial
from math import prod
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.models.torch.scores import Reading
from naze.models.torch.state import placement, to_numpy
from naze.nets.batches import Arguments, Batch, Call, TensorBatch, as_tensor, called
from naze.nets.lookups import LookingUp, Lookup
from naze.results.explained import Explained
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError, blaming


def is_mask(key: Any) -> bool:
    """Whether an input's name says that it is only passed along, as ``attention_mask`` is."""
    return str(key).rpartition("_")[2] in ("mask", "masks")


def is_moved(key: Any, part: Tensor) -> bool:
    """Whether one of several inputs is explained by its own numbers."""
    return part.is_floating_point() and not is_mask(key)


def looked_up(parts: Arguments, lookups: list[Lookup]) -> set[Any]:
    """The inputs that hold codes."""
    ends = np.cumsum([part[0].numel() for part in parts.values()])
    keys = list(parts)
    return {keys[j] for each in lookups for j in np.unique(np.searchsorted(ends, to_numpy(each.cells), "right"))}


class JoinedBatch(Batch):
    """``x`` holds all floats, and then the vectors that category codes stand for. Other inputs pass as they are.

    Attributes:
        shapes: Of the inputs that are explained.
        cells: For each column of ``x``, the cell of those inputs, laid end to end, that gets its credit.
    """

    has_recording = False

    def __init__(self, module: Any, parts: Arguments, first: int, lookups: list[Lookup]) -> None:
        self.module, self.parts, self.first, self.lookups = module, parts, first, lookups
        self._floats = {key: part.shape[1:] for key, part in parts.items() if is_moved(key, part)}
        explained = looked_up(parts, lookups) | set(self._floats)
        self.shapes = {key: tuple(part.shape[1:]) for key, part in parts.items() if key in explained}
        self.cells = self._cells()
        self.x = self.joined(parts)

    @property
    def has_positions(self) -> bool:
        return self.has_recording or any(len(shape) > 1 for shape in self._floats.values())

    def _cells(self) -> Array:
        sizes = [part[0].numel() for part in self.parts.values()]
        among_explained = np.repeat([key in self.shapes for key in self.parts], sizes).cumsum() - 1
        floats = among_explained[np.repeat([key in self._floats for key in self.parts], sizes)]
        codes = [among_explained[to_numpy(each.cells).ravel()].repeat(each.width) for each in self.lookups]
        return np.concatenate([floats, *codes])

    def joined(self, parts: Arguments) -> Tensor:
        """Some rows of the explained inputs, as rows of ``x``."""
        n = max(map(len, parts.values()))
        parts = {key: parts.get(key, own[:1]).expand(n, *own.shape[1:]) for key, own in self.parts.items()}
        looking = LookingUp(self.lookups)
        if self.lookups:
            with torch.no_grad(), blaming(self.module), looking:
                called(self.module, {key: part.clone() for key, part in parts.items()})
        joined = torch.cat([*(parts[key].reshape(n, -1) for key in self._floats), *looking.vectors], 1)
        return joined if joined.is_floating_point() else joined.to(**placement(self.module))  # one-hot codes alone

    def baselines(self, baseline: Any) -> Tensor:
        """A number stands in every cell, so the default for a category is its code 0."""
        baseline = 0 if baseline is None or (isinstance(baseline, str) and baseline == "zeros") else baseline
        if isinstance(baseline, Real):
            return self._references(dict.fromkeys(self.shapes, baseline))[None]
        return super().baselines(baseline)

    def _references(self, given: Any) -> Tensor:
        if len(self.parts) == 1 and not isinstance(given, Mapping | tuple):
            given = dict.fromkeys(self.parts, given)
        if not isinstance(given, Mapping):
            given = dict(enumerate(given)) if isinstance(given, tuple | list) else {}
        parts = {key: self._reference(key, given.get(key)) for key in self.shapes}
        if len(sizes := {len(part) for part in parts.values()} - {1}) > 1:
            raise DataError(f"The references differ in length along their first axis: {sorted(sizes)}.")
        return self.joined(parts)

    def _reference(self, key: Any, given: Any) -> Tensor:
        shape, own = self.shapes[key], self.parts[key]
        if isinstance(given, Real):
            return torch.full_like(own[:1], float(given))
        tensor = None if given is None else as_tensor(given)
        if tensor is None or shape not in (tensor.shape, tensor.shape[1:]):
            raise DataError(
                f"A reference must be a tuple or dict like the inputs, with a number or rows of shape {shape} for "
                f"input {key!r}; got {None if tensor is None else tuple(tensor.shape)}."
            )
        return tensor.reshape(-1, *shape).to(own)

    def run(self, call: Call, x: Tensor, rows: Tensor) -> Reading:
        held = {key: part[rows] for key, part in self.parts.items() if key not in self._floats}
        widths = [each.cells.numel() * each.width for each in self.lookups]
        floats, *vectors = torch.split(x, [x.shape[1] - sum(widths), *widths], 1)
        moved = {key: part.clone() for key, part in split(floats, self._floats).items()}
        arguments = {key: (held | moved)[key] for key in self.parts}
        if not self.lookups:
            return called(call, arguments)
        with LookingUp(self.lookups, vectors):
            return called(call, arguments)

    def data(self, i: int) -> Array:
        return np.concatenate([to_numpy(self.parts[key][i]).ravel() for key in self.shapes])

    def describe(self, i: int, values: Array, errors: Array | None, by_area: bool) -> Explained:
        by_cell = partial(np.bincount, self.cells, minlength=sum(map(prod, self.shapes.values())))
        return Explained(
            values=by_cell(values).astype(values.dtype),
            std_error=0.0 if errors is None else np.sqrt(by_cell(errors**2)).astype(values.dtype),
            data=self.data(i),
        )


def split(joined: Any, shapes: Mapping[Any, Any]) -> dict[Any, Any]:
    """The inputs again, from an (n, cells) tensor or array in which they lie end to end."""
    parts, start = {}, 0
    for key, shape in shapes.items():
        parts[key] = joined[:, start : start + prod(shape)].reshape(len(joined), *shape)
        start += prod(shape)
    return parts


class BranchBatch(TensorBatch):
    """The input ``key``, beside the others as they are."""

    def __init__(self, parts: Arguments, first: int, key: Any, axis: int | None) -> None:
        super().__init__(parts[key], first, key, axis)
        self._keys = list(parts)
        self.held = {other: part for other, part in parts.items() if other != key}

    def run(self, call: Call, x: Tensor, rows: Tensor) -> Reading:
        arguments = {key: part[rows] for key, part in self.held.items()} | {self.key: self._as_given(x)}
        return called(call, {key: arguments[key] for key in self._keys})
