"""Fairness: the function that users call."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from naze.checks.fairness.attributes import attributes_of
from naze.checks.fairness.audit import Audit
from naze.checks.fairness.carriers import ExplainedRows
from naze.checks.fairness.outcomes import outcomes_of
from naze.checks.findings import Findings
from naze.checks.rerun import in_order_of
from naze.methods.labels import Labels
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.check import Check
from naze.runtime.errors import ArgumentError
from naze.runtime.options import RunOptions
from naze.runtime.validation import listing, refuse


def fairness(
    model: Any,
    data: Any,
    y: Any = None,
    *,
    protected: Any,
    cuts: Mapping[str, Any] | None = None,
    target: Any = None,
    threshold: float | None = None,
    method: Callable[..., Any] | None = None,
    attribution: Attribution | None = None,
    random_state: int | None = 0,
) -> Check:
    """Compare a model's decisions and errors between groups, and find the features and proxies that carry a gap.

    A decision is what the model's own ``predict`` returns. Of a regressor, the mean predictions and errors are
    compared. Rates are measured on all rows, and proxies are looked for in up to 10,000.

    Args:
        model: A fitted model, a Pipeline, a network, or a function.
        data: A table of n rows, best ones that the model was not fitted on.
        y: The true labels, of shape (n,). Without them, errors and calibration are not compared.
        protected: A column of ``data``, which need not be among the model's; values of shape (n,), such as a Series,
            which is matched by its index; or a list, frame or dict of several. Several are compared one by one, and in
            combination.
        cuts: Where the groups of a number or a date begin, as in ``{"age": [40, 65]}``. By default, one with more
            than ten values (25 whole ones) is cut into thirds.
        target: The one class or output to judge, such as the favourable decision. By default, all are.
        threshold: Decide by this rather than by ``predict``: a row is selected from this probability of ``target``
            (by default the second of two classes), or from this value of an output that is no probability.
            The rows below it are judged too, unless ``target`` names one of two classes, or the only output.
        method: How to explain: by default `shap`. It is run on about 1,000 rows, and about 50 of any small group.
        attribution: An explanation of all of ``data``, column by column, that you have already.
        random_state: The seed of any sampling. None draws a new one.

    Returns:
        A `Check` whose ``rates`` is a frame of each group's measures with their 95% intervals. By attribute,
        ``figures["gaps"]`` holds each feature's share of a gap, and ``figures["proxies"]`` each proxy's AUC.

    Examples:
        >>> check = naze.checks.fairness(model, X, y, protected="age", cuts={"age": 40}, target=1)
        >>> check.verdict
        'fail'
        >>> check.rates.query("measure == 'decision rate'")["group"].tolist()
        ['age < 40', 'age >= 40']
    """
    problem = Problem.of_table(model, data, run=RunOptions(random_state=random_state))
    attributes = attributes_of(problem.rows, protected, cuts)
    if not attributes:
        raise ArgumentError("protected is empty. Name a column of the data, or pass a Series with each row's group.")
    outcomes = outcomes_of(problem, None if y is None else Labels(problem, y), target, threshold)
    if attribution is None:
        explained = ExplainedRows.sampled(problem, attributes, method)
    else:
        refuse("an attribution that is given", method=method)
        explained = ExplainedRows.evenly(in_order_of(problem.inputs, attribution), np.arange(len(problem.rows)))
    if missing := [name for name in problem.rows.players.names if name not in explained.shares]:
        raise ArgumentError(
            f"The attribution has no values for {listing(missing)}, so their use cannot be judged. Explain each of the "
            "model's columns under its own name, without groups."
        )
    audit = Audit(Findings(), problem, outcomes, explained)
    audit.findings.remarks += explained.remarks
    audit.examine(attributes)
    return audit.check()
