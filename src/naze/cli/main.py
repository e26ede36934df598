"""The commands and their options. Each imports what it needs when it runs, so that ``--help`` is instant."""

import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import naze
from naze.results.methods import FUNCTIONS

app = typer.Typer(
    help="Explain a trained model's predictions.\n\nExit codes: 1 bad input, 2 bad usage, 3 a failed check.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ModelArgument = Annotated[str, Argument(help="A model file or folder, a hub name, or module:attribute.")]
DATA_HELP = "A table (CSV, TSV, Parquet, JSON Lines, xlsx), a .txt of texts, a photo, or a folder of photos."
DataArgument = Annotated[Path, Argument(help=DATA_HELP)]
OptionalData = Annotated[Path | None, Argument(help=DATA_HELP)]
Background = Annotated[Path | None, Option(help="Reference rows, such as the training data.")]
Target = Annotated[str | None, Option(help="The class or output to explain.")]
Label = Annotated[str | None, Option(help="The column of true labels. Photos take theirs from their subfolders.")]
Positive = Annotated[str | None, Option(help="The label that a model of classes 0 and 1 calls 1.")]
Identifier = Annotated[str | None, Option("--id", help="A column that names each row, carried through.")]
Protected = Annotated[list[str] | None, Option(help="A column that should not drive the prediction. Repeatable.")]
TextColumn = Annotated[str | None, Option(help="The column that holds the texts.")]
Out = Annotated[Path | None, Option(help="Where to write the result: .csv, .parquet, .xlsx or .npz.")]
Plot = Annotated[Path | None, Option(help="Where to draw it: .png, .svg or .pdf.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a summary.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other option of the Python function. Repeatable.")
]
Preprocess = Annotated[
    str | None, Option(metavar="MODULE:ATTRIBUTE", help="What turns a photo into the network's input.")
]
Lang = Annotated[str, Option(help="The language of figures, verdicts and reports: en or ja.")]
Seed = Annotated[int, Option(help="The seed of any sampling.")]
Decimal = Annotated[str | None, Option(help="The decimal mark, . or , where the file does not tell.")]
Encoding = Annotated[str | None, Option(help="The text encoding, where the start of the file does not tell.")]
Trust = Annotated[bool, Option("--trust-pickle", help="Open a pickle, which runs its code.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"naze {naze.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, Option("--version", help="Show the version.", callback=_print_version)] = False,
) -> None:
    pass


def _run(command: str, arguments: dict[str, Any]) -> None:
    from naze.cli import commands
    from naze.cli.request import Request
    from naze.runtime.language import language

    with language(arguments.pop("lang")):
        raise typer.Exit(getattr(commands, command)(Request(**arguments)) or 0)


@app.command()
def explain(
    model: ModelArgument,
    data: OptionalData = None,
    method: Annotated[
        str | None,
        Option(
            help=f"One of {', '.join(FUNCTIONS)}. By default shap; for a network's photos grad_cam, and for its "
            "texts integrated_gradients."
        ),
    ] = None,
    out: Annotated[
        Path | None, Option(help="A .csv, .parquet, .xlsx or .npz file; or a folder, which can be resumed.")
    ] = None,
    background: Background = None,
    target: Target = None,
    scale: Annotated[str | None, Option(help="raw, probability or prediction.")] = None,
    reasons: Annotated[int | None, Option(help="Write up to this many features that push toward the target.")] = None,
    identifier: Identifier = None,
    by: Annotated[str | None, Option(help="A column whose groups are summarised apart.")] = None,
    text: Annotated[list[str] | None, Option(help="A text to explain, in place of DATA. Repeatable.")] = None,
    text_column: TextColumn = None,
    plot: Plot = None,
    as_json: Json = False,
    settings: Settings = None,
    preprocess: Preprocess = None,
    lang: Lang = "en",
    seed: Seed = 0,
    decimal: Decimal = None,
    encoding: Encoding = None,
    trust_pickle: Trust = False,
) -> None:
    """Share each prediction among its columns, pixels or words.

    \b
    naze explain model.json customers.csv --out why.csv
    naze explain model.skops new.parquet --background train.parquet --reasons 4 --id customer --out why/
    naze explain timm/resnet18.a1_in1k cat.jpg --plot cat.png
    naze explain reviews.skops --text "Sturdy, but slow." --method lime --set n_features=3
    """
    _run("explain", locals())


@app.command()
def report(
    model: ModelArgument,
    data: DataArgument,
    out: Annotated[Path, Option(help="The HTML file.")] = Path("report.html"),
    label: Label = None,
    positive: Positive = None,
    background: Background = None,
    target: Target = None,
    protected: Protected = None,
    identifier: Identifier = None,
    text_column: TextColumn = None,
    rows: Annotated[bool, Option(help="Whether the report shows single rows, photos or texts.")] = True,
    title: Annotated[str | None, Option(help="The page's heading.")] = None,
    preprocess: Preprocess = None,
    lang: Lang = "en",
    seed: Seed = 0,
    decimal: Decimal = None,
    encoding: Encoding = None,
    trust_pickle: Trust = False,
) -> None:
    """Write one page to send to a colleague.

    \b
    naze report model.skops customers.csv --label churn --out report.html
    naze report timm/resnet18.a1_in1k photos/ --lang ja
    """
    _run("report", locals())


@app.command()
def importance(
    model: ModelArgument,
    data: OptionalData = None,
    method: Annotated[
        str, Option(help="shap, permutation, impurity, coefficients, sobol, morris, interactions or surrogate.")
    ] = "shap",
    label: Label = None,
    positive: Positive = None,
    background: Background = None,
    target: Target = None,
    text_column: TextColumn = None,
    out: Out = None,
    plot: Plot = None,
    as_json: Json = False,
    settings: Settings = None,
    lang: Lang = "en",
    seed: Seed = 0,
    decimal: Decimal = None,
    encoding: Encoding = None,
    trust_pickle: Trust = False,
) -> None:
    """What the model as a whole relies on.

    \b
    naze importance model.json --method impurity
    naze importance model.skops test.csv --method permutation --label churn --set scoring=roc_auc
    """
    _run("importance", locals())


@app.command()
def effect(
    model: ModelArgument,
    data: DataArgument,
    features: Annotated[
        list[str] | None, Argument(help="One feature, or two for their joint effect; by default all.")
    ] = None,
    method: Annotated[str, Option(help="pdp, ice or ale.")] = "pdp",
    target: Target = None,
    out: Out = None,
    plot: Plot = None,
    as_json: Json = False,
    settings: Settings = None,
    lang: Lang = "en",
    decimal: Decimal = None,
    encoding: Encoding = None,
    trust_pickle: Trust = False,
) -> None:
    """How the prediction moves with a feature.

    \b
    naze effect model.skops customers.csv tenure --method ale --plot tenure.png
    """
    _run("effect", locals())


@app.command()
def check(
    model: ModelArgument,
    data: DataArgument,
    only: Annotated[
        list[str] | None,
        Option(
            help="shortcuts, faithfulness, stability, correlation, randomization, attention or compare. Repeatable. "
            "By default the first three."
        ),
    ] = None,
    method: Annotated[str | None, Option(help="The method to check, as for explain.")] = None,
    label: Label = None,
    positive: Positive = None,
    background: Background = None,
    protected: Protected = None,
    text_column: TextColumn = None,
    strict: Annotated[bool, Option("--strict", help="Count a warning as a failure.")] = False,
    plot: Annotated[Path | None, Option(help="Where to draw the gravest check: .png, .svg or .pdf.")] = None,
    as_json: Json = False,
    settings: Settings = None,
    preprocess: Preprocess = None,
    lang: Lang = "en",
    seed: Seed = 0,
    decimal: Decimal = None,
    encoding: Encoding = None,
    trust_pickle: Trust = False,
) -> None:
    """Test the model and its explanations. A failed check exits with 3, so this can guard a CI job.

    \b
    naze check model.skops test.csv --label churn --protected gender
    """
    _run("check", locals())


@app.command()
def demo(
    out: Annotated[Path, Option(help="The folder for the report.")] = Path("naze-demo"), lang: Lang = "en"
) -> None:
    """Train a model on a data set that scikit-learn ships, and write a report and figures."""
    from naze.cli.demo import run

    run(out, lang)


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"naze: {message}\n"
    warnings.filterwarnings("ignore", "X has feature names, but")  # a file's header is no mistake
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        app(prog_name="naze")
    except naze.NazeError as error:
        print("naze:", "".join(c if c.isprintable() else " " for c in str(error)), file=sys.stderr)
        sys.exit(2 if isinstance(error, naze.ArgumentError) else 1)
