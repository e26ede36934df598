"""One region that a segmenter marks: the mean of its class's score over pixels that stay fixed."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, cast

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch import Tensor

from naze.data.photos import Frame
from naze.models.bridge import is_bridge
from naze.models.outputs import Outputs
from naze.models.target import NetworkTarget
from naze.models.torch.adapter import TorchAdapter
from naze.models.torch.network import Link
from naze.models.torch.scores import Reading, read
from naze.models.torch.state import to_numpy
from naze.nets.aims import Aim, Scene
from naze.nets.layers import enlarged
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError, UnsupportedModelError
from naze.runtime.libraries import lineage
from naze.runtime.validation import listing
from naze.targets.places import ask_model, classes_of, coordinates, frame_of, grid_of

TORCHVISION_SEGMENTERS = ("_SimpleSegmentationModel", "LRASPP")
SEGMENTERS = (
    "ForSemanticSegmentation",
    "ForUniversalSegmentation",
    "ForInstanceSegmentation",
    "ForSegmentation",
    *TORCHVISION_SEGMENTERS,
)
_QUERIES = (("class_queries_logits", "masks_queries_logits"), ("logits", "pred_masks"))
"""The names of the classes and the masks of a model that segments by queries, as Mask2Former and DETR do."""


@dataclass(frozen=True, eq=False)
class Region(NetworkTarget):
    """A segmenter's mean score for one class over one region: by default, its largest class besides the background.

    The region is found once, and stays where it is when the image changes. The score is that before any final softmax
    or sigmoid. Its probability can be explained too, for a Hugging Face model, a torchvision model with its weights
    as ``preprocess``, a Keras model that ends in one of those, and a `Network` with a ``link``.

    Args:
        label: A class, by name or number; or one of the segments that a Hugging Face pipeline returned. By default
            the class that the model gives most of the region. A model with one channel has the classes 0 and 1.
        at: A point (x, y), for the connected region of one class around it; or a mask of the image's own height and
            width. By default all pixels that the model gives the class.

    Examples:
        >>> unet = torch.nn.Sequential(net[0], torch.nn.ReLU(), torch.nn.LazyConv2d(2, 3, padding=1))
        >>> why = naze.saliency(unet, images, target=naze.targets.Region(at=(4, 4)))
        >>> why.diagnostics["target_region"].shape
        (2, 16, 16)
    """

    label: Any = None
    _: KW_ONLY
    at: Any = None
    is_local = True

    def __post_init__(self) -> None:
        label, at = self.label, self.at
        if isinstance(label, Mapping) and {"label", "mask"} <= set(label):
            label, at = label["label"], label["mask"]
        if isinstance(at, Image.Image):
            at = np.asarray(at.convert("L"))
        if at is not None:
            at = to_numpy(at) if isinstance(at, Tensor) else at
            is_point = np.ndim(at) == 1 and len(at) <= 3
            at = tuple(coordinates(at).tolist()) if is_point else _as_mask(np.asarray(at))
        object.__setattr__(self, "label", label)
        object.__setattr__(self, "at", at)

    def __repr__(self) -> str:
        at = f"<{self.at.sum():,} pixels>" if isinstance(self.at, np.ndarray) else self.at
        return f"Region({self.label!r}, at={at})"

    def suited_to(self, adapter: TorchAdapter) -> "Region":
        return _LINKED.get(_link(adapter), Region)(self.label, at=self.at)

    def bind(self, scene: Scene) -> Aim:
        return _RegionAim(scene, self)


class _OneOfSeveral(Region):
    unit, has_probability = "logit", True


class _YesOrNo(Region):
    unit, has_probability = "log-odds", True


_LINKED: dict[Link | None, type[Region]] = {"softmax": _OneOfSeveral, "sigmoid": _YesOrNo}


def _link(adapter: TorchAdapter) -> Link | None:
    """As declared, or as the library's own loss treats the scores."""
    module = adapter.estimator
    if is_bridge(module) and module.ends_in and not adapter.network.output:
        return cast(Link, module.ends_in)
    if adapter.network.link or adapter.network.output:
        return adapter.network.link
    if any(name.endswith("ForSemanticSegmentation") for name in lineage(module, "transformers")):
        return "softmax" if module.config.num_labels > 1 else "sigmoid"
    is_torchvisions = lineage(module, "torchvision").intersection(TORCHVISION_SEGMENTERS)
    return "softmax" if is_torchvisions and len(adapter.known_labels) > 1 else None


def _as_mask(given: Array) -> Array:
    if given.ndim == 0 or given.dtype.kind not in "biuf" or not given.any() or len(np.unique(given[given != 0])) > 1:
        raise ArgumentError(
            "at must be a point (x, y), or a mask with one value in the region and zero elsewhere. Of a map of "
            "classes or probabilities, pass a comparison such as labels == 3."
        )
    return np.asarray(given != 0)


def _has_logits(reading: Reading) -> bool:
    """Whether the network ends in a sigmoid or a softmax of known scores. A part of a softmax has none of its own."""
    squashing = reading.squashing
    if squashing is None or squashing.logits is None:
        return False
    chances = (reading.returned.exp() if squashing.is_log else reading.returned).float()
    is_whole = any((chances.sum(axis) - 1).abs().max() < 1e-2 for axis in (1, -1))
    return squashing.link == "sigmoid" or is_whole


def _by_class(output: Any) -> Any:
    """The masks of a model's queries, weighted by their classes' probabilities, as its own processor does."""
    for classes, masks in _QUERIES:
        if isinstance(output, Mapping) and classes in output and masks in output:
            return torch.einsum("nqc,nqhw->nchw", output[classes].softmax(-1)[..., :-1], output[masks].sigmoid())
    if isinstance(output, list) and output and isinstance(output[0], Mapping) and "boxes" in output[0]:
        raise UnsupportedModelError("This network lists objects. Explain one of them with naze.targets.Box.")
    return output


class _RegionAim(Aim):
    reads_map = True

    def __init__(self, scene: Scene, asked: Region) -> None:
        super().__init__(scene)
        self._grid, self._frame = grid_of(self.batch), frame_of(self.batch)
        network = scene.adapter.network
        self._network = network if network.output else replace(network, output=_by_class)
        reading = self.own_output()
        self._link = reading.squashing.link if reading.squashing else _link(scene.adapter)
        self._has_logits = _has_logits(reading)
        own = self._maps(reading)[0].float()
        self._has_one_channel = len(own) == 1
        are_in_range = bool(0 <= own.min() <= own.max() <= 1)
        is_given = asked.label is not None and isinstance(asked.at, np.ndarray)
        if self._has_one_channel and are_in_range and self._link is None and not is_given:
            raise ArgumentError(
                "The network's one channel lies between 0 and 1, and naze cannot tell if it holds probabilities. Pass "
                "naze.Network(net, link='probability') if it does, and link='sigmoid' if it holds logits."
            )
        may_be_chances = not self._has_logits and (reading.squashing or self._link == "probability")
        self._are_chances = bool(may_be_chances and are_in_range)
        self._middle = 0.5 if self._are_chances else 0.0
        classes = self._classes(len(own))
        self._position, region, seen = self._chosen(own, classes, asked)
        weights = torch.nn.functional.interpolate(own.new_tensor(seen)[None, None], own.shape[1:], mode="area")[0, 0]
        self._weights = weights / weights.sum()
        self.label = classes.name(self._position)
        self.target = type(asked)(self._position, at=region)
        self.notes["target_region"] = region

    def call(self, module: Any, /, *args: Any, **kwargs: Any) -> Reading:
        return read(self._network, module, *args, **kwargs)

    def _maps(self, reading: Reading) -> Tensor:
        """(n, channels, ...), from before any softmax or sigmoid."""
        squashing, grid = reading.squashing, self._grid
        logits = squashing.logits if squashing is not None and self._has_logits else None
        maps = reading.returned if logits is None else logits
        maps = maps[:, None] if maps.ndim == len(grid) + 1 else maps
        if maps.shape[1:-1] == grid != maps.shape[2:]:
            maps = maps.movedim(-1, 1)
        if not maps.is_floating_point() or maps.ndim != len(grid) + 2 or not _covers(maps.shape[2:], grid):
            raise UnsupportedModelError(
                f"Region needs a map of scores for each class, over the whole input of {grid}; the network returned "
                f"{maps.dtype} of shape {tuple(reading.returned.shape)}. Pass a target function that picks the pixels."
            )
        return maps

    def _classes(self, channels: int) -> Outputs:
        labels = self.scene.adapter.known_labels
        if channels == 1 == len(labels):
            names = "background", labels[0]
            return Outputs(names, "score", labels=names)
        return classes_of(self.scene.adapter, max(channels, 2))

    def _decided(self, own: Tensor) -> Array:
        """The class of each of the input's positions. One channel at a time, since there may be many."""
        if self._has_one_channel:
            return to_numpy(self._on_input(own[0]) > self._middle).astype(int)
        best = self._on_input(own[0])
        decided = torch.zeros_like(best, dtype=torch.long)
        for position in range(1, len(own)):
            scores = self._on_input(own[position])
            decided[scores > best] = position
            best = torch.maximum(best, scores)
        return to_numpy(decided)

    def _on_input(self, scores: Tensor) -> Tensor:
        return enlarged(scores[None, None], self._grid)[0, 0]

    def _lifted(self, labels: Array) -> Array:
        """In the image's own pixels, with -1 where the network saw nothing."""
        return labels if self._frame is None else self._frame.lift_labels(labels)

    def _chosen(self, own: Tensor, classes: Outputs, asked: Region) -> tuple[int, Array, Array]:
        """The class, and its region in the image's own pixels and in the network's."""
        decided = self._lifted(self._decided(own))
        at = asked.at
        if isinstance(at, np.ndarray) and at.shape != decided.shape:
            raise ArgumentError(f"The mask has shape {at.shape}, and the image {decided.shape}. They must match.")
        region = self._around(at, decided) if isinstance(at, tuple) else at
        counts = np.bincount(decided[(decided >= 0) & (True if region is None else region)])
        if asked.label is not None:
            position = classes.position(asked.label)
        else:
            position = _largest(counts, classes, is_whole_image=region is None)
        if region is None and self._link == "sigmoid" and not self._has_one_channel:  # its classes may overlap
            region = self._lifted(to_numpy(self._on_input(own[position]) > self._middle).astype(int)) > 0
        region = decided == position if region is None else region
        seen = region if self._frame is None else self._frame.lower(region) & _inside(self._frame)
        if not seen.any():
            found = listing([classes.name(int(j)) for j in np.flatnonzero(np.bincount(decided[decided >= 0]))])
            raise DataError(
                f"The network sees no pixel of {asked!r} in image {self.scene.position}, where it finds {found}. Name "
                "one of those, or pass a mask within what it sees as at=."
            )
        return position, region, seen

    @staticmethod
    def _around(point: tuple[float, ...], decided: Array) -> Array:
        index = tuple(int(np.floor(each)) for each in reversed(point))
        is_inside = len(index) == decided.ndim and all(0 <= j < n for j, n in zip(index, decided.shape, strict=True))
        if not is_inside or decided[index] < 0:
            raise ArgumentError(
                f"The point {point} is not in what the network sees of an image of size {decided.shape[::-1]}. Give it "
                "as (x, y)."
            )
        pieces = ndimage.label(decided == decided[index])[0]
        return np.asarray(pieces == pieces[index])

    def _mean(self, maps: Tensor) -> Tensor:
        return (maps * self._weights).flatten(1).sum(1)

    def _of_class(self, maps: Tensor) -> Tensor:
        if not self._has_one_channel:
            return maps[:, self._position]
        return maps[:, 0] if self._position else 2 * self._middle - maps[:, 0]

    def score(self, output: Reading) -> Tensor:
        return self._mean(self._of_class(self._maps(output)))

    def probability(self, output: Reading) -> Tensor:
        maps = self._maps(output).float()
        if self._are_chances:
            return self.score(output)
        if self._link == "softmax":
            return self._mean(self._of_class(maps.softmax(1)))
        return self._mean(self._of_class(maps).sigmoid())

    def witnessed(self) -> float:
        """A pipeline gives masks and no scores, so its model is asked."""
        reading = read(self._network, lambda: ask_model(self.scene))
        if self._has_logits and is_bridge(self.scene.adapter.estimator):  # its own call hides the scores
            chances = reading.returned
            reading = Reading(chances.logit() if self._link == "sigmoid" else chances.log(), None)
        return float(self.reported(reading))


def _covers(cells: tuple[int, ...], grid: tuple[int, ...]) -> bool:
    """Whether a map has a cell for every few positions. One of another size has lost its borders to convolutions."""
    step = max(grid[0] / cells[0], 1e-9)
    step = round(step) if step >= 1 else 1 / round(1 / step)
    return min(cells) > 1 and all(abs(size / step - n) <= 1 for size, n in zip(grid, cells, strict=True))


def _inside(frame: Frame) -> Array:
    """The network's pixels that lie on the photo, and not on padding."""
    centres = [(edges[1:] + edges[:-1]) / 2 for edges in frame.edges]
    rows, columns = ((each > 0) & (each < size) for each, size in zip(centres, frame.shape, strict=True))
    return np.asarray(rows[:, None] & columns)


def _largest(counts: Array, classes: Outputs, is_whole_image: bool) -> int:
    """The background is class 0 where the classes have no names, and counts only if there is nothing else."""
    names = classes.labels or ("background",)
    others = counts.copy()
    others[[j for j, name in enumerate(names[: len(counts)]) if name.strip("_").lower() == "background"]] = 0
    return int((others if is_whole_image and others.any() else counts).argmax()) if len(counts) else 0
