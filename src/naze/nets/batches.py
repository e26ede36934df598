"""The user's inputs as tensors that can be differentiated, and the way back to the user's terms."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from math import prod
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.data.photos import Frame, blurred, open_photo
from naze.models.torch.adapter import placement
from naze.models.torch.network import Network
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import ArgumentError, DataError, UnsupportedModelError, blaming

Call = Callable[..., Any]
"""Calls the module with the arguments that it is given."""


class Subjects:
    """Inputs of one shape. ``x`` is what the methods move, (n, ...); ``first`` is the position of the first."""

    x: Tensor
    first: int
    default_baseline = "zeros"
    channel_axis = 1

    def __len__(self) -> int:
        return len(self.x)

    @property
    def grid(self) -> tuple[int, ...]:
        """The positions that a map covers."""
        return tuple(self.x.shape[2:])

    def run(self, call: Call, x: Tensor, rows: Tensor) -> Any:
        """The module on ``x``, whose entries stand in for the inputs ``rows``."""
        return call(x)

    def baselines(self, baseline: Any) -> Tensor:
        """(n or 1, baselines, ...)."""
        baseline = self.default_baseline if baseline is None else baseline
        if isinstance(baseline, Real) or (isinstance(baseline, str) and baseline == "zeros"):
            return torch.full_like(self.x[:1, None], 0 if isinstance(baseline, str) else float(baseline))
        if isinstance(baseline, str):
            return self._named_baseline(baseline)[:, None]
        given, shape = self._references(baseline), self.x.shape[1:]
        given = given[None] if given.shape == shape else given
        if given.shape[1:] != shape or not len(given):
            raise DataError(f"A reference must have the shape of an input, {tuple(shape)}; got {tuple(given.shape)}.")
        return given[None].to(self.x)

    def _named_baseline(self, name: str) -> Tensor:
        if name == "blur" and self.x.ndim > 2:
            from scipy.ndimage import gaussian_filter

            width = [0, 0, *[min(self.grid) / 20] * len(self.grid)]
            return torch.as_tensor(gaussian_filter(to_numpy(self.x), width)).to(self.x)
        raise ArgumentError(
            f"baseline={name!r} does not apply: a tensor is taken as it is, so naze cannot know what black is. "
            "Use 'zeros', 'blur', a number or a tensor."
        )

    def _references(self, given: Any) -> Tensor:
        return as_tensor(given)

    def describe(self, i: int, values: Array, errors: Array | None, additive: bool) -> dict[str, Any]:
        """Input i's fields. ``values`` has its shape, or that of `grid`."""
        return {"values": values, "std_error": errors, "data": to_numpy(self.x[i])}


def to_numpy(tensor: Tensor) -> Array:
    tensor = tensor.detach().cpu()
    return np.array((tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor).numpy(), order="C")


def as_tensor(value: Any) -> Tensor:
    """A copy, so that neither an in-place layer nor inference mode reaches the user's."""
    if isinstance(value, list) and value and isinstance(value[0], Tensor):
        value = torch.stack(value)
    try:
        tensor = value.detach().clone() if isinstance(value, Tensor) else torch.tensor(np.ascontiguousarray(value))
    except (TypeError, ValueError) as error:
        raise DataError(
            f"A network takes numbers, and this input is none ({error}). Encode it as in training."
        ) from error
    if not tensor.numel() or not tensor.isfinite().all():
        raise DataError("The input is empty, or holds NaN or infinity. Fill it as was done in training.")
    return tensor


class Tensors(Subjects):
    def __init__(self, x: Tensor, first: int) -> None:
        self.x, self.first = x, first


class Several(Subjects):
    """A tuple or dict of inputs. Those of floats are joined into one vector; the others pass as they are."""

    def __init__(self, parts: dict[Any, Tensor], first: int) -> None:
        self.parts, self.first = parts, first
        self.moved = {
            key: part.shape[1:] for key, part in parts.items() if part.is_floating_point() and "mask" not in str(key)
        }
        self.x = self._references(parts)

    def _references(self, given: Any) -> Tensor:
        try:
            return torch.cat([as_tensor(given[key]).reshape(-1, prod(shape)) for key, shape in self.moved.items()], 1)
        except (RuntimeError, LookupError, TypeError) as error:
            raise DataError("A reference must be a tuple or dict of tensors, shaped like the inputs.") from error

    def split(self, x: Any) -> dict[Any, Any]:
        ends = np.cumsum([prod(shape) for shape in self.moved.values()])
        pieces = zip(self.moved.items(), np.r_[0, ends[:-1]], ends, strict=True)
        return {key: x[:, start:end].reshape(len(x), *shape) for (key, shape), start, end in pieces}

    def run(self, call: Call, x: Tensor, rows: Tensor) -> Any:
        return called(call, {key: part[rows] for key, part in self.parts.items()} | self.split(x))


def called(call: Call, parts: dict[Any, Tensor]) -> Any:
    return call(*parts.values()) if 0 in parts else call(**parts)


class Tokens(Subjects):
    """Integer ids cannot be moved, so ``x`` is what the embedding layer makes of them."""

    channel_axis = -1

    def __init__(self, module: Any, parts: dict[Any, Tensor], first: int) -> None:
        self.parts, self.first = parts, first
        self.ids = parts["input_ids"] if "input_ids" in parts else next(iter(parts.values()))
        self.embedding = (
            module.get_input_embeddings() if hasattr(module, "get_input_embeddings") else self._find(module)
        )
        with blaming(module):
            self.x = self.embedding(self.ids).detach()

    def _find(self, module: Any) -> Any:
        found: list[Any] = []

        def note(part: Any, args: Any) -> None:
            if args[0].shape == self.ids.shape and torch.equal(args[0], self.ids[:]):
                found.append(part)

        hooks = [
            part.register_forward_pre_hook(note) for part in module.modules() if isinstance(part, torch.nn.Embedding)
        ]
        try:
            with blaming(module):
                called(module, self.parts)
        finally:
            for hook in hooks:
                hook.remove()
        if not found:
            raise UnsupportedModelError(
                "The input is of integers, and no nn.Embedding receives it whole, so it has no gradient. "
                "Pass floats, or use naze.shap, naze.lime or naze.occlusion."
            )
        return found[0]

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(self.ids.shape[1:])

    def run(self, call: Call, x: Tensor, rows: Tensor) -> Any:
        unused = [x]  # a table that is looked up again, as for a decoder, gives its own values then

        def swap(part: Any, args: Any, output: Tensor) -> Tensor | None:
            return unused.pop().clone() if unused and output.shape == x.shape else None

        with self.embedding.register_forward_hook(swap):
            return called(call, {key: part[rows] for key, part in self.parts.items()})

    def _references(self, given: Any) -> Tensor:
        tensor = as_tensor(given["input_ids"] if isinstance(given, Mapping) else given).to(self.x.device)
        return tensor if tensor.is_floating_point() else self.embedding(tensor).detach()

    def by_token(self, values: Array, errors: Array | None) -> tuple[Array, Array | None]:
        if values.shape == self.grid:
            return values, errors
        return values.sum(-1), None if errors is None else np.sqrt((errors**2).sum(-1))

    def describe(self, i: int, values: Array, errors: Array | None, additive: bool) -> dict[str, Any]:
        values, errors = self.by_token(values, errors)
        return {"values": values, "std_error": errors, "data": to_numpy(self.ids[i])}


def tensor_batches(network: Network, data: Any, cells: int) -> tuple[int, Iterator[Subjects]]:
    """How many inputs there are, and the inputs in batches of about so many cells."""
    module, place = network.module, placement(network.module)
    given = dict(data) if isinstance(data, Mapping) else dict(enumerate(data if isinstance(data, tuple) else [data]))
    embeds = any(isinstance(part, torch.nn.Embedding) for part in module.modules())
    parts = {key: as_tensor(part) for key, part in given.items()}
    parts = {
        key: part.to(**place)
        if part.is_floating_point() or (len(parts) == 1 and not embeds)
        else part.to(place["device"])
        for key, part in parts.items()
    }
    if len(parts) == 1:
        parts = {key: part[None] if _lacks_batch_axis(module, part) else part for key, part in parts.items()}
    if len(sizes := {len(part) for part in parts.values()}) > 1:
        raise DataError(f"The inputs differ in length along their first axis: {sorted(sizes)}. Give one row of each.")
    moving = any(part.is_floating_point() and "mask" not in str(key) for key, part in parts.items())

    def batch(rows: slice) -> Subjects:
        some = {key: part[rows] for key, part in parts.items()}
        if not moving:
            return Tokens(module, some, rows.start)
        return (
            Tensors(some[0], rows.start)
            if list(some) == [0]
            else (Keyword if len(some) == 1 else Several)(some, rows.start)
        )

    n, size = sizes.pop(), sum(part[0].numel() for part in parts.values()) * (1 if moving else 512)
    return n, map(batch, batches(n, cells // size))


class Keyword(Tensors):
    """One input that is passed by name, such as ``pixel_values``."""

    def __init__(self, parts: dict[Any, Tensor], first: int) -> None:
        ((self.key, self.x),), self.first = parts.items(), first

    def run(self, call: Call, x: Tensor, rows: Tensor) -> Any:
        return call(**{self.key: x})


def _lacks_batch_axis(module: Any, x: Tensor) -> bool:
    convolutions = (part for part in module.modules() if isinstance(part, torch.nn.Conv2d))
    return x.ndim == 1 or (x.ndim == 3 and getattr(next(convolutions, None), "in_channels", None) == len(x))


class Viewer:
    """A network's preprocessing, and what it does to photos of each size."""

    def __init__(self, network: Network) -> None:
        self.network, self.place = network, placement(network.module)
        self._known: dict[tuple[int, int], tuple[Tensor, Frame]] = {}

    def __call__(self, photo: Any) -> Tensor:
        with blaming(self.network.preprocess):
            return self.network.pixels(photo).to(**self.place)  # type: ignore[no-any-return]

    def black_and_frame(self, photo: Any) -> tuple[Tensor, Frame]:
        if (shape := photo.size[::-1]) not in self._known:
            from PIL import Image

            black = self(Image.new("RGB", photo.size))
            self._known = {
                shape: (black, Frame.of(lambda ramp: to_numpy(self(ramp)), to_numpy(black), shape)),
                **dict(list(self._known.items())[:15]),
            }
            if not torch.equal(self(photo), self(photo)):
                raise ArgumentError("The preprocessing is random. Pass the transform for evaluation, not for training.")
        return self._known[shape]


class Photos(Subjects):
    default_baseline = "black"

    def __init__(self, viewer: Viewer, photos: list[Any], tensors: list[Tensor], first: int) -> None:
        self.viewer, self.photos, self.x, self.first = viewer, photos, torch.stack(tensors), first

    @cached_property
    def frames(self) -> list[Frame]:
        return [self.viewer.black_and_frame(photo)[1] for photo in self.photos]

    def _named_baseline(self, name: str) -> Tensor:
        if name == "black":
            return torch.stack([self.viewer.black_and_frame(photo)[0] for photo in self.photos])
        if name == "blur":
            return torch.stack([self.viewer(blurred(photo)) for photo in self.photos])
        return self._references(name).expand_as(self.x) if "." in name else super()._named_baseline(name)

    def _references(self, given: Any) -> Tensor:
        from naze.inputs.detect import classify

        kind, items = classify(given, takes_photos=True)
        return torch.stack([self.viewer(open_photo(item)) for item in items]) if kind == "photo" else as_tensor(given)

    def describe(self, i: int, values: Array, errors: Array | None, additive: bool) -> dict[str, Any]:
        frame = self.frames[i]
        lifted = None if errors is None else frame.lift(errors, additive)
        return {
            "values": frame.lift(values, additive),
            "std_error": lifted,
            "data": np.asarray(self.photos[i]),
            "box": frame.box,
        }


def photo_batches(network: Network, items: list[Any], cells: int) -> Iterator[Photos]:
    viewer, first = Viewer(network), 0
    photos: list[Any] = []
    tensors: list[Tensor] = []
    for i, item in enumerate(items):
        tensor = viewer(photo := open_photo(item))
        if tensors and (tensor.shape != tensors[0].shape or (len(tensors) + 1) * tensor.numel() > cells):
            yield Photos(viewer, photos, tensors, first)
            photos, tensors, first = [], [], i
        photos.append(photo)
        tensors.append(tensor)
    yield Photos(viewer, photos, tensors, first)
