"""Explanations from a network's gradients. PyTorch is imported only once one of them is called."""

from typing import Any

from naze.methods.networks import Job, baseline_name
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import check_count


def saliency(
    model: Any,
    data: Any,
    *,
    target: Any = None,
    signed: bool = False,
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The size of the score's gradient at each input value (Simonyan et al. 2014).

    The other methods for networks share these arguments.

    Args:
        model: A ``torch.nn.Module``, what `load_model` gives, or a Hugging Face pipeline.
        data: Photos (paths, PIL images, uint8 arrays), strings, a table, or tensors that are ready for the model.
            Several inputs go in a tuple or a dict, and their attributions come back in one.
        target: An output's index or label, one for each input, or a function of the scores. By default each
            input's predicted class. A final softmax or sigmoid is looked behind.
        signed: Keep the gradient's sign.
        preprocess: From a PIL image to a tensor, or torchvision's weights; for a model without such metadata.
        tokenizer: A Hugging Face tokenizer, likewise.
        batch_size: Inputs in one pass. By default, as many as fit a fixed amount of memory.
        n_jobs: Threads; by default, as PyTorch is set.
        progress: Whether to show a bar.

    Returns:
        An `Attribution` in the shape of the input: a photo's own pixels, a text's words, a table's columns.
    """
    job = Job(model, data, target, preprocess, tokenizer, batch_size, n_jobs, progress)
    from naze.nets.gradients import Found, plain

    return job.run("saliency", lambda probe, _: Found(plain(probe) if signed else plain(probe).abs()))


def grad_x_input(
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
    """The gradient times the input. See `saliency` for the arguments."""
    job = Job(model, data, target, preprocess, tokenizer, batch_size, n_jobs, progress)
    from naze.nets.gradients import Found, plain

    return job.run("grad_x_input", lambda probe, _: Found(plain(probe) * probe.x))


def smoothgrad(
    model: Any,
    data: Any,
    *,
    target: Any = None,
    n_samples: int = 32,
    noise: float = 0.15,
    signed: bool = False,
    random_state: int = 0,
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The mean `saliency` of noisy copies of the input (Smilkov et al. 2017), with its standard error.

    Args:
        n_samples: The copies.
        noise: The noise's standard deviation, as a share of the input's range.
    """
    check_count("n_samples", n_samples, least=2)
    check_count("random_state", random_state, least=0)
    if not noise > 0:
        raise ArgumentError(f"noise must be above 0; got {noise!r}. Without noise, this is naze.saliency.")
    job = Job(model, data, target, preprocess, tokenizer, batch_size, n_jobs, progress)
    from naze.nets.gradients import smooth

    return job.run("smoothgrad", lambda probe, advance: smooth(probe, n_samples, noise, signed, random_state, advance))


def guided_backprop(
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
    """The gradient, passed back only where both it and an activation are positive (Springenberg et al. 2015).

    It shows edges more than it shows the class: see `naze.checks.randomization`. See `saliency` for the arguments.
    """
    job = Job(model, data, target, preprocess, tokenizer, batch_size, n_jobs, progress)
    from naze.nets.gradients import Found, guided

    return job.run("guided_backprop", lambda probe, _: Found(guided(probe)))


def integrated_gradients(
    model: Any,
    data: Any,
    *,
    target: Any = None,
    baseline: Any = None,
    n_steps: int | None = None,
    scale: str = "raw",
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The gradient integrated along the line from a baseline, times the way (Sundararajan et al. 2017).

    The values add up to the change in the output. ``diagnostics`` has each input's ``gap`` from that, the estimated
    relative ``error`` of its values, and the ``steps`` taken. See `saliency` for the other arguments.

    Args:
        baseline: ``"black"`` (the default for photos), ``"blur"``, ``"zeros"`` (for tensors), a number, one input,
            or a set of inputs to average over. For text, ``"mask"`` (the default), ``"pad"``, ``"unk"`` or ``"zeros"``.
        n_steps: By default the steps double until the gap is under 1% and the error under 3%, up to 1,024.
        scale: ``"raw"`` or ``"probability"``.
    """
    check_count("n_steps", n_steps, least=2)
    job = Job(model, data, target, preprocess, tokenizer, batch_size, n_jobs, progress, scale)
    from naze.nets.gradients import integrated

    start = job.references(baseline)
    return job.run(
        "integrated_gradients",
        lambda probe, advance: integrated(probe, start, n_steps, advance),
        absent=baseline_name(baseline),
    )
