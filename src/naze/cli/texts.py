"""The options for texts: pairs, truncation, and targets that are no class."""

from dataclasses import replace
from typing import Any

from naze.cli.options import RunOptions
from naze.models.model import Model
from naze.models.text_tasks import is_around_model
from naze.models.torch.adapter import TorchAdapter
from naze.models.torch.network import Network, as_network, is_network
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import refuse


def paired(texts: list[str], seconds: list[str] | None) -> list[Any]:
    return list(zip(texts, seconds, strict=True)) if seconds else texts


def truncating(model: Any) -> Network:
    if not is_network(model) or is_around_model(model) or Model(model).takes != "text":
        raise ArgumentError("--truncate is for a network that reads text. A pipeline cuts as it was built to.")
    network = as_network(model)
    return replace(network, tokenizer_options={**(network.tokenizer_options or {}), "truncation": True})


def text_target(run: RunOptions, model: Model) -> Any:
    """None where ``--target`` names a class. In any other task it is text, even if it is all digits."""
    if not isinstance(model.adapter, TorchAdapter) or model.takes != "text":
        refuse(
            "a model that is no network for text", **{"--candidates": run.candidates, "--rather-than": run.rather_than}
        )
        return None
    from naze.targets import Contrast, ZeroShot
    from naze.targets.tasks import task_of

    if run.candidates:
        refuse("a run with --candidates", **{"--rather-than": run.rather_than})
        return ZeroShot(run.candidates, run.target)
    if run.rather_than:
        return Contrast(run.target, run.rather_than)
    task = task_of(model.adapter, "text")
    return None if task is None or task.target is None or run.target is None else task.target(run.target)
