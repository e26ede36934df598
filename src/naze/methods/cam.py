"""The family of class activation maps."""

from typing import Any, Literal

from naze.methods.networks import explain_maps
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.runtime.errors import ArgumentError
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_choice, choices_of

type Variant = Literal["grad_cam", "grad_cam++", "layer_cam", "hires_cam"]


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

    Args:
        model: A ``torch.nn.Module``, a `Network`, or a Hugging Face pipeline.
        data: Photos (paths, PIL images, uint8 arrays), strings, or tensors of images or signals that are ready for
            the model. A tuple or dict of several inputs gives one of results, with a map for each image's branch.
        target: An output's index or label, or one for each input. By default each input's predicted class.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        n_jobs: Threads; by default, as PyTorch is set.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        An `Attribution` of shape (n, height, width). A map's mean plus ``base_values``, the bias, is the score.

    Examples:
        >>> naze.cam(net, images).shape
        (2, 16, 16)
    """
    if callable(target):
        raise ArgumentError("cam takes one class's weights, so target cannot be a function. Use naze.grad_cam.")
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    from naze.nets import cam as maps

    return explain_maps(problem, "cam", lambda runner, _: maps.plain_cam(runner))


def grad_cam(
    model: Any,
    data: Any,
    *,
    target: Any = None,
    layer: Any = None,
    variant: Variant | None = None,
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution:
    """A layer's feature maps, weighted by the score's gradient (Selvaraju et al. 2017).

    Args:
        model: A ``torch.nn.Module``, a `Network`, or a Hugging Face pipeline.
        data: Photos (paths, PIL images, uint8 arrays), strings, or tensors of images or signals that are ready for
            the model. A tuple or dict of several inputs gives one of results, with a map for each image's branch.
        target: An output's index or label, one for each input or several for one input, a function of the scores, or
            one of `naze.targets`. By default each input's predicted class, before any final softmax or sigmoid.
        layer: A module or its name. By default the maps that are pooled, a transformer's last tokens that reach the
            output, or the end of a detector's or a segmenter's backbone. For several inputs, also a list of layers.
        variant: ``"grad_cam"``, ``"grad_cam++"``, ``"layer_cam"`` or ``"hires_cam"``. By default the first; but for a
            box or a region the last, since a gradient that is averaged over all positions forgets which one is meant.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        n_jobs: Threads; by default, as PyTorch is set.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        An `Attribution` of shape (n, height, width), or (n, words) for texts, on the score's own scale, so that maps
        can be compared. Texts of unequal length give an object array of (n,), with one array for each.

    Examples:
        >>> heat = naze.grad_cam(net, images, target=1)
        >>> heat[0].heat().shape
        (16, 16)
    """
    check_choice("variant", variant, (*choices_of(Variant), None))
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    return _weighted(problem, layer, variant)


def grad_cam_if_sound(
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
    """`grad_cam` with its defaults, which also refuses a network that mixes its positions or tells them apart."""
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    return _weighted(problem, None, None, is_strict=True)


def _weighted(problem: Problem, layer: Any, variant: Variant | None, is_strict: bool = False) -> Attribution:
    from naze.nets import cam as maps

    chosen = variant or maps.usual_variant(getattr(problem.custom_target, "is_local", False))
    return explain_maps(problem, chosen, lambda runner, _: maps.weighted(runner, layer, chosen, is_strict))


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
    """`guided_backprop` times `grad_cam`.

    Args:
        model: A ``torch.nn.Module``, a `Network`, or a Hugging Face pipeline.
        data: Photos (paths, PIL images, uint8 arrays), strings, or tensors of images or signals that are ready for
            the model. A tuple or dict of several inputs gives one of results, with a map for each image's branch.
        target: An output's index or label, one for each input or several for one input, a function of the scores, or
            one of `naze.targets`. By default each input's predicted class, before any final softmax or sigmoid.
        layer: A module or its name. By default the maps that are pooled, a transformer's last tokens that reach the
            output, or the end of a detector's or a segmenter's backbone. For several inputs, also a list of layers.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        n_jobs: Threads; by default, as PyTorch is set.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        An `Attribution` in the shape of the inputs, with their channels.

    Examples:
        >>> naze.guided_grad_cam(net, images).shape
        (2, 3, 16, 16)
    """
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    from naze.nets import cam as maps

    return explain_maps(problem, "guided_grad_cam", lambda runner, _: maps.guided_grad_cam(runner, layer))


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

    Args:
        model: A ``torch.nn.Module``, a `Network`, or a Hugging Face pipeline.
        data: Photos (paths, PIL images, uint8 arrays), strings, or tensors of images or signals that are ready for
            the model. A tuple or dict of several inputs gives one of results, with a map for each image's branch.
        target: An output's index or label, one for each input or several for one input, a function of the scores, or
            one of `naze.targets`. By default each input's predicted class, before any final softmax or sigmoid.
        layer: A module or its name. By default the maps that are pooled, a transformer's last tokens that reach the
            output, or the end of a detector's or a segmenter's backbone. For several inputs, also a list of layers.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        n_jobs: Threads; by default, as PyTorch is set.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        An `Attribution` of shape (n, height, width), or (n, words) for texts, on the score's own scale, so that maps
        can be compared. Texts of unequal length give an object array of (n,), with one array for each.

    Examples:
        >>> naze.score_cam(net, images).shape
        (2, 16, 16)
    """
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    from naze.nets import cam as maps

    return explain_maps(problem, "score_cam", lambda runner, advance: maps.score_cam(runner, layer, advance))
