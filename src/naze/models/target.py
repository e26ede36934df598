"""From a model's own outputs to the numbers that are explained. A new kind of target is one more subclass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from naze.models.outputs import Outputs, checked_outputs
from naze.models.units import Scale, Unit
from naze.results.explained import Predicted
from naze.runtime.arrays import Array, plain, stacked
from naze.runtime.errors import ArgumentError, blaming
from naze.runtime.naming import target_name

if TYPE_CHECKING:
    from naze.nets.aims import Aim, Scene


@dataclass(frozen=True, kw_only=True)
class Target:
    """Some numbers, computed from a NumPy array or a tensor of the model's outputs alike.

    Attributes:
        names: Of the outputs that a result has.
        label: A result's ``target``: what was chosen, for all inputs or for each; None if everything is kept.
        scale: That of the outputs which it takes, where it is made for one.
        pick: Where each input has its own target, the column of `of` that holds it.
    """

    names: tuple[str, ...]
    unit: Unit
    label: Any = None
    scale: Scale | None = None
    pick: Array | None = None

    def __len__(self) -> int:
        """The columns that `of` gives."""
        return len(self.names)

    def of(self, own: Any) -> Any:
        """(n, columns)."""
        raise NotImplementedError

    def each(self, own: Any, inputs: Any) -> Any:
        """(n,), for a target with one number for each input. Entry i of ``own`` stands in for ``inputs[i]``."""
        columns = self.of(own)
        if self.pick is None or len(self) == 1:
            return columns[:, 0]
        return columns[np.arange(len(columns)), self.pick[inputs]]

    def squeezed(self, array: Array) -> Array:
        """An (n, ..., columns) array without its last axis, if each input has one output."""
        if self.pick is not None:
            return np.asarray(array[np.arange(len(array)), ..., self.pick])
        return array[..., 0] if len(self) == 1 else array

    def predicted(self, values: Array, chances: Array | None) -> list[Predicted]:
        """For each input's one number. ``chances`` are those of all the model's choices, if it has any."""
        return [Predicted(value, self.label) for value in values.tolist()]

    def slopes(self, k: int) -> Array:
        """(k, columns): how `of` moves with each own output. Refused unless that is the same everywhere."""
        at_zero = self.of(np.zeros((1, k)))
        slopes: Array = self.of(np.eye(k)) - at_zero
        elsewhere = np.random.default_rng(0).normal(scale=10, size=(16, k))
        if not np.allclose(self.of(elsewhere), elsewhere @ slopes + at_zero):
            raise ArgumentError(
                "This target is no weighted sum of the outputs, so it has no coefficients. Use naze.shap."
            )
        return slopes


@dataclass(frozen=True, kw_only=True)
class Selection(Target):
    """Some of the model's classes or outputs: ``own @ weights + offset``."""

    weights: Array
    offset: Array
    positions: Array  # of each column among the model's choices

    def __len__(self) -> int:
        return len(self.offset)

    def of(self, own: Any) -> Any:
        if isinstance(own, np.ndarray):
            return own.dot(self.weights) + self.offset
        return own @ own.new_tensor(self.weights) + own.new_tensor(self.offset)

    def predicted(self, values: Array, chances: Array | None) -> list[Predicted]:
        n = len(values)
        positions = self.positions[np.zeros(n, int) if self.pick is None else self.pick]
        labels = [self.label] * n if self.pick is None else self.label.tolist()
        own = np.full(n, np.nan) if chances is None else chances[np.arange(n), positions]
        return list(map(Predicted, values.tolist(), labels, own.tolist(), strict=True))

    def slopes(self, k: int) -> Array:
        return self.weights


@dataclass(frozen=True, kw_only=True)
class FunctionTarget(Target):
    """The user's own function of the outputs. It may compute anything, so its unit claims nothing."""

    function: Callable[[Any], Any]

    def of(self, own: Any) -> Any:
        remedy = "A target function takes the outputs of a batch, and gives one number for each input"
        with blaming(self.function, remedy):
            if not isinstance(own, np.ndarray):
                return self.function(own).reshape(len(own), 1)
            given = self.function(own[:, 0].copy() if own.shape[1] == 1 else own.copy())
        return checked_outputs(given, len(own), "target", k=1)


class NetworkTarget:
    """A number that must be found anew in each input of a network, such as a word's tag or an object's score.

    Attributes:
        unit: Of its raw score.
        has_probability: Whether it also has that scale.
    """

    unit: ClassVar[Unit] = "score"
    has_probability: ClassVar[bool] = False
    is_local: ClassVar[bool] = False  # whether it belongs to one place of an image
    is_class: ClassVar[bool] = False  # whether its labels are a few fixed names, and quote no input
    scale: ClassVar[Scale] = "raw"  # on which the checks take it

    def suited_to(self, adapter: Any) -> "NetworkTarget":
        """The same, in the unit that one network gives it."""
        return self

    def bind(self, scene: "Scene") -> "Aim":
        """Find it in one input."""
        raise NotImplementedError

    def unit_on(self, scale: Scale | None) -> Unit:
        """Of the number explained, for a user's ``scale``."""
        if scale == ("prediction" if self.has_probability else "probability"):
            raise ArgumentError(f"{type(self).__name__} has no {scale} to explain. Use scale='raw'.")
        return "probability" if self.has_probability and scale != "raw" else self.unit


_SCALES: dict[Unit, Scale] = {"probability": "probability", "prediction": "prediction"}


def choose_target(asked: Any, outputs: Outputs) -> Target:
    """Resolve a user's ``target``. None means the positive class of two, and otherwise every output."""
    if isinstance(asked, Target):
        return asked
    if is_bound(asked):
        raise ArgumentError("The targets in naze.targets are for a PyTorch network on texts, photos or tensors.")
    if callable(asked):
        name = target_name(asked)
        scale = _SCALES.get(outputs.unit, "raw")
        return FunctionTarget(names=(name,), unit="score", label=name, scale=scale, function=asked)
    if asked is None and not outputs.is_binary:
        every = np.arange(outputs.n_choices)
        return _selection(outputs, every, names=tuple(map(outputs.name, every.tolist())))
    if is_for_each_input(asked):
        return for_each_input(outputs, positions_of(asked, outputs))
    position = 1 if asked is None else outputs.position(asked)
    return _selection(outputs, np.array([position]), names=(outputs.name(position),), label=outputs.label(position))


def is_for_each_input(asked: Any) -> bool:
    return not callable(asked) and not isinstance(asked, Target) and np.ndim(asked) > 0


def is_selection(asked: Any) -> bool:
    """Whether a user's ``target`` only picks among the outputs."""
    return not (callable(asked) or is_bound(asked)) and (isinstance(asked, Selection) or not isinstance(asked, Target))


def is_bound(asked: Any) -> bool:
    """Whether a user's ``target`` is a `NetworkTarget`, or one for each input."""
    several = isinstance(asked, list | tuple) or (isinstance(asked, np.ndarray) and asked.dtype == object)
    return any(isinstance(each, NetworkTarget) for each in (np.ravel(np.array(asked, object)) if several else [asked]))


def positions_of(asked: Any, outputs: Outputs) -> Array:
    if np.ndim(asked) > 1:
        raise ArgumentError(f"target must be one value, or one for each row; got shape {np.shape(asked)}.")
    values = [plain(value) for value in (asked.tolist() if hasattr(asked, "tolist") else asked)]
    position = {value: outputs.position(value) for value in set(values)}
    return np.array([position[value] for value in values], int)


def for_each_input(outputs: Outputs, positions: Array) -> Target:
    used, pick = np.unique(positions, return_inverse=True)
    has_no_choice = outputs.n_choices == 1 and outputs.labels is None  # a bare 0 would read as a class
    labels = stacked([outputs.name(0) if has_no_choice else outputs.label(position) for position in used.tolist()])
    return _selection(outputs, used, names=("target",), label=labels[pick], pick=pick)


def _selection(outputs: Outputs, positions: Array, **about: Any) -> Selection:
    weights, offset = outputs.as_sums(positions)
    return Selection(unit=outputs.unit, weights=weights, offset=offset, positions=positions, **about)
