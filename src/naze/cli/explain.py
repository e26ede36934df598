"""``naze explain``."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Option

import naze
from naze.cli.options import takes
from naze.results.methods import FUNCTIONS
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import refuse

if TYPE_CHECKING:
    from naze.cli.request import Request

_METHODS = f"One of {', '.join(FUNCTIONS)}. By default, the one that measured best for such a model."
_WAYS = "A .npz of naze counterfactuals on the same DATA. It adds what would change it to each of --reasons."
_OUT = "A .csv, .parquet, .xlsx or .npz file; or a folder, which can be resumed."


@takes(
    *(
        "background",
        "background_sheet",
        "label",
        "positive",
        "identifier",
        "offset",
        "text",
        "text_column",
        "pair",
        "pair_column",
        "truncate",
        "preprocess",
    ),
    *("plot", "as_json", "target", "candidates", "rather_than", "settings", "seed"),
    needs_data=False,
)
def explain(
    request: "Request",
    method: Annotated[str | None, Option(help=_METHODS)] = None,
    out: Annotated[Path | None, Option(help=_OUT)] = None,
    scale: Annotated[str | None, Option(help="raw, probability, prediction, or loss with --label.")] = None,
    reasons: Annotated[int | None, Option(help="Write up to this many features that push toward the target.")] = None,
    ways: Annotated[Path | None, Option(help=_WAYS)] = None,
    by: Annotated[str | None, Option(help="A column whose groups are summarised, and drawn, apart.")] = None,
    every: Annotated[str | None, Option(help="For dates in --by: hour, day, week, month, quarter or year.")] = None,
    part: Annotated[str | None, Option(help="For dates in --by, a part that recurs: hour, weekday or month.")] = None,
) -> None:
    """Share each prediction among its columns, pixels or words.

    \b
    naze explain model.json customers.csv --out why.csv
    naze explain model.skops new.parquet --background train.parquet --reasons 4 --id customer --out why/
    naze explain timm/resnet18.a1_in1k cat.jpg --plot cat.png
    naze explain reviews.skops --text "Sturdy, but slow." --method lime --set n_features=3
    naze explain distilbert/distilgpt2 --text "The Louvre is in" --target Paris --rather-than Lyon
    """
    from naze.cli.cohorts import By
    from naze.cli.photos import explain_photos
    from naze.cli.presenting import present
    from naze.cli.streaming import TableRun

    if scale != "loss":
        refuse("a run without --scale loss", **{"--label": request.input.label})
    elif not request.input.label:
        raise ArgumentError("--scale loss needs the true labels. Name their column with --label.")
    elif (method or "shap").lower() != "shap":
        raise ArgumentError(f"--scale loss belongs to SHAP, and not to {method}. Leave out --method.")
    if reasons is None:
        refuse("a run without --reasons", **{"--ways": ways})
    if not by:
        refuse("a run without --by", **{"--every": every, "--part": part})
    cohorts = By(by, cast(Any, every), cast(Any, part)) if by else None
    to_folder = out is not None and (out.is_dir() or not out.suffix)
    if not to_folder:
        request.check_output(out)
    functions = request.local_methods(method, scale)
    if request.kind == "table":
        options = request.options(functions[0], scale=scale)
        TableRun(request, functions[0], options, reasons, cohorts, to_folder, ways).run()
        return
    refuse(
        "photos or texts",
        **{"--reasons": reasons, "--by": by, "--scale loss": scale == "loss", "a folder as --out": to_folder},
    )
    from naze.methods.explain import first_that_serves, unguarded

    def attempt(function: Callable[..., Any]) -> None:
        """Nothing is written before the last input has been explained."""
        options = request.options(unguarded(function), scale=scale)
        if request.kind == "photo" and not (out and out.suffix.lower() == ".npz"):
            explain_photos(request, function, options)
            return
        result = function(request.fitted, request.loaded.data, **options)
        if not isinstance(result, naze.Attribution):
            raise ArgumentError("A tree surrogate has no values to write. Call naze.lime from Python for it.")
        present(request, result, request.loaded.ids)

    first_that_serves(functions, attempt)
