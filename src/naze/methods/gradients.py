"""Explanations from a network's gradients. PyTorch is imported only once one of them is called."""

from typing import Any, Literal

from naze.methods.networks import explain_network, references
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_choice, check_count, check_flags, check_positive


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

    Args:
        model: A ``torch.nn.Module``, a `Network`, or a Hugging Face pipeline.
        data: Photos (paths, PIL images, uint8 arrays), strings, a table, or tensors that are ready for the model.
            Several inputs go in a tuple or a dict, and their attributions come back in one.
        target: An output's index or label, one for each input, or a function of the scores. By default each input's
            predicted class. A final softmax or sigmoid is looked behind.
        signed: Keep the gradient's sign.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        n_jobs: Threads; by default, as PyTorch is set.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        An `Attribution` in the shape of the inputs: (n, height, width, 3) in a photo's own pixels, (n, words) for
        texts, (n, columns) for a table, and a tensor's own shape. Texts of unequal length give an object array of (n,),
        with one array for each.

    Examples:
        >>> naze.saliency(net, images).shape
        (2, 3, 16, 16)
    """
    check_flags(signed=signed)
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    from naze.nets import gradients

    return explain_network(problem, "saliency", lambda runner, _: gradients.saliency(runner, signed), may_mix=True)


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
    """The score's gradient times the input.

    Args:
        model: A ``torch.nn.Module``, a `Network`, or a Hugging Face pipeline.
        data: Photos (paths, PIL images, uint8 arrays), strings, a table, or tensors that are ready for the model.
            Several inputs go in a tuple or a dict, and their attributions come back in one.
        target: An output's index or label, one for each input, or a function of the scores. By default each input's
            predicted class. A final softmax or sigmoid is looked behind.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        n_jobs: Threads; by default, as PyTorch is set.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        An `Attribution` in the shape of the inputs: (n, height, width, 3) in a photo's own pixels, (n, words) for
        texts, (n, columns) for a table, and a tensor's own shape. Texts of unequal length give an object array of (n,),
        with one array for each.

    Examples:
        >>> naze.grad_x_input(transformer, "the film was good").shape
        (1, 4)
    """
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    from naze.nets import gradients

    return explain_network(problem, "grad_x_input", lambda runner, _: gradients.times_input(runner), may_mix=True)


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
        model: A ``torch.nn.Module``, a `Network`, or a Hugging Face pipeline.
        data: Photos (paths, PIL images, uint8 arrays), strings, a table, or tensors that are ready for the model.
            Several inputs go in a tuple or a dict, and their attributions come back in one.
        target: An output's index or label, one for each input, or a function of the scores. By default each input's
            predicted class. A final softmax or sigmoid is looked behind.
        n_samples: The noisy copies of each input.
        noise: The noise's standard deviation, as a share of the input's range.
        signed: Keep the gradient's sign.
        random_state: The seed of any sampling. None draws a new one.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        n_jobs: Threads; by default, as PyTorch is set.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        An `Attribution` in the shape of the inputs: (n, height, width, 3) in a photo's own pixels, (n, words) for
        texts, (n, columns) for a table, and a tensor's own shape. Texts of unequal length give an object array of (n,),
        with one array for each.

    Examples:
        >>> naze.smoothgrad(net, images, n_samples=8).std_error.shape
        (2, 3, 16, 16)
    """
    check_count("n_samples", n_samples, least=2, required=True)
    check_positive("noise", noise, required=True)
    check_flags(signed=signed)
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

    It shows edges more than it shows the class: see `naze.checks.randomization`.

    Args:
        model: A ``torch.nn.Module``, a `Network`, or a Hugging Face pipeline.
        data: Photos (paths, PIL images, uint8 arrays), strings, a table, or tensors that are ready for the model.
            Several inputs go in a tuple or a dict, and their attributions come back in one.
        target: An output's index or label, one for each input, or a function of the scores. By default each input's
            predicted class. A final softmax or sigmoid is looked behind.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        n_jobs: Threads; by default, as PyTorch is set.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        An `Attribution` in the shape of the inputs: (n, height, width, 3) in a photo's own pixels, (n, words) for
        texts, (n, columns) for a table, and a tensor's own shape. Texts of unequal length give an object array of (n,),
        with one array for each.

    Examples:
        >>> naze.guided_backprop(net, images, target=1).shape
        (2, 3, 16, 16)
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

    Args:
        model: A ``torch.nn.Module``, a `Network`, or a Hugging Face pipeline.
        data: Photos (paths, PIL images, uint8 arrays), strings, a table, or tensors that are ready for the model.
            Several inputs go in a tuple or a dict, and their attributions come back in one.
        target: An output's index or label, one for each input, or a function of the scores. By default each input's
            predicted class. A final softmax or sigmoid is looked behind.
        baseline: ``"black"`` (the default for photos), ``"blur"``, ``"zeros"`` (for tensors), a number, one input, or a
            set of inputs to average over. For text, ``"mask"`` (the default), ``"pad"``, ``"unk"`` or ``"zeros"``;
            for a pair, also one token for each text, by default ``"pad/mask"``.
        n_steps: So many steps, evenly spaced in the square root of the way. By default they go where the gradient
            changes most: about 20 to 50, and up to 144 while a steep part is unresolved or the error is over 15%.
            Values that then miss their sum by over 5% are refused. The little that sound ones miss is shared among
            them.
        scale: ``"raw"``; or ``"probability"``, for a network whose link is known.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        n_jobs: Threads; by default, as PyTorch is set.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        An `Attribution` in the shape of the inputs: (n, height, width, 3) in a photo's own pixels, (n, words) for
        texts, (n, columns) for a table, and a tensor's own shape. The values add up to the change in the output.
        ``diagnostics`` has each input's ``gap`` from that, the estimated relative ``error`` of its values, and the
        ``steps`` taken. Texts of unequal length give an object array of (n,), with one array for each.

    Examples:
        >>> why = naze.integrated_gradients(net, images, target=1)
        >>> bool(why.diagnostics["gap"].max() < 0.01)
        True
    """
    check_count("n_steps", n_steps, least=2)
    check_choice("scale", scale, ("raw", "probability"))
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(
        model, data, target=target, scale=scale, preprocess=preprocess, tokenizer=tokenizer, run=run
    )
    from naze.nets.integrated import integrated

    starts = references(problem, baseline)
    return explain_network(
        problem,
        "integrated_gradients",
        lambda runner, advance: integrated(runner, starts, n_steps, advance),
        baseline,
    )
