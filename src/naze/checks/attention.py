"""Whether attention weights matter to the output."""

from typing import Any

import numpy as np

from naze.methods.networks import runners_of
from naze.problem import Problem
from naze.results.check import Chart, Check, Verdict
from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError
from naze.runtime.language import tr
from naze.runtime.options import RunOptions

DRAWS = 3
LITTLE_CHANGE, CLEAR_CHANGE = 0.02, 0.1


def attention(
    model: Any, data: Any, *, preprocess: Any = None, tokenizer: Any = None, random_state: int | None = 0
) -> Check:
    """Does the output change when the attention weights are shuffled, or made uniform (Jain and Wallace 2019)?

    If not, other weights give the same answer, and these explain nothing.

    Args:
        model: A ``torch.nn.Module``, a `Network`, or a Hugging Face pipeline.
        data: Photos (paths, PIL images, uint8 arrays), strings, or one tensor of images or signals that is ready for
            the model.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        random_state: The seed of any sampling. None draws a new one.

    Returns:
        A `Check` whose ``figures`` hold the change under ``uniform`` and ``shuffled`` weights: in the probabilities, or
        else as a share of the scores.

    Examples:
        >>> list(naze.checks.attention(transformer, "the film was good").figures)
        ['uniform', 'shuffled']
    """
    run = RunOptions(random_state=random_state)
    problem = Problem.of_network(model, data, preprocess=preprocess, tokenizer=tokenizer, run=run)
    import torch

    from naze.models.torch.state import to_numpy
    from naze.nets.rules.attending import Attending

    generator = torch.Generator().manual_seed(run.seed)

    def shuffled(weights: Any) -> Any:
        masked = (weights == 0).float()
        drawn = (torch.rand(weights.shape, generator=generator).to(masked) + masked).argsort(-1)
        return torch.empty_like(weights).scatter(-1, masked.argsort(dim=-1, stable=True), weights.gather(-1, drawn))

    def uniform(weights: Any) -> Any:
        return ((weights > 0) / (weights > 0).sum(-1, keepdim=True)).to(weights)

    changes = []
    with runners_of(problem) as runners, torch.no_grad():
        for runner in runners:
            runner.predict()
            for part in runner.parts(len(runner.x)):
                rules = [Attending(change) for change in (uniform, *[shuffled] * DRAWS)]
                scores = np.array([to_numpy(runner.scores(runner.x[part], runner.rows[part], each)) for each in rules])
                if not rules[0].weights:
                    raise UnsupportedModelError(
                        "naze saw no self-attention in this network, so there is none to check."
                    )
                changes.append(np.stack([_change(problem, runner.own[part], each) for each in scores], 1))
    every = np.concatenate(changes)
    figures = {"uniform": float(every[:, 0].mean()), "shuffled": float(every[:, 1:].mean())}
    least = min(figures.values())
    verdict: Verdict = "pass" if least >= CLEAR_CHANGE else "fail" if least < LITTLE_CHANGE else "warn"
    summary = {
        "pass": "The prediction depends on where the model attends: other weights move it by {change:.0%} or more.",
        "warn": "Other attention weights move the prediction by only {change:.0%}, so these are weak evidence.",
        "fail": "Other attention weights give the same prediction (within {change:.1%}), so these explain nothing.",
    }[verdict]
    chart = Chart(
        "bars",
        tr("Attention weights"),
        (tr("uniform"), tr("shuffled")),
        {"": np.array([*figures.values()])},
        tr("Change in the probabilities"),
        CLEAR_CHANGE,
    )
    return Check("attention", verdict, tr(summary, change=least), figures, (chart,))


def _change(problem: Problem, before: Array, after: Array) -> Array:
    """For each input, the probability that moved; for plain scores, their change as a share of their size."""
    outputs = problem.model.outputs(before.shape[1])
    old, new = outputs.chances(before), outputs.chances(after)
    if old is None or new is None:
        return np.asarray(np.abs(after - before).sum(1) / np.maximum(np.abs(before).sum(1), 1e-30))
    return np.asarray(np.abs(new - old).sum(1) / 2)
