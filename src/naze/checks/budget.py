"""How much a check may ask of a model. It is counted in model rows, so the same input gives the same answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil, isqrt
from time import perf_counter
from typing import Any

import numpy as np

from naze.checks.curves import most_coalitions
from naze.methods.shap.api import shap
from naze.models.cost import microseconds_per_row
from naze.models.model import Model
from naze.problem import Problem
from naze.results.check import Check
from naze.runtime.arrays import Array
from naze.runtime.language import tr
from naze.solvers.plan import least_budget

SECONDS = 6.0
"""For one check, on one ordinary core."""
OTHER_METHODS = 5000
"""The model rows that a method other than SHAP is taken to spend on a row."""
LEAST_SPENT = 100_000
"""About the model rows below which a check is not cut, however slow the model."""
LONG = 15.0
"""Seconds of work that deserve a word at their start."""
TIMED_ROWS = 256
DONORS = 8
"""The background rows against which each coalition of a deletion curve is played."""
LEAST_TEXTS, ENOUGH_TEXTS, MOST_TEXTS = 3, 10, 30
TOKENS_PER_ROW = 6
"""A network takes about as long for so many tokens as its size says of a row."""
TEXT_OVERHEAD = 15
"""In rows: what the passes for one text take, beyond their tokens."""


@dataclass(frozen=True)
class Allowance:
    """How many ``rows`` to explain, and by what ``method``. It has been given ``n_samples``, unless that is None."""

    rows: int
    method: Callable[..., Any]
    n_samples: int | None = None

    def remarks(self, explained: int, total: int) -> list[str]:
        """What was sampled, in words, if the budget had a say."""
        if self.n_samples is None:
            return []
        text = "To bound the time, {n:,} of {total:,} rows were explained, each from up to {samples:,} model rows."
        return [tr(text, n=explained, total=total, samples=self.n_samples)]


class Budget:
    """A model whose SHAP values have a closed form has no limit."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._n_players = len(problem.rows.players)

    @cached_property
    def closed_form(self) -> str | None:
        """The name of the algorithm that explains the model without calling it on mixed rows, if there is one."""
        rows = self._problem.rows
        trial = rows.table.rows(slice(0, 2))
        least = least_budget(self._n_players, False)
        method = shap(self._problem.given_model, trial, background=trial, n_samples=least, progress=False).method
        return None if method in ("exact", "kernel") else method

    def model_rows(self, raw: bool = True) -> int:
        """For one check of the ``raw`` score, or else of the output that people read."""
        model = Model(self._problem.model.given, "raw" if raw else None)
        return int(SECONDS * 1e6 / microseconds_per_row(model))

    def warning_of_a_wait(self, n_checks: int) -> str | None:
        """A sentence for the start of so many checks, if they will be long. Only this asks the clock."""
        if self.closed_form:
            return None
        model = Model(self._problem.model.given)
        rows = self._problem.rows.table.rows(slice(0, TIMED_ROWS))
        first = _seconds(partial(model, rows.rows(slice(0, 1))))
        per_row = max(_seconds(partial(model, rows)) - first, 0) / len(rows)
        seconds = n_checks * per_row * max(self.model_rows(), LEAST_SPENT)
        if seconds < LONG:
            return None
        text = "This model is slow, so rows are sampled. Expect about {minutes:,} min."
        return tr(text, minutes=ceil(seconds / 60))

    def to_average(self, method: Callable[..., Any] | None, most: int) -> Allowance:
        """For figures that are means over rows, where each row's values may be rough."""
        return self._allow(method or shap, min(60, most), most, per_row=800, runs=1)

    def to_rank(self, method: Callable[..., Any] | None, most: int, runs: int = 1) -> Allowance:
        """For the order of each row's features, found so many times."""
        return self._allow(method or shap, min(max(20 // runs, 6), most), most, per_row=3000, runs=runs)

    def to_show(self, most: int) -> Allowance:
        """For rows whose SHAP values are each shown, and that also serve as the data of other methods."""
        return self._allow(shap, min(50, most), most, per_row=2000, runs=1)

    def rows_for_pairs(self, n_features: int, most: int) -> int:
        """For Friedman's H, which crosses the rows with themselves for each feature and each pair."""
        crossings = n_features * (n_features + 1) // 2
        return min(max(isqrt(self.model_rows(raw=False) // crossings), 30), most)

    def to_trace(self, method: Callable[..., Any] | None, most: int) -> Allowance:
        """For rows that are explained, and then have their deletion curves traced."""
        allowance = self.to_rank(method, most)
        if self.closed_form:
            return allowance
        per_row = (allowance.n_samples or OTHER_METHODS) + DONORS * most_coalitions(self._n_players)
        return replace(allowance, rows=min(max(self.model_rows() // per_row, 20), most))

    def _allow(self, method: Callable[..., Any], least: int, most: int, per_row: int, runs: int) -> Allowance:
        if self.closed_form:
            return Allowance(most, method)
        total = self.model_rows() // runs
        function, options = (method.func, method.keywords) if isinstance(method, partial) else (method, {})
        if function is not shap or options.get("n_samples") or options.get("method") == "exact":
            return Allowance(min(max(total // (options.get("n_samples") or OTHER_METHODS), least), most), method)
        per_row = max(per_row, least_budget(self._n_players, False))
        rows = min(max(total // per_row, least), most)
        n_samples = max(per_row, min(total // rows, 2 * per_row))
        return Allowance(rows, partial(method, n_samples=n_samples), n_samples)


def texts_to_trace(model: Model, lengths: Sequence[int]) -> Array:
    """The positions of the texts, of so many words each, that may have their deletion curves traced.

    These are the first ones. A text costs about the square of its length, so the longest are passed over as far as it
    takes to test enough of them.
    """
    rows = [TEXT_OVERHEAD + min(2 ** min(n, 30), most_coalitions(n)) * (n / 2 + 2) / TOKENS_PER_ROW for n in lengths]
    seconds = np.array(rows) * microseconds_per_row(model) / 1e6
    for dearest in np.unique(seconds)[::-1]:
        positions = np.flatnonzero(seconds <= dearest)[:MOST_TEXTS]
        positions = positions[seconds[positions].cumsum() <= SECONDS]
        if len(positions) >= min(ENOUGH_TEXTS, len(lengths)):
            return np.asarray(positions)
    cheapest = np.argsort(seconds, kind="stable")
    return np.sort(cheapest[: max((seconds[cheapest].cumsum() <= SECONDS).sum(), LEAST_TEXTS)])


def with_remarks(check: Check, remarks: list[str]) -> Check:
    return replace(check, findings=(*check.findings, *remarks))


def _seconds(call: Callable[[], Any]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start
