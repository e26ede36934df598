"""Attention as a map of the input."""

from typing import Any, Literal

from naze.methods.networks import explain_network
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.runtime.errors import ArgumentError
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_choice, check_flags


def attention(
    model: Any,
    data: Any,
    *,
    target: Any = None,
    kind: Literal["rollout", "gradient", "weights"] = "rollout",
    layer: int | None = None,
    head: int | None = None,
    matrices: bool = False,
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution:
    """Where a transformer's class token attends.

    That is a picture, and not always an explanation: see `naze.checks.attention`.

    Args:
        model: A ``torch.nn.Module``, a `Network`, or a Hugging Face pipeline.
        data: Photos (paths, PIL images, uint8 arrays), strings, or one tensor of images or signals that is ready for
            the model.
        target: For ``kind="gradient"``: an output's index or label, one for each input, or a function of the scores. By
            default each input's predicted class.
        kind: ``"rollout"`` through the layers (Abnar and Zuidema 2020); ``"gradient"``, a rollout weighted by the
            target's gradient (Chefer et al. 2021); or ``"weights"``, of one layer.
        layer: The layer's number, or the one at which a rollout ends; by default the last.
        head: One head's number; by default their mean.
        matrices: Keep all weights as ``diagnostics["weights"]``, (n, layers, heads, tokens, tokens).
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        n_jobs: Threads; by default, as PyTorch is set.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        An `Attribution` of weights: (n, height, width) for images, and (n, words) for texts.

    Examples:
        >>> naze.attention(transformer, "the film was good").shape
        (1, 4)
    """
    check_choice("kind", kind, ("rollout", "gradient", "weights"))
    check_flags(matrices=matrices)
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    from naze.nets.attention import attention as weigh
    from naze.targets import Span, Word  # their own tokens do the attending

    if target is not None and kind != "gradient" and not isinstance(target, Span | Word):
        raise ArgumentError(
            f"Attention of kind={kind!r} is the same for every class. Use kind='gradient', or no target."
        )

    return explain_network(problem, f"attention {kind}", lambda runner, _: weigh(runner, kind, layer, head, matrices))
