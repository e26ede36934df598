"""What a language model writes, and the tokens of a text that follows a prompt."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from naze.models import text_tasks
from naze.runtime.errors import blaming

_NOT_KEPT = ("_", "transformers_version", "max_length", "temperature", "top_", "min_p", "typical_p")
"""The starts of those of a pipeline's settings that serve sampling, the length or its own records."""


def settings_of(pipeline: Any) -> dict[str, Any]:
    """Those for generation. Earlier releases of transformers keep them in a config, and later ones as keywords."""
    given = dict(getattr(pipeline, "_generate_kwargs", {}))
    if (config := given.pop("generation_config", getattr(pipeline, "generation_config", None))) is not None:
        given = config.to_diff_dict() | given
    if stops := pipeline._forward_params.get("stop_strings", given.get("stop_strings")):
        given |= {"stop_strings": stops, "tokenizer": pipeline.tokenizer}
    return {key: value for key, value in given.items() if not key.startswith(_NOT_KEPT)}


def generated(
    module: Any, tokenizer: Any, prompt: Sequence[int], settings: dict[str, Any], most: int
) -> tuple[list[int], bool]:
    """The new tokens, without sampling; and whether they were cut short at ``most``."""
    ids = torch.tensor([prompt], device=module.device)
    ends = np.ravel(settings.get("eos_token_id", module.generation_config.eos_token_id)).tolist()
    padding = ends[0] if tokenizer.pad_token_id is None else tokenizer.pad_token_id
    options = settings | {"do_sample": False, "num_return_sequences": 1, "return_dict_in_generate": False}
    options |= {"max_new_tokens": most, "pad_token_id": padding}
    with blaming(module), torch.no_grad():
        written = module.generate(input_ids=ids, attention_mask=torch.ones_like(ids), **options)[0].tolist()
    new = written[1 if text_tasks.has_encoder(module) else len(prompt) :]
    return new, len(new) >= most and new[-1] not in ends


def following(tokenizer: Any, prompt: str, text: str) -> tuple[str, list[int]]:
    """What to put before a text, so that it is split as after the prompt; and the text's tokens then.

    That is the prompt itself, or nothing if a token would span the two.
    """
    with blaming(tokenizer):
        given = tokenizer([prompt, prompt + text, text], add_special_tokens=False, verbose=False)
    start, whole, alone = given["input_ids"]
    return (prompt, whole[len(start) :]) if whole[: len(start)] == start else ("", alone)
