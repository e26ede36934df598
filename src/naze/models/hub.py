"""Networks from a folder or from the Hugging Face hub."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from naze.models import huggingface
from naze.models.torch.network import Network, as_network
from naze.runtime.errors import FileError, NazeError, UnsupportedModelError, in_short, require

_IMAGE_TASKS = ("ImageClassification", "ObjectDetection", "SemanticSegmentation")
_TEXT_TASKS = ("SequenceClassification", "TokenClassification", "QuestionAnswering")


def from_hub_or_folder(source: str) -> Network:
    """Weights come from safetensors or PyTorch's restricted loader, and no code of the repository is run."""
    require("torch", "A network", "'naze[torch]'")
    is_folder = Path(source).is_dir()
    try:
        module = _load(source, is_folder)
    except NazeError:
        raise
    except Exception as error:  # each format of weights has errors of its own
        cause = in_short(error)[:200]
        if is_folder:
            raise FileError(f"{source} is no folder with config.json and weights ({cause}). Check the path.") from error
        raise FileError(
            f"{source} is no file or folder, and the hub did not give it ({cause}). Check the name and your connection."
        ) from error
    network = as_network(module.eval())
    if any(task in type(module).__name__ for task in _TEXT_TASKS):
        return replace(network, tokenizer=huggingface.tokenizer(module))
    if getattr(module, "can_generate", bool)():
        return replace(network, tokenizer=huggingface.tokenizer(module), labels=None)
    return replace(network, preprocess=huggingface.preprocessing(module))


def _load(source: str, is_folder: bool) -> Any:
    hub = require("huggingface_hub", "A hub model", "'naze[hub]'")
    path = Path(source, "config.json") if is_folder else Path(hub.hf_hub_download(source, "config.json"))
    config = json.loads(path.read_bytes())
    if "pretrained_cfg" in config and "model_type" not in config:
        timm = require("timm", "A timm model", "'naze[hub]'")
        return timm.create_model(f"{'local-dir' if is_folder else 'hf-hub'}:{source}", pretrained=True)
    transformers = require("transformers", "A Hugging Face model", "'naze[hub]'")
    built_as = (config.get("architectures") or ["?"])[0]
    for task in (*_IMAGE_TASKS, *_TEXT_TASKS):
        if task in built_as:
            return getattr(transformers, f"AutoModelFor{task}").from_pretrained(source, trust_remote_code=False)
    known = require("transformers.models.auto.modeling_auto", "A Hugging Face model")
    writers = {
        "AutoModelForSeq2SeqLM": known.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
        "AutoModelForCausalLM": known.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    }
    for loader, classes in writers.items():
        if built_as in classes.values():  # half precision is slow on most CPUs, and blurs small falls in probability
            return getattr(transformers, loader).from_pretrained(source, trust_remote_code=False, dtype="float32")
    raise UnsupportedModelError(
        f"{source} is a {built_as}, with no trained head that classifies, detects, segments or writes. Use a "
        "fine-tuned model, or load it yourself."
    )
