"""A label that an entailment model was never trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from naze.models.target import NetworkTarget
from naze.models.torch.witness import on_text
from naze.nets.aims import Aim, Scene
from naze.nets.encoding import Ending, Tokens
from naze.runtime.errors import ArgumentError, UnsupportedModelError
from naze.runtime.validation import listing
from naze.targets.captions import PhotoLabel
from naze.targets.texts import Pass, Passed, TextAim, check_types


@dataclass(frozen=True)
class ZeroShot(NetworkTarget):
    """One of some candidate labels, for a zero-shot pipeline, a bare entailment model, or on photos a model like CLIP.

    The raw score is the label's logit of entailment; for labels that stand alone, less that of contradiction.
    For a photo it is the model's logit for the label's text. What is left out here is taken from the pipeline.

    Args:
        labels: The candidates.
        label: The one to explain. By default it is the likeliest.
        template: The hypothesis, with ``{}`` for the label. By default it is ``"This example is {}."``, and for a
            photo ``"This is a photo of {}."``.
        multi_label: Whether each label stands alone, and does not compete with the others.

    Examples:
        >>> naze.targets.ZeroShot(["sport", "cooking"], "cooking").label
        'cooking'
    """

    labels: Sequence[str] | None = None
    label: str | None = None
    template: str | None = None
    multi_label: bool | None = None

    unit = "logit"
    has_probability = True
    is_class = True

    def __post_init__(self) -> None:
        check_types(self, label=str, template=str, multi_label=bool)
        if self.labels is not None:
            labels = map(str.strip, self.labels.split(",")) if isinstance(self.labels, str) else self.labels
            object.__setattr__(self, "labels", tuple(map(str, labels)))
        if self.template is not None and "{}" not in self.template:
            raise ArgumentError(f"The template needs {{}} where the label goes; got {self.template!r}.")

    def bind(self, scene: Scene) -> Aim:
        return _Label(scene, self) if scene.inputs.has_words else PhotoLabel(scene, self)


class _Label(TextAim):
    target: ZeroShot

    def __init__(self, scene: Scene, asked: ZeroShot) -> None:
        super().__init__(scene, "ZeroShot", takes_pair=False)
        self.pipe = self.pipeline("ZeroShotClassificationPipeline")
        asked = self._completed(asked)
        assert asked.labels is not None
        assert asked.template is not None
        self.entailment, self.contradiction = self._classes()
        self.stands_alone = bool(asked.multi_label) or len(asked.labels) == 1
        encoders = [replace(self.encoder, second=asked.template.format(label)) for label in asked.labels]
        each = [encoder.tokens(self.text) for encoder in encoders]
        self.logits = torch.cat([self._logit(self.plainly(tokens)) for tokens in each])
        self.chosen = int(self.logits.argmax()) if asked.label is None else asked.labels.index(asked.label)
        self.label = asked.labels[self.chosen]
        self.target = replace(asked, label=self.label)
        widest = self.chosen
        if not (scene.is_raw or self.stands_alone):  # the other labels move too
            widest = max(range(len(each)), key=lambda j: each[j].own.sum())
            self.passes = [Pass(None if j == widest else _ending(each[widest], own)) for j, own in enumerate(each)]
        self.encoder = encoders[widest]
        self.settle(each[widest])

    def _completed(self, asked: ZeroShot) -> ZeroShot:
        own = {} if self.pipe is None else self.pipe._preprocess_params | self.pipe._postprocess_params
        labels = asked.labels or own.get("candidate_labels") or [asked.label]
        if labels == [None]:
            raise ArgumentError("Zero-shot needs its labels. Pass target=naze.targets.ZeroShot(['one', 'another']).")
        if asked.label is not None and asked.label not in labels:
            raise ArgumentError(f"The label must be one of the candidates, {listing(labels)}; got {asked.label!r}.")
        template = asked.template or own.get("hypothesis_template", "This example is {}.")
        is_multi = own.get("multi_label", False) if asked.multi_label is None else asked.multi_label
        return ZeroShot(labels, asked.label, template, is_multi)

    def _classes(self) -> tuple[int, int]:
        if self.pipe is not None:
            return self.pipe.entailment_id, -1 if self.pipe.entailment_id == 0 else 0
        names = [str(name).lower() for name in self.network.labels or ()]
        yes, no = (
            [j for j, name in enumerate(names) if name.startswith(starts)]
            for starts in ("entail", ("contradict", "not_entail"))
        )
        if not yes or not no:
            raise UnsupportedModelError(
                "Zero-shot needs a model with the classes 'entailment' and 'contradiction'. If this one has them "
                "under other names, say so: naze.Network(model, labels=[...])."
            )
        return yes[0], no[0]

    def _logit(self, output: Any) -> Tensor:
        scores = self.scores_in(output).float()
        return scores[:, self.entailment] - (scores[:, self.contradiction] if self.stands_alone else 0)

    def score(self, output: Passed) -> Tensor:
        return self._logit(output.outputs[self.chosen if len(self.passes) > 1 else 0])

    def probability(self, output: Passed) -> Tensor:
        if self.stands_alone:
            return self.score(output).sigmoid()
        if len(self.passes) > 1:
            logits = torch.stack([self._logit(each) for each in output.outputs], 1)
        else:  # it is only reported, for the text itself
            logits = self.logits.repeat(len(output.positions), 1)
            logits[:, self.chosen] = self.score(output)
        return logits.softmax(1)[:, self.chosen]

    def witnessed(self) -> float:
        target = self.target
        labels = list(target.labels or ())
        if self.pipe is None:
            pairs = [(str(self.text), str(target.template).format(label)) for label in labels]
            logits = torch.cat([self._logit(on_text(self.scene.calling(self.users_module), pair)) for pair in pairs])
            return float((logits.sigmoid() if self.stands_alone else logits.softmax(0))[self.chosen])
        answer = self.pipe(self.text, labels, hypothesis_template=target.template, multi_label=target.multi_label)
        return float(answer["scores"][answer["labels"].index(self.label)])


def _ending(base: Tokens, other: Tokens) -> Ending:
    """What turns the sequence with one hypothesis into that with another, which may leave less room for the text."""
    base_end, other_end = (int(each.own.nonzero()[0][-1]) + 1 for each in (base, other))
    ending = Ending(len(base.spans) - base_end, {name: ids[other_end:] for name, ids in other.row.items()})
    return replace(ending, longest=len(other.spans)) if other.is_cut else ending
