"""``naze diff``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import naze
from naze.cli.options import takes

if TYPE_CHECKING:
    from naze.cli.request import Request


@takes("background", "background_sheet", "identifier", "out", "plot", "as_json", "target", "settings", "seed")
def diff(
    request: "Request",
    against: Annotated[str, Option(metavar="MODEL", help="The old model, which MODEL is compared with.")],
    scale: Annotated[str | None, Option(help="raw, probability or prediction.")] = None,
    row: Annotated[str | None, Option(help="Only the row with this --id; or else this row, counted from 0.")] = None,
) -> None:
    """Why a new model and an old one disagree on the same rows. By default those are the background too.

    \b
    naze diff new.json customers.csv --against old.json --out changes.csv
    naze diff new.json customers.csv --against old.json --id customer --row A-1042 --plot why.png
    """
    from naze.cli.presenting import present

    request.check_outputs(also_read=Path(against))
    old = replace(request, input=replace(request.input, model=against))
    difference = _explained(request, scale, row) - _explained(old, scale, row)
    present(request, difference, frame=_with_predictions(difference))


def _explained(request: "Request", scale: str | None, row: str | None) -> "naze.Attribution":
    """Each model reads the file as it needs it."""
    loaded = request.table()
    options = {"background": request.labelled_rows(loaded, None)} | request.options(naze.shap, scale=scale)
    return naze.shap(request.fitted, request.labelled_rows(loaded, row), **options)


def _with_predictions(difference: "naze.Attribution") -> Any:
    frame = difference.to_frame()
    more = {"base_value": difference.base_values, "difference": difference.prediction}
    more |= {name: difference.diagnostics[name] for name in ("old_prediction", "new_prediction")}
    if difference.std_error.any():
        more["max_std_error"] = difference.std_error.max(1)
    for name, column in more.items():
        while name in frame:
            name = f"_{name}"
        frame[name] = column.ravel()
    return frame
