"""``naze importance``."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import naze
from naze.cli.options import takes
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import check_choice, refuse

if TYPE_CHECKING:
    from naze.cli.request import Request

_FUNCTIONS = {
    "shap": "shap",
    "permutation": "permutation_importance",
    "impurity": "impurity_importance",
    "coefficients": "coefficients",
    "sobol": "sensitivity",
    "morris": "sensitivity",
    "interactions": "friedman_h",
    "surrogate": "surrogate",
}


@takes(
    *("background", "background_sheet", "label", "positive", "event", "query", "offset", "text_column"),
    *("out", "plot", "as_json", "target", "settings", "seed"),
    needs_data=False,
)
def importance(
    request: "Request", method: Annotated[str, Option(help=f"One of {', '.join(_FUNCTIONS)}.")] = "shap"
) -> None:
    """What the model as a whole relies on.

    \b
    naze importance model.json --method impurity
    naze importance model.skops test.csv --method permutation --label churn --set scoring=roc_auc
    """
    from naze.cli.presenting import present

    check_choice("--method", method, _FUNCTIONS)
    request.check_output(request.output.out)
    function = getattr(naze, _FUNCTIONS[method])
    arguments = _arguments(request, method)
    options = request.options(function, method=method if function is naze.sensitivity else None)
    if request.input.query:
        options["queries"] = request.loaded.queries
    result = function(request.fitted, *arguments, **options)
    present(request, result.importance() if method == "shap" else result)


def _arguments(request: "Request", method: str) -> list[Any]:
    """What the method takes after the model."""
    if method != "permutation":
        labels = {"--label": request.input.label, "--positive": request.input.positive}
        refuse(f"--method {method}, which compares with no true labels", **labels)
    if method == "impurity":
        refuse("--method impurity, which reads the model alone", DATA=request.input.data)
        return []
    if method == "coefficients" and request.input.data is None:
        return []
    if method != "permutation":
        return [request.loaded.data]
    if not request.input.label and request.wrapped.adapter.task not in ("clustering", "outliers"):
        raise ArgumentError("Permutation importance needs the true labels. Name their column with --label.")
    return [request.loaded.data, request.loaded.y]
