"""``naze counterfactuals``."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import naze
from naze.cli.options import takes
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import refuse

if TYPE_CHECKING:
    from naze.cli.request import Request

_LIMIT = "What a column may change to, as in amount=500..9000, amount=500.. or plan=plus,pro. Repeatable."


@takes("background", "background_sheet", "identifier", "out", "plot", "as_json", "target", "settings", "seed")
def counterfactuals(
    request: "Request",
    between: Annotated[
        str | None, Option(metavar="LOW..HIGH", help="The range wanted of a regressor. One end may be left out.")
    ] = None,
    threshold: Annotated[float | None, Option(help="The probability that --target must reach.")] = None,
    fixed: Annotated[list[str] | None, Option(help="A column that must not change. Repeatable.")] = None,
    limit: Annotated[list[str] | None, Option(metavar="COLUMN=VALUES", help=_LIMIT)] = None,
    up: Annotated[list[str] | None, Option(help="A column that can only rise. Repeatable.")] = None,
    down: Annotated[list[str] | None, Option(help="A column that can only fall. Repeatable.")] = None,
    cost: Annotated[
        list[str] | None, Option(metavar="COLUMN=FACTOR", help="How hard a column is to change. Repeatable.")
    ] = None,
    options: Annotated[int, Option(min=1, help="The most answers for each row.")] = 1,
    row: Annotated[str | None, Option(help="Only the row with this --id; or else this row, counted from 0.")] = None,
) -> None:
    """The fewest and smallest changes that would turn each prediction.

    \b
    naze counterfactuals model.skops new.csv --background train.csv --target good --fixed age --id customer
    naze counterfactuals prices.json flats.csv --background sold.csv --between 300000.. --up area --out ways.xlsx
    """
    from naze.cli.presenting import present

    request.check_output(request.output.out)
    if request.kind != "table":
        raise ArgumentError("Counterfactuals are for tables. For photos and texts, use naze explain.")
    rising, falling = (set(map(request.column, names or ())) for names in (up, down))
    keywords = request.options(
        naze.counterfactuals,
        threshold=threshold,
        fixed=[*map(request.column, fixed or ()), *sorted(rising & falling)],
        limits={name: _limit(request, name, text) for name, text in _pairs(request, "--limit", limit)},
        directions=dict.fromkeys(sorted(rising), "up") | dict.fromkeys(sorted(falling), "down"),
        costs={name: _number("--cost", text) for name, text in _pairs(request, "--cost", cost)},
        n_options=options,
    )
    if between is not None:
        refuse("a range", **{"--target": request.run.target})
        keywords["target"] = tuple(end and _number("--between", end) for end in _ends("--between", between))
    elif request.wrapped.adapter.task == "regression":
        raise ArgumentError("A regressor needs the range wanted, as in --between 100..200 or --between 100..")
    ways = naze.counterfactuals(request.fitted, request.labelled_rows(request.loaded, row), **keywords)
    ways = replace(ways, index_names=(request.input.identifier or "row",))
    present(request, _with_truths(ways, request.loaded.truths))


def _with_truths(ways: "naze.Counterfactuals", names: Collection[str]) -> "naze.Counterfactuals":
    """The ones and zeros of these columns as the file writes them."""
    before, after = ways.before.copy(), ways.after.copy()
    for j, name in enumerate(ways.feature_names):
        if name in names:
            for cells in (before, after):
                cells[:, j] = [{0: False, 1: True}.get(cell, cell) for cell in cells[:, j]]
    return replace(ways, before=before, after=after)


def _pairs(request: "Request", flag: str, given: list[str] | None) -> list[tuple[str, str]]:
    parts = [text.partition("=") for text in given or ()]
    if lacking := [name for name, equals, _ in parts if not equals]:
        raise ArgumentError(f"{flag} takes COLUMN=VALUE; got {lacking[0]!r}.")
    return [(request.column(name), value) for name, _, value in parts]


def _ends(flag: str, text: str) -> list[str | None]:
    low, dots, high = text.partition("..")
    if not dots:
        raise ArgumentError(f"{flag} takes a range, such as 100..200, 100.. or ..200; got {text!r}.")
    return [low.strip() or None, high.strip() or None]


def _number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ArgumentError(f"{flag} needs a number here; got {text!r}.") from None


def _limit(request: "Request", name: str, text: str) -> Any:
    """A range or a list, of values like those that the background has in the column."""
    from naze.fileio.cells import TRUTHS, tidy

    if request.background is None or name not in request.background:
        return []  # the function says what is amiss
    column = request.background[name]
    known = {str(value): value for value in column.dropna().unique()}

    def value(text: str) -> Any:
        if text not in known and tidy(text) in TRUTHS and column.dropna().isin([0, 1]).all():
            return TRUTHS[tidy(text)]
        return _number("--limit", text) if column.dtype.kind in "iuf" else known.get(text, text)

    if text in known:
        return [known[text]]
    if ".." in text:
        return tuple(end and value(end) for end in _ends("--limit", text))
    return [value(part.strip()) for part in text.split(",")]
