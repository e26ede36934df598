"""``naze effect``."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import naze
from naze.cli.options import takes
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import check_choice

if TYPE_CHECKING:
    from naze.cli.request import Request

_FEATURES = "One feature, or two for their joint effect; by default all."


@takes("offset", "out", "plot", "as_json", "target", "settings")
def effect(
    request: "Request",
    features: Annotated[list[str] | None, Argument(help=_FEATURES)] = None,
    method: Annotated[str, Option(help="pdp, ice or ale.")] = "pdp",
    part: Annotated[str | None, Option(help="For a date, the part to vary: hour, weekday or month.")] = None,
) -> None:
    """How the prediction moves with a feature.

    \b
    naze effect model.skops customers.csv tenure --method ale --plot tenure.png
    """
    from naze.cli.presenting import present

    check_choice("--method", method, ("pdp", "ice", "ale"))
    request.check_output(request.output.out)
    names = tuple(map(request.column, features or ()))
    if method == "ale" and len(names) > 1:
        raise ArgumentError("ALE takes one feature. Name it after DATA, or name none for all.")
    function: Callable[..., Any] = naze.ale if method == "ale" else naze.partial_dependence
    options = request.options(function, part=part, individual=True if method == "ice" else None)
    present(request, function(request.fitted, request.loaded.data, names or None, **options))
