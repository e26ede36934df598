"""A sanity check: an explanation must depend on what the model has learnt."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from naze.checks.budget import Budget
from naze.checks.refitting import unfitted
from naze.checks.rerun import run, targets_of
from naze.checks.similarity import similarity, vectors
from naze.methods.gradients import saliency
from naze.methods.shap.api import shap
from naze.models.torch.network import as_network
from naze.problem import Problem
from naze.results.check import Chart, Check, Verdict
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, UnsupportedModelError, blaming
from naze.runtime.language import tr
from naze.runtime.options import RunOptions
from naze.runtime.seeds import seed_from
from naze.runtime.validation import refuse

FAIL_FROM, WARN_FROM = 0.9, 0.8
LEAST_REPEATABLE = 0.2
"""Two runs on the intact model that are less alike than this leave nothing to destroy."""
DRAWS, STAGES = 3, 4
MOST_ROWS, MOST_ITEMS = 100, 20


def randomization(
    model: Any,
    data: Any,
    *,
    method: Callable[..., Any] | None = None,
    y: Any = None,
    background: Any = None,
    preprocess: Any = None,
    tokenizer: Any = None,
    random_state: int | None = 0,
) -> Check:
    """Does the explanation change when what the model learnt is destroyed (Adebayo et al. 2018)?

    A copy of a network has its weights drawn afresh, from the output layer down. Any other model is refitted on
    shuffled labels, for which it needs its training ``data`` and ``y``. Values that are zero both before and after, as
    on blank pixels, are left out. Noise in the method does not count as a change: each similarity is divided by that of
    two runs on the intact model.

    Args:
        model: A fitted model, a Pipeline, a network, or a function.
        data: A table, photos, image tensors, or strings.
        method: A function ``(model, data)``; by default `saliency` for a network, and otherwise `shap`. Set its options
            with ``functools.partial``.
        y: The training labels, for a model that is no network.
        background: For a table, the reference rows that the method takes.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        random_state: The seed of any sampling. None draws a new one.

    Returns:
        A `Check` whose ``figures["similarity"]`` holds the rank correlation with the original at each stage, as a
        share of ``figures["repeatability"]``, which is that of a second run.

    Examples:
        >>> list(naze.checks.randomization(model, X, y=y).figures["similarity"])
        ['shuffled labels']
    """
    seed = seed_from(random_state)
    options = {"background": background, "preprocess": preprocess, "tokenizer": tokenizer}
    problem = Problem(model, data, run=RunOptions(random_state=seed), **options)
    if problem.is_network:
        refuse("a network, whose weights are randomised", y=y)
        before, second, stages = _with_random_weights(problem, method or saliency, options)
    else:
        before, second, stages = _with_shuffled_labels(problem, method or shap, y, options)
    size = np.abs if problem.is_network else np.asarray
    repeatability = _likeness(before, [second], size)
    ceiling = repeatability if repeatability >= LEAST_REPEATABLE else 1.0
    kept = [float(np.clip(_likeness(before, draws, size) / ceiling, -1, 1)) for _, draws in stages]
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
    elif repeatability < LEAST_REPEATABLE:
        verdict, summary = "warn", "Two runs on the intact model hardly agree, so there is nothing to compare."
    labels = tuple(label for label, _ in stages)
    chart = Chart(
        "bars", tr("Randomised"), labels, {"": np.array(kept)}, tr("Rank correlation with the original"), FAIL_FROM
    )
    shown = kept[0] if verdict != "warn" else max(kept[0], kept[-1])
    return Check(
        "randomization",
        verdict,
        tr(summary, kept=shown),
        {"similarity": dict(zip(labels, kept, strict=True)), "repeatability": repeatability},
        (chart,),
    )


def _likeness(before: list[Array], draws: list[list[Array]], size: Callable[[Array], Array]) -> float:
    """The mean over draws and inputs. An input whose explanation is blank has nothing to lose, and does not count."""
    found = [_where_used(size(a), size(b)) for after in draws for a, b in zip(before, after, strict=True) if np.ptp(a)]
    return float(np.mean(found)) if found else 0.0


def _where_used(a: Array, b: Array) -> float:
    """The similarity without the places that are zero in both, unless which places those are is all that they show."""
    used = (a != 0) | (b != 0)
    if used.any() and np.ptp(a[used]) and np.ptp(b[used]):
        return similarity(a[used], b[used])
    return similarity(a, b)


type Stages = list[tuple[str, list[list[Array]]]]
"""For each way of destroying the model, its name and several draws of each input's values."""


def _with_random_weights(
    problem: Problem, method: Callable[..., Any], options: dict[str, Any]
) -> tuple[list[Array], list[Array], Stages]:
    model, data = problem.given_model, problem.inputs.data
    original = run(method, model, data, **options)
    again = options | {"target": targets_of(original)}
    stages = [
        (label, [vectors(run(method, copy, data, **again)) for copy in copies])
        for label, copies in _ruined(model, np.random.default_rng(problem.run.seed))
    ]
    return vectors(original), vectors(run(method, model, data, **again)), stages


def _with_shuffled_labels(
    problem: Problem, method: Callable[..., Any], y: Any, options: dict[str, Any]
) -> tuple[list[Array], list[Array], Stages]:
    model, inputs, seed = problem.model.given, problem.inputs, problem.run.seed
    if y is None or not hasattr(model, "fit") or not hasattr(model, "get_params"):
        raise ArgumentError(
            "This check refits the model on shuffled labels. Pass an estimator with a fit method, and y=."
        )
    labels, rng = inputs.beside(y, "y"), np.random.default_rng(seed)
    if problem.is_table:
        method = Budget(problem).to_average(method, MOST_ROWS).method
    some = inputs.take(inputs.sample(MOST_ROWS, seed) if problem.is_table else np.arange(len(inputs))[:MOST_ITEMS])
    if problem.is_table and problem.background is None:
        options = options | {"background": inputs.take(inputs.sample(MOST_ROWS, seed + 1))}
    original = run(method, model, some, **options)
    again = options | {"target": None if problem.is_table else targets_of(original)}
    draws = []
    for _ in range(DRAWS):
        rows = problem.model.rows_for(problem.rows.table.copy()) if problem.is_table else inputs.data
        with blaming(model, "This check needs a model that can be fitted again to the data and y alone"):
            refitted = unfitted(model).fit(rows, rng.permutation(labels))
        draws.append(vectors(run(method, refitted, some, **again), like=original))
    second = vectors(run(method, model, some, **again), like=original)
    return vectors(original), second, [(tr("shuffled labels"), draws)]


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
