"""Results in a glossary's words. Each kind's names, cells and sentences are replaced, so all its views follow."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, singledispatch
from typing import Any

import numpy as np

from naze.data.column import Column
from naze.data.glossary import Glossary
from naze.data.mentions import Mentions
from naze.data.terms import Term
from naze.results.attribution import Attribution
from naze.results.check import Chart, Check, Comparison
from naze.results.cohorts import Cohorts
from naze.results.counterfactuals import Counterfactuals
from naze.results.drift import Drift, Movement
from naze.results.effect import Effect, Effects
from naze.results.importance import Importance
from naze.results.surrogate import Surrogate
from naze.results.weak_spots import Condition, Spot, WeakSpots
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import listing, suggestion

CROSSED = " / "


def refuse_unknown(result: Any, words: Glossary) -> None:
    columns = _all_columns(result)
    unknown = [] if columns is None else [column for column in words.entries if column not in columns]
    if unknown:
        raise ArgumentError(
            f"The glossary has {listing(unknown)}, which this result lacks. {suggestion(unknown[0], columns or ())} "
            "For a glossary of a wider table, pass strict=False."
        )


def _all_columns(result: Any) -> tuple[str, ...] | None:
    """The model's columns; or None of a result that may name only some, or groups, pairs or levels of them."""
    if isinstance(result, Attribution):
        if not _is_of_table(result) or "feature" not in result.axes:
            return None
        is_grouped = any(isinstance(cell, tuple) for cell in result.as_rows().data[:1].ravel())
        return None if is_grouped else result.feature_names
    if isinstance(result, Importance):
        return None if any(" = " in name or " × " in name for name in result.feature_names) else result.feature_names
    if isinstance(result, Cohorts):
        return (*result.feature_names, *result.name.split(CROSSED))
    if isinstance(result, Drift):
        return (*result.feature_names, *(movement.column for movement in result.movements))
    return result.feature_names if isinstance(result, Counterfactuals) else None


@singledispatch
def renamed(result: Any, words: Glossary) -> Any:
    raise ArgumentError(f"A {type(result).__name__} has no names of its own. Rename the result that holds it.")


def _each(results: Iterable[Any], words: Glossary) -> tuple[Any, ...]:
    return tuple(renamed(result, words) for result in results)


def _features(names: tuple[str, ...], words: Glossary) -> tuple[str, ...]:
    words.check(names, complete=False)
    return tuple(map(Mentions(words).in_label, names))


def _outputs(names: tuple[str, ...], words: Glossary) -> tuple[str, ...]:
    return tuple(words.classes.each(np.array(names, object)))


def _names(result: Any, words: Glossary) -> dict[str, Any]:
    return {
        "feature_names": _features(result.feature_names, words),
        "output_names": _outputs(result.output_names, words),
    }


def _classes(classes: Any, words: Glossary) -> Any:
    """One class, or an array of them."""
    if not words.classes.by_text:
        return classes
    return words.classes.each(classes) if isinstance(classes, np.ndarray) else words.classes.get(classes)


def _table(cells: Array, names: tuple[str, ...], words: Glossary) -> Array:
    """Cells whose last axis runs over ``names``; or, of one feature, has been taken away."""
    labelled = [j for j, name in enumerate(names) if name in words.entries and words.entries[name].values.by_text]
    if not labelled:
        return cells
    table = np.array(cells, object).reshape(-1, len(names))
    for j in labelled:
        table[:, j] = words.cells(names[j], table[:, j])
    return table.reshape(np.shape(cells))


def _conditions(a: Attribution, words: Glossary) -> Array:
    """LIME's. Each is about its own feature, and one on a category is rebuilt, since it may have cut that short."""
    texts = np.array(a.diagnostics["conditions"], object).reshape(-1, len(a.feature_names))
    cells = np.reshape(a.data, texts.shape)
    for j, name in enumerate(a.feature_names):
        is_group = any(isinstance(cell, tuple) for cell in cells[:1, j])
        if not is_group and name not in words.entries:
            continue
        reword = cache(Mentions(words if is_group else Glossary({name: words.entries[name]})).in_label)
        for i, (text, cell) in enumerate(zip(texts[:, j], cells[:, j], strict=True)):
            is_category = not is_group and cell == cell and text == Column.equality(name, cell)
            label = words.label(name, cell)
            texts[i, j] = f"{words.column(name)} = {label}" if is_category and label is not cell else reword(text)
    return texts.reshape(np.shape(a.diagnostics["conditions"]))


def _is_of_table(a: Attribution) -> bool:
    return not {"item", "step"} & set(a.axes)


@renamed.register
def _attribution(a: Attribution, words: Glossary) -> Attribution:
    notes = dict(a.diagnostics)
    if "decision" in notes:
        notes["decision"] = _classes(notes["decision"], words)
    a = replace(a, output_names=_outputs(a.output_names, words), target=_classes(a.target, words), diagnostics=notes)
    if not _is_of_table(a):
        return a
    if "conditions" in notes:
        notes["conditions"] = _conditions(a, words)
    return replace(a, feature_names=_features(a.feature_names, words), data=_table(a.data, a.feature_names, words))


@renamed.register
def _importance(importance: Importance, words: Glossary) -> Importance:
    return replace(importance, **_names(importance, words))


@renamed.register
def _effect(effect: Effect, words: Glossary) -> Effect:
    grid = effect.grid
    if isinstance(grid, tuple):
        grid = tuple(map(words.cells, effect.feature_names, grid, strict=True))
    elif "part" not in effect.diagnostics:
        grid = words.cells(effect.feature_names[0], grid)
    return replace(effect, grid=grid, **_names(effect, words))


@renamed.register
def _effects(every: Effects, words: Glossary) -> Effects:
    words.check(every, complete=False)
    return replace(every, effects=_each(every.effects, words))


@renamed.register
def _surrogate(surrogate: Surrogate, words: Glossary) -> Surrogate:
    words.check((term.column for term in surrogate.terms), complete=False)
    return replace(surrogate, terms=_each(surrogate.terms, words), output_names=_outputs(surrogate.output_names, words))


@renamed.register
def _term(term: Term, words: Glossary) -> Term:
    """The column and the level stay, since they are what the surrogate predicts from."""
    label = words.label(term.column, term.level)
    has_label = term.kind == "level" and label is not term.level
    name = term.name or term.column
    name = Mentions(words).in_label(name) if term.kind == "given" else words.column(name)
    return replace(term, name=name, level_name=label if has_label else term.level_name)


@renamed.register
def _weak_spots(spots: WeakSpots, words: Glossary) -> WeakSpots:
    words.check((condition.feature for spot in spots for condition in spot.conditions), complete=False)
    return replace(spots, spots=_each(spots, words))


@renamed.register
def _spot(spot: Spot, words: Glossary) -> Spot:
    return replace(spot, conditions=_each(spot.conditions, words))


@renamed.register
def _condition(condition: Condition, words: Glossary) -> Condition:
    value = condition.value if condition.part else words.label(condition.feature, condition.value)
    return replace(condition, feature=words.column(condition.feature), value=value)


@renamed.register
def _drift(drift: Drift, words: Glossary) -> Drift:
    return replace(drift, movements=_each(drift.movements, words), **_names(drift, words))


@renamed.register
def _movement(movement: Movement, words: Glossary) -> Movement:
    level = None if movement.level is None else words.label(movement.column, movement.level)
    return replace(movement, column=words.column(movement.column), level=level)


@renamed.register
def _cohorts(cohorts: Cohorts, words: Glossary) -> Cohorts:
    keys = [cohorts.name] if cohorts.name in words.entries else cohorts.name.split(CROSSED)

    def crossed(label: Any) -> Any:
        levels = str(label).split(CROSSED)
        return CROSSED.join(map(words.label, keys, levels, strict=True)) if len(levels) == len(keys) else label

    labels = cohorts.labels
    if len(keys) > 1:
        labels = np.fromiter(map(crossed, labels), object)
    elif not cohorts.part:
        labels = words.cells(cohorts.name, labels)
    return replace(cohorts, name=CROSSED.join(map(words.column, keys)), labels=labels, **_names(cohorts, words))


@renamed.register
def _counterfactuals(ways: Counterfactuals, words: Glossary) -> Counterfactuals:
    """``rows`` stay as the model takes them."""
    return replace(
        ways,
        feature_names=_features(ways.feature_names, words),
        before=_table(ways.before, ways.feature_names, words),
        after=_table(ways.after, ways.feature_names, words),
        target=ways.target if isinstance(ways.target, tuple) else _classes(ways.target, words),
        given_rows=ways.rows,
    )


@renamed.register
def _check(check: Check, words: Glossary) -> Check:
    """``figures`` are for programs, and stay."""
    summary, *findings = map(Mentions(words).in_sentence, (check.summary, *check.findings))
    return replace(check, summary=summary, findings=tuple(findings), charts=_each(check.charts, words))


@renamed.register
def _chart(chart: Chart, words: Glossary) -> Chart:
    mentions = Mentions(words)

    def keyed(series: dict[str, Array]) -> dict[str, Array]:
        if chart.kind == "images":
            return dict(zip(_outputs(tuple(series), words), series.values(), strict=True))
        return {key if key in words.entries else mentions.in_label(key): values for key, values in series.items()}

    labels = tuple(mentions.in_label(label) if isinstance(label, str) else label for label in chart.labels)
    title = mentions.in_sentence(chart.title)
    return replace(chart, title=title, labels=labels, series=keyed(chart.series), intervals=keyed(chart.intervals))


@renamed.register
def _comparison(comparison: Comparison, words: Glossary) -> Comparison:
    attributions = {method: renamed(a, words) for method, a in comparison.attributions.items()}
    checks = {method: _each(own, words) for method, own in comparison.checks.items()}
    return replace(comparison, attributions=attributions, checks=checks)
