"""Whether attention weights matter to the output."""

from typing import Any

import numpy as np

from naze.methods.networks import Job
from naze.results.check import Chart, Check, Verdict
from naze.runtime.errors import UnsupportedModelError
from naze.runtime.language import tr

DRAWS = 3
LITTLE_CHANGE, CLEAR_CHANGE = 0.02, 0.1


def attention(model: Any, data: Any, *, preprocess: Any = None, tokenizer: Any = None, random_state: int = 0) -> Check:
    """Does the output change when the attention weights are shuffled, or made uniform (Jain and Wallace 2019)?

    If not, other weights give the same answer, and these explain nothing.
    """
    job = Job(model, data, preprocess=preprocess, tokenizer=tokenizer)
    import torch

    from naze.models.torch.adapter import probabilities
    from naze.nets.batches import to_numpy
    from naze.nets.rules.attending import Attending
    from naze.nets.runner import borrowed

    generator = torch.Generator().manual_seed(random_state)

    def shuffled(weights: Any) -> Any:
        masked = (weights == 0).float()
        drawn = (torch.rand(weights.shape, generator=generator).to(masked) + masked).argsort(-1)
        return torch.empty_like(weights).scatter(-1, masked.argsort(dim=-1, stable=True), weights.gather(-1, drawn))

    def uniform(weights: Any) -> Any:
        return ((weights > 0) / (weights > 0).sum(-1, keepdim=True)).to(weights)

    changes = []
    with borrowed(job.network.module), torch.no_grad():
        for probe in job.probes():
            for part in probe.parts(len(probe.x)):
                rules = [Attending(change) for change in (None, uniform, *[shuffled] * DRAWS)]
                scores = np.array([to_numpy(probe.scores(probe.x[part], probe.rows[part], each)) for each in rules])
                if not rules[0].weights:
                    raise UnsupportedModelError(
                        "naze saw no self-attention in this network, so there is none to check."
                    )
                chances = probabilities(scores, probe.link)
                changes.append(np.abs(chances[1:] - chances[0]).sum(-1).T / min(chances.shape[-1], 2))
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
