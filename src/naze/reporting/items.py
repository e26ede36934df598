"""The reports on images and on texts."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from naze import checks, plots
from naze.checks.shortcuts.mistakes import mistakes, predicts_classes, true_labels
from naze.inputs.base import Inputs
from naze.inputs.images import Images
from naze.methods.occlusion import occlusion
from naze.plots import style
from naze.problem import Problem
from naze.reporting.choice import choose
from naze.reporting.page import Page, picture
from naze.reporting.privacy import without_rare_words
from naze.results.base import number
from naze.results.check import Check
from naze.runtime.language import tr

MOST_INPUTS = 200
SHOWN_IMAGES = 48


def write_items(page: Page, problem: Problem, y: Any, ids: Any, options: dict[str, Any]) -> None:
    model, inputs = problem.given_model, problem.inputs
    n, reads = len(inputs), inputs.has_words
    picked = inputs.sample(MOST_INPUTS, page.seed)
    names = page.names(inputs, ids, _default_names(inputs))[picked]
    labels = None if y is None else np.array(true_labels(problem, y), object)[picked]
    data = inputs.take(picked)
    sampled = Problem(model, data, **options)
    choice = choose(sampled, options, page.seed)
    method, a, few = choice.method, choice.attribution, choice.n_tested
    wrong = mistakes(sampled, a, labels)
    page.subtitle = tr("{n:,} texts" if reads else "{n:,} images", n=n)

    seeded = {"random_state": page.seed, **options}
    first = inputs.take(picked[:few])

    def shortcuts() -> Check:
        found = checks.shortcuts(model, data, labels, attribution=a, **seeded)
        return without_rare_words(found, a) if reads and not page.include_rows else found

    page.check("shortcuts", shortcuts)
    page.check("faithfulness", lambda: choice.faithfulness or checks.faithfulness(model, a[:few], **seeded))
    if method is not occlusion:
        page.check("randomization", lambda: checks.randomization(model, first, method=method, **seeded))
    if not reads:
        page.check("stability", lambda: checks.stability(model, first, method=method, **seeded))
    basis = [
        tr("The method is {method}.", method=style.method_name(a)),
        tr("All this describes the model, not causes in the world."),
    ]
    if choice.replaces_grad_cam:
        basis.insert(1, tr("Grad-CAM was tried first, and did not pass the faithfulness check on this model."))
    if len(a) < n:
        basis.insert(0, tr("A random {n:,} of the {total:,} rows were explained.", n=len(a), total=n))
    page.conclude(_reliance(page, a, reads, wrong) if predicts_classes(sampled, a) else [_range(a)], basis)

    order = np.arange(len(a)) if wrong is None else np.argsort(~wrong, kind="stable")
    captions = [
        name + ("" if labels is None else tr("; actually {truth}", truth=str(labels[i]).split(", ")[0]))
        for i, name in enumerate(names)
    ]
    flags = np.zeros(len(a), bool) if wrong is None else wrong
    if page.include_rows and reads:
        blocks = page.section(
            tr("The texts"), tr("Orange words speak for the predicted class, blue ones against it. Errors come first.")
        )
        # to_html escapes the text itself.
        blocks.append(
            {
                "kind": "texts",
                "items": [
                    {"html": Markup(a[int(i)].to_html()), "caption": captions[i], "wrong": flags[i]} for i in order
                ],
            }
        )
    elif page.include_rows:
        blocks = page.section(tr("The images"), tr("The coloured areas drove the predicted class. Errors come first."))
        figures = {i: picture(partial(_small, a[int(i)]), captions[i], "jpeg") for i in order[:SHOWN_IMAGES]}
        blocks.append(
            {
                "kind": "gallery",
                "items": [
                    {"figure": figure, "caption": captions[i], "wrong": flags[i]} for i, figure in figures.items()
                ],
            }
        )
        if len(a) > SHOWN_IMAGES:
            blocks.append({"kind": "text", "text": tr("The first {n:,} of {total:,}", n=SHOWN_IMAGES, total=len(a))})
    page.sections.reverse()
    page.notes.append(tr("The method is {method}.", method=style.method_name(a)))
    page.notes.append(tr("Apart from the search for shortcuts, the checks use {n:,} inputs.", n=min(few, len(a))))
    page.notes += basis[: len(a) < n]


def _default_names(inputs: Inputs) -> list[Any]:
    """A photo's file name, or else a number."""
    if not isinstance(inputs, Images):
        return list(range(1, len(inputs) + 1))
    return [Path(item).name if isinstance(item, str | PathLike) else i for i, item in enumerate(inputs.data, 1)]


def _small(one: Any) -> Any:
    return plots.overlay(one, ax=style.axes(None, 5, 3.7))


def _range(a: Any) -> str:
    low, high = number(a.prediction.min()), number(a.prediction.max())
    return tr("The outputs explained run from {low} to {high}.", low=low, high=high)


def _reliance(page: Page, a: Any, reads: bool, wrong: Any) -> list[str]:
    classes, counts = np.unique(a.target.astype(str), return_counts=True)
    common = np.argsort(-counts, kind="stable")[:3]
    listed = tr(", ").join(
        tr("“{name}” ({share:.0%})", name=classes[j].split(", ")[0], share=counts[j] / len(a)) for j in common
    )
    lines = [tr("Its commonest predictions are {classes}.", classes=listed)]
    words = page.checks[0].figures.get("words", {}) if reads else {}
    for name in (name for name in words if words[name] and str(name) in classes[common]):
        lines.append(
            tr(
                "For “{name}” it relies most on {words}.",
                name=name,
                words=tr(", ").join(tr("“{name}”", name=word) for word in list(words[name])[:5]),
            )
        )
    return lines + (
        [] if wrong is None else [tr("On this data it is right for {share:.1%} of the rows.", share=1 - wrong.mean())]
    )
