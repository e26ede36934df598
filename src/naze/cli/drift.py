"""``naze drift``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import naze
from naze.cli.options import takes
from naze.cli.terminal import note

if TYPE_CHECKING:
    from naze.cli.request import Request


@takes("out", "plot", "as_json", "target", "settings", "seed")
def drift(
    request: "Request",
    after: Annotated[Path, Argument(help="The later rows. DATA holds the earlier ones.")],
    after_sheet: Annotated[
        str | None, Option(help="The sheet of the later rows, where a workbook has several.")
    ] = None,
    scale: Annotated[str | None, Option(help="raw, probability or prediction.")] = None,
) -> None:
    """Why the mean prediction moved from one table to another.

    \b
    naze drift model.skops march.csv april.csv --plot drift.png
    """
    from naze.cli.presenting import present
    from naze.fileio.reader import TableFile

    request.check_outputs(also_read=after)
    earlier = request.table().data
    later = (
        TableFile(after, request.wrapped, [], replace(request.read_options, sheet=after_sheet), note).whole().features
    )
    present(request, naze.drift(request.fitted, earlier, later, **request.options(naze.drift, scale=scale)))
