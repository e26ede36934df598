"""What the targets for one place of an image share: its pixels, and the model's classes."""

from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from naze.data.photos import Frame
from naze.models import huggingface
from naze.models.outputs import Outputs
from naze.models.torch.adapter import TorchAdapter
from naze.nets.aims import Scene
from naze.nets.batches import Batch
from naze.nets.joined import JoinedBatch
from naze.nets.photos import PhotoBatch
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError


def grid_of(batch: Batch) -> tuple[int, ...]:
    """The positions of the network's input; of several inputs, those of the first image."""
    grid = max(batch.shapes.values(), key=len)[1:] if isinstance(batch, JoinedBatch) else batch.grid
    if batch.has_tokens or not grid:
        raise ArgumentError("This target is for photos, or for tensors of images. Pass those, or leave it out.")
    return grid


def frame_of(batch: Batch) -> Frame | None:
    """Where the network's input lies on the photo; None where the user passed that input itself."""
    return batch.frames[0] if isinstance(batch, PhotoBatch) else None


def photo_of(batch: Batch) -> Image.Image:
    """A copy, for a pipeline."""
    if not isinstance(batch, PhotoBatch):
        raise ArgumentError("A pipeline takes photos. Pass those, or give the tensors to its model.")
    return batch.photos[0].copy()


def ask_model(scene: Scene) -> Any:
    """All that the user's object returns for the first input; for a pipeline, all that its model does."""
    if huggingface.is_pipeline(scene.adapter.given):
        return scene.inputs.ask(scene.calling(scene.adapter.estimator))
    return scene.ask()


def classes_of(adapter: TorchAdapter, count: int) -> Outputs:
    labels = adapter.known_labels
    if len(labels) != count:
        return Outputs(tuple(map(str, range(count))), "score")
    return Outputs(tuple(labels), "score", labels=tuple(labels))


def coordinates(at: Any) -> Array:
    """From a tuple, a list, an array or a tensor."""
    try:
        found = np.asarray(at.tolist() if isinstance(at, Tensor) else at, float)
    except TypeError, ValueError:
        found = np.array(np.nan)
    if not np.isfinite(found).all():
        raise ArgumentError(f"at must hold numbers, in the image's own pixels; got {at!r}.")
    return found


def log_odds(logits: Tensor, position: int) -> Tensor:
    """Of one class against all others, which run along the last axis."""
    others = logits[..., [j for j in range(logits.shape[-1]) if j != position]]
    return logits[..., position] - (others - others.log_softmax(-1)).mean(-1)
