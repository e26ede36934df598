"""What each kind of Hugging Face pipeline, or of model head, explains when the target is a name or is left out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from naze.models import huggingface
from naze.models.target import NetworkTarget, is_bound, is_for_each_input, is_selection
from naze.models.text_tasks import gives_one_chance
from naze.models.torch.adapter import TorchAdapter
from naze.runtime.arrays import plain
from naze.runtime.errors import ArgumentError, UnsupportedModelError
from naze.runtime.libraries import lineage
from naze.targets.boxes import Box
from naze.targets.continuations import Continuation
from naze.targets.regions import SEGMENTERS, Region
from naze.targets.spans import Span
from naze.targets.tags import Word
from naze.targets.zero_shot import ZeroShot

if TYPE_CHECKING:
    from naze.inputs.base import Inputs


@dataclass(frozen=True)
class Task:
    """
    Attributes:
        pipelines: The names of their classes.
        heads: How the names of the bare models' classes end.
        target: From None or a name that the user gave. Without it, the target is one of the model's classes.
    """

    inputs: Literal["text", "images"]
    pipelines: tuple[str, ...]
    heads: tuple[str, ...] = ()
    target: Callable[[Any], NetworkTarget] | None = None


def _needs_another(_: Any) -> NetworkTarget:
    raise ArgumentError(
        "This model gives embeddings, and no score. Say what to compare with: target=naze.targets.Similarity(other)."
    )


TASKS = (
    Task("text", ("TextClassificationPipeline",)),
    Task("text", ("ZeroShotClassificationPipeline",), target=lambda label: ZeroShot(label=label)),
    Task("text", ("QuestionAnsweringPipeline",), ("ForQuestionAnswering", "ForQuestionAnsweringSimple"), Span),
    Task("text", ("TokenClassificationPipeline",), ("ForTokenClassification",), Word),
    Task(
        "text",
        ("TextGenerationPipeline", "Text2TextGenerationPipeline"),
        ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration", "MarianMTModel"),
        Continuation,
    ),
    Task("images", ("ImageClassificationPipeline",)),
    Task("images", ("ObjectDetectionPipeline",), ("ForObjectDetection", *huggingface.TORCHVISION_DETECTORS), Box),
    Task("images", ("ImageSegmentationPipeline",), SEGMENTERS, Region),
    Task("images", ("ZeroShotImageClassificationPipeline",), target=lambda label: ZeroShot(label=label)),
    Task("images", ("ImageFeatureExtractionPipeline",), target=_needs_another),
    Task("text", ("FeatureExtractionPipeline",), ("SentenceTransformer",), _needs_another),
)


def _kinds(module: Any) -> set[str]:
    libraries = ("transformers", "transformers_modules", "peft", "torchvision", "sentence_transformers")
    return set().union(*(lineage(module, each) for each in libraries))


def task_of(adapter: TorchAdapter, inputs: str) -> Task | None:
    """A pipeline does more than call its model, so one of an unknown kind is refused."""
    if not huggingface.is_pipeline(adapter.given):
        names = [] if adapter.network.output else _kinds(adapter.estimator)
        fitting = (task for task in TASKS if any(name.endswith(task.heads) for name in names))
        return next((task for task in fitting if task.inputs == inputs), None)
    names = lineage(adapter.given, "transformers")
    if found := next((task for task in TASKS if names.intersection(task.pipelines)), None):
        return found
    raise UnsupportedModelError(
        f"naze does not know what a {type(adapter.given).__name__} does around its model. Pass a function that calls "
        "it and returns the score to explain, or its model."
    )


def _named(asked: Any) -> Any:
    """The class of a classifier's own answer, such as ``{"label": "POSITIVE", "score": 0.9}``."""
    if isinstance(asked, np.ndarray) and asked.dtype == object:
        return np.fromiter(map(_named, asked), object, len(asked))
    return asked["label"] if isinstance(asked, Mapping) and set(asked) == {"label", "score"} else asked


def settled_target(adapter: TorchAdapter, inputs: "Inputs", asked: Any) -> Any:
    """The user's ``target``, as a `NetworkTarget` or one for each input wherever the task has no plain classes."""
    task = task_of(adapter, "text" if inputs.has_words else "images" if inputs.has_pixels else "table")
    if is_bound(asked):
        if is_for_each_input(asked) and len(set(map(type, asked))) > 1:
            raise ArgumentError("The targets of one call must be of one kind. Explain those of each kind apart.")
        return asked
    asked = _named(asked)
    if task is None or task.target is None:
        ranks = inputs.has_pairs and adapter.network.link == "sigmoid" and gives_one_chance(adapter.given)
        return 1 if asked is None and ranks else asked
    if is_for_each_input(asked):
        return np.fromiter((task.target(plain(each)) for each in asked), object, len(asked))
    if is_selection(asked):
        return task.target(asked)
    if huggingface.is_pipeline(adapter.given):
        raise ArgumentError("A target function reads a model's own outputs. Pass the pipeline's model in its place.")
    return asked
