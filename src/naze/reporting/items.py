"""The reports on images and on texts."""

from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from naze import checks, plots
from naze.checks.rerun import run
from naze.checks.shortcuts.mistakes import class_names, given_labels, mistakes, predicts_classes, true_labels
from naze.data.column import cell_text
from naze.data.glossary import Glossary
from naze.inputs.base import Inputs
from naze.inputs.images import Images
from naze.methods.occlusion import occlusion
from naze.models.named_columns import columns_of
from naze.plots import images, pictures, style
from naze.problem import Problem
from naze.reporting.choice import choose
from naze.reporting.content import Block, Item, Items, Statement, Text
from naze.reporting.outcomes import judge_outcomes
from naze.reporting.page import Page, picture
from naze.reporting.performance import finish, judge_decisions, shares_of_classes
from naze.reporting.predictions import Decisions
from naze.reporting.privacy import names_for_rare_classes, without_rare_maps, without_rare_words
from naze.reporting.tagging import judge_tags, several_labels
from naze.reporting.verdict import conclude
from naze.reporting.wording import quoted, with_classes, with_columns_as_outputs
from naze.results.base import number
from naze.results.check import Check
from naze.runtime.arrays import Array
from naze.runtime.language import tr

MOST_INPUTS = 200
SHOWN_IMAGES = 48


class _Titles(NamedTuple):
    every: str
    sample: str
    gallery: str


_TEXTS = _Titles("{n:,} texts", "A random {n:,} of {total:,} texts", "The texts")
_IMAGES = _Titles("{n:,} images", "A random {n:,} of {total:,} images", "The images")
_OTHERS = _Titles("{n:,} inputs", "A random {n:,} of {total:,} inputs", "The inputs")  # signals and volumes


def write_items(page: Page, problem: Problem, y: Any, ids: Any, options: dict[str, Any], words: Glossary) -> None:
    model, inputs = problem.given_model, problem.inputs
    n, reads = len(inputs), inputs.has_words
    picked = inputs.sample(MOST_INPUTS, page.seed)
    names = page.names(inputs, ids, _default_names(inputs))[picked]
    has_classes = len(class_names(problem) or ()) > 1  # whether one output is a class shows only once it has run
    tags = None if y is None or problem.custom_target is not None else several_labels(problem, y)
    labels, columns = None, columns_of(y)
    if len(columns) > 1:
        own = class_names(problem) or problem.model.adapter.classes or range(len(columns))
        words = with_columns_as_outputs(words, columns, own)
    if y is not None and tags is None:
        labels = np.array((true_labels if has_classes else given_labels)(problem, y), object)[picked]
    data = inputs.take(picked)
    sampled = Problem(model, data, **options)
    choice = choose(sampled, options, page.seed)
    method, a, tested = choice.method, choice.attribution, choice.tested
    has_classes = predicts_classes(sampled, a)
    if labels is not None and has_classes:
        labels = np.array(true_labels(sampled, labels), object)
        words = words if page.include_rows else with_classes(words, names_for_rare_classes(labels))
    wrong = mistakes(sampled, a, labels)
    titles = _TEXTS if reads else _IMAGES if inputs.are_images else _OTHERS
    page.content.subtitle = tr(titles.every, n=n) if len(picked) == n else tr(titles.sample, n=len(picked), total=n)

    seeded = {"random_state": page.seed, **options}
    first = inputs.take(picked[tested])

    def shortcuts() -> Check:
        found: Check = run(checks.shortcuts, model, data, y=labels, attribution=a, **seeded)
        if page.include_rows:
            return found
        return without_rare_words(found, a) if reads else without_rare_maps(found, a)

    page.check("shortcuts", shortcuts)
    page.check("faithfulness", lambda: choice.faithfulness or checks.faithfulness(model, a[tested], **seeded))
    again = partial(method, target=options["target"]) if "target" in options else method
    if method is not occlusion and not reads:
        page.check("randomization", lambda: run(checks.randomization, model, first, method=again, **seeded))
    if not reads:
        page.check("stability", lambda: run(checks.stability, model, first, method=again, **seeded))
    page.notes.append(tr("The method is {method}.", method=style.method_name(a)))
    if choice.replaces_grad_cam:
        page.notes.append(tr("Grad-CAM was tried first, and did not pass the faithfulness check on this model."))
    page.notes.append(tr("Apart from the search for shortcuts, the checks use {n:,} inputs.", n=len(tested)))
    if tested[-1] >= len(tested):
        longest = max(len(one.values) for one in a[tested])
        page.notes.append(tr("To bound the time, they are texts of up to {n:,} words.", n=longest))

    decisions = _decisions(a, labels, wrong, words) if has_classes else None
    page.summary.predicts.append(Statement(_range(a) if decisions is None else shares_of_classes(decisions)))
    page.summary.drivers += _reliance(page, reads, words)
    blocks: list[Block] = []
    if tags is not None:
        labels, wrong = judge_tags(page, sampled, tags[picked], columns, words)
    elif labels is not None and decisions is None:
        wrong = judge_outcomes(page, sampled, a, np.array(labels.tolist()))
    elif labels is not None and decisions is not None:
        blocks = judge_decisions(page, decisions)
    if labels is not None and len(picked) < n:
        scored = tr("These figures are of a random {n:,} of the {total:,} rows.", n=len(picked), total=n)
        page.summary.quality.append(Statement(scored, "performance"))
    finish(page, blocks)
    page.checks = [check.renamed(words, strict=False) for check in page.checks]
    conclude(page, [tr("A random {n:,} of the {total:,} rows were explained.", n=len(a), total=n)] * (len(a) < n))
    if page.include_rows:
        _write_gallery(page, a.renamed(words, strict=False), names, decisions, labels, wrong, reads, titles.gallery)


def _decisions(a: Any, labels: Array | None, wrong: Array | None, words: Glossary) -> Decisions:
    """A true label may be spelled otherwise than the prediction that it agrees with."""
    said = [words.class_name(name) for name in a.target.tolist()]
    true = []
    if labels is not None and wrong is not None:
        true = [words.class_name(labels[i]) if wrong[i] else name for i, name in enumerate(said)]
    classes, positions = np.unique(np.array(said + true, object), return_inverse=True)
    names = [name.split(", ")[0] for name in classes]
    names = names if len(set(names)) == len(names) else list(classes)
    return Decisions(names, positions[: len(said)], positions[len(said) :] if true else None)


def _write_gallery(
    page: Page,
    a: Any,
    names: Array,
    decisions: Decisions | None,
    labels: Array | None,
    wrong: Array | None,
    reads: bool,
    title: str,
) -> None:
    flags = np.zeros(len(a), bool) if wrong is None else wrong
    order = np.argsort(~flags, kind="stable")[: None if reads else SHOWN_IMAGES]
    items = []
    for i in order.tolist():
        one = a[i]
        caption = number(one.prediction)
        if decisions is not None or "bound" in one.diagnostics:
            caption = tr("predicted {name}", name=images.caption(one).replace("\n", ". "))
        if decisions is not None and decisions.true is not None:
            caption += tr("; actually {truth}", truth=decisions.name(decisions.true[i]))
        elif labels is not None:
            caption += tr("; actually {truth}", truth=cell_text(labels[i], most=100))
        predicted = "" if decisions is None else decisions.name(decisions.given[i])
        item = Item(names[i], predicted, caption, bool(flags[i]))
        if reads:
            items.append(replace(item, markup=Markup(one.to_html())))  # to_html escapes the text itself
        else:
            items.append(replace(item, picture=picture(partial(_beside, one), f"{names[i]}: {caption}", "jpeg")))
    if reads:
        lead = tr("Orange words speak for the prediction, blue ones against it.")
    else:
        lead = tr("The coloured areas drove the prediction.")
    if flags.any():
        lead += " " + tr("Errors come first.")
    blocks = page.section("rows", tr(title), lead)
    if len(items) < len(a):
        blocks.append(Text(tr("The first {n:,} of {total:,}", n=len(items), total=len(a))))
    blocks.append(Items(items, sorted({item.predicted for item in items} - {""}), wrong is not None))


def _default_names(inputs: Inputs) -> list[Any]:
    """A photo's file name, or else a number."""
    if not isinstance(inputs, Images):
        return list(range(1, len(inputs) + 1))
    return [Path(item).name if isinstance(item, str | PathLike) else i for i, item in enumerate(inputs.data, 1)]


def _beside(one: Any) -> Any:
    """The original beside its map. The caption is the page's, as real text."""
    ax = None
    if one.n_axes == 2:
        ax = style.axes(None, 7, 3)
        figure = ax.figure
        ax.remove()
        original, ax = figure.subplots(1, 2)
        images.show(original, one, pictures.picture(one))
    ax = plots.overlay(one, ax=ax)
    for place in ("left", "center"):
        ax.set_title("", loc=place)
    return ax


def _range(a: Any) -> str:
    low, high = number(a.prediction.min()), number(a.prediction.max())
    return tr("The outputs explained run from {low} to {high}.", low=low, high=high)


def _reliance(page: Page, reads: bool, words: Glossary) -> list[Statement]:
    if not reads:
        return [Statement(tr("Each map shows the areas that drove its prediction."), "rows")] * page.include_rows
    by_class = [(name, list(found)[:5]) for name, found in page.checks[0].figures.get("words", {}).items() if found]
    statements = []
    for name, found in by_class[:3]:
        if name == tr("errors"):
            text = tr("Its mistakes rest most on {words}.", words=quoted(found))
        else:
            text = tr("For “{name}” it relies most on {words}.", name=words.class_name(name), words=quoted(found))
        statements.append(Statement(text, "checks"))
    return statements
