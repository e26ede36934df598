"""``naze weak-spots``."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import naze
from naze.cli.options import takes
from naze.runtime.errors import ArgumentError

if TYPE_CHECKING:
    from naze.cli.request import Request

_FEATURE = "A column that rules may test, also one that the model does not take. Repeatable. By default the model's."


@takes("label", "positive", "out", "plot", "as_json", "settings", "seed")
def weak_spots(
    request: "Request",
    loss: Annotated[str | None, Option(help="zero_one, log_loss, absolute_error or squared_error.")] = None,
    feature: Annotated[list[str] | None, Option(help=_FEATURE)] = None,
) -> None:
    """Short rules for the groups of rows on which the model does badly.

    \b
    naze weak-spots model.skops test.csv --label churn --plot spots.png
    """
    from naze.cli.presenting import present

    if not request.input.label:
        raise ArgumentError("Weak spots need the true labels. Name their column with --label.")
    request.check_output(request.output.out)
    loaded = request.table(feature or ())
    features = [loaded.column(name) for name in feature] if feature else None
    options = request.options(naze.weak_spots, loss=loss, features=features)
    present(request, naze.weak_spots(request.fitted, loaded.data, loaded.y, **options))
