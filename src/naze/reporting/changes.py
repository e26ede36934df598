"""What would change the outcome of single rows, as far as a fixed amount of work goes."""

from typing import Any

import numpy as np

from naze.methods.counterfactuals.api import counterfactuals
from naze.reporting.study import Study
from naze.reporting.wording import percent
from naze.results.base import number
from naze.results.counterfactuals import Counterfactuals
from naze.runtime.arrays import Array
from naze.runtime.errors import NazeError
from naze.runtime.language import tr

EXACT_ROWS, SEARCHED_ROWS = 500, 8
NODES = 1_500_000
"""The most rows times the nodes of a tree model."""
USUAL_WIDTH = 30
BUDGET = 0.1
"""For each row, as a multiple of the usual work of `naze.counterfactuals`."""


def find_changes(study: Study, first: list[int], held: Array, fixed: list[str]) -> tuple[dict[int, Any], str]:
    """By row, a sentence and the changes; and a sentence on which rows were searched.

    The rows ``first`` come before the highest scores among those ``held``. The ``fixed`` columns never change.
    """
    predictions = study.predictions
    urgency = -predictions.score if predictions.focus is None else predictions.score
    ranked = held[np.argsort(-urgency[held], kind="stable")].tolist()
    most = max(_affordable_rows(study), len(first))
    chosen = np.array(list(dict.fromkeys([*first, *ranked]))[:most])
    options = {"background": study.background, "groups": study.options.groups, "fixed": fixed, "budget": BUDGET}
    found: dict[int, Any] = {}
    try:
        for rows, goal in _goals(study, chosen):
            if len(rows):
                data = study.rows.take(rows)
                result = counterfactuals(
                    study.model, data, random_state=study.page.seed, progress=False, **options, **goal
                )
                worded = study.worded(result)
                found |= {row: _answer(study, worded, i) for i, row in enumerate(rows.tolist())}
    except NazeError as error:
        return {}, tr("Changes of outcome could not be searched for: {cause}", cause=error)
    if predictions.focus is None:
        text = "Changes of outcome were searched for {n:,} rows: the examples, then the least certain."
    else:
        text = "Changes of outcome were searched for {n:,} rows: the examples, then the highest predictions."
    rest = tr(
        "Each got {budget:.0%} of the usual steps of naze.counterfactuals, which serves any other row.", budget=BUDGET
    )
    return found, f"{tr(text, n=len(found))} {rest}"


def _affordable_rows(study: Study) -> int:
    """By the size of the model, and never by the clock."""
    model = study.problem.model
    most = EXACT_ROWS if study.is_quick else SEARCHED_ROWS
    if study.is_quick and model.adapter.has_trees:
        most = min(most, NODES // len(model.trees(for_shap=True).nodes.left))
    return min(most, most * USUAL_WIDTH // len(study.rows.players))


def _goals(study: Study, rows: Array) -> list[tuple[Array, dict[str, Any]]]:
    """The rows that share a goal. A quantity is to cross the threshold, or else the median prediction."""
    predictions, outputs = study.predictions, study.problem.outputs
    threshold, scores = predictions.threshold, predictions.score[rows]
    if threshold is None and predictions.decisions is not None:
        return [(rows, {})]
    if threshold is None or not predictions.is_chance:
        edge = float(f"{np.median(predictions.score):.3g}") if threshold is None else threshold
        below = edge if threshold is None else edge - 1e-9 * (abs(edge) or 1)
        return [(rows[scores >= edge], {"target": (None, below)}), (rows[scores < edge], {"target": (edge, None)})]
    focus = predictions.focus or 0
    goals = [(rows[scores < threshold], {"target": outputs.label(focus), "threshold": threshold})]
    if outputs.is_binary:
        goals.append(
            (rows[scores >= threshold], {"target": outputs.label(1 - focus), "threshold": 1 - threshold + 1e-9})
        )
    return goals


def _answer(study: Study, result: Counterfactuals, i: int) -> dict[str, Any]:
    options = result.options_of(i)
    if not options:
        return {"text": result.verdict(i), "moves": []}
    predictions, value = study.predictions, result.prediction[options[0]]
    is_range = isinstance(result.target, tuple)
    goal = result.wish(i) if is_range else tr("“{name}”", name=result.target[i])
    sentences = [tr("With these changes the prediction would be {goal}.", goal=goal)]
    if is_range:
        sentences.append(f"{predictions.score_name}: {number(value)}.")
    elif result.scale == "probability":
        name = str(result.target[i])
        if study.problem.outputs.is_binary and name != predictions.focus_name:
            name, value = predictions.focus_name, 1 - value
        sentences.append(f"{tr('Chance of “{name}”', name=name)}: {percent(value)}.")
    proven = "No fewer changes do it. New numbers are rounded, so a slightly smaller change may do."
    sentences.append(tr(proven if result.optimal[i] else "A better option may exist."))
    return {"text": " ".join(sentences), "moves": result.moves(options[0])}
