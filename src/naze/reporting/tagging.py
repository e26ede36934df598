"""How well a model of images or texts does, where an input may have several true labels or none."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from naze.data.glossary import Glossary
from naze.methods.masking import own_outputs
from naze.problem import Problem
from naze.reporting.outcomes import concordance
from naze.reporting.page import Page
from naze.reporting.performance import say, warn_of_no_skill
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.language import tr


def several_labels(problem: Problem, y: Any) -> Array | None:
    """(inputs, labels), if ``y`` is a table of 0 and 1 that is not one-hot."""
    given = problem.inputs.beside(y, "y")
    is_table = given.ndim == 2 and np.isin(given, (0, 1)).all()
    return given.astype(bool) if is_table and (given.sum(1) != 1).any() else None


def judge_tags(
    page: Page, problem: Problem, tags: Array, columns: Sequence[str], words: Glossary
) -> tuple[Array, Array]:
    """Gives each input's true labels in words, and whether its strongest label is none of them.

    An input with no label is wrong if the model gives that one over 50%, which scores of no known unit do not tell.
    ``columns`` are the names that came with ``tags``, if any did.
    """
    scores = own_outputs(problem)
    k = scores.shape[1]
    if tags.shape[1] != k:
        raise DataError(f"y has {tags.shape[1]} columns, and the model gives {k} outputs. Give one column for each.")
    outputs = problem.model.outputs(k)
    tags = outputs.in_order(tags, columns)
    has_any = tags.any(1)
    chances = outputs.chances(scores)
    if chances is None:
        chances = scores * ((scores >= 0) & (scores <= 1)).all()
    wrong = np.where(has_any, ~tags[np.arange(len(tags)), scores.argmax(1)], chances.max(1) > 0.5)
    if has_any.any():
        text = (
            "Its strongest label is a true one for {share:.1%} of the rows that have any; "
            "always naming the commonest label would give {baseline:.1%}."
        )
        say(page, tr(text, share=1 - wrong[has_any].mean(), baseline=tags[has_any].mean(0).max()))
    if aucs := [concordance(scores[:, j], tags[:, j].astype(int)) for j in np.flatnonzero(tags.any(0) & ~tags.all(0))]:
        text = (
            "It ranks a row with a label above a row without it {auc:.1%} of the time (AUC, the mean of {n:,} labels); "
            "guessing gives 50%."
        )
        say(page, tr(text, auc=np.mean(aucs), n=len(aucs)))
        if np.mean(aucs) <= 0.5:
            warn_of_no_skill(page)
    said = [[words.class_name(outputs.label(j)) for j in np.flatnonzero(row).tolist()] for row in tags]
    return np.array([", ".join(each) or tr("no label") for each in said], object), wrong
