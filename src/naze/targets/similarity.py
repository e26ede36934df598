"""How like another text or photo an encoder finds its input."""

from dataclasses import KW_ONLY, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.data.photos import is_photo, is_photo_file
from naze.models import huggingface
from naze.models.pooling import Pooling
from naze.models.target import NetworkTarget
from naze.nets.aims import Aim, Scene
from naze.nets.batches import TensorBatch, as_tensor
from naze.nets.photos import PhotoBatch
from naze.runtime.errors import ArgumentError, blaming
from naze.runtime.libraries import is_tensor
from naze.runtime.validation import check_choice, choices_of
from naze.targets.embedders import Embedder, embedder_for
from naze.targets.texts import quoted


@dataclass(frozen=True, eq=False)
class Similarity(NetworkTarget):
    """The cosine of an input's embedding with that of another, which stays as it is.

    It takes a feature-extraction pipeline, a bare encoder, a timm model, a model of photos and texts such as CLIP,
    or a SentenceTransformer, whose own measure of similarity is used.

    Args:
        other: A text, a photo, a tensor that is ready for the model, or an embedding as one vector.
        pooling: How the states of the tokens become one vector: ``"mean"``, ``"cls"``, ``"max"``, ``"last"``, or
            ``"pooler"`` for the model's ``pooler_output``. By default it is what the model's own files say; where
            they do not, it must be given.
        is_embedding: Whether a tensor is an embedding, and not an input. It must be given only if the shape fits both.

    Examples:
        >>> why = naze.saliency(net, images[:1], target=naze.targets.Similarity(images[1]))
        >>> why.scale
        'similarity'
    """

    other: Any
    _: KW_ONLY
    pooling: Pooling | None = None
    is_embedding: bool | None = None
    unit = "similarity"

    def __post_init__(self) -> None:
        check_choice("pooling", self.pooling, (*choices_of(Pooling), None))
        if not (is_photo(self.other) or is_tensor(self.other) or isinstance(self.other, np.ndarray)):
            raise ArgumentError(
                f"Similarity takes one text, photo, tensor or embedding; got a {type(self.other).__name__}. For "
                "several, pass a list with a Similarity for each."
            )

    def __repr__(self) -> str:
        other = repr(self.other) if isinstance(self.other, str | PathLike) else f"<{type(self.other).__name__}>"
        return f"Similarity({other}, pooling={self.pooling!r})"

    def bind(self, scene: Scene) -> Aim:
        return _Likeness(scene, self, embedder_for(scene, self.pooling))


class _Likeness(Aim):
    target: Similarity

    def __init__(self, scene: Scene, asked: Similarity, embedder: Embedder) -> None:
        super().__init__(scene, embedder.batch())
        self.target, self._embedder = asked, embedder
        with torch.no_grad(), blaming(scene.adapter.estimator, "It must take the other input as it does this one"):
            other, name = self._embedded(asked.other)
        self._other = other.float()
        if len(other) != 1 or not other.any():
            raise ArgumentError(f"Similarity takes one input, whose embedding is not zero; got {tuple(other.shape)}.")
        self.label = f"≈ {name}" if name else "similarity"

    def _embedded(self, other: Any) -> tuple[Tensor, str]:
        """With its name for a title, if it has one."""
        embedder, has_words = self._embedder, self.scene.inputs.has_words
        is_dual = huggingface.is_dual_encoder(embedder.module)
        if isinstance(other, str) and (not is_photo_file(other) if is_dual else has_words):
            return embedder.of_text(other), quoted(other)
        if hasattr(other, "ndim") and self._is_embedding(tuple(other.shape)):
            return as_tensor(other).reshape(1, -1).to(self.batch.x.device), ""
        if has_words and not is_dual:
            raise ArgumentError(f"This model compares a text with a text or an embedding; got {self.target!r}.")
        shape = self._shape_of_input()
        is_like_input = isinstance(other, np.ndarray) and other.dtype.kind == "f" and shape is not None
        if is_photo(other) and not (is_like_input and shape in (other.shape, other.shape[1:])):
            return embedder.of_photo(other), Path(other).name if isinstance(other, str | PathLike) else ""
        lacks_batch_axis = other.ndim < (4 if has_words else self.batch.x.ndim if shape is None else len(shape) + 1)
        return embedder.of_tensor(other[None] if lacks_batch_axis else other), ""

    def _shape_of_input(self) -> tuple[int, ...] | None:
        """If the user gave it as one tensor."""
        batch = self.batch
        return batch.data(0).shape if isinstance(batch, TensorBatch) and not isinstance(batch, PhotoBatch) else None

    def _is_embedding(self, shape: tuple[int, ...]) -> bool:
        if self.target.is_embedding is not None:
            return self.target.is_embedding
        is_vector = shape[:-1] in ((), (1,))
        if not is_vector or shape != self._shape_of_input():
            return is_vector
        if shape[-1] == self.own_output().shape[1]:
            raise ArgumentError(
                f"A tensor of shape {shape} may be an input of this network or one of its embeddings. Say which: "
                "Similarity(other, is_embedding=False), or True."
            )
        return False

    def call(self, module: Any, /, *args: Any, **kwargs: Any) -> Tensor:
        return self._embedder.embed(module, *args, **kwargs)

    def score(self, output: Tensor) -> Tensor:
        if output.shape[1] != self._other.shape[1]:
            raise ArgumentError(
                f"The model's embeddings have {output.shape[1]} numbers, and the other has {self._other.shape[1]}. "
                "Pass one that this model made."
            )
        return self._embedder.compare(output.float(), self._other)

    def witnessed(self) -> float:
        return float(self.score(self._embedder.of_first_input()))
