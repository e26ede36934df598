"""Sanity checks: an explanation must depend on what the model has learnt."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from naze.checks.rerun import run, some_rows, targets_of
from naze.checks.similarity import similarity, vectors
from naze.methods.scenes import kind_of
from naze.methods.shap.api import shap
from naze.models.torch.network import as_network, is_network
from naze.results.check import Chart, Check, Verdict
from naze.runtime.errors import ArgumentError, UnsupportedModelError, blaming
from naze.runtime.language import tr
from naze.runtime.validation import refuse

FAIL_FROM, WARN_FROM = 0.9, 0.8
DRAWS, STAGES, MOST_ROWS = 3, 4, 100


def randomization(
    model: Any,
    data: Any,
    *,
    method: Callable[..., Any] | None = None,
    y: Any = None,
    background: Any = None,
    preprocess: Any = None,
    tokenizer: Any = None,
    random_state: int = 0,
) -> Check:
    """Does the explanation change when what the model learnt is destroyed (Adebayo et al. 2018)?

    A copy of a network has its weights drawn afresh, from the output layer down. Any other model is refitted on
    shuffled labels, for which it needs its training ``data`` and ``y``.

    Args:
        method: A function ``(model, data)``; by default `saliency` for a network, and otherwise `shap`. Set its
            options with ``functools.partial``.
    """
    rng = np.random.default_rng(random_state)
    options = {"background": background, "preprocess": preprocess, "tokenizer": tokenizer}
    if is_network(model):
        from naze.methods.gradients import saliency

        refuse("a network, whose weights are randomised", y=y)
        original = run(method := method or saliency, model, data, **options)
        options["target"] = targets_of(original)
        stages = [
            (label, [vectors(run(method, each, data, **options)) for each in copies])
            for label, copies in _ruined(model, rng)
        ]
    else:
        kind, items = kind_of(model, data, background)
        rows = some_rows(data, MOST_ROWS, random_state)[0] if kind == "table" else items[:20]
        if kind == "table" and background is None:
            options["background"] = some_rows(data, MOST_ROWS, random_state + 1)[0]
        original = run(method := method or shap, model, rows, **options)
        options["target"] = targets_of(original) if kind != "table" else None
        stages = [
            (
                tr("shuffled labels"),
                [
                    vectors(run(method, _refitted(model, data, y, rng), rows, **options), like=original)
                    for _ in range(DRAWS)
                ],
            )
        ]
    before, size = vectors(original), np.abs if is_network(model) else np.asarray
    kept = [
        float(np.mean([similarity(size(a), size(b)) for after in draws for a, b in zip(before, after, strict=True)]))
        for _, draws in stages
    ]
    verdict: Verdict = "fail" if kept[0] >= FAIL_FROM else "warn" if max(kept[0], kept[-1]) >= WARN_FROM else "pass"
    summary = {
        "fail": (
            "The explanation hardly changes when what the model learnt is destroyed (similarity {kept:.2f}), so "
            "it shows the input, not the model's reasons."
        ),
        "warn": "Much of the explanation survives when what the model learnt is destroyed (similarity {kept:.2f}).",
        "pass": "The explanation changes when what the model learnt is destroyed (similarity {kept:.2f}).",
    }[verdict]
    if not any(np.ptp(each) for each in before):
        verdict, summary = "warn", "The explanation is blank, so there is nothing to compare."
    labels = tuple(label for label, _ in stages)
    chart = Chart(
        "bars", tr("Randomised"), labels, {"": np.array(kept)}, tr("Rank correlation with the original"), FAIL_FROM
    )
    shown = kept[0] if verdict != "warn" else max(kept[0], kept[-1])
    return Check(
        "randomization",
        verdict,
        tr(summary, kept=shown),
        {"similarity": dict(zip(labels, kept, strict=True))},
        (chart,),
    )


def _refitted(model: Any, data: Any, y: Any, rng: np.random.Generator) -> Any:
    from sklearn.base import clone

    if y is None or not hasattr(model, "fit"):
        raise ArgumentError(
            "This check refits the model on shuffled labels. Pass an estimator with a fit method, and y=."
        )
    with blaming(model):
        return clone(model).fit(data, rng.permutation(np.asarray(y)))


def _ruined(model: Any, rng: np.random.Generator) -> Iterator[tuple[str, Iterator[Any]]]:
    """Copies with ever more layers drawn afresh, each with the spread that it had. The last layer alone comes first."""
    import torch

    network = as_network(model)
    with torch.inference_mode(False):
        copy = deepcopy(network.module)
    weights = [
        (name, weight) for name, weight in copy.named_parameters() if weight.squeeze().ndim > 1 or weight.ndim == 2
    ]
    if not weights:
        raise UnsupportedModelError("This network has no weights to randomise.")
    generator = torch.Generator().manual_seed(int(rng.integers(1 << 62)))
    spreads = [float(weight.detach().float().square().mean().sqrt()) for _, weight in weights]

    def copies(start: int, stop: int, count: int) -> Iterator[Any]:
        for _ in range(count):
            for (_, weight), spread in zip(weights[start:stop], spreads[start:stop], strict=True):
                weight.data.copy_(torch.randn(weight.shape, generator=generator) * spread)
            yield copy if model is network.module else replace(network, module=copy)

    starts = sorted({len(weights) - 1, *(len(weights) * stage // STAGES for stage in range(STAGES))}, reverse=True)
    for start, stop in zip(starts, [len(weights), *starts], strict=False):
        name = weights[start][0].removesuffix(".weight")
        yield tr("from {layer} on", layer=name), copies(start, stop, DRAWS if stop == len(weights) else 1)
