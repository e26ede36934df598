"""Which of a model's outputs is explained."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from naze.runtime.arrays import Array, plain
from naze.runtime.errors import ArgumentError, MismatchError, ModelError, blaming
from naze.runtime.validation import listing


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
    function: Callable[[Array], Any] | None = None  # the user's own map, which need not be linear

    def __len__(self) -> int:
        return len(self.offset)

    def of(self, own: Array) -> Array:
        if self.function is None:
            return np.asarray(own.dot(self.weights) + self.offset)
        with blaming(self.function):
            given = self.function(own[:, 0] if own.shape[1] == 1 else own)
        return checked_outputs(given, len(own), "target", k=1)

    def squeezed(self, array: Array) -> Array:
        """Drop the last axis of an (n, ..., k) array, if each row has one output."""
        if self.pick is not None:
            return np.asarray(array[np.arange(len(array)), ..., self.pick])
        return array[..., 0] if len(self) == 1 else array


def choose_outputs(names: list[str], classes: list[Any] | None, unit: str, target: Any, every: bool = False) -> Outputs:
    """Resolve ``target`` for a model with the given own outputs.

    A target is a class label where the model has classes, and otherwise an output's index or name.
    """
    k = len(names)
    if callable(target):
        name = getattr(target, "__name__", "function").strip("<>")
        return Outputs((name,), np.ones((k, 1)), np.zeros(1), name, function=target)
    weights, offset = np.eye(k), np.zeros(k)
    if classes is not None and len(classes) == 2 and k <= 2:
        if k == 1:
            weights, offset = np.array([[-1.0, 1.0]]), np.array([float(unit == "probability"), 0.0])
        elif unit != "probability":
            weights = np.array([[1.0, -1.0], [-1.0, 1.0]])
        target = classes[1] if target is None and not every else target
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


def checked_outputs(given: Any, n: int, name: str, k: int | None = None) -> Array:
    """What a model returned for ``n`` inputs, as (n, k) finite numbers."""
    try:
        outputs = np.asarray(given.detach().cpu().double() if hasattr(given, "detach") else given)
        if outputs.dtype.kind in "US" or (outputs.dtype == object and isinstance(outputs.flat[0], str)):
            raise TypeError("labels")
        outputs = outputs.astype(np.float64)
    except (TypeError, ValueError, IndexError) as error:
        raise ModelError(
            f"{name} returned labels or objects ({str(given)[:60]}), not numbers. Pass the fitted classifier "
            "itself, or a function that returns scores or probabilities."
        ) from error
    if n == 1 and outputs.ndim < 2:
        outputs = outputs.reshape(1, -1)
    if outputs.ndim not in (1, 2) or len(outputs) != n or not outputs.size:
        raise ModelError(f"{name} returned shape {outputs.shape} for {n} rows. It must return ({n},) or ({n}, k).")
    if k is not None and outputs.size != n * k:
        raise ModelError(f"{name} returned shape {outputs.shape} for {n} rows. It must return {k} for each row.")
    if not np.isfinite(outputs).all():
        raise ModelError(
            f"{name} returned NaN or infinity for {(~np.isfinite(outputs.reshape(n, -1))).any(1).sum()} of {n} inputs. "
            "It must give a finite number for every input, those mixed from several rows included."
        )
    return outputs.reshape(n, -1)


def check_totals(totals: Array, own: Array, tolerance: Array | float) -> Array:
    """Each row's gap between what was read from the model's insides and its own prediction, if all are small."""
    gap: Array = np.abs(totals - own).max(1)
    if not (gap <= tolerance).all():
        raise MismatchError(
            f"what naze read from it misses its own prediction by up to {gap.max():.3g}, so it does something "
            "that naze does not know of"
        )
    return gap
