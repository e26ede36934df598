"""The method with which a report explains images or texts."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from naze import checks
from naze.checks.budget import texts_to_trace
from naze.inputs.images import Images
from naze.methods.cam import grad_cam
from naze.methods.explain import call, first_that_serves, methods_for
from naze.methods.lrp import lrp
from naze.methods.occlusion import occlusion
from naze.methods.shap.api import shap
from naze.models.cost import microseconds_per_row
from naze.problem import Problem
from naze.results.check import Check
from naze.results.joining import concat
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import UnsupportedModelError

SIDE = 640
TESTED_IMAGES, TESTED_SMALL_IMAGES = 3, 12
SMALL_MICROSECONDS, SMALL_PIXELS = 100, 128 * 128
"""A network of up to about a million weights, on images of up to this size, is cheap to mask."""


@dataclass(frozen=True)
class Choice:
    """The inputs at ``tested`` go through the checks. ``faithfulness`` is set if that check has run already."""

    method: Callable[..., Any]
    attribution: Any
    tested: Array
    faithfulness: Check | None = None
    replaces_grad_cam: bool = False


def choose(problem: Problem, options: dict[str, Any], seed: int) -> Choice:
    """The method of `naze.explain`. SHAP is too dear for so many inputs, and gives way to occlusion."""
    methods = [occlusion if each is shap else each for each in methods_for(problem)]
    method, a = first_that_serves(methods, lambda each: _explained(each, problem, options))
    if problem.inputs.has_words:
        return Choice(method, a, texts_to_trace(problem.model, [len(one.values) for one in a]))
    is_cheap = problem.is_network and microseconds_per_row(problem.model) <= SMALL_MICROSECONDS
    is_small = is_cheap and a[0].heat().size <= SMALL_PIXELS
    if is_small and method is lrp:  # which on a small network often echoes the input, and so sets off the checks
        method, a = occlusion, _explained(occlusion, problem, options)
    choice = Choice(method, a, np.arange(len(a))[: TESTED_SMALL_IMAGES if is_small else TESTED_IMAGES])
    return _unless_unfaithful(choice, problem, options, seed, is_small) if method is grad_cam else choice


def _unless_unfaithful(choice: Choice, problem: Problem, options: dict[str, Any], seed: int, is_small: bool) -> Choice:
    """Grad-CAM takes a mean over positions, which misleads where the last layers tell positions apart."""
    model, n, a = problem.given_model, len(problem.inputs), choice.attribution

    def test(attribution: Any) -> Check:
        return checks.faithfulness(model, attribution, random_state=seed, **options)

    with suppress(UnsupportedModelError):  # the report then says that the check could not run
        choice = replace(choice, faithfulness=test(a[choice.tested]))
    if choice.faithfulness is None or choice.faithfulness.verdict == "pass":
        return choice
    others: list[Callable[..., Any]] = [partial(grad_cam, variant="hires_cam")]
    others += [occlusion] if is_small else []
    # Each method meets new images, so that none passes by having been picked on them.
    few = len(choice.tested)
    starts = range(few, n - few + 1, few)
    for method, start in zip(others, starts, strict=False):
        found = test(method(model, problem.inputs.take(start + choice.tested), **options))
        if found.verdict == "pass":
            return Choice(method, _explained(method, problem, options), choice.tested, found, replaces_grad_cam=True)
    return choice


def _explained(method: Callable[..., Any], problem: Problem, options: dict[str, Any]) -> Any:
    """Photos are kept small, since only a thumbnail is shown."""
    model, data = problem.given_model, problem.inputs.data
    if not isinstance(problem.inputs, Images):
        return call(model, data, options, method)
    parts = (call(model, data[part], options, method) for part in batches(len(data), 4))
    return concat(one.shrunk(SIDE) for part in parts for one in part)
