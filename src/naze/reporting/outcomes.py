"""How well a model of images or texts does, where it gives a score or an answer, and chooses no class."""

import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from naze.checks.shortcuts.mistakes import class_names, true_labels
from naze.data.words import word_spans
from naze.problem import Problem
from naze.reporting.page import Page
from naze.reporting.performance import say, say_auc, say_concordance, say_error, warn_of_no_skill
from naze.runtime.arrays import Array
from naze.runtime.language import tr


def judge_outcomes(page: Page, problem: Problem, a: Any, labels: Array) -> Array | None:
    """Gives the inputs that the model got wrong, where there is such a thing."""
    if hasattr(a.function, "answer"):
        return _judge_answers(page, [each.answer for each in a.diagnostics["bound"]], labels)
    if a.function is None and labels.dtype.kind == "U" and len(names := class_names(problem) or ()) == 1:
        labels = np.array(true_labels(problem, labels)) == names[0]
    if not _gives_one_number(problem, a) or labels.dtype.kind not in "biuf":
        say(page, tr("Its accuracy was not measured, since naze cannot compare such labels with this kind of output."))
    else:
        _judge_scores(page, a.prediction, labels.astype(float), a.scale == "prediction")
    return None


def _gives_one_number(problem: Problem, a: Any) -> bool:
    """Of several quantities, ``a`` explains the highest, which no one label is the truth of."""
    if a.function is not None:
        return False
    names = getattr(getattr(problem.model.adapter, "network", None), "labels", None) or ()
    return a.scale != "prediction" or len(names) == 1 or set(a.target.tolist()) == {"output"}


def _judge_scores(page: Page, scores: Array, grades: Array, is_quantity: bool) -> None:
    """A score has no threshold, so only its order is judged. Of two grades, the concordance is the AUC."""
    n_grades = len(set(grades))
    if n_grades < 2:
        say(page, tr("All labels are the same, so they cannot tell how well it ranks."))
        return
    share = concordance(scores, grades)
    if is_quantity and n_grades > 2:
        say_error(page, scores - grades, grades)
    (say_auc if n_grades == 2 else say_concordance)(page, share)
    if share <= 0.5:
        warn_of_no_skill(page)


def concordance(scores: Array, grades: Array) -> float:
    return float(1 + np.sign(scores[:, None] - scores)[grades[:, None] > grades].mean()) / 2


def _judge_answers(page: Page, answers: list[str], labels: Array) -> Array:
    """By SQuAD's two measures."""
    pairs = [(_words(answer), _words(str(label))) for answer, label in zip(answers, labels.tolist(), strict=True)]
    wrong = np.array([given != true for given, true in pairs])
    overlap = np.mean([_f1(given, true) for given, true in pairs])
    text = (
        "Its answer is the true one for {share:.1%} of the questions, apart from case, punctuation and English "
        "articles. Their words overlap by {overlap:.1%} on average (F1)."
    )
    say(page, tr(text, share=1 - wrong.mean(), overlap=overlap))
    return wrong


def _words(answer: str) -> list[str]:
    folded = unicodedata.normalize("NFKC", answer).casefold()
    answer = "".join(each for each in folded if unicodedata.category(each)[0] not in "PS")
    words = [answer[start:end] for start, end in word_spans(answer)] if answer.strip() else []
    return [word for word in words if word not in ("a", "an", "the")] or words


def _f1(given: list[str], true: list[str]) -> float:
    if not given or not true:
        return float(given == true)
    return 2 * (Counter(given) & Counter(true)).total() / (len(given) + len(true))
