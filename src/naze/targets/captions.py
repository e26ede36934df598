"""One of some labels for a photo, by a model of photos and texts such as CLIP."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from naze.models import huggingface
from naze.nets.aims import Aim, Scene
from naze.runtime.errors import ArgumentError, UnsupportedModelError, blaming
from naze.runtime.validation import listing, refuse
from naze.targets.embedders import DualEmbedder
from naze.targets.places import photo_of

if TYPE_CHECKING:
    from naze.targets.zero_shot import ZeroShot

TEMPLATE = "This is a photo of {}."


class PhotoLabel(Aim):
    """The labels are embedded once, so only the tower for photos runs again."""

    def __init__(self, scene: Scene, asked: "ZeroShot") -> None:
        module, given = scene.adapter.estimator, scene.adapter.given
        if not huggingface.is_dual_encoder(module):
            raise UnsupportedModelError(
                "Zero-shot on photos needs a model of photos and texts, such as CLIP. Pass one."
            )
        refuse("photos, where the model says whether labels compete", multi_label=asked.multi_label)
        super().__init__(scene)
        self._embedder = DualEmbedder(scene)
        own = given._preprocess_params if huggingface.is_pipeline(given) else {}
        self._labels = _candidates(asked, own, self._embedder.is_siglip)
        self._template = asked.template or own.get("hypothesis_template", TEMPLATE)
        self._texts = [self._template.format(label) for label in self._labels]
        with torch.no_grad(), blaming(module):
            texts = torch.nn.functional.normalize(self._embedder.of_texts(self._texts).float())
        self._weights: Tensor = texts.T * (
            module.logit_scale.exp() if hasattr(module, "logit_scale") else 1 / module.temperature
        )
        self._bias: Tensor | float = getattr(module, "logit_bias", 0)
        self._chosen = int(self.own_output().argmax()) if asked.label is None else self._labels.index(asked.label)
        self.label = self._labels[self._chosen]
        self.target = replace(asked, labels=self._labels, label=self.label, template=self._template)

    def call(self, module: Any, /, *args: Any, **kwargs: Any) -> Tensor:
        """(n, labels): the logits."""
        photos = self._embedder.embed(module, *args, **kwargs).float()
        return (photos @ self._weights) * photos.square().sum(1, keepdim=True).rsqrt() + self._bias

    def score(self, output: Tensor) -> Tensor:
        return output[:, self._chosen]

    def probability(self, output: Tensor) -> Tensor:
        return self.score(output.sigmoid() if self._embedder.is_siglip else output.softmax(1))

    def witnessed(self) -> float:
        scene, given = self.scene, self.scene.adapter.given
        if huggingface.is_pipeline(given):
            answer = given(photo_of(self.batch), candidate_labels=self._labels, hypothesis_template=self._template)
            return float(next(each["score"] for each in answer if each["label"] == self.label))
        tokens = self._embedder.tokenized(self._texts)

        def with_texts(pixel_values: Tensor, **more: Any) -> Any:
            return given(pixel_values=pixel_values, **more, **tokens)

        return float(self.probability(scene.inputs.ask(scene.calling(with_texts)).logits_per_image.float()))


def _candidates(asked: "ZeroShot", of_pipeline: dict[str, Any], stand_alone: bool) -> list[str]:
    labels = list(asked.labels or of_pipeline.get("candidate_labels") or filter(None, [asked.label]))
    if len(labels) < (1 if stand_alone else 2):
        raise ArgumentError(
            "Zero-shot needs its labels. Pass target=naze.targets.ZeroShot(['cat', 'dog']); or, for one text, "
            "naze.targets.Similarity('a photo of a cat')."
        )
    if asked.label is not None and asked.label not in labels:
        raise ArgumentError(f"The label must be one of the candidates, {listing(labels)}; got {asked.label!r}.")
    return labels
