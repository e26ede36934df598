"""``naze check``."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import naze
from naze.cli.options import takes
from naze.cli.terminal import note
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import check_choice, refuse

if TYPE_CHECKING:
    from naze.cli.request import Request

CHECKS = ("shortcuts", "faithfulness", "stability", "fairness", "correlation", "randomization", "attention", "compare")
CHECKED_ROWS = 200
COMPARED_ROWS = 20
CHECKED_ITEMS = 8
FAILED = 3
_ONLY = f"One of {', '.join(CHECKS)}. Repeatable. By default the first three, and fairness with --protected."


@takes(
    "background",
    "background_sheet",
    "label",
    "positive",
    "event",
    "protected",
    "cut",
    "threshold",
    "target",
    "text_column",
    "pair_column",
    "truncate",
    "preprocess",
    "as_json",
    "settings",
    "seed",
)
def check(
    request: "Request",
    only: Annotated[list[str] | None, Option(help=_ONLY)] = None,
    method: Annotated[str | None, Option(help="The method to check, as for explain.")] = None,
    strict: Annotated[bool, Option("--strict", help="Count a warning as a failure.")] = False,
    plot: Annotated[Path | None, Option(help="Where to draw the gravest check: .png, .svg or .pdf.")] = None,
) -> int:
    """Test the model and its explanations. A failed check exits with 3, so this can guard a CI job.

    \b
    naze check model.skops test.csv --label churn --protected gender
    """
    from naze.cli.presenting import present
    from naze.results.check import SEVERITY

    protected = request.input.protected
    names = [name for each in only or CHECKS[: 4 if protected else 3] for name in each.split(",")]
    for name in names:
        check_choice("--only", name, CHECKS)
    if not {"shortcuts", "fairness"} & set(names):
        refuse("checks other than shortcuts and fairness", **{"--protected": protected or None})
    if request.input.label and not {"shortcuts", "fairness", "randomization"} & set(names):
        note("these checks use no labels, so --label only sets its column aside.")
    if "fairness" not in names and (request.grouping or request.run.target is not None):
        raise ArgumentError(
            "--cut, --threshold and --target are for the fairness check. Add it to --only, or leave them out."
        )
    if "fairness" in names and not protected:
        raise ArgumentError("The fairness check compares groups. Name their column with --protected.")
    checks = _checks(request, method, names)
    results = [checks[name]() for name in names]
    gravest = max(results, key=lambda result: SEVERITY.index(_verdict(result)))
    present(request, results, drawn=gravest)
    failing = ("warn", "fail") if strict else ("fail",)
    return FAILED if _verdict(gravest) in failing else 0


def _verdict(result: Any) -> Any:
    if isinstance(result, naze.Check):
        return result.verdict
    return "pass" if result.held_up else "fail"


def _checks(request: "Request", method_name: str | None, names: list[str]) -> dict[str, Callable[[], Any]]:
    """Each check, ready to run."""
    from naze.checks.budget import Allowance, Budget, with_remarks
    from naze.checks.rerun import run
    from naze.models.torch.network import is_network
    from naze.problem import Problem

    model = request.fitted
    data = request.loaded.data
    y = request.loaded.y
    seed = request.run.seed
    function = request.method_to_check(method_name, CHECKED_ITEMS)
    options = request.options(function)
    options.pop("random_state", None)
    judged = {"target": options.pop("target")} if request.run.target is not None else {}
    shared: dict[str, Any] = {name: options.pop(name, None) for name in ("background", "preprocess")}
    shared["random_state"] = seed
    method = partial(function, **options)
    asked = method if method_name or request.run.settings else None

    if request.kind == "table":
        problem = Problem.of_table(model, data)
        rows, budget = problem.rows, Budget(problem)
        traced = budget.to_trace(method, CHECKED_ROWS)
        few = rows.take(rows.sample(traced.rows, seed))
        compared = few[: budget.to_rank(None, COMPARED_ROWS, runs=COMPARED_ROWS).rows]
        if shared["background"] is None:
            shared["background"] = data
            note("the data is its own background; --background names another.")
        if wait := budget.warning_of_a_wait(len(set(names) - {"correlation"})):
            note(wait)
    else:
        traced = Allowance(CHECKED_ITEMS, method)
        few = data[:CHECKED_ITEMS]
        compared = few[:1]

    def faithfulness() -> Any:
        found = naze.checks.faithfulness(model, run(traced.method, model, few, **shared), few, **shared)
        return with_remarks(found, traced.remarks(len(few), len(data)))

    def stability() -> Any:
        return naze.checks.stability(model, data if request.kind == "table" else few, method=method, **shared)

    def randomization() -> Any:
        if is_network(model):
            return run(naze.checks.randomization, model, few, method=method, **shared)
        return run(naze.checks.randomization, model, data, method=method, y=y, **shared)

    search = partial(run, y=y, method=asked, **shared)
    protected = request.protected
    unaudited = None if "fairness" in names else protected
    return {
        "shortcuts": lambda: search(naze.checks.shortcuts, model, data, protected=unaudited),
        "fairness": lambda: search(
            naze.checks.fairness, model, data, protected=protected, **request.grouping, **judged
        ),
        "faithfulness": faithfulness,
        "stability": stability,
        "correlation": lambda: naze.checks.correlation(data, random_state=seed),
        "randomization": randomization,
        "attention": lambda: run(naze.checks.attention, model, few, **shared),
        "compare": lambda: naze.compare(model, compared, **shared),
    }
