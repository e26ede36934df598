"""A model of Keras 3, on any of its backends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, ref

import keras
import numpy as np
import torch
from torch import Tensor

from naze.data.photos import in_rgb, is_deep, survives_8_bits
from naze.models.bridge.backends import Derivatives, Function, OfJax, OfTensorFlow
from naze.models.bridge.keras_layers import Outline, Watch, first_received, parts_of
from naze.models.bridge.module import Bridge, attached, in_compiled_sizes, rejoined, split_by_kind, to_torch
from naze.models.keras import KerasAdapter, last_activation
from naze.models.torch.state import to_numpy
from naze.models.torch.taps import middle_taps
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError, UnsupportedModelError

WHITE_LEVELS = (255, 4095, 65535)
"""Of 8, 12 and 16 bits."""
_catching: ContextVar[tuple[int, Callable[[Tensor], Tensor]] | None] = ContextVar("catching", default=None)
_LINKS: dict[str, Any] = {
    "softmax": partial(torch.softmax, dim=-1),
    "log_softmax": partial(torch.log_softmax, dim=-1),
    "sigmoid": torch.sigmoid,
}


class Program:
    """A model's passes on JAX or TensorFlow. The weights are arguments, so compiled code outlives further training.

    Each function takes the moved arrays, and the other inputs with the weights. With a step ``at``, the one moved
    array is added to that step's output, or if there is none that output is returned last.
    """

    def __init__(self, model: Any) -> None:
        self._model = ref(model)
        self._is_jax = keras.backend.backend() == "jax"
        self._derivatives: dict[Any, Derivatives] = {}
        self.outlines: dict[Any, Outline] = {}
        self.places: dict[Any, Any] = {}  # of its layers in the input
        self.sources: dict[Any, list[set[int]]] = {}  # of its steps, for inputs of some shapes

    @property
    def weights(self) -> list[Any]:
        model: Any = self._model()
        return [each.value for each in model.variables] if self._is_jax else []

    def _run(self, at: int | None, moved: list[Any], fixed: tuple[dict[int, Any], list[Any]]) -> list[Any]:
        model: Any = self._model()
        others, weights = fixed
        parts = rejoined(moved if at is None else [], others)
        caught = []

        def change(maps: Any) -> Any:
            caught.append(maps)
            return maps + keras.ops.cast(moved[0], maps.dtype) if moved else maps

        watch = Watch(model, at, change)
        with keras.StatelessScope(list(zip(model.variables, weights, strict=False))):
            outputs = watch(packed(model, parts))
        self.outlines[_shapes(parts)] = watch.outline
        return outputs if moved else outputs + caught

    def derivatives(self, at: int | None = None) -> Derivatives:
        if at not in self._derivatives:
            self._derivatives[at] = self.compiled(partial(self._run, at))
        return self._derivatives[at]

    def compiled(self, function: Function) -> Derivatives:
        can_compile = all(getattr(part, "supports_jit", True) for part in parts_of(self._model()).values())
        return OfJax(function, can_compile) if self._is_jax else OfTensorFlow(function)


_PROGRAMS: WeakKeyDictionary[Any, tuple[Any, Program]] = WeakKeyDictionary()


def _program(model: Any) -> Program:
    """Kept while the model has the same parts with the same settings."""
    key = [(id(part), _settings(part)) for part in [model, *parts_of(model).values()]]
    if model not in _PROGRAMS or _PROGRAMS[model][0] != key:
        _PROGRAMS[model] = key, Program(model)
    return _PROGRAMS[model][1]


def _settings(part: Any) -> list[tuple[str, Any]]:
    public = [(name, value) for name, value in vars(part).items() if not name.startswith("_")]
    return [(name, _content(value)) for name, value in public]


def _content(value: Any) -> Any:
    """Such that a list or an array that was changed in place differs."""
    if isinstance(value, list | tuple | dict):
        return list(map(_content, value.items() if isinstance(value, dict) else value))
    if isinstance(value, np.ndarray | np.generic):
        return value.shape, hash(value.tobytes())
    return value if isinstance(value, int | float | str) else id(value)


def _shapes(parts: list[Any]) -> tuple[Any, ...]:
    return tuple(tuple(part.shape[1:]) for part in parts)


def _results(model: Any, moved: list[Any], fixed: tuple[dict[int, Any], list[Any]]) -> list[Any]:
    """The output of every step, from the inputs and the weights."""
    watch = Watch(model, keeps=True)
    with keras.StatelessScope(list(zip(model.variables, fixed[1], strict=False))):
        watch(packed(model, rejoined(moved, fixed[0])))
    return watch.results


def _narrow_weights(model: Any) -> list[Any]:
    """Its weights, with each convolution's kernel cut down to the middle."""
    narrow = {}
    for part in parts_of(model).values():
        rank = len(getattr(part, "kernel_size", None) or ()) if "Conv" in type(part).__name__ else 0
        for kernel in (each for each in part.weights if each.ndim == rank + 2) if rank else ():
            narrow[id(kernel)] = to_numpy(middle_taps(to_torch(keras.ops.convert_to_numpy(kernel)), range(rank)))
    return [keras.ops.convert_to_tensor(narrow.get(id(each), each.value), each.dtype) for each in model.variables]


def packed(model: Any, parts: list[Any]) -> Any:
    """The inputs, nested as the model takes them."""
    structure = getattr(model, "_inputs_struct", None)
    if keras.tree.is_nested(structure):
        return keras.tree.pack_sequence_as(structure, parts)
    return parts[0] if len(parts) == 1 else parts


class KerasBridge(Bridge):
    """Keras gives the scores before a final softmax or sigmoid. That is then applied here, where naze sees it."""

    def __init__(self, model: Any) -> None:
        adapter = KerasAdapter(model, 1)
        super().__init__(model, "float64" if model.compute_dtype == "float64" else "float32")
        backend = keras.backend.backend()
        if backend not in ("jax", "tensorflow", "torch"):
            raise UnsupportedModelError(f"Keras has no gradients on {backend}. Set KERAS_BACKEND=jax.")
        self.slots, self.link = adapter.slots, adapter.link
        self.ends_in = last_activation(model) if len(getattr(model, "outputs", None) or ()) == 1 else None
        self.is_opaque = backend != "torch"

    def in_order(self, *args: Tensor, **kwargs: Tensor) -> list[Tensor]:
        names = [slot.name for slot in self.slots]
        is_declared = self.slots[0].shape is not None
        if (kwargs and set(kwargs) != set(names)) or (is_declared and len(args) + len(kwargs) != len(names)):
            raise DataError(f"The model takes the inputs {names}. Pass a tuple or a dict with one array for each.")
        return [kwargs[name] for name in names] if kwargs else list(args)

    def own_call(self, *args: Tensor, **kwargs: Tensor) -> Any:
        parts = self.in_order(*args, **kwargs)
        returned = self.model(packed(self.model, list(map(to_numpy, parts))), training=False)
        answer = keras.tree.map_structure(lambda each: to_torch(keras.ops.convert_to_numpy(each)), returned)
        if _shapes(parts) in self.program.outlines and not self._still_gives(answer, parts):
            del _PROGRAMS[self.model]
        return answer

    def _still_gives(self, answer: Any, parts: list[Tensor]) -> bool:
        """Compiled code keeps the settings that it was made with, and some changes of those cannot be seen."""
        with torch.no_grad():
            pairs = zip(*map(keras.tree.flatten, (self(*parts), answer)), strict=True)
        rounding = max(1e-4, 10 * torch.finfo(getattr(torch, self.model.compute_dtype)).eps)
        return all((ours - own).abs().max() <= rounding * own.abs().max() for ours, own in pairs)

    def forward(self, *args: Tensor, **kwargs: Tensor) -> Any:
        scores, outline = self._scores(self.in_order(*args, **kwargs))
        outputs = [_LINKS[link](each) if link else each for link, each in zip(outline.links, scores, strict=True)]
        return keras.tree.pack_sequence_as(outline.structure, outputs)

    @property
    def program(self) -> Program:
        return _program(self.model)

    def outline(self, parts: list[Tensor]) -> Outline:
        with torch.no_grad():
            return self._scores([part.detach() for part in parts])[1]

    def drawn_on(self, parts: list[Tensor]) -> list[set[int]]:
        """For each step, the inputs whose change moves it."""
        program, arrays = self.program, [to_numpy(part[:1]) for part in parts]

        def sums(moved: list[Any], fixed: Any) -> list[Any]:
            results = (keras.ops.cast(each, "float32") for each in _results(self.model, moved, fixed))
            return [keras.ops.stack([keras.ops.sum(each * (each + 1)) for each in results])]

        if _shapes(parts) not in program.sources:
            run = program.compiled(sums).forward if self.is_opaque else sums
            given = dict(enumerate(arrays))
            changes = [{j: (each == 0).astype(each.dtype)} for j, each in given.items()]  # any category has 0 and 1
            own, *changed = (
                keras.ops.convert_to_numpy(run([], (given | each, program.weights))[0]) for each in [{}, *changes]
            )
            moves = np.nan_to_num(changed) != np.nan_to_num(own)
            program.sources[_shapes(parts)] = [set(np.flatnonzero(each).tolist()) for each in moves.T]
        return program.sources[_shapes(parts)]

    def narrowly(self, parts: list[Tensor], at: int, shape: tuple[int, ...]) -> Tensor:
        """A stand-in for a step's output, whose gradient passes through the middle of each kernel."""
        weights = _narrow_weights(self.model)
        if not self.is_opaque:
            maps: Tensor = _results(self.model, parts, ({}, weights))[at]
            return maps
        derivatives = self.program.compiled(lambda moved, fixed: [_results(self.model, moved, fixed)[at]])

        def pull(arrays: list[Array], slopes: list[Array]) -> list[Any]:
            moved, fixed = split_by_kind(arrays)
            return derivatives.backward(moved, (fixed, weights), slopes)

        return attached([torch.zeros(1, *shape)], split_by_kind(parts)[0], parts, pull)[0]

    def held_still(self, parts: list[Tensor], at: int) -> Tensor:
        """(n, k): all scores, while a step gives every input what it gives the first."""

        def scores(_: list[Any], fixed: Any) -> list[Any]:
            watch = Watch(self.model, at, lambda maps: keras.ops.zeros_like(maps) + maps[:1])
            with keras.StatelessScope(list(zip(self.model.variables, fixed[1], strict=False))):
                return watch(packed(self.model, rejoined([], fixed[0])))

        run = self.program.compiled(scores).forward if self.is_opaque else scores
        outputs = run([], (dict(enumerate(map(to_numpy, parts))), self.program.weights))
        return torch.cat([to_torch(keras.ops.convert_to_numpy(each)).reshape(len(parts[0]), -1) for each in outputs], 1)

    @contextmanager
    def catching(self, at: int, hold: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Within the block, the output of that step goes through ``hold``, and gradients end there."""
        token = _catching.set((at, hold))
        try:
            yield
        finally:
            _catching.reset(token)

    def _scores(self, parts: list[Tensor]) -> tuple[list[Tensor], Outline]:
        at, hold = _catching.get() or (None, None)
        if at is None and any(part.requires_grad for part in parts):
            self._check_has_gradients(parts)
        if not self.is_opaque:
            watch = Watch(self.model, at, hold)
            return watch(packed(self.model, parts)), watch.outline
        program = self.program
        derivatives, weights = program.derivatives(at), program.weights

        def arguments(arrays: list[Array]) -> tuple[list[Array], Any]:
            moved, fixed = split_by_kind(arrays) if at is None else ([], dict(enumerate(arrays)))
            return moved, (fixed, weights)

        cells = sum(part[0].numel() for part in parts)
        outputs = in_compiled_sizes(lambda arrays: derivatives.forward(*arguments(arrays)), parts, cells)
        sources = split_by_kind(parts)[0] if hold is None else [hold(outputs.pop())]

        def pull(arrays: list[Array], slopes: list[Array]) -> list[Any]:
            moved, fixed = arguments(arrays)
            if at is not None:
                moved = [np.zeros((len(arrays[0]), *sources[0].shape[1:]), arrays[0].dtype)]
            return derivatives.backward(moved, fixed, slopes)

        return attached(outputs, sources, parts, pull), program.outlines[_shapes(parts)]

    def _check_has_gradients(self, parts: list[Tensor]) -> None:
        """Keras rounds floats that it takes as whole numbers, and their gradient would be a silent zero."""
        moved = [j for j, part in enumerate(parts) if part.requires_grad]
        rounds = any(slot.dtype.kind != "f" for j, slot in enumerate(self.slots) if j in moved)
        if not rounds and any(isinstance(each, keras.layers.Embedding) for each in self.parts.values()):
            steps = zip(self.outline([part[:1] for part in parts]).steps, self.drawn_on(parts), strict=True)
            tables = [each for step, each in steps if isinstance(self.parts[step.name], keras.layers.Embedding)]
            rounds = any(each.intersection(moved) for each in tables)
        if rounds:
            raise UnsupportedModelError(
                "This Keras model takes whole numbers, which have no gradient. Use naze.occlusion, naze.lime or "
                "naze.shap, which need none."
            )

    @property
    def parts(self) -> dict[str, Any]:
        return parts_of(self.model)

    def last_bias(self) -> Tensor | None:
        dense = [part for part in self.parts.values() if isinstance(part, keras.layers.Dense)]
        return to_torch(keras.ops.convert_to_numpy(dense[-1].bias)) if dense and dense[-1].use_bias else None

    def first_layer(self, x: Tensor) -> tuple[Any, Any]:
        """The first layer after the model's own preprocessing, and what it receives for the first input."""
        return first_received(self.model, packed(self.model, [to_numpy(x[:1])]))

    def channel_axis(self, x: Tensor) -> int | None:
        if len(self.slots) > 1:
            is_first = any(getattr(part, "data_format", None) == "channels_first" for part in self.parts.values())
            return 1 if is_first else -1
        layer, received = self.first_layer(x)
        if received is not None and received.shape[1:] in ((*x.shape[1:], 1), (1, *x.shape[1:])):
            return None
        is_first = getattr(layer, "data_format", None) == "channels_first"
        is_turned = received is not None and received.shape[1:] == (*x.shape[2:], x.shape[1]) != x.shape[1:]
        return 1 if is_first or is_turned else -1

    def lacks_batch_axis(self, shape: tuple[int, ...]) -> bool:
        return len(self.slots) == 1 and len(self.slots[0].shape or ()) == len(shape) > 2

    def takes_recordings(self, x: Tensor) -> bool:
        if len(self.slots) > 1:
            return False
        layer, received = self.first_layer(x)
        return type(layer).__name__.endswith("Conv1D") and 1 in received.shape[1:] and received.size >= x[0].numel()

    def preprocessing(self) -> Callable[[Any], Tensor]:
        """For a model that scales the levels itself, all that is left is the size that it declares."""
        shape = self.slots[0].shape or ()
        if len(self.slots) > 1 or len(shape) != 3 or shape[2] not in (1, 3):
            return super().preprocessing()
        blank = torch.zeros(1, *(size or 64 for size in shape))
        black = self.first_layer(blank)[1]
        for top in () if black is None else WHITE_LEVELS if shape[2] == 1 else WHITE_LEVELS[:1]:
            white = self.first_layer(blank + top)[1]
            is_scaled = 0.5 < float(np.abs(white - black).max()) < 16
            is_centred = top == 255 and float(black.mean()) < -50 < 50 < float(white.mean())
            if is_scaled or is_centred:
                return partial(_levels, shape, top)
        return super().preprocessing()


def _levels(shape: tuple[Any, ...], top: int, photo: Any) -> Tensor:
    """From 0 to ``top``, and resized as `keras.utils.image_dataset_from_directory` does by default."""
    own = np.asarray(photo)
    if not (survives_8_bits(photo) if top == 255 else is_deep(photo) and 0 <= own.min() <= own.max() <= top):
        raise DataError(
            f"The model scales levels from 0 to {top:,}, and this image has {own.min():g} to {own.max():g} in mode "
            f"{photo.mode}. Pass preprocess=, a function from a PIL image to the array that the model takes."
        )
    photo = in_rgb(photo).convert("L" if shape[2] == 1 else "RGB") if top == 255 else photo
    pixels = np.atleast_3d(np.asarray(photo, np.float32))
    size = shape[0] or photo.height, shape[1] or photo.width
    resized = torch.nn.functional.interpolate(torch.tensor(pixels).movedim(-1, 0)[None], size, mode="bilinear")
    return resized[0].movedim(0, -1)
