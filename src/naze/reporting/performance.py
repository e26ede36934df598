"""What is predicted, and how well beside a guess that knows nothing about the row."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from naze.methods.counterfactuals.goal import own_cutoff
from naze.methods.measures import concordance
from naze.plots import style
from naze.reporting.content import Block, Grid, Panels, Statement, Text
from naze.reporting.page import Page, picture
from naze.reporting.predictions import Decisions
from naze.reporting.study import Study
from naze.reporting.wording import percent, quoted
from naze.results.base import number
from naze.results.check import Check
from naze.runtime.arrays import Array
from naze.runtime.language import tr

MOST_CLASSES = 12
BINS, LEAST_IN_BIN = 10, 10
MOST_DOTS = 2000
REVERSED_AUC = 0.35


def write_subject(study: Study) -> None:
    predictions, label = study.predictions, study.options.label
    decisions = predictions.decisions
    lines = []
    if label is not None:
        lines.append(tr("The model predicts “{name}”.", name=study.words.column(label)))
    if decisions is not None:
        lines.append(shares_of_classes(decisions))
    if decisions is None or (predictions.is_chance and predictions.focus is not None):
        mean = predictions.score.mean()
        text = percent(mean) if predictions.is_chance else number(mean)
        lines.append(tr("{name}: {mean} on average.", name=predictions.score_name, mean=text))
    if predictions.threshold is not None and decisions is not None:
        edge = percent(predictions.threshold) if predictions.is_chance else number(predictions.threshold)
        if predictions.is_chance:
            text = "The model decides “{name}” from a chance of {threshold} up."
        else:
            text = "The model decides “{name}” from a score of {threshold} up."
        lines.append(tr(text, name=decisions.classes[1], threshold=edge))
    elif rule := own_cutoff(study.problem.model, study.problem.outputs):
        lines.append(_own_rule(study, *rule))
    study.page.summary.predicts += map(Statement, lines)


def _own_rule(study: Study, position: int, cutoff: float) -> str:
    outputs = study.problem.outputs
    name = study.words.class_name(outputs.label(position))
    if outputs.unit == "probability":
        return tr("The model decides “{name}” from a chance of {threshold} up.", name=name, threshold=percent(cutoff))
    return tr("The model decides “{name}” from a score of {threshold} up.", name=name, threshold=number(cutoff))


def shares_of_classes(decisions: Decisions) -> str:
    positions, counts = np.unique(decisions.given, return_counts=True)
    listed = [
        tr("“{name}” ({share})", name=decisions.name(positions[j]), share=percent(counts[j] / counts.sum()))
        for j in np.argsort(-counts, kind="stable")[:3]
    ]
    return tr("Its commonest predictions are {classes}.", classes=tr(", ").join(listed))


def write_performance(study: Study) -> None:
    page, labels, predictions = study.page, study.labels, study.predictions
    decisions = predictions.decisions
    blocks: list[Block] = []
    if labels is not None and labels.task == "survival" and labels.y[:, 1].any():
        share = concordance(labels, np.ones(len(labels.y))).of(study.problem.own[:, 0])[0]
        say_concordance(page, share)
    if predictions.residuals is not None:
        blocks += _quantities(study, predictions.residuals)
    auc = _auc(study)
    if auc is not None and auc < REVERSED_AUC:
        text = tr("Its scores run against the labels. Check which label a high score stands for.")
        page.checks.append(Check("performance", "warn", text))
    if decisions is not None and decisions.true is not None:
        is_first = predictions.focus == 0 and predictions.threshold is None and study.problem.outputs.is_binary
        blocks += judge_decisions(page, decisions, auc, 0 if is_first else 1)
        blocks += _calibration(study, decisions)
    if auc is not None:
        say_auc(page, auc)
    finish(page, blocks)


def finish(page: Page, blocks: list[Block]) -> None:
    """The section repeats what the first screen says, above the figures behind it."""
    if not page.summary.quality:
        text = tr("Its accuracy was not measured, which takes true labels of what it predicts.")
        page.summary.quality.append(Statement(text))
        return
    lead = tr("These figures hold for new cases only if the model was not trained on these rows.")
    said = Text(" ".join(statement.text for statement in page.summary.quality))
    page.section("performance", tr("How well it predicts"), lead).extend([said, *blocks])


def say(page: Page, text: str) -> None:
    page.summary.quality.append(Statement(text, "performance"))


def say_concordance(page: Page, share: float) -> None:
    say(page, tr("On this data it orders {share:.1%} of pairs of rows rightly (concordance).", share=share))
    say(page, tr("Guessing would give 50%."))


def say_auc(page: Page, auc: float) -> None:
    text = "It ranks a row of a class above a row of another {auc} of the time (AUC); guessing gives 50%."
    say(page, tr(text, auc=percent(auc)))


def say_error(page: Page, errors: Array, true: Array) -> None:
    error, baseline = _mean_errors(errors, true)
    text = "It is off by {error} on average; always guessing the middle value would be off by {baseline}."
    say(page, tr(text, error=number(error), baseline=number(baseline)))
    if error >= baseline > 0 and np.mean(errors**2) >= true.var():
        warn_of_no_skill(page)


def _mean_errors(errors: Array, true: Array) -> tuple[float, float]:
    """The model's, and that of a constant guess."""
    return np.abs(errors).mean(), np.abs(true - np.median(true)).mean()


def warn_of_no_skill(page: Page) -> None:
    if all(check.name != "performance" for check in page.checks):
        text = tr("On this data the model does no better than a guess that ignores the inputs.")
        page.checks.append(Check("performance", "warn", text))


def _auc(study: Study) -> float | None:
    """Of several classes, the mean over the classes of each against the rest."""
    labels, predictions = study.labels, study.predictions
    if labels is None or labels.classes is None or len(set(labels.positions)) < 2:
        return None
    own = study.problem.own
    if np.isin(own, (0, 1)).all():
        return None  # bare decisions rank nothing
    if own.shape[1] == 1 or len(labels.classes) == 2:
        scores = study.problem.outputs.by_choice(own)[:, -1]
        return float(roc_auc_score(labels.positions == 1, scores))
    scores = own if predictions.chances is None else predictions.chances
    return float(np.mean([roc_auc_score(labels.positions == j, scores[:, j]) for j in np.unique(labels.positions)]))


def judge_decisions(page: Page, decisions: Decisions, auc: float | None = None, focus: int = 1) -> list[Block]:
    """Of two classes, ``focus`` is the one that the model is to find."""
    given, true = decisions.given, decisions.true
    assert true is not None
    right = np.mean(given == true)
    commonest = int(np.bincount(true).argmax())
    baseline = np.mean(true == commonest)
    say(
        page,
        tr(
            "It is right for {share:.1%} of the rows; always saying “{name}” would be right for {baseline:.1%}.",
            share=right,
            name=decisions.classes[commonest],
            baseline=baseline,
        ),
    )
    if right <= baseline < 1 and (auc is None or auc < 0.55) and _mean_recall(given, true) < 1.1 / len(set(true)):
        warn_of_no_skill(page)
    elif right <= baseline < 1:
        text = tr(
            "Its decisions are right no more often than always saying {name}.",
            name=quoted([decisions.classes[commonest]]),
        )
        page.summary.wrong.append(Statement(text, "performance", "note"))
    if len(decisions.classes) == 2 and (true == focus).any() and (given == focus).any():
        text = "It finds {found:.1%} of the true “{name}” cases, and {hits:.1%} of the rows that it calls so are."
        found, hits = np.mean(given[true == focus] == focus), np.mean(true[given == focus] == focus)
        say(page, tr(text, found=found, hits=hits, name=decisions.classes[focus]))
    return [_confusion(decisions, given, true)]


def _mean_recall(given: Array, true: Array) -> float:
    """Any guess gets one over the number of classes."""
    return float(np.mean([np.mean(given[true == j] == j) for j in np.unique(true)]))


def _confusion(decisions: Decisions, given: Array, true: Array) -> Grid:
    """Of many classes, each one's commonest mistake stands in for the matrix."""
    said = np.union1d(given, true)
    is_small = len(said) <= MOST_CLASSES
    rows = []
    for j in np.unique(true):
        own = given[true == j]
        if is_small:
            cells = [[f"{np.sum(own == k):,}", percent(np.mean(own == k))] for k in said]
        else:
            others, counts = np.unique(own[own != j], return_counts=True)
            mistaken = decisions.name(others[counts.argmax()]) if len(others) else "—"
            cells = [[f"{len(own):,}"], [percent(np.mean(own == j))], [mistaken]]
        rows.append([[decisions.name(j)], *cells])
    if is_small:
        header = [tr("predicted {name}", name=decisions.name(k)) for k in said]
    else:
        header = [tr("Rows"), tr("Right"), tr("Most often taken for")]
    return Grid(tr("True classes against predictions"), [tr("Actual"), *header], rows, is_small)


def _calibration(study: Study, decisions: Decisions) -> list[Block]:
    predictions, labels = study.predictions, study.labels
    if not predictions.is_chance or labels is None or labels.classes is None or len(labels.y) < 2 * LEAST_IN_BIN:
        return []
    if predictions.focus is None:
        happened = decisions.given == decisions.true
    else:
        happened = labels.positions == (1 if study.problem.outputs.n_choices == 1 else predictions.focus)
    stated, observed = _binned(predictions.score, happened)
    text = tr(
        "Each dot is a group of rows with like chances. On the dashed line, the chances are as often true as they say. "
        "The largest gap is {gap:.1f} percentage points.",
        gap=100 * np.abs(stated - observed).max(),
    )
    draw = partial(
        _against_the_truth, 100 * stated, 100 * observed, f"{predictions.score_name} (%)", tr("True share (%)")
    )
    return [Text(text), Panels([picture(draw, tr("Stated chances against true shares"))])]


def _binned(predicted: Array, true: Array) -> tuple[Array, Array]:
    """The means of both in bins of about equal size. Equal predictions stay together, and no bin is small."""
    n_bins = int(np.clip(len(predicted) // LEAST_IN_BIN, 1, BINS))
    bins = np.searchsorted(np.quantile(predicted, np.arange(1, n_bins) / n_bins), predicted)
    counts = np.bincount(bins)
    kept = counts >= min(LEAST_IN_BIN // 2, int(counts.max()))
    return np.bincount(bins, predicted)[kept] / counts[kept], np.bincount(bins, true)[kept] / counts[kept]


def _against_the_truth(predicted: Array, true: Array, across: str, up: str) -> Any:
    ax = style.axes(None, 4.2, 3.2)
    ends = [min(predicted.min(), true.min()), max(predicted.max(), true.max())]
    ax.plot(ends, ends, "--", color="grey", linewidth=1)
    ax.plot(predicted, true, "o-", color=style.DOWN)
    ax.locator_params(axis="x", nbins=4)
    ax.set_xlabel(across, **style.text())
    ax.set_ylabel(up, **style.text())
    return ax


def _residuals(predicted: Array, residuals: Array) -> Any:
    ax = style.axes(None, 4.2, 3.2)
    step = -(-len(predicted) // MOST_DOTS)
    ax.axhline(0, linestyle="--", color="grey", linewidth=1)
    ax.scatter(predicted[::step], residuals[::step], s=8, alpha=0.4, color=style.DOWN, linewidths=0)
    ax.locator_params(axis="x", nbins=4)
    ax.set_xlabel(tr("Prediction"), **style.text())
    ax.set_ylabel(tr("Prediction less the true value"), **style.text())
    return ax


def _quantities(study: Study, residuals: Array) -> list[Block]:
    page, own = study.page, study.problem.own
    rows = []
    for j, name in enumerate(study.problem.outputs.names):
        errors = residuals[:, j]
        true = own[:, j] - errors
        error, baseline = _mean_errors(errors, true)
        fit = f"{1 - np.mean(errors**2) / true.var():.3f}" if true.var() else "—"
        figures = [
            number(error),
            number(baseline),
            number(np.sqrt(np.mean(errors**2))),
            number(errors.mean(), True),
            fit,
        ]
        rows.append([[tr("Prediction") if study.words.class_name(name) == "output" else study.words.class_name(name)]])
        rows[-1] += [[figure] for figure in figures]
        if j == (study.predictions.focus or 0):
            say_error(page, errors, true)
    header = [
        "",
        tr("Mean absolute error"),
        tr("That of a constant guess"),
        tr("Root mean square error"),
        tr("Bias"),
        "R²",
    ]
    predicted, errors = own[:, study.predictions.focus or 0], study.predictions.errors
    panels = []
    if len(own) >= 2 * LEAST_IN_BIN:
        draw = partial(_against_the_truth, *_binned(predicted, predicted - errors), tr("Prediction"), tr("True mean"))
        panels.append(picture(draw, tr("Predictions against true values, in groups of rows")))
    if page.include_rows:
        panels.append(picture(partial(_residuals, predicted, errors), tr("Prediction less the true value")))
    return [Grid(tr("Errors"), header, rows), Panels(panels)]
