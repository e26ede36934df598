"""The family of class activation maps."""

from typing import Any, Literal, TypeAlias, get_args

from naze.methods.networks import explain_network
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.runtime.errors import ArgumentError
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_choice

Variant: TypeAlias = Literal["grad_cam", "grad_cam++", "layer_cam", "hires_cam"]


def cam(
    model: Any,
    data: Any,
    *,
    target: Any = None,
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution:
    """The class activation map (Zhou et al. 2016), for a network that ends in average pooling and one linear layer.

    Its mean plus ``base_values``, the bias, is the score. See `saliency` for the arguments.
    """
    if callable(target):
        raise ArgumentError("cam takes one class's weights, so target cannot be a function. Use naze.grad_cam.")
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    from naze.nets import cam as maps

    return explain_network(problem, "cam", lambda runner, _: maps.plain_cam(runner))


def grad_cam(
    model: Any,
    data: Any,
    *,
    target: Any = None,
    layer: Any = None,
    variant: Variant = "grad_cam",
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution:
    """A layer's feature maps, weighted by the score's gradient (Selvaraju et al. 2017).

    See `saliency` for the other arguments.

    Args:
        layer: A module or its name. By default the maps that are pooled, or a transformer's last tokens that
            reach the output.
        variant: ``"grad_cam"``, ``"grad_cam++"``, ``"layer_cam"`` or ``"hires_cam"``.

    Returns:
        An `Attribution` of shape (n, height, width), on the score's own scale, so that maps can be compared.
    """
    check_choice("variant", variant, get_args(Variant))
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    from naze.nets import cam as maps

    return explain_network(problem, variant, lambda runner, _: maps.weighted(runner, layer, variant))


def guided_grad_cam(
    model: Any,
    data: Any,
    *,
    target: Any = None,
    layer: Any = None,
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution:
    """`guided_backprop` times `grad_cam`."""
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    from naze.nets import cam as maps

    return explain_network(problem, "guided_grad_cam", lambda runner, _: maps.guided_grad_cam(runner, layer))


def score_cam(
    model: Any,
    data: Any,
    *,
    target: Any = None,
    layer: Any = None,
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution:
    """A layer's feature maps, weighted by the softmax of the score that each keeps as a mask (Wang et al. 2020).

    See `grad_cam` for the other arguments.
    """
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    from naze.nets import cam as maps

    return explain_network(problem, "score_cam", lambda runner, advance: maps.score_cam(runner, layer, advance))
