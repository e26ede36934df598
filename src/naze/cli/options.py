"""The options that commands share, each declared once. This imports nothing heavy, so that ``--help`` is instant."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

Lang = Annotated[str, Option(help="The language of figures, verdicts and reports: en or ja.")]
_DATA = "A table (CSV, TSV, Parquet, JSON Lines, xlsx), a .txt of texts, a photo, or a folder of photos."


@dataclass(frozen=True)
class InputOptions:
    """What is read, and how."""

    model: Annotated[str, Argument(help="A model file or folder, a hub name, or module:attribute.")]
    data: Annotated[Path | None, Argument(help=_DATA)] = None
    background: Annotated[Path | None, Option(help="Reference rows, such as the training data.")] = None
    label: Annotated[
        str | None, Option(help="The column of true labels. Photos take theirs from their subfolders.")
    ] = None
    positive: Annotated[str | None, Option(help="The label that a model of classes 0 and 1 calls 1.")] = None
    event: Annotated[
        str | None, Option(help="For a survival model, the column that is 1 where the event was seen at --label.")
    ] = None
    query: Annotated[str | None, Option(help="For a ranker, the column that names each row's query.")] = None
    identifier: Annotated[str | None, Option("--id", help="A column that names each row, carried through.")] = None
    offset: Annotated[
        str | None, Option(help="The column of each row's offset on the raw scale, for a model trained with one.")
    ] = None
    protected: Annotated[
        list[str] | None, Option(help="A column that should not drive the prediction. Repeatable.")
    ] = None
    cut: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUES", help="Where a protected number's groups begin, as in age=40,65. Repeatable."),
    ] = None
    threshold: Annotated[float | None, Option(help="The probability or score from which a row counts as selected.")] = (
        None
    )
    text: Annotated[list[str] | None, Option(help="A text to explain, in place of DATA. Repeatable.")] = None
    text_column: Annotated[str | None, Option(help="The column that holds the texts.")] = None
    pair: Annotated[list[str] | None, Option(help="The second text of each --text, such as a passage.")] = None
    pair_column: Annotated[str | None, Option(help="The column that holds the second text of each pair.")] = None
    truncate: Annotated[bool, Option("--truncate", help="Cut a text that is too long for the network.")] = False
    preprocess: Annotated[
        str | None, Option(metavar="MODULE:ATTRIBUTE", help="What turns a photo into the network's input.")
    ] = None
    decimal: Annotated[str | None, Option(help="The decimal mark, . or , where the file does not tell.")] = None
    encoding: Annotated[str | None, Option(help="The text encoding, where the start of the file does not tell.")] = None
    sheet: Annotated[str | None, Option(help="The sheet to read, where a workbook has several.")] = None
    background_sheet: Annotated[str | None, Option(help="The same for the background.")] = None
    date: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN[=FORM@ZONE]",
            help="A column of dates, as in joined, joined=%d/%m/%Y or joined=@Asia/Tokyo. Repeatable.",
        ),
    ] = None
    allow_unseen: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column that may hold mostly categories new to the model. Repeatable."),
    ] = None
    trust_pickle: Annotated[bool, Option("--trust-pickle", help="Open a pickle, which runs its code.")] = False


@dataclass(frozen=True)
class OutputOptions:
    """Where the result goes."""

    out: Annotated[Path | None, Option(help="Where to write the result: .csv, .parquet, .xlsx or .npz.")] = None
    plot: Annotated[Path | None, Option(help="Where to draw it: .png, .svg or .pdf.")] = None
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a summary.")] = False
    lang: Lang = "en"
    glossary: Annotated[
        Path | None, Option(help="Your words for columns, categories and classes: .json, .toml, .csv or .xlsx.")
    ] = None


@dataclass(frozen=True)
class RunOptions:
    """What is handed on to the Python function."""

    target: Annotated[str | None, Option(help="The class or output to explain or judge.")] = None
    candidates: Annotated[
        str | None, Option(metavar="A,B,C", help="Labels for an entailment model to choose among, zero-shot.")
    ] = None
    rather_than: Annotated[str | None, Option(help="What a language model might have said in place of --target.")] = (
        None
    )
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any other option of the Python function. Repeatable."),
    ] = None
    seed: Annotated[int, Option(min=0, help="The seed of any sampling.")] = 0


_GROUPS = (InputOptions, OutputOptions, RunOptions)
_ALWAYS = ("model", "data", "decimal", "encoding", "sheet", "date", "allow_unseen", "trust_pickle", "lang", "glossary")
Command = Callable[..., Any]


def takes(*names: str, needs_data: bool = True) -> Callable[[Command], Command]:
    """Give a command the shared options of these names, and those that every command has.

    The command receives them as one `Request`, before its own options, and may return an exit code. One of its own
    options that has the name of a shared one replaces that one's help and default.
    """

    def decorate(command: Command) -> Command:
        own = dict(inspect.signature(command).parameters)
        del own["request"]
        shared = _parameters((*_ALWAYS, *names))
        data = shared.pop("data")
        if needs_data:
            data = data.replace(default=inspect.Parameter.empty)
        parameters = [shared.pop("model"), data, *own.values(), *shared.values()]

        @wraps(command, assigned=("__name__", "__doc__"))
        def run(**given: Any) -> None:
            from naze.cli.request import Request
            from naze.runtime.language import language

            request = Request(*(_filled(group, given) for group in _GROUPS))
            with language(given["lang"]):
                request.check_glossary()
                code = command(request, **{name: given[name] for name in own})
            raise typer.Exit(code or 0)

        signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in parameters])
        run.__dict__.update(__signature__=signature)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _parameters(names: tuple[str, ...]) -> dict[str, inspect.Parameter]:
    declared = [each for group in _GROUPS for each in inspect.signature(group).parameters.values()]
    return {each.name: each for each in declared if each.name in names}


def _filled(group: Any, given: dict[str, Any]) -> Any:
    return group(**{each.name: given[each.name] for each in fields(group) if each.name in given})
