"""Photos: paths, PIL images, or arrays of (height, width, channels)."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from naze.data.photos import black_and_white, pixels_of
from naze.data.table import Table
from naze.inputs.base import NUDGE, ItemInputs
from naze.inputs.tensors import connected, image_masker, images_per_call
from naze.masking.base import MaskOptions
from naze.masking.image import Canvas
from naze.masking.items import ItemMasker
from naze.results.attribution import Attribution
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS
from naze.runtime.validation import refuse

if TYPE_CHECKING:
    from naze.models.torch.adapter import TorchAdapter
    from naze.nets.batches import Batch
    from naze.nets.photos import Viewer
    from naze.nets.runner import Runner


class Images(ItemInputs):
    noun = "images"
    has_pixels = True

    def __init__(self, photos: list[Any], index: Any = None, for_network: bool = False) -> None:
        self.data, self.index = photos, index
        self._for_network = for_network
        self._last_viewer: Viewer | None = None  # it keeps what the preprocessing does to each size

    def pixels(self, i: int) -> Array:
        """A copy, as (height, width, channels)."""
        return pixels_of(self.data[i], keeps_grey=self._for_network)

    def nudged(self, rng: np.random.Generator, background: Table | None) -> Any:
        def nudge(pixels: Array) -> Array:
            moved = pixels + rng.normal(0, NUDGE * float(np.ptp(pixels.astype(float))), pixels.shape)
            moved = moved.clip(pixels.min(), pixels.max())
            return np.asarray(moved.round() if pixels.dtype.kind in "iu" else moved, pixels.dtype)

        return [nudge(self.pixels(i)) for i in range(len(self))]

    def refuse_helpers(self, preprocess: Any, tokenizer: Any, for_network: bool) -> None:
        refuse(self.noun, tokenizer=tokenizer)
        if not for_network:
            refuse("a model that is no PyTorch module; let the function do it", preprocess=preprocess)

    def refuse_masking(self, options: MaskOptions) -> None:
        refuse(self.noun, bag=options.bag)

    # For a network

    def _viewer(self, adapter: TorchAdapter) -> Viewer:
        from naze.nets.photos import Viewer

        adapter.equip_for_photos()
        if self._last_viewer is None or self._last_viewer.network is not adapter.network:
            self._last_viewer = Viewer(adapter.network)
        return self._last_viewer

    def batches(self, adapter: TorchAdapter) -> Iterator[Batch]:
        from naze.nets.photos import photo_batches

        return photo_batches(self._viewer(adapter), self.data, BATCH_CELLS)

    def ask(self, adapter: TorchAdapter) -> Any:
        from naze.models.torch.witness import on_photo

        return on_photo(adapter, self._viewer(adapter).open(self.data[0]))

    @property
    def form(self) -> Any:
        return "photos"

    def network_masker(self, runner: Runner, i: int, options: MaskOptions) -> ItemMasker:
        """No segment is wasted on what the preprocessing crops off."""
        from naze.models.torch.state import to_numpy
        from naze.nets.photos import PhotoBatch

        batch = runner.batch
        assert isinstance(batch, PhotoBatch)
        plain = cache(lambda colour: to_numpy(batch.viewer.plain(batch.photos[i], colour)))
        frame, is_scan = batch.frames[i], len(batch.photos[i].getbands()) == 1
        canvas = Canvas(to_numpy(runner.x[i]), batch.data(i), box=frame.box, plain=plain, frame=frame, is_scan=is_scan)
        return connected(runner, i, canvas, options)

    # For any other model, which gets photos as (n, height, width, channels)

    def masker(self, i: int, options: MaskOptions) -> ItemMasker:
        photo = self.pixels(i)
        height, width, channels = photo.shape
        is_deep = channels == 1 and photo.dtype.kind in "iu" and photo.dtype != np.uint8
        black, white = black_and_white(photo) if is_deep else (0, _white_level(photo))

        def plain(colour: tuple[int, ...]) -> Array:
            levels = [*colour, 255][:channels] if channels > 1 else [sum(colour) / 3]
            return black + np.array(levels, np.float32)[:, None, None] * ((white - black) / 255)

        canvas = Canvas(
            np.ascontiguousarray(np.moveaxis(photo, -1, 0)),
            photo,
            as_input=lambda batch: np.ascontiguousarray(np.moveaxis(batch, 1, -1)),
            box=np.array([0, height, 0, width], float),
            plain=plain if white > black else None,
            is_scan=channels == 1,
        )
        return image_masker(canvas, i, options)

    def batch_rows(self, masker: ItemMasker) -> int:
        return images_per_call(masker)

    def first_as_given(self) -> Any:
        return self.pixels(0)[None]

    def attribution(self, fields: dict[str, Any]) -> Attribution:
        return ImageAttribution(**fields, feature_names=())


def _white_level(photo: Array) -> int:
    """0 where the array has been normalised, so that it has no known colours."""
    if photo.dtype == np.uint8:
        return 255
    if photo.min() < 0 or photo.max() > 255:
        return 0
    if photo.max() <= 1:
        return 1
    return 255 if photo.max() > 20 else 0  # a photo that dark is more likely to be in standard deviations
