"""A module together with what turns the user's photos or texts into its input, and the names of its outputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from naze.runtime.arrays import plain
from naze.runtime.errors import ArgumentError, FileError, UnsupportedModelError, require
from naze.runtime.libraries import lineage
from naze.runtime.validation import listing, suggestion


@dataclass(frozen=True)
class Network:
    """What `naze.load_model` gives for a network. Every method takes it in place of the bare module.

    Attributes:
        module: The ``torch.nn.Module``.
        preprocess: From a PIL image to the module's input tensor.
        tokenizer: A Hugging Face tokenizer.
        labels: The name of each output.
    """

    module: Any
    preprocess: Callable[..., Any] | None = None
    tokenizer: Any = None
    labels: Sequence[str] | None = None

    def __repr__(self) -> str:
        takes = "photos" if self.preprocess else "text" if self.tokenizer else "tensors"
        return f"Network({type(self.module).__name__}, for {takes}, {len(self.labels or ()) or 'no'} labels)"

    def pixels(self, photo: Any) -> Any:
        """(channels, height, width) for one photo."""
        import torch

        assert self.preprocess is not None
        if lineage(self.preprocess, "transformers"):
            given = self.preprocess(photo, return_tensors="pt")
        else:
            given = self.preprocess(photo)
        tensor = torch.as_tensor(given["pixel_values"] if isinstance(given, Mapping) else given)
        return tensor.reshape(-1, *tensor.shape[-2:])


def is_network(model: Any) -> bool:
    return (
        isinstance(model, Network)
        or "Module" in lineage(model, "torch")
        or "Pipeline" in lineage(model, "transformers")
    )


def as_network(model: Any, preprocess: Any = None, tokenizer: Any = None) -> Network:
    """With the preprocessing given, or else with what the model's own metadata says."""
    require("torch", "Explaining a network", "'naze[torch]'")
    if "Pipeline" in lineage(model, "transformers"):
        model = Network(model.model, model.image_processor, model.tokenizer, _labels(model.model))
    if not isinstance(model, Network):
        if not is_network(model):
            raise UnsupportedModelError(
                f"This method needs a torch.nn.Module; got a {type(model).__name__}. "
                "naze.shap, naze.lime and naze.occlusion serve any model, and naze.load_model opens a saved one."
            )
        model = Network(model, labels=_labels(model))
    if hasattr(preprocess, "transforms") and hasattr(preprocess, "meta"):  # torchvision's weights
        model, preprocess = replace(model, labels=preprocess.meta.get("categories")), preprocess.transforms()
    if preprocess is not None and not callable(preprocess):
        raise ArgumentError(f"preprocess must be a function from a PIL image to a tensor; got {preprocess!r}.")
    return Network(model.module, preprocess or model.preprocess, tokenizer or model.tokenizer, model.labels)


def takes(network: Network) -> dict[str, bool]:
    """What the network is known to take."""
    module, name = network.module, getattr(network.module, "main_input_name", None)
    return {
        "takes_photos": bool(network.preprocess) or name == "pixel_values" or hasattr(module, "pretrained_cfg"),
        "takes_text": network.tokenizer is not None or name == "input_ids",
    }


def with_preprocessing(network: Network) -> Network:
    module, found = network.module, network.preprocess
    if found is None and "mean" in getattr(module, "pretrained_cfg", ()):
        from timm import data

        found = data.create_transform(**data.resolve_model_data_config(module))
    if found is None and getattr(module, "name_or_path", None):
        found = _companion("AutoImageProcessor", module.name_or_path)
    if found is None:
        raise ArgumentError(
            f"{type(module).__name__} does not say how a photo becomes its input, and naze will not guess. Pass "
            "preprocess=, the transform used for evaluation (or torchvision's weights), or pass the tensor itself."
        )
    return replace(network, preprocess=found)


def with_tokenizer(network: Network) -> Network:
    if network.tokenizer is None and not getattr(network.module, "name_or_path", ""):
        raise ArgumentError("A text needs the network's tokenizer. Pass tokenizer=, or pass the token ids themselves.")
    return replace(network, tokenizer=network.tokenizer or _companion("AutoTokenizer", network.module.name_or_path))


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


def _labels(module: Any) -> list[str] | None:
    if names := getattr(getattr(module, "config", None), "id2label", None):
        return [str(names[j]) for j in sorted(names)]
    card = getattr(module, "pretrained_cfg", None)
    if not card or card.get("num_classes") != getattr(module, "num_classes", None):
        return None
    if names := card.get("label_names"):
        return list(names.values() if isinstance(names, Mapping) else names)
    from timm import data

    if not (subset := data.infer_imagenet_subset(module)):
        return None
    info = data.ImageNetInfo(subset)
    return [info.index_to_description(j) for j in range(info.num_classes())]


def from_hub_or_folder(source: str) -> Network:
    """Weights come from safetensors or PyTorch's restricted loader, and no code of the repository is run."""
    import json

    require("torch", "A network", "'naze[torch]'")
    folder = Path(source).is_dir()
    try:
        hub = require("huggingface_hub", "A hub model", "'naze[hub]'")
        config = json.loads(
            Path(Path(source, "config.json") if folder else hub.hf_hub_download(source, "config.json")).read_bytes()
        )
        if "pretrained_cfg" in config and "model_type" not in config:
            timm = require("timm", "A timm model", "'naze[hub]'")
            module = timm.create_model(f"{'local-dir' if folder else 'hf-hub'}:{source}", pretrained=True)
            return with_preprocessing(as_network(module.eval()))
        transformers = require("transformers", "A Hugging Face model", "'naze[hub]'")
        built_as = (config.get("architectures") or ["?"])[0]
        task = next((task for task in ("ImageClassification", "SequenceClassification") if task in built_as), None)
        if task is None:
            raise UnsupportedModelError(
                f"{source} is a {built_as}, with no trained head that classifies images or texts. "
                "Use a fine-tuned model."
            )
        module = getattr(transformers, f"AutoModelFor{task}").from_pretrained(source, trust_remote_code=False)
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[0][:200]
        what = "folder with config.json and weights" if folder else "file or folder, and no model that the hub gives"
        raise FileError(f"{source} is no {what} ({cause}). Check the name.") from error
    return (with_preprocessing if task == "ImageClassification" else with_tokenizer)(as_network(module))


class Targets:
    """The output to explain for each input: the one asked for, or else the highest."""

    def __init__(self, target: Any, labels: Sequence[Any] | None, n: int, by_label: bool = False) -> None:
        """``by_label``: the model has classes of its own, so that a number is a label and no index."""
        self.function = target if callable(target) else None
        target = target.tolist() if hasattr(target, "tolist") else target
        self.asked = list(target) if isinstance(target, list | tuple | range) else [target] * n
        self.labels, self.by_label = labels, by_label
        if len(self.asked) != n:
            raise ArgumentError(f"target has {len(self.asked)} entries for {n} inputs. Give one, or one for each.")

    def position(self, i: int, scores: Any) -> int:
        asked, labels = plain(self.asked[i]), self._labels(len(scores))
        if asked is None:
            return int(np.argmax(scores))
        if isinstance(asked, Integral) and not self.by_label and 0 <= int(asked) < len(scores):
            return int(asked)
        found = [j for j, label in enumerate(labels) if label == asked]
        found = found or [j for j, label in enumerate(labels) if asked in str(label).split(", ")]
        if len(found) == 1:
            return found[0]
        if found:
            raise ArgumentError(f"target {asked!r} fits the outputs {listing(found)}. Give one of those numbers.")
        hint = suggestion(asked, (name for label in labels for name in str(label).split(", "))) if labels else ""
        kinds = "one of the model's classes" if self.by_label else f"an index from 0 to {len(scores) - 1} or a label"
        raise ArgumentError(f"target must be {kinds}; got {asked!r}. {hint}".strip())

    def name(self, position: int, k: int) -> Any:
        if self.function is not None:
            return getattr(self.function, "__name__", "function").strip("<>")
        return labels[position] if (labels := self._labels(k)) else position

    def _labels(self, k: int) -> Sequence[Any]:
        return self.labels if self.labels is not None and len(self.labels) == k else ()
