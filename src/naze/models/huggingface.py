"""What the metadata of a transformers or timm model says: its labels, its link, and how inputs are prepared."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from naze.runtime.errors import ArgumentError, FileError
from naze.runtime.libraries import lineage

if TYPE_CHECKING:
    from naze.models.torch.network import Link

_CLASSIFYING = {"TextClassificationPipeline", "ImageClassificationPipeline"}
TORCHVISION_DETECTORS = ("GeneralizedRCNN", "RetinaNet", "FCOS", "SSD")


def is_pipeline(model: Any) -> bool:
    return "Pipeline" in lineage(model, "transformers")


def is_tokenizer(tokenizer: Any) -> bool:
    return hasattr(tokenizer, "is_fast")


def is_dual_encoder(module: Any) -> bool:
    """Whether it puts photos and texts in one space, as CLIP does."""
    return all(hasattr(module, name) for name in ("get_image_features", "get_text_features", "text_model"))


def _is_classifier(module: Any) -> bool:
    names = [kind.__name__ for kind in type(module).__mro__]
    has_head = any("ForSequenceClassification" in name or "ForImageClassification" in name for name in names)
    return has_head and hasattr(module, "config")


def link(module: Any) -> Link | None:
    """As the library's own loss treats the outputs. A timm model is known to be a softmax only on ImageNet."""
    if not _is_classifier(module):
        return "softmax" if _imagenet_subset(module) else None
    problem = getattr(module.config, "problem_type", None)
    if problem == "regression":
        return "identity"
    if problem == "multi_label_classification":
        return "sigmoid"
    return "softmax" if module.config.num_labels > 1 else None


def link_of_pipeline(pipeline: Any) -> Link | None:
    """Of one that classifies. What another makes of its model's outputs is for its target to say."""
    if not lineage(pipeline, "transformers") & _CLASSIFYING:
        return None
    asked = pipeline._postprocess_params.get("function_to_apply")
    asked = asked or getattr(pipeline.model.config, "function_to_apply", None)
    links: dict[str, Link] = {"softmax": "softmax", "sigmoid": "sigmoid", "none": "identity"}
    return links.get(str(getattr(asked, "value", asked)).lower()) if asked else link(pipeline.model) or "sigmoid"


def labels(module: Any) -> list[str] | None:
    if names := getattr(getattr(module, "config", None), "id2label", None):
        return [str(names[j]) for j in sorted(names)]
    if names := _timm_card(module).get("label_names"):
        return list(names.values() if isinstance(names, Mapping) else names)
    subset = _imagenet_subset(module)
    return list(_imagenet_labels(subset)) if subset else None


@cache
def _imagenet_labels(subset: str) -> tuple[str, ...]:
    from timm.data import ImageNetInfo

    info = ImageNetInfo(subset)
    return tuple(info.index_to_description(j) for j in range(info.num_classes()))


def _timm_card(module: Any) -> Mapping[str, Any]:
    """Empty once the head has been replaced."""
    card = getattr(module, "pretrained_cfg", None) or {}
    if not card or card.get("num_classes") != getattr(module, "num_classes", None):
        return {}
    head = module.get_classifier()
    heads = head if isinstance(head, tuple) else (head,)  # a distilled model has two
    sizes = {getattr(each, "out_features", None) or getattr(each, "out_channels", None) for each in heads}
    return card if sizes == {card["num_classes"]} else {}


def _imagenet_subset(module: Any) -> str | None:
    if not _timm_card(module):
        return None
    from timm.data import infer_imagenet_subset

    return infer_imagenet_subset(module)  # type: ignore[no-any-return]


def preprocessing(module: Any) -> Any:
    if "mean" in getattr(module, "pretrained_cfg", ()):
        from timm import data

        return data.create_transform(**data.resolve_model_data_config(module))
    if lineage(module, "torchvision").intersection(TORCHVISION_DETECTORS):  # they scale and resize for themselves
        from torchvision.transforms.functional import to_tensor

        return to_tensor
    if getattr(module, "name_or_path", None):
        return _companion("AutoImageProcessor", module.name_or_path)
    raise ArgumentError(
        f"{type(module).__name__} does not say how a photo becomes its input, and naze will not guess. Pass "
        "preprocess=, the transform used for evaluation (or torchvision's weights), or pass the tensor itself."
    )


def tokenizer(module: Any) -> Any:
    if not getattr(module, "name_or_path", None):
        raise ArgumentError("A text needs the network's tokenizer. Pass tokenizer=, or pass the token ids themselves.")
    return _companion("AutoTokenizer", module.name_or_path)


@lru_cache(8)
def _companion(kind: str, source: str) -> Any:
    import transformers

    try:
        found = getattr(transformers, kind).from_pretrained(source, trust_remote_code=False)
    except (OSError, ValueError) as error:
        option = "tokenizer=" if kind == "AutoTokenizer" else "preprocess="
        raise FileError(f"{source} has no {kind.removeprefix('Auto')} that naze can load. Pass {option}.") from error
    if kind == "AutoTokenizer" and len(found) <= len(found.all_special_ids):  # made up from the model's type alone
        raise FileError(f"{source} holds no vocabulary. Save the tokenizer beside the model, or pass tokenizer=.")
    return found


def takes_one_text(module: Any) -> bool:
    """A decoder that classifies refuses a batch if its configuration has no padding token."""
    classifies = any(name.endswith("ForSequenceClassification") for name in lineage(module, "transformers"))
    return classifies and module.config.get_text_config().pad_token_id is None
