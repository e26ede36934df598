"""What each command does."""

from collections.abc import Callable
from functools import partial
from typing import Any

import naze
from naze.cli import streaming
from naze.cli.request import Request
from naze.fileio.writers import present, say
from naze.inputs.tables import TableInputs
from naze.models.torch.network import is_network
from naze.results.methods import FUNCTIONS
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import check_choice, refuse

CHECKS = ("shortcuts", "faithfulness", "stability", "correlation", "randomization", "attention", "compare")
CHECKED_ROWS = 200
FAILED = 3


def _local_method(request: Request) -> Any:
    inside = request.kind != "table" and is_network(request.fitted)
    default = "shap" if not inside else "grad_cam" if request.kind == "photo" else "integrated_gradients"
    name = (request.method or default).lower().replace("-", "_")
    check_choice("--method", name, FUNCTIONS)
    return getattr(naze, name)


def explain(request: Request) -> None:
    folder = request.out is not None and (request.out.is_dir() or not request.out.suffix)
    request.check_output(None if folder else request.out)
    method = _local_method(request)
    if request.kind == "table":
        streaming.explain(request, method, folder)
        return
    refuse("photos or texts", **{"--reasons": request.reasons, "--by": request.by, "a folder as --out": folder})
    result = method(request.fitted, request.loaded.data, **request.options(method))
    if not isinstance(result, naze.Attribution):
        raise ArgumentError("A tree surrogate has no values to write. Call naze.lime from Python for it.")
    present(request, result, request.loaded.ids)


def report(request: Request) -> None:
    request.check_output(request.out, (".html", ".htm"))
    loaded, protected = request.loaded, request.protected and [request.column(name) for name in request.protected]
    options = request.options(naze.report, path=request.out, protected=protected, ids=loaded.ids, title=request.title)
    path = naze.report(request.fitted, loaded.data, loaded.y, include_rows=request.rows, **options)
    say(f"Wrote {path}" + ", which contains rows of the data; --no-rows leaves them out" * request.rows)


def importance(request: Request) -> None:
    functions: dict[str | None, tuple[Callable[..., Any], dict[str, Any]]] = {
        "shap": (naze.shap, {}),
        "permutation": (naze.permutation_importance, {}),
        "impurity": (naze.impurity_importance, {}),
        "coefficients": (naze.coefficients, {}),
        "sobol": (naze.sensitivity, {"method": "sobol"}),
        "morris": (naze.sensitivity, {"method": "morris"}),
        "interactions": (naze.friedman_h, {}),
        "surrogate": (naze.surrogate, {}),
    }
    check_choice("--method", request.method, functions)
    request.check_output(request.out)
    function, fixed = functions[request.method]
    if request.method == "impurity":
        refuse("--method impurity, which reads the model alone", DATA=request.data)
    if request.method == "permutation" and not request.label:
        raise ArgumentError("Permutation importance needs the true labels. Name their column with --label.")
    alone = request.method in ("impurity", "coefficients") and request.data is None
    inputs = [] if alone else [request.loaded.data, *[request.loaded.y] * (request.method == "permutation")]
    result = function(request.fitted, *inputs, **request.options(function, **fixed))
    present(request, result.importance() if request.method == "shap" else result)


def effect(request: Request) -> None:
    check_choice("--method", request.method, ("pdp", "ice", "ale"))
    request.check_output(request.out)
    names = tuple(map(request.column, request.features or ()))
    if request.method == "ale" and len(names) != 1:
        raise ArgumentError("ALE takes one feature. Name it after DATA.")
    function: Callable[..., Any] = naze.ale if request.method == "ale" else naze.partial_dependence
    options = request.options(function, individual=request.method == "ice" or None)
    present(request, function(request.fitted, request.loaded.data, names or None, **options))


def check(request: Request) -> int:
    from naze.checks.rerun import run
    from naze.results.check import SEVERITY

    names = [name for each in request.only or CHECKS[:3] for name in each.split(",")]
    for name in names:
        check_choice("--only", name, CHECKS)
    model, data, y, function = request.fitted, request.loaded.data, request.loaded.y, _local_method(request)
    options, tabular = request.options(function), request.kind == "table"
    options.pop("random_state", None)
    shared: dict[str, Any] = {name: options.pop(name, None) for name in ("background", "preprocess")}
    shared["random_state"] = request.seed
    if tabular and shared["background"] is None:
        shared["background"] = data
        say("naze: the data is its own background; --background names another.", error=True)
    method, few = partial(function, **options), data[:8]
    if tabular:
        rows = TableInputs(request.wrapped, data)
        few = rows.take(rows.sample(CHECKED_ROWS, request.seed))
    protected = request.protected and [request.column(name) for name in request.protected]
    asked = method if request.method or request.settings else None
    checks: dict[str, Callable[[], Any]] = {
        "shortcuts": lambda: run(naze.checks.shortcuts, model, data, y=y, protected=protected, method=asked, **shared),
        "faithfulness": lambda: naze.checks.faithfulness(model, run(method, model, few, **shared), few, **shared),
        "stability": lambda: naze.checks.stability(model, few, method=method, **shared),
        "correlation": lambda: naze.checks.correlation(data, random_state=request.seed),
        "randomization": lambda: run(
            naze.checks.randomization,
            model,
            few if is_network(model) else data,
            method=method,
            y=None if is_network(model) else y,
            **shared,
        ),
        "attention": lambda: run(naze.checks.attention, model, few, **shared),
        "compare": lambda: naze.compare(model, few[:20] if tabular else few[:1], **shared),
    }
    results = [checks[name]() for name in names]
    gravity = [
        SEVERITY.index(each.verdict) if isinstance(each, naze.Check) else 0 if each.held_up else 2 for each in results
    ]
    present(request, results, drawn=results[gravity.index(max(gravity))])
    return FAILED if max(gravity) >= 2 - request.strict else 0
