"""A table's predictions and reasons, which all sections of its report share."""

import sys
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from naze.checks.budget import Budget
from naze.data.glossary import Glossary
from naze.methods.labels import Labels
from naze.methods.shap.api import shap
from naze.models.named_columns import columns_of
from naze.problem import Problem
from naze.reporting import privacy
from naze.reporting.page import Page
from naze.reporting.predictions import Predictions
from naze.reporting.wording import with_classes, with_columns_as_outputs, with_label_in_classes
from naze.results.attribution import Attribution
from naze.runtime.errors import DataError

LEAST_ROWS = 50
DEEP_NODES = 100_000
MOST_SAMPLED = 200
N_JOBS = 5
"""How many checks' worth of model rows a report takes."""


@dataclass(frozen=True)
class Options:
    """As `naze.report` takes them. ``label`` is the name of ``y``."""

    label: str | None
    background: Any
    threshold: float | None
    groups: Any
    scale: Literal["raw", "probability", "prediction"] | None
    words: Glossary


class Study:
    """How many rows are explained follows from what a row costs, and the page says so.

    Attributes:
        picked: The positions of the rows explained, which are ``data``.
        a: Their SHAP values, under the data's own names.
    """

    def __init__(self, page: Page, problem: Problem, y: Any, ids: Any, options: Options) -> None:
        self.page = page
        self.problem = problem
        self.options = options
        self.model = problem.given_model
        self.target = problem.asked
        self.rows = problem.rows
        n = len(self.rows)
        if options.background is None and n < LEAST_ROWS:
            raise DataError(
                f"The data has {n} rows, too few to serve as its own background. "
                f"Pass {LEAST_ROWS} or more, or a background."
            )
        self.names = page.names(self.rows, ids, range(1, n + 1))
        self.least_named = 1 if page.include_rows else privacy.RARE
        self.background = self.rows.data if options.background is None else options.background
        self.labels = None if y is None else Labels(problem, y)
        self.words = with_columns_as_outputs(self._words(), columns_of(y), problem.outputs.names)
        self.predictions = Predictions(problem, self.labels, options.threshold, self.words)
        self.budget = Budget(problem)
        self.is_quick = self.budget.closed_form is not None
        if problem.run.progress is not False and (wait := self.budget.warning_of_a_wait(N_JOBS)):
            print(f"naze: {wait}", file=sys.stderr, flush=True)
        most, n_samples = self._means()
        self.picked = self.rows.sample(most, page.seed)
        self.data = self.rows.take(self.picked)
        self._by_column = partial(shap, n_samples=n_samples, random_state=page.seed)
        chosen: dict[str, Any] = {"groups": options.groups, "scale": options.scale}
        self.method = partial(self._by_column, **{name: value for name, value in chosen.items() if value is not None})
        self.a: Attribution = self.method(self.model, self.data, background=self.background, target=self.target)

    def _words(self) -> Glossary:
        words, outputs = self.options.words, self.problem.outputs
        words.check(self.rows.players.columns, complete=False)
        if outputs.labels and self.labels is not None and self.labels.classes is not None:  # y may give positions
            words = with_columns_as_outputs(words, list(map(str, outputs.labels)), self.labels.classes.tolist())
        if self.options.label is not None:
            words = with_label_in_classes(words, self.options.label, outputs.classes or outputs.names[:1])
        if not self.page.include_rows and self.labels is not None and self.labels.classes is not None:
            words = with_classes(words, privacy.names_for_rare_classes(self.labels.y))
        return words

    def _means(self) -> tuple[int, int | None]:
        """The rows to explain, and ``n_samples``."""
        model, closed_form = self.problem.model, self.budget.closed_form
        if closed_form is None:
            allowance = self.budget.to_show(MOST_SAMPLED)
            return allowance.rows, allowance.n_samples
        if self.options.scale not in (None, "raw") and self._is_sampled_on_this_scale():
            return MOST_SAMPLED, None
        if closed_form == "linear":
            return max(min(10_000, 1_000_000 // len(self.rows.players)), 200), None
        is_deep = model.adapter.has_trees and len(model.trees(for_shap=True).nodes.left) > DEEP_NODES
        return (1000, 128) if is_deep else (10_000, None)

    def _is_sampled_on_this_scale(self) -> bool:
        trial = self.rows.table.rows(slice(0, 2))
        found = shap(self.model, trial, background=trial, scale=self.options.scale or "raw", progress=False)
        return found.method != self.budget.closed_form

    def worded(self, result: Any) -> Any:
        return result.renamed(self.words, strict=False)

    @cached_property
    def by_column(self) -> Attribution:
        """Ungrouped and on the raw scale, as the searches for shortcuts and for unfairness take them."""
        if self.options.groups is None and self.options.scale in (None, "raw"):
            return self.a
        return self._by_column(self.model, self.data, background=self.background, target=self.target)

    @cached_property
    def shares(self) -> dict[str, float]:
        """Each feature's share of all attribution, the largest first."""
        sizes = np.abs(self.a.values).mean(0).reshape(len(self.a.feature_names), -1).sum(1)
        total = sizes.sum() or 1
        return {self.a.feature_names[j]: float(sizes[j] / total) for j in np.argsort(-sizes, kind="stable")}

    def columns_of(self, feature: str) -> list[int]:
        """The positions among the model's columns of a feature, which may be a group."""
        members = {str(name): held for name, held in (self.options.groups or {}).items()}.get(feature, feature)
        members = [members] if isinstance(members, str | int) else members
        return [self.rows.positions(member)[0] for member in members]
