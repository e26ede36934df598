"""One pass of a Keras model, watched from inside: in nested models and subclasses too."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from threading import RLock, get_ident
from typing import Any, NamedTuple

import keras

from naze.models.bridge import is_keras

_lock = RLock()
_LINKS = ("softmax", "log_softmax", "sigmoid")
_RESHAPES = ("Flatten", "Reshape", "Squeeze")


class Step(NamedTuple):
    """A layer or an operation as it ran. A layer that is used twice is two steps."""

    name: str  # after those of the models around it, as in "base/conv"
    kind: str
    shape: tuple[int, ...]  # of its first output, without the batch axis
    channels_first: bool
    is_dilated: bool


@dataclass
class Outline:
    """``links`` has the softmax or sigmoid that was left off each output, and ``structure`` their nesting."""

    steps: list[Step] = field(default_factory=list)
    links: list[str | None] = field(default_factory=list)
    structure: Any = None


def parts_of(model: Any) -> dict[str, Any]:
    """Every layer and operation by its name, after those of the layers around it."""
    found: dict[int, tuple[str, Any]] = {}

    def visit(parent: Any, prefix: str) -> None:
        layers = parent._flatten_layers(include_self=False, recursive=False)
        for part in [*layers, *(getattr(parent, "_operations", None) or ())]:
            if id(part) not in found:
                found[id(part)] = prefix + part.name, part
                if isinstance(part, keras.Layer):
                    visit(part, f"{prefix}{part.name}/")

    visit(model, "")
    return dict(found.values())


@contextmanager
def _wrapping(part: Any, method: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Keras has no hooks. For this thread alone, ``wrapper`` is called with the part's own method and its arguments."""
    own, thread, attributes = getattr(part, method), get_ident(), vars(part)
    was_set = method in attributes
    attributes[method] = lambda *args, **kwargs: (
        wrapper(own, *args, **kwargs) if get_ident() == thread else own(*args, **kwargs)
    )
    try:
        yield
    finally:
        if was_set:
            attributes[method] = own
        else:
            del attributes[method]


def _link_of(part: Any) -> tuple[str, str] | None:
    """The softmax or sigmoid that a part applies, and the method that does it."""
    for link in _LINKS:
        if vars(part).get("activation") is getattr(keras.activations, link):
            return link, "activation"
        is_stock = type(part).__module__.startswith("keras.") and type(part).__name__.lower() == link.replace("_", "")
        if is_stock and getattr(part, "axis", -1) == -1:
            return link, "call"
    return None


class Watch:
    """Gives a model's outputs before any final softmax or sigmoid.

    Args:
        at: The position of a step, whose output is passed through ``change``.
    """

    def __init__(
        self, model: Any, at: int | None = None, change: Callable[[Any], Any] | None = None, keeps: bool = False
    ) -> None:
        self.model, self.at, self.change = model, at, change
        self.outline = Outline()
        self.results: list[Any] = []  # of each step, if ``keeps``
        self._keeps = keeps
        self._squashed: list[tuple[Any, str, Any]] = []  # a tensor, its link, and its logits

    def __call__(self, inputs: Any) -> list[Any]:
        with _lock, ExitStack() as stack:
            for name, part in parts_of(self.model).items():
                if (found := _link_of(part)) is not None:
                    stack.enter_context(_wrapping(part, found[1], self._squashing(found[0])))
                stack.enter_context(_wrapping(part, "call", self._stepping(name, part)))
            returned = self.model(inputs, training=False)
        outputs = keras.tree.flatten(returned)
        behind = [self._behind(each) or (None, each) for each in outputs]
        self.outline.structure = keras.tree.map_structure(lambda _: 0, returned)
        self.outline.links = [link for link, _ in behind]
        return [scores for _, scores in behind]

    def _behind(self, tensor: Any) -> tuple[str, Any] | None:
        return next(((link, logits) for squashed, link, logits in self._squashed if squashed is tensor), None)

    def _squashing(self, link: str) -> Callable[..., Any]:
        def squash(own: Any, logits: Any, *args: Any, **kwargs: Any) -> Any:
            result = own(logits, *args, **kwargs)
            if not args and all(each is None for each in kwargs.values()):  # no mask
                self._squashed.append((result, link, logits))
            return result

        return squash

    def _stepping(self, name: str, part: Any) -> Callable[..., Any]:
        kind = "Model" if is_keras(part) else type(part).__name__
        channels_first = getattr(part, "data_format", None) == "channels_first"
        is_dilated = max(keras.tree.flatten(getattr(part, "dilation_rate", 1))) > 1

        def step(own: Any, *args: Any, **kwargs: Any) -> Any:
            result = own(*args, **kwargs)
            if kind in _RESHAPES and args and (behind := self._behind(args[0])):
                link, logits = behind
                if link == "sigmoid" or result.shape[-1] == logits.shape[-1]:
                    self._squashed.append((result, link, own(logits)))
            first, *others = keras.tree.flatten(result) or [None]
            if not keras.ops.is_tensor(first):
                return result
            self.outline.steps.append(Step(name, kind, tuple(first.shape[1:]), channels_first, is_dilated))
            self.results += [first] * self._keeps
            if self.change is not None and len(self.outline.steps) - 1 == self.at:
                return keras.tree.pack_sequence_as(result, [self.change(first), *others])
            return result

        return step


class _Reached(BaseException):
    """Ends a pass. No handler in the user's code is meant to catch it."""


def first_received(model: Any, inputs: Any) -> tuple[Any, Any]:
    """The first layer after the model's own preprocessing, and the array that it is given. None where there is none."""
    found: list[Any] = [None, None]

    def stopping(part: Any) -> Callable[..., Any]:
        def stop(own: Any, received: Any, *args: Any, **kwargs: Any) -> None:
            found[:] = part, keras.ops.convert_to_numpy(keras.tree.flatten(received)[0])
            raise _Reached

        return stop

    with _lock, ExitStack() as stack, suppress(_Reached, Exception):  # a failure is for the real pass to report
        for part in parts_of(model).values():
            kind = type(part).__name__
            has_weights = any(hasattr(part, name) for name in ("filters", "units", "depth_multiplier", "input_dim"))
            if has_weights or kind.startswith("ZeroPadding"):
                stack.enter_context(_wrapping(part, "call", stopping(part)))
        model(inputs, training=False)
    return found[0], found[1]
