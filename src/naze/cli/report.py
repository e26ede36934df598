"""``naze report``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import naze
from naze.cli.options import takes
from naze.cli.terminal import say

if TYPE_CHECKING:
    from naze.cli.request import Request


@takes(
    "background",
    "background_sheet",
    "label",
    "positive",
    "event",
    "identifier",
    "protected",
    "cut",
    "threshold",
    "text_column",
    "pair_column",
    "truncate",
    "preprocess",
    "target",
    "seed",
)
def report(
    request: "Request",
    out: Annotated[Path, Option(help="The HTML file.")] = Path("report.html"),
    rows: Annotated[bool, Option(help="Whether the report shows single rows, photos or texts.")] = True,
    title: Annotated[str | None, Option(help="The page's heading.")] = None,
    scale: Annotated[str | None, Option(help="The unit of the reasons: raw, probability or prediction.")] = None,
) -> None:
    """Write one page to send to a colleague.

    \b
    naze report model.skops customers.csv --label churn --out report.html
    naze report timm/resnet18.a1_in1k photos/ --lang ja
    """
    from naze.data.glossary import Glossary
    from naze.reporting.report import NamedLabels

    request.check_output(out, (".html", ".htm"))
    loaded = request.loaded
    options = request.options(naze.report, path=out, protected=request.protected, ids=loaded.ids, title=title)
    if request.input.protected or request.input.cut:
        options |= request.grouping
    words = request.glossary or Glossary().with_label(request.input.label, request.class_names or ())
    options |= {"glossary": words, "threshold": request.input.threshold, "scale": scale}
    y = loaded.y
    if y is not None and request.input.label:
        y = NamedLabels(y, request.input.label)
    path = naze.report(request.fitted, loaded.data, y, include_rows=rows, **options)
    say(f"Wrote {path}, which contains rows of the data; --no-rows leaves them out" if rows else f"Wrote {path}")
