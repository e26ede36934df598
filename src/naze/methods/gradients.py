"""Explanations from a network's gradients. PyTorch is imported only once one of them is called."""

from typing import Any, Literal

from naze.methods.networks import explain_network, references
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_choice, check_count, check_positive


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
) -> Attribution:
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
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    from naze.nets import gradients

    return explain_network(problem, "saliency", lambda runner, _: gradients.saliency(runner, signed))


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
) -> Attribution:
    """The gradient times the input. See `saliency` for the arguments."""
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    from naze.nets import gradients

    return explain_network(problem, "grad_x_input", lambda runner, _: gradients.times_input(runner))


def smoothgrad(
    model: Any,
    data: Any,
    *,
    target: Any = None,
    n_samples: int = 32,
    noise: float = 0.15,
    signed: bool = False,
    random_state: int | None = 0,
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution:
    """The mean `saliency` of noisy copies of the input (Smilkov et al. 2017), with its standard error.

    Args:
        n_samples: The copies.
        noise: The noise's standard deviation, as a share of the input's range.
    """
    check_count("n_samples", n_samples, least=2, required=True)
    check_positive("noise", noise, required=True)
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress, random_state=random_state)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    from naze.nets import gradients

    return explain_network(
        problem,
        "smoothgrad",
        lambda runner, advance: gradients.smooth(runner, n_samples, noise, signed, run.seed, advance),
    )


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
) -> Attribution:
    """The gradient, passed back only where both it and an activation are positive (Springenberg et al. 2015).

    It shows edges more than it shows the class: see `naze.checks.randomization`. See `saliency` for the arguments.
    """
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    from naze.nets import gradients

    return explain_network(problem, "guided_backprop", lambda runner, _: gradients.guided(runner))


def integrated_gradients(
    model: Any,
    data: Any,
    *,
    target: Any = None,
    baseline: Any = None,
    n_steps: int | None = None,
    scale: Literal["raw", "probability"] = "raw",
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution:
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
    check_choice("scale", scale, ("raw", "probability"))
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(
        model, data, target=target, scale=scale, preprocess=preprocess, tokenizer=tokenizer, run=run
    )
    from naze.nets import gradients

    starts = references(problem, baseline)
    return explain_network(
        problem,
        "integrated_gradients",
        lambda runner, advance: gradients.integrated(runner, starts, n_steps, advance),
        baseline,
    )
