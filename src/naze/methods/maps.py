"""Maps from a network's inner layers: the CAM family, and attention."""

from typing import Any

from naze.core.errors import ArgumentError, check_choice
from naze.methods.networks import Job

VARIANTS = ("grad_cam", "grad_cam++", "layer_cam", "hires_cam")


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
) -> Any:
    """The class activation map (Zhou et al. 2016), for a network that ends in average pooling and one linear layer.

    Its mean plus ``base_values``, the bias, is the score. See `saliency` for the arguments.
    """
    if callable(target):
        raise ArgumentError("cam takes one class's weights, so target cannot be a function. Use naze.grad_cam.")
    job = Job(model, data, target, preprocess, tokenizer, batch_size, n_jobs, progress)
    from naze.nets.maps import plain_cam

    return job.run("cam", lambda probe, _: plain_cam(probe), additive=False)


def grad_cam(
    model: Any,
    data: Any,
    *,
    target: Any = None,
    layer: Any = None,
    variant: str = "grad_cam",
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Any:
    """A layer's feature maps, weighted by the score's gradient (Selvaraju et al. 2017).

    See `saliency` for the other arguments.

    Args:
        layer: A module or its name. By default the maps that are pooled, or a transformer's last tokens that
            reach the output.
        variant: ``"grad_cam"``, ``"grad_cam++"``, ``"layer_cam"`` or ``"hires_cam"``.

    Returns:
        An `Attribution` of shape (n, height, width), on the score's own scale, so that maps can be compared.
    """
    check_choice("variant", variant, VARIANTS)
    job = Job(model, data, target, preprocess, tokenizer, batch_size, n_jobs, progress)
    from naze.nets.maps import weighted

    return job.run(variant, lambda probe, _: weighted(probe, layer, variant), additive=False)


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
) -> Any:
    """`guided_backprop` times `grad_cam`."""
    job = Job(model, data, target, preprocess, tokenizer, batch_size, n_jobs, progress)
    from naze.nets.gradients import guided
    from naze.nets.maps import weighted

    def find(probe: Any, _: Any) -> Any:
        found = weighted(probe, layer, "grad_cam")
        found.values = guided(probe) * found.values.unsqueeze(probe.subjects.channel_axis)
        return found

    return job.run("guided_grad_cam", find)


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
) -> Any:
    """A layer's feature maps, weighted by the softmax of the score that each keeps as a mask (Wang et al. 2020).

    See `grad_cam` for the other arguments.
    """
    job = Job(model, data, target, preprocess, tokenizer, batch_size, n_jobs, progress)
    from naze.nets import maps

    return job.run("score_cam", lambda probe, advance: maps.score_cam(probe, layer, advance), additive=False)


def attention(
    model: Any,
    data: Any,
    *,
    target: Any = None,
    kind: str = "rollout",
    layer: int | None = None,
    head: int | None = None,
    matrices: bool = False,
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Where a transformer's class token attends. That is a picture, not always an explanation: see
    `naze.checks.attention`. See `saliency` for the other arguments.

    Args:
        kind: ``"rollout"`` through the layers (Abnar and Zuidema 2020); ``"gradient"``, a rollout weighted by the
            target's gradient (Chefer et al. 2021); or ``"weights"``, of one layer.
        layer: The layer's number, or the one at which a rollout ends; by default the last.
        head: One head's number; by default their mean.
        matrices: Keep all weights as ``diagnostics["weights"]``, (n, layers, heads, tokens, tokens).
    """
    check_choice("kind", kind, ("rollout", "gradient", "weights"))
    if target is not None and kind != "gradient":
        raise ArgumentError(
            f"Attention of kind={kind!r} is the same for every class. Use kind='gradient', or no target."
        )
    job = Job(model, data, target, preprocess, tokenizer, batch_size, n_jobs, progress)
    from naze.nets import attention

    return job.run(f"attention {kind}", lambda probe, _: attention.attention(probe, kind, layer, head, matrices))
