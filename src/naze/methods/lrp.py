"""Layer-wise relevance propagation."""

from typing import Any

from naze.methods.networks import explain_network
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.runtime.options import RunOptions


def lrp(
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
    """Layer-wise relevance propagation: the score, passed back to the input in one backward pass.

    Transformers take the rules of AttnLRP (Achtibat et al. 2024), and on images and signals the layers take the gamma
    rule. Biases and softmax absorb a part of the score, so the values do not add up to it: compare them within an
    input. TorchScript and PyTorch's recurrent layers are refused.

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
        >>> naze.lrp(transformer, "the film was good").shape
        (1, 4)
    """
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_network(model, data, target=target, preprocess=preprocess, tokenizer=tokenizer, run=run)
    from naze.nets import gradients

    return explain_network(problem, "lrp", lambda runner, _: gradients.relevance(runner), may_mix=True)
