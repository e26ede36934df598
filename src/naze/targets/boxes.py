"""One object that a detector finds, followed by its class and its place while the image changes."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.data.photos import Frame
from naze.models import huggingface
from naze.models.target import NetworkTarget
from naze.models.torch.state import to_numpy
from naze.nets.aims import Aim, Scene
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError, UnsupportedModelError
from naze.targets.places import ask_model, classes_of, coordinates, frame_of, grid_of, log_odds, photo_of

LOST = -10.0
"""The log-odds of an object that is not detected."""
OTHER_OBJECT, SAME_OBJECT = 0.3, 0.7
"""Intersection over union. Between these, a detection counts in part."""
CORNERS = ("xmin", "ymin", "xmax", "ymax")


@dataclass(frozen=True)
class Box(NetworkTarget):
    """The log-odds of one object that a detector finds: by default, the one that it is surest of.

    When the image changes, the object is the surest detection of that class at that place. One whose box overlaps
    the object's by 0.7 (intersection over union) counts in full, and one that overlaps by 0.3 not at all. An object
    that is lost has the log-odds -10.

    Args:
        label: A class, by name or number; or one of the detections that a Hugging Face pipeline returned.
        at: A point (x, y) in the object, or about its box (left, top, right, bottom), in the image's own pixels.
        exact: Take ``at`` as the box of ``label``, whether or not the detector finds one there.

    Examples:
        >>> naze.targets.Box("dog", at=(120, 80))
        Box(label='dog', at=(120.0, 80.0), exact=False)
    """

    label: Any = None
    _: KW_ONLY
    at: Any = None
    exact: bool = False
    unit = "log-odds"
    has_probability = True
    is_local = True

    def __post_init__(self) -> None:
        label, at = self.label, self.at
        if isinstance(label, Mapping) and {"label", "box"} <= set(label):
            label, at = label["label"], label["box"]
        if at is not None:
            at = coordinates([at.get(name) for name in CORNERS] if isinstance(at, Mapping) else at)
            if at.shape != (2,) and (at.shape != (4,) or (at[2:] <= at[:2]).any()):
                raise ArgumentError(f"at must be a point (x, y) or a box (left, top, right, bottom); got {self.at!r}.")
            at = tuple(at.tolist())
        if self.exact and (label is None or at is None or len(at) != 4):
            raise ArgumentError("exact=True needs a label, and a box as at=. Give both, or leave it out.")
        object.__setattr__(self, "label", label.item() if isinstance(label, Tensor) else label)
        object.__setattr__(self, "at", at)

    def bind(self, scene: Scene) -> Aim:
        return _BoxAim(scene, self)


class _Queries:
    """As DETR gives them: a fixed number of boxes, each with a score for every class."""

    def __init__(self, scene: Scene, output: Any) -> None:
        self.n_classes = scene.adapter.estimator.config.num_labels
        self._has_no_object = output["logits"].shape[-1] > self.n_classes  # otherwise each class has its own sigmoid

    def of_class(self, output: Any, position: int) -> list[tuple[Tensor, Tensor]]:
        """For each image, its boxes as shares of the input's width and height, and their log-odds."""
        logits = output["logits"].float()
        centres, sizes = output["pred_boxes"].float().split(2, -1)
        odds = log_odds(logits, position) if self._has_no_object else logits[..., position]
        return list(zip(torch.cat([centres - sizes / 2, centres + sizes / 2], -1), odds, strict=True))


class _Lists:
    """As torchvision gives them: for each image, the boxes that it kept, in pixels, with a class and a probability."""

    def __init__(self, scene: Scene, output: Any, asked: Any) -> None:
        height, width = grid_of(scene.batch)
        self._sizes = [width, height, width, height]
        seen = [*output[0]["labels"].tolist(), asked if isinstance(asked, int | np.integer) else 0]
        self.n_classes = max(len(scene.adapter.known_labels), max(seen) + 1)

    def of_class(self, output: Any, position: int) -> list[tuple[Tensor, Tensor]]:
        found = []
        for each in output:
            boxes, chances = (each[name][each["labels"] == position].float() for name in ("boxes", "scores"))
            chances = chances.clamp(1e-7, 1 - 1e-7)
            found.append((boxes / boxes.new_tensor(self._sizes), chances.log() - (1 - chances).log()))
        return found


def _detections(scene: Scene, output: Any, asked: Any) -> _Queries | _Lists:
    if isinstance(output, Mapping) and {"logits", "pred_boxes"} <= set(output):
        if hasattr(scene.adapter.estimator, "config"):
            return _Queries(scene, output)
    elif (
        isinstance(output, list) and isinstance(output[0], Mapping) and {"boxes", "labels", "scores"} <= set(output[0])
    ):
        return _Lists(scene, output, asked)
    raise UnsupportedModelError(
        f"Box reads a Hugging Face detector, or a list of dicts with boxes, labels and scores as torchvision's gives. "
        f"This network returned a {type(output).__name__}. Make it such a list, with naze.Network(net, output=...)."
    )


def overlaps(boxes: Tensor, box: Tensor) -> Tensor:
    """The intersection of each of (n, 4) boxes with one, over their union."""
    common = (torch.minimum(boxes[:, 2:], box[2:]) - torch.maximum(boxes[:, :2], box[:2])).clamp(min=0)
    sizes = boxes[:, 2:] - boxes[:, :2]
    shared = common[:, 0] * common[:, 1]
    return shared / (sizes[:, 0] * sizes[:, 1] + (box[2:] - box[:2]).prod() - shared)


def _followed(boxes: Tensor, odds: Tensor, box: Tensor) -> Tensor:
    """Each detection's log-odds, fading to `LOST` as it leaves ``box``."""
    share = ((overlaps(boxes, box) - OTHER_OBJECT) / (SAME_OBJECT - OTHER_OBJECT)).clamp(0, 1)
    return share * (odds - LOST).clamp(min=0) + LOST


class _BoxAim(Aim):
    def __init__(self, scene: Scene, asked: Box) -> None:
        super().__init__(scene)
        grid: Any = grid_of(self.batch)
        self._frame = frame_of(self.batch) or Frame.whole(grid, grid)
        self._is_default = asked.label is None and asked.at is None
        output = self.own_output()
        self._detections = _detections(scene, output, asked.label)
        classes = classes_of(scene.adapter, self._detections.n_classes)
        positions = range(classes.n_choices) if asked.label is None else [classes.position(asked.label)]
        at = None if asked.at is None else self._as_shares(np.array(asked.at))
        if at is not None and asked.exact:
            self._position, self._box = positions[0], at
        else:
            self._position, self._box = self._chosen(output, positions, at, asked)
        self._pixels = self._as_pixels(self._box)
        self.label = classes.name(self._position)
        self.target = Box(self._position, at=self._pixels, exact=True)
        left, top, right, bottom = self._pixels
        height, width = self._frame.shape
        self.notes["target_box"] = np.array([top, bottom, left, right]).clip(0, [height, height, width, width])

    def call(self, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._picked(module(*args, **kwargs))

    def _picked(self, output: Any) -> Any:
        pick = self.scene.adapter.network.output
        return output if pick is None else pick(output)

    def _ends(self) -> Array:
        """(2, 2): (x, y) of the network's first corner and of its last, in the image's own pixels."""
        rows, columns = self._frame.edges
        return np.stack([columns[[0, -1]], rows[[0, -1]]], 1)

    def _as_shares(self, pixels: Array) -> Tensor:
        start, end = self._ends()
        shares = np.sort((pixels.reshape(-1, 2) - start) / (end - start), 0)
        return torch.tensor(shares.ravel(), dtype=torch.float32, device=self.batch.x.device)

    def _as_pixels(self, shares: Tensor) -> Array:
        start, end = self._ends()
        return np.asarray(np.sort(start + to_numpy(shares).reshape(2, 2) * (end - start), 0).ravel())

    def _chosen(self, output: Any, positions: Any, at: Tensor | None, asked: Box) -> tuple[int, Tensor]:
        best, chosen = LOST, None
        for position in positions:
            boxes, odds = self._detections.of_class(output, position)[0]
            if at is not None and len(at) == 4:
                odds = _followed(boxes, odds, at)
            elif at is not None:
                odds = odds.masked_fill(~((boxes[:, :2] <= at) & (at <= boxes[:, 2:])).all(1), LOST)
            if len(odds) and odds.max() > best:
                best, chosen = float(odds.max()), (position, boxes[odds.argmax()])
        if chosen is None:
            what = "object" if asked.label is None else repr(asked.label)
            where = "" if asked.at is None else f" at {asked.at}"
            raise DataError(
                f"The detector finds no {what}{where} in image {self.scene.position}. Name an object that it finds, "
                "or lower its threshold."
            )
        return chosen

    def score(self, output: Any) -> Tensor:
        each_image = self._detections.of_class(output, self._position)
        scores = [_followed(boxes, odds, self._box) for boxes, odds in each_image]
        return torch.stack([each.amax() if len(each) else each.sum() + LOST for each in scores])

    def probability(self, output: Any) -> Tensor:
        return self.score(output).sigmoid()

    def witnessed(self) -> float:
        """A pipeline is sure to list only its surest object, so its model answers for any other."""
        scene = self.scene
        if not huggingface.is_pipeline(scene.adapter.given) or not self._is_default:
            return float(self.reported(self._picked(ask_model(scene))))
        listed = scene.adapter.given(photo_of(self.batch), threshold=0)
        boxes = np.array([[each["box"][name] for name in CORNERS] for each in listed])
        are_there = np.abs(boxes - self._pixels).max(1) <= 2  # it rounds them
        there = [each for each, is_there in zip(listed, are_there, strict=True) if is_there]
        return float(max((each["score"] for each in there if each["label"] == self.label), default=0))
