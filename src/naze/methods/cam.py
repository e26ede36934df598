"""The family of class activation maps."""

from typing import Any

from naze.methods.networks import Job
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import check_choice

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
    from naze.nets.cam import plain_cam

    return job.run("cam", lambda probe, _: plain_cam(probe))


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
    from naze.nets.cam import weighted

    return job.run(variant, lambda probe, _: weighted(probe, layer, variant))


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
    from naze.nets.cam import weighted
    from naze.nets.gradients import guided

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
    from naze.nets import cam

    return job.run("score_cam", lambda probe, advance: cam.score_cam(probe, layer, advance))
