"""Which of a model's outputs is explained."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from naze.core.arrays import Array, plain
from naze.core.errors import ArgumentError, listing


@dataclass(frozen=True)
class Outputs:
    """The outputs explained, as a linear map of the model's own: ``own @ weights + offset``.

    A binary classifier has two outputs even where the model gives one number: the other class has the
    opposite score, or the rest of the probability. With a target per row, ``pick`` is each row's output.
    """

    names: tuple[str, ...]
    weights: Array
    offset: Array
    target: Any = None
    pick: Array | None = None

    def __len__(self) -> int:
        return len(self.offset)

    def of(self, own: Array) -> Array:
        return np.asarray(own @ self.weights + self.offset)

    def squeezed(self, array: Array) -> Array:
        """Drop the last axis of an (n, ..., k) array, if each row has one output."""
        if self.pick is not None:
            return np.asarray(array[np.arange(len(array)), ..., self.pick])
        return array[..., 0] if len(self) == 1 else array


def choose_outputs(names: list[str], classes: list[Any] | None, unit: str, target: Any) -> Outputs:
    """Resolve ``target`` for a model with the given own outputs.

    A target is a class label where the model has classes, and otherwise an output's index or name.
    """
    k = len(names)
    weights, offset = np.eye(k), np.zeros(k)
    if classes is not None and len(classes) == 2 and k <= 2:
        if k == 1:
            weights, offset = np.array([[-1.0, 1.0]]), np.array([float(unit == "probability"), 0.0])
        elif unit != "probability":
            weights = np.array([[1.0, -1.0], [-1.0, 1.0]])
        target = classes[1] if target is None else target
    if classes is not None and len(classes) != len(offset):
        classes = None
    names = names if classes is None else [str(label) for label in classes]
    if target is None:
        return Outputs(tuple(names), weights, offset)
    if np.ndim(target) == 0:
        j = output_position(plain(target), names, classes)
        return Outputs((names[j],), weights[:, [j]], offset[[j]], plain(target))
    if np.ndim(target) > 1:
        raise ArgumentError(f"target must be one value, or one for each row; got shape {np.shape(target)}.")
    each = np.array(target)
    position = {value: output_position(value, names, classes) for value in set(each.tolist())}
    used, pick = np.unique([position[value] for value in each.tolist()], return_inverse=True)
    return Outputs(("target",), weights[:, used], offset[used], each, pick)


def output_position(target: Any, names: list[str], classes: list[Any] | None) -> int:
    if classes is not None:
        if target in classes:
            return classes.index(target)
        raise ArgumentError(f"target must be one of the model's classes, {listing(classes)}; got {target!r}.")
    if isinstance(target, str) and target in names:
        return names.index(target)
    if isinstance(target, Integral) and 0 <= int(target) < len(names):
        return int(target)
    raise ArgumentError(
        f"target must be an output's index, from 0 to {len(names) - 1}, or its name ({listing(names)}); got {target!r}."
    )
