"""Several methods side by side."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from naze.checks.faithfulness import CELLS, faithfulness
from naze.checks.randomization import randomization
from naze.checks.rerun import run
from naze.checks.similarity import similarity, vectors
from naze.methods import gradients
from naze.methods.attention import attention
from naze.methods.lime.api import lime
from naze.methods.occlusion import occlusion
from naze.methods.shap.api import shap
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.check import Comparison
from naze.results.methods import FUNCTIONS
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, UnsupportedModelError
from naze.runtime.seeds import seed_from
from naze.runtime.validation import check_choice


def compare(
    model: Any,
    data: Any,
    *,
    methods: Sequence[Any] | Mapping[str, Callable[..., Any]] | None = None,
    background: Any = None,
    target: Any = None,
    preprocess: Any = None,
    tokenizer: Any = None,
    random_state: int | None = 0,
) -> Comparison:
    """Run the methods that apply, check each, and measure how far they agree.

    Each is checked for faithfulness, and on a network's images or texts also by randomisation.

    Args:
        model: A fitted model, a Pipeline, a network, or a function.
        data: A table, photos, image tensors, or strings.
        methods: Functions or their names, or a dict of functions by label. By default SHAP, LIME and occlusion; for a
            network's images or texts, occlusion and the quick gradient methods.
        background: For a table, the reference rows that the method takes.
        target: What every method explains; by default, as each chooses.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        random_state: The seed of any sampling. None draws a new one.

    Returns:
        A `Comparison` with each method's attribution and checks, and their ``agreement``, (methods, methods).

    Examples:
        >>> list(naze.compare(model, X[:5], background=X).attributions)
        ['shap', 'lime', 'occlusion']
    """
    helpers = {"background": background, "preprocess": preprocess, "tokenizer": tokenizer}
    problem = Problem(model, data, **helpers)
    looks_inside = problem.is_network and not problem.is_table
    if methods is None and looks_inside:
        methods = _quick_network_methods(problem)
    if not isinstance(methods, Mapping):
        methods = _by_name(_functions(methods))
    options: dict[str, Any] = helpers | {"random_state": seed_from(random_state)}
    results = {}
    checks = {}
    skipped = {}
    for name, method in methods.items():
        try:
            results[name] = run(method, model, data, target=target, **options)
        except UnsupportedModelError as error:
            skipped[name] = str(error)
            continue
        verdicts = [faithfulness(model, results[name], data, **options)]
        if looks_inside:
            verdicts.append(randomization(model, data, method=method, **options))
        checks[name] = tuple(verdicts)
    if not results:
        raise ArgumentError(f"None of these methods applies. {' '.join(skipped.values())}")
    agreement = _agreement(list(results.values()))
    return Comparison(attributions=results, checks=checks, agreement=agreement, skipped=skipped)


def _quick_network_methods(problem: Problem) -> list[Any]:
    names = ["lrp", "grad_x_input"] if problem.inputs.has_words else ["grad_cam", "lrp", "saliency", "guided_backprop"]
    integrated = partial(gradients.integrated_gradients, n_steps=32)
    return [*names, integrated, partial(attention, kind="gradient"), occlusion]


def _functions(methods: Sequence[Any] | None) -> list[Callable[..., Any]]:
    """With each name replaced by naze's function of that name."""
    if not isinstance(methods, list | tuple | None):
        raise ArgumentError(f"methods must be a list of functions or their names, or a dict; got {methods!r}.")
    if not methods:
        return [shap, lime, occlusion]
    for method in methods:
        if isinstance(method, str):
            check_choice("methods", method, FUNCTIONS)
    naze = import_module("naze")
    return [getattr(naze, method) if isinstance(method, str) else method for method in methods]


def _agreement(results: list[Attribution]) -> Array:
    """(methods, methods): the mean similarity, over the inputs, of each two methods' values."""
    by_method = [vectors(result, CELLS) for result in results]
    agreement = np.empty((len(results), len(results)))
    for i, j in np.ndindex(agreement.shape):
        pairs = zip(by_method[i], by_method[j], strict=True)
        agreement[i, j] = np.mean([similarity(u, v) if len(u) == len(v) else np.nan for u, v in pairs])
    return agreement


def _by_name(functions: list[Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    """Functions of one name, such as two partials, are told apart by a number."""
    named: dict[str, Callable[..., Any]] = {}
    for function in functions:
        plain = getattr(function, "func", function)
        name = getattr(plain, "__name__", type(plain).__name__)
        label = name
        copy = 1
        while label in named:
            copy += 1
            label = f"{name} {copy}"
        named[label] = function
    return named
