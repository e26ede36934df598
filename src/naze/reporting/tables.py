"""The report on a table: its sections in turn, and its checks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from naze import checks
from naze.checks.fairness.attributes import Attribute, attributes_of
from naze.checks.fairness.audit import Audit
from naze.checks.fairness.carriers import ExplainedRows
from naze.checks.fairness.outcomes import outcomes_of, sides_of
from naze.checks.findings import Findings
from naze.data.glossary import Glossary, Labels
from naze.problem import Problem
from naze.reporting.drivers import write_drivers
from naze.reporting.effects import write_effects
from naze.reporting.explorer import write_rows
from naze.reporting.fairness import write_groups
from naze.reporting.performance import write_performance, write_subject
from naze.reporting.record import model_name
from naze.reporting.segments import write_drift, write_weak_spots
from naze.reporting.study import Study
from naze.reporting.verdict import conclude
from naze.results.base import number
from naze.results.check import Check
from naze.runtime.errors import DataError
from naze.runtime.language import tr


def write_table(study: Study, protected: Any, cuts: Mapping[str, Any] | None) -> None:
    page = study.page
    attributes = attributes_of(study.rows, protected, cuts, study.least_named)
    page.content.subtitle = tr(
        "{model}: {rows:,} rows, {features:,} features",
        model=model_name(study.problem),
        rows=len(study.rows),
        features=len(study.shares),
    )
    page.notes += _notes(study)
    write_subject(study)
    write_performance(study)
    write_drivers(study)
    write_effects(study)
    spots = write_weak_spots(study)
    write_drift(study)
    _run_checks(study, attributes)
    conclude(page, _basis(study))
    if page.include_rows:
        write_rows(study, spots, [each.name for each in attributes if each.name in study.rows.players.columns])


def _notes(study: Study) -> list[str]:
    a = study.a
    text = (
        "Contributions are SHAP values (method “{method}”, in {unit}), with absent features taken from the background."
    )
    notes = [tr(text, method=a.method, unit=tr(a.scale))]
    if largest := float(a.std_error.max()):
        notes.append(
            tr("The contributions are estimates, with a standard error of up to {error}.", error=number(largest))
        )
    if "tried_steps" in a.diagnostics:
        notes.append(tr("The values hold if the Pipeline's own steps keep columns apart, as they did in a trial."))
    if "for_each_tree" in a.diagnostics:
        notes.append(tr("The values are estimated from a sample of the background for each tree."))
    elif "background_sampled" in a.diagnostics:
        text = "Each row's values are estimated from about {n:,.0f} background rows."
        notes.append(tr(text, n=np.mean(a.diagnostics["background_sampled"])))
    return notes


def _basis(study: Study) -> list[str]:
    a = study.a
    n = a.diagnostics["background_rows"]
    basis = [tr("The reasons are estimates." if a.std_error.any() else "The reasons are worked out exactly.")]
    if len(a) < len(study.rows):
        basis.append(tr("A random {n:,} of the {total:,} rows were explained.", n=len(a), total=len(study.rows)))
    if study.options.background is None:
        basis.append(tr("Each row is compared with this data itself ({n:,} rows).", n=n))
    else:
        basis.append(tr("Each row is compared with the {n:,} background rows given.", n=n))
    if all(check.name != "fairness" for check in study.page.checks):
        basis.append(tr("Fairness was not tested, since no protected column was named."))
    return basis


def _fairness(study: Study, attributes: list[Attribute]) -> Check:
    """Rates come from all rows, however few were explained. Classes are renamed first, since sentences cut them."""
    threshold, name = study.options.threshold, study.words.class_name
    problem, labels = study.problem, study.labels
    judged = outcomes_of(problem, labels) if threshold is None else sides_of(problem, labels, study.target, threshold)
    outcomes = [each.renamed(name) for each in judged]
    a = study.by_column.renamed(Glossary(classes=study.words.classes), strict=False)
    audit = Audit(Findings(), study.problem, outcomes, ExplainedRows.evenly(a, study.picked))
    audit.examine(attributes, study.least_named)
    check = audit.check()
    columns = replace(study.words, classes=Labels())
    write_groups(study.page, check, columns)
    return check.renamed(columns, strict=False)


def _run_checks(study: Study, attributes: list[Attribute]) -> None:
    page, model, worded = study.page, study.model, study.worded
    sampled = Problem.of_table(model, study.data, target=study.target).rows
    labels = None if study.labels is None else study.labels.y[study.picked]
    options: dict[str, Any] = {"random_state": page.seed, "background": study.background}
    page.check(
        "shortcuts", lambda: worded(checks.shortcuts(model, study.data, labels, attribution=study.by_column, **options))
    )
    if attributes:
        page.check("fairness", lambda: _fairness(study, attributes))
    traced = sampled.sample(study.budget.to_trace(study.method, len(study.a)).rows, page.seed)
    rows, groups = sampled.take(traced), study.options.groups
    page.check(
        "faithfulness", lambda: worded(checks.faithfulness(model, study.a[traced], rows, groups=groups, **options))
    )
    few = sampled.take(sampled.sample(50 if study.is_quick else 12, page.seed))
    page.check("stability", lambda: worded(checks.stability(model, few, method=study.method, n_repeats=3, **options)))
    text = "Faithfulness is tested on up to {traced:,} rows, and stability on up to {few:,}."
    page.notes.append(tr(text, traced=len(traced), few=len(few)))
    page.check("correlation", lambda: _correlation(study))


def _correlation(study: Study) -> Check:
    try:
        found: Check = study.worded(checks.correlation(study.rows.table, random_state=study.page.seed))
    except DataError as error:  # too many columns
        return Check("correlation", "warn", tr("This check could not run: {cause}", cause=error))
    study.page.notes.append(tr("Correlation is tested on up to 5,000 rows."))
    return found
