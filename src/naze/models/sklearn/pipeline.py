"""The one walk through a Pipeline's steps, and what it finds out about their columns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from naze.data.containers import wrap
from naze.data.needs import Need, merged
from naze.data.terms import Term
from naze.models.adapter import Adapter
from naze.models.formulas import Formula
from naze.models.registry import adapter_for
from naze.models.sklearn.dropped import LeftOut
from naze.models.sklearn.libraries import ByName, library_rule
from naze.models.sklearn.transformers import Imputer, Rule, Weight, rule_for
from naze.models.sklearn.wrappers import active, members, unwrap
from naze.runtime.errors import NazeError
from naze.runtime.libraries import stock_name

type Visit[Fact] = Callable[[Rule, list[Fact], int | None], list[Fact]]
"""From a step's rule, a fact about each of its inputs and the number of its outputs, to a fact about each of those."""


def walk[Fact](steps: list[Any], facts: list[Fact], visit: Visit[Fact], width: int | None) -> list[Fact]:
    """Carry one fact for each column through ``steps``, which give ``width`` columns in the end if that is known."""
    for position, step in enumerate(steps, 1):
        after = getattr(steps[position], "n_features_in_", None) if position < len(steps) else width
        found = _walk_step(step, facts, visit, after)
        lost_count = after is not None and len(found) != after
        facts = visit(Rule(step), facts, after) if lost_count else found
    return facts


def _walk_step[Fact](step: Any, facts: list[Fact], visit: Visit[Fact], width: int | None) -> list[Fact]:
    name = stock_name(step)
    if name == "Pipeline":
        return walk(active(step.steps), facts, visit, width)
    if name == "FrozenEstimator":
        return walk([step.estimator], facts, visit, width)
    if isinstance(step, Formula):
        fact_of = dict(zip(step.feature_names_in_, facts, strict=True))
        by_term = (visit(term, [fact_of[column] for column in term.columns], len(term.labels)) for term in step.terms)
        return [fact for found in by_term for fact in found]
    if name not in ("ColumnTransformer", "FeatureUnion"):
        rule = _rule(step)
        counted = getattr(step, "n_features_in_", len(facts)) == len(facts)
        return visit(rule if counted else Rule(step), facts, width)
    joined: list[Fact] = []
    for branch in _branches(step, len(facts)):
        found = walk([branch.transformer], [facts[j] for j in branch.inputs], visit, branch.width)
        weight = (step.transformer_weights or {}).get(branch.name)
        joined += found if weight is None else visit(Weight(weight), found, len(found))
    return joined


def _rule(step: Any) -> Rule:
    return library_rule(step) or rule_for(step)


def _instead(rule: Rule, tried: Sequence[Rule]) -> Rule:
    """What trying the step has shown, if it was tried."""
    return next((each for each in tried if each.step is rule.step), rule)


def _inner_steps(step: Any) -> list[Any] | None:
    """Those of a step that only holds others."""
    name = stock_name(step)
    if name == "Pipeline":
        return active(step.steps)
    if name == "FrozenEstimator":
        return [step.estimator]
    if name in ("ColumnTransformer", "FeatureUnion"):
        return [branch.transformer for branch in _branches(step, 0)]
    return None


def has_unknown_step(steps: list[Any]) -> bool:
    """Whether any is code that naze knows nothing of, such as the user's own."""
    return count_unknown(steps) > 0


def members_have_unknown_step(estimator: Any) -> bool:
    inside = map(unwrap, members(estimator))
    return any(has_unknown_step(each.steps) or members_have_unknown_step(each.estimator) for each in inside)


def count_unknown(steps: list[Any]) -> int:
    return sum(_is_unknown(step) if (inner := _inner_steps(step)) is None else count_unknown(inner) for step in steps)


def _is_unknown(step: Any) -> bool:
    rule = _rule(step)
    return type(rule) is Rule or (isinstance(rule, ByName) and rule.origins(len(rule.inputs)) is None)


def unknown_steps(steps: list[Any], rows: Any) -> Iterator[tuple[Any, Any]]:
    """Each such step, with what it receives when the first receives ``rows``."""
    from sklearn.utils import _safe_indexing

    for position, step in enumerate(steps):
        name, inner = stock_name(step), _inner_steps(step)
        if inner is None:
            yield from [(step, rows)] if _is_unknown(step) else []
        elif name == "ColumnTransformer":
            for branch in _branches(step, 0):
                is_flat = np.isscalar(next(columns for each, _, columns in step.transformers_ if each == branch.name))
                if not is_flat and has_unknown_step([branch.transformer]):
                    yield from unknown_steps([branch.transformer], _safe_indexing(rows, _present(step, branch), axis=1))
        else:
            for chain in [[each] for each in inner] if name == "FeatureUnion" else [inner]:
                yield from unknown_steps(chain, rows)
        if not has_unknown_step(steps[position + 1 :]):
            return
        rows = step.transform(wrap(rows).expendable())


def _present(step: Any, branch: "_Branch") -> list[Any]:
    """A branch's columns, by name where the ColumnTransformer goes by names."""
    names = getattr(step, "feature_names_in_", None)
    return branch.inputs if names is None else [names[j] for j in branch.inputs]


class _Branch(NamedTuple):
    name: str
    transformer: Any
    inputs: list[int]
    width: int | None


def _branches(step: Any, n_inputs: int) -> Iterator[_Branch]:
    if stock_name(step) == "FeatureUnion":
        for name, transformer in step.transformer_list:
            if transformer != "drop":
                yield _Branch(name, transformer, list(range(n_inputs)), None)
        return
    for name, transformer, _ in step.transformers_:
        outputs = step.output_indices_[name]
        if width := outputs.stop - outputs.start:
            yield _Branch(name, transformer, list(step._transformer_to_input_indices[name]), width)


def sources(
    steps: list[Any], inputs: list[frozenset[int]], width: int | None, tried: Sequence[Rule] = ()
) -> list[frozenset[int]]:
    """For each column that comes out, the union of the ``inputs`` that it may depend on."""

    def visit(rule: Rule, given: list[frozenset[int]], n_outputs: int | None) -> list[frozenset[int]]:
        found = _instead(rule, tried).sources(len(given))
        if found is not None and n_outputs in (None, len(found)):
            return [frozenset().union(*(given[j] for j in each)) for each in found]
        return [frozenset().union(*given)] * (n_outputs or _named_width(rule.step))

    return walk(steps, inputs, visit, width)


def _named_width(step: Any) -> int:
    """One column stands in for an unknown number, until a later step shows that the count is off."""
    try:
        return len(step.get_feature_names_out())
    except AttributeError, TypeError, ValueError:
        return 1


def terms(steps: list[Any], names: list[str], width: int | None, tried: Sequence[Rule] = ()) -> list[Term]:
    """What each column that comes out stands for, in terms of the named columns that go in."""
    inputs = [Term(name) for name in names]
    return walk(steps, inputs, lambda rule, given, n: _instead(rule, tried).terms(given, n), width)


def needs(steps: list[Any], adapter: Adapter, n_inputs: int) -> dict[int, Need]:
    """For each input column, the need of the first step that reads it. A column that is dropped has none."""
    found: dict[int, Need] = {}
    imputers: dict[int, Any] = {}

    def note(column: int | None, need: Need) -> None:
        if column is not None:
            found.setdefault(column, need.imputed(imputers[column].missing_values) if column in imputers else need)

    def visit(rule: Rule, columns: list[int | None], n_outputs: int | None) -> list[int | None]:
        """A column is None once it no longer holds the user's cells."""
        origins = rule.origins(len(columns))
        for j, column in enumerate(columns):
            if column is not None and isinstance(rule, Imputer):
                imputers.setdefault(column, rule.step)
            if column is not None and (need := rule.need(j)) is not None:
                note(column, need)
        if origins is None:
            return [None] * (n_outputs or 1)
        return [None if columns[j] in found else columns[j] for j in origins]

    inputs: list[int | None] = list(range(n_inputs))
    columns = walk(steps, inputs, visit, adapter.n_features if steps else None)
    inner = [_needs_of(member, len(columns)) for member in members(adapter.estimator)]
    for j, column in enumerate(columns):
        need = merged([each[j] for each in inner if j in each]) if inner else adapter.need(j)
        if need is not None:
            note(column, need)
    return found


def _needs_of(model: Any, n_inputs: int) -> dict[int, Need]:
    inside = unwrap(model)
    return _needs_before(inside.steps, inside.estimator, n_inputs)


def _needs_before(steps: list[Any], estimator: Any, n_inputs: int) -> dict[int, Need]:
    try:
        return needs(steps, adapter_for(estimator, 1), n_inputs)
    except NazeError:  # a member that naze could not explain by itself
        return dict.fromkeys(range(n_inputs), Need("anything"))


def _later_stages(steps: list[Any], estimator: Any) -> Iterator[tuple[list[Any], dict[str, list[Any]]]]:
    """Each run of first steps that ends in the user's own code, and the labels known after it, by column name."""
    for position, step in enumerate(steps, 1):
        following = steps[position] if position < len(steps) else estimator
        names = getattr(following, "feature_names_in_", None)
        if names is not None and stock_name(step) in ("", "FunctionTransformer") and not isinstance(step, LeftOut):
            found = _needs_before(steps[position:], estimator, len(names))
            yield steps[:position], {str(names[j]): need.labels for j, need in found.items() if need.labels}
    for member in members(estimator):
        inside = unwrap(member)
        for before, labels in _later_stages(inside.steps, inside.estimator):
            yield [*steps, *before], labels


def later_labels(steps: list[Any], estimator: Any) -> dict[str, list[Any]]:
    """The labels that encoders know behind the user's own code, which may have changed the cells on the way."""
    return {name: known for _, labels in _later_stages(steps, estimator) for name, known in labels.items()}


def later_columns(steps: list[Any], estimator: Any, frame: Any) -> dict[str, Any]:
    """Runs the user's own code on ``frame``, and gives the columns that those encoders then receive."""
    found: dict[str, Any] = {}
    for before, labels in _later_stages(steps, estimator):
        rows = frame.copy()
        with suppress(Exception):  # the call that explains these rows will report it
            for step in before:
                rows = step.transform(rows)
            found |= {name: pd.Series(rows[name]) for name in labels}
    return found
