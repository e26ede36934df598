"""Images and texts as games: each input with its masker, and the model's output for any mask."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from naze.data.table import Items
from naze.inputs.detect import classify, is_tensor
from naze.models.model import Model
from naze.models.sklearn.wrappers import unwrap
from naze.models.target import Target, choose_target, is_for_each_input
from naze.models.torch.network import as_network, is_network, takes
from naze.results.attribution import Attribution
from naze.results.items import ImageAttribution, TextAttribution, from_items
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import ArgumentError
from naze.runtime.progress import Progress
from naze.runtime.validation import check_count, refuse


def kind_of(
    model: Any, data: Any, background: Any = None, preprocess: Any = None, tokenizer: Any = None
) -> tuple[str, Any]:
    """What `classify` says, given all that is known of the model."""
    if is_network(model):
        return classify(
            data, **takes(as_network(model, preprocess, tokenizer if hasattr(tokenizer, "is_fast") else None))
        )
    reads = reads_text(model)
    kind, items = classify(data, takes_photos=getattr(data, "ndim", 0) > 2 or _holds_arrays(data), takes_text=reads)
    return ("table", data) if kind == "text" and background is not None and not reads else (kind, items)


def reads_text(model: Any) -> bool:
    """Whether the model is known to take strings."""
    if is_network(model):
        return takes(as_network(model))["takes_text"]
    steps = unwrap(getattr(model, "__self__", model)).steps
    return bool(steps) and hasattr(steps[0], "build_analyzer")


def _holds_arrays(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and getattr(data[0], "ndim", 0) > 2


@dataclass
class Scene:
    """One input. ``outputs`` gives the output explained for each mask, and ``fields`` are the result's, so far."""

    masker: Any
    outputs: Callable[[Any], Array]
    batch_rows: int
    fields: dict[str, Any]
    advance: Callable[[float], None] = lambda _: None
    rows: int = 0

    def payoffs(self, masks: Array, expected: int = 0) -> Array:
        """A mask that comes twice is tried once. ``expected`` is the input's whole number of masks, for the bar."""
        packed = np.ascontiguousarray(np.packbits(masks, axis=1))
        _, first, back = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
        first, found = (
            first[order := np.argsort(masks[first].sum(1), kind="stable")],
            np.empty(len(first)),
        )  # like lengths together
        for part in batches(len(first), self.batch_rows):
            found[order[part]] = self.outputs(self.masker(masks[first[part]]))
            self.advance((part.stop - part.start) / (expected or len(first)))
        self.rows += len(first)
        return np.asarray(found[back])


@dataclass
class Stage:
    """A model and its images or texts, with the options that the masking methods share."""

    model: Any
    data: Any
    kind: str
    target: Any = None
    scale: str | None = "raw"
    segments: Any = None
    n_segments: int | None = None
    fill: Any = None
    bag: bool = False
    preprocess: Any = None
    tokenizer: Any = None
    batch_size: int | None = None
    n_jobs: int | None = None
    progress: bool | None = None
    default_segments: str = "slic"
    spans: Any = None  # each text's words, where they are settled already
    unit: str = ""
    n: int = 0

    def __post_init__(self) -> None:
        check_count("batch_size", self.batch_size)
        if self.kind == "text":
            refuse("text", segments=self.segments, n_segments=self.n_segments, preprocess=self.preprocess)
        else:
            refuse("images", bag=self.bag, tokenizer=self.tokenizer)

    def each(self, label: str, find: Callable[[Scene], Any]) -> list[Any]:
        found: list[Any] = []
        scenes = self._network_scenes() if is_network(self.model) else self._plain_scenes()
        with closing(scenes):  # type: ignore[type-var]
            first = next(scenes)
            with Progress(self.n, label, self.progress) as progress:
                scene: Scene | None = first
                while scene is not None:
                    scene.advance, self.absent = progress.advance, scene.masker.absent
                    found.append(find(scene))
                    progress.reach(len(found))
                    scene = next(scenes, None)
        return found

    def result(self, method: str, items: list[dict[str, Any]], **notes: Any) -> Attribution:
        kind = TextAttribution if self.kind == "text" else ImageAttribution
        return from_items(kind, items, scale=self.unit, method=method, absent=self.absent, diagnostics=notes)

    def _masker(self, i: int, item: Any, splitter: Any = None) -> Any:
        if self.kind == "text":
            from naze.data.words import word_spans
            from naze.masking.text import TextMasker

            return TextMasker(
                item, word_spans(item, splitter) if self.spans is None else self.spans[i], self.fill, self.bag
            )
        from naze.masking.image import ImageMasker, segment

        segments = self.default_segments if self.segments is None else self.segments
        segments = next(segments) if isinstance(segments, Iterator) else segments  # one map for each image
        return ImageMasker(item, segment(item, segments, self.n_segments), self.fill)

    def _plain_scenes(self) -> Iterator[Scene]:
        refuse("a model that is no PyTorch module; let the function do it", preprocess=self.preprocess)
        if isinstance(self.data, tuple | dict):
            raise ArgumentError("Masking takes one image input. Pass a function that supplies the others.")
        model, self.n = Model(self.model, self.scale, self.n_jobs), len(self.data)
        for i, given in enumerate(self.data):
            item, fields, as_input = (
                (given, {"data": given}, list) if self.kind == "text" else _canvas(given, self.kind)
            )
            masker = self._masker(i, item, self.tokenizer)
            own = model(Items(as_input([item] if self.kind == "text" else item.pixels[None])))
            outputs = model.outputs(own.shape[1])
            asked = self.target[i] if is_for_each_input(self.target) else self.target
            target = choose_target(
                outputs.label(int(outputs.by_choice(own).argmax())) if asked is None else asked, outputs
            )
            chances = None if callable(asked) else outputs.chances(own)
            self.unit = model.unit
            fields |= {
                "target": target.label,
                "prediction": target.of(own)[0, 0],
                "probability": np.nan if chances is None else chances[0, outputs.position(target.label)],
            }
            size = 2048 if self.kind == "text" else int(np.clip(2 * BATCH_CELLS // item.pixels.size, 1, 256))
            yield Scene(masker, partial(_plain_outputs, model, target, as_input), self.batch_size or size, fields)

    def _network_scenes(self) -> Iterator[Scene]:
        from naze.masking.image import Canvas
        from naze.methods.networks import Job
        from naze.nets import masked
        from naze.nets.runner import borrowed

        own = self.tokenizer if hasattr(self.tokenizer, "is_fast") else None  # any other only splits the words
        job = Job(self.model, self.data, self.target, self.preprocess, own, self.batch_size, scale=self.scale or "raw")
        with borrowed(job.network.module, self.n_jobs):
            probes, self.n = job.probes(), job.n
            for probe in probes:
                self.unit = masked.settle(probe, natural=self.scale is None)
                for i in range(len(probe.x)):
                    fields = masked.fields(probe, i)
                    if self.kind == "text":
                        masker = self._masker(probe.subjects.first, fields["data"], None if own else self.tokenizer)
                        yield Scene(masker, partial(masked.text_outputs, job.network, probe), 512, fields)
                        continue
                    pixels, plain, frame = masked.canvas(probe, i)
                    with probe.hurrying(16):
                        masker = self._masker(i, Canvas(pixels, plain and cache(plain), frame))
                        yield Scene(
                            masker,
                            partial(masked.image_outputs, probe, i),
                            max(BATCH_CELLS // pixels.size, self.batch_size or 1),
                            fields,
                        )


def _plain_outputs(model: Model, target: Target, as_input: Callable[[Any], Any], inputs: Any) -> Array:
    return target.of(model(Items(as_input(inputs))))[:, 0]


def _canvas(given: Any, kind: str) -> tuple[Any, dict[str, Any], Callable[[Any], Any]]:
    """A function gets photos as (n, height, width, channels), and arrays and tensors as it was given them."""
    from naze.data.photos import open_photo
    from naze.masking.image import Canvas

    if kind == "tensor":
        pixels = given.detach().cpu().numpy() if is_tensor(given) else np.asarray(given)
        return Canvas(pixels), {"data": pixels.copy()}, given.new_tensor if is_tensor(given) else np.asarray
    photo = np.array(given if isinstance(given, np.ndarray) else open_photo(given))
    top = (
        255
        if photo.dtype == np.uint8
        else 1
        if 0 <= photo.min() <= photo.max() <= 1
        else 255
        if 0 <= photo.min() <= photo.max() <= 255 and photo.max() > 20
        else 0
    )

    def plain(colour: tuple[int, ...]) -> Array:
        levels = [*colour, 255][: photo.shape[2]] if photo.shape[2] > 1 else [sum(colour) / 3]
        return np.array(levels, np.float32)[:, None, None] * (top / 255)

    fields = {"data": photo, "box": np.array([0, photo.shape[0], 0, photo.shape[1]], float)}
    canvas = Canvas(np.ascontiguousarray(np.moveaxis(photo, -1, 0)), plain if top else None)
    return canvas, fields, lambda batch: np.ascontiguousarray(np.moveaxis(batch, 1, -1))
