"""Shortcuts: what a model relies on that it should not."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from naze.checks.findings import Findings
from naze.checks.rerun import in_order_of, run
from naze.checks.shortcuts import images, tables, texts
from naze.checks.shortcuts.mistakes import mistakes, predicts_classes, true_labels
from naze.checks.shortcuts.pictures import Pictures
from naze.data.index import beside_rows
from naze.masking.base import MaskOptions
from naze.methods.explain import explain
from naze.methods.masking import each_masked
from naze.methods.networks import predictions
from naze.methods.occlusion import occlusion
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.check import Check
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array
from naze.runtime.language import tr
from naze.runtime.options import RunOptions
from naze.runtime.validation import refuse


def shortcuts(
    model: Any,
    data: Any,
    y: Any = None,
    *,
    background: Any = None,
    protected: Any = None,
    cohorts: str | Sequence[str] | None = None,
    masks: Any = None,
    method: Callable[..., Any] | None = None,
    attribution: Attribution | None = None,
    preprocess: Any = None,
    tokenizer: Any = None,
    random_state: int | None = 0,
) -> Check:
    """Look for leaks, identifiers, protected columns and their proxies; watermarks; or trigger words.

    Args:
        model: A fitted model, a Pipeline, a network, or a function.
        data: A table, photos, image tensors, or strings.
        y: The true labels. Without them, leaks and the causes of errors cannot be looked for.
        background: For a table, the training rows. They show a counter or a time that the later rows have outgrown.
        protected: Columns that should not drive the prediction. They need not be among the model's. They are given
            and examined as in `fairness`, but a gap between groups only warns.
        cohorts: Further columns whose groups are compared.
        masks: For each image, where the object is: true or false by pixel.
        method: How to explain: by default `shap` on up to 1,000 rows of a table, `explain` for a network's images, and
            otherwise `occlusion`.
        attribution: An explanation of all of ``data`` that you have already.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        random_state: The seed of any sampling. None draws a new one.

    Returns:
        A `Check` whose ``summary`` is the gravest finding, and whose ``findings`` are the others. For images,
        ``figures["marks"]`` gives by class the positions of the ``images`` that hold a mark, and its ``boxes`` in them:
        top, bottom, left and right, as shares of the sides.

    Examples:
        >>> naze.checks.shortcuts(model, X, y, protected="age").verdict
        'fail'
    """
    run_options = RunOptions(random_state=random_state)
    problem = Problem(
        model, data, background=background, scale=None, preprocess=preprocess, tokenizer=tokenizer, run=run_options
    )
    findings = Findings()
    if attribution is not None:
        refuse("an attribution that is given", method=method)
        attribution = in_order_of(problem.inputs, attribution)
    if problem.is_table:
        refuse("a table", masks=masks)
        tables.search(findings, problem, y, protected, cohorts, method, attribution)
        return findings.check(
            "shortcuts", tr("No leak through one or two columns was found, and no identifier or time stamp.")
        )
    reads = problem.inputs.has_words
    refuse(
        "images or text", background=background, protected=protected, cohorts=cohorts, masks=masks if reads else None
    )
    if attribution is None:
        default = explain if problem.is_network and not reads else occlusion
        attribution = run(method or default, model, data, preprocess=preprocess, tokenizer=tokenizer)
    wrong = mistakes(problem, attribution, y)
    decide = partial(_classes, model, {"preprocess": preprocess, "tokenizer": tokenizer})
    if reads:
        texts.search_texts(findings, attribution, wrong)
        if predicts_classes(problem, attribution) and not problem.inputs.has_pairs:
            given = problem.inputs.take(np.arange(len(problem.inputs)))
            truth = None if y is None else np.array([str(each) for each in true_labels(problem, y)])
            texts.search_rare_triggers(findings, attribution, given, truth, decide)
        return findings.check("shortcuts", tr("No word or fixed phrase was found to carry a class."))
    maps = cast(ImageAttribution, attribution)
    pictures = Pictures.of(problem.inputs, maps, decide) if predicts_classes(problem, maps) else None
    masks = beside_rows(masks, problem.inputs.index, "masks")
    images.search_images(findings, maps, pictures, masks, wrong, problem.run.seed)
    if "marks" in findings.figures:
        return findings.check(
            "shortcuts", tr("No recurring mark or pattern was found that turns other images into a class.")
        )
    return findings.check("shortcuts", tr("No mark at one fixed place was found."))


def _classes(model: Any, helpers: dict[str, Any], given: Any) -> Array:
    """The name of each text's or image's predicted class."""
    problem = Problem(model, given, scale=None, run=RunOptions(progress=False), **helpers)
    if problem.is_network:
        return np.array([str(each.label) for each in predictions(problem, lambda runner: runner.predicted())])
    masking = MaskOptions(default_segments="grid")
    return np.array(each_masked(problem, masking, "", lambda _, predicted: str(predicted.label)))
