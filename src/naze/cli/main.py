"""The commands and their options. Each imports what it needs when it runs, so that ``--help`` is instant."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

import naze

app = typer.Typer(
    help="Explain a trained model's predictions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"naze {naze.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_print_version)] = False,
) -> None:
    pass


@app.command()
def explain(
    model: Annotated[Path, typer.Argument(help="An XGBoost, LightGBM, CatBoost or skops file.")],
    data: Annotated[Path, typer.Argument(help="The rows to explain: CSV, TSV, Parquet, JSON Lines or xlsx.")],
    out: Annotated[Path | None, typer.Option(help="Where to write the values: .csv, .parquet or .npz.")] = None,
    background: Annotated[Path | None, typer.Option(help="Reference rows, such as the training data.")] = None,
    target: Annotated[str | None, typer.Option(help="The class or output to explain.")] = None,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark, . or , where the file does not tell.")] = None,
    trust_pickle: Annotated[bool, typer.Option("--trust-pickle", help="Open a pickle, which runs its code.")] = False,
) -> None:
    """Share each row's prediction among its features (SHAP).

    \b
    naze explain model.json customers.csv --out why.csv
    naze explain model.skops new.parquet --background train.parquet --out why.parquet
    """
    from naze.cli.tables import TableFile
    from naze.cli.writing import check_output, write
    from naze.core.errors import check_choice
    from naze.core.model import Model

    check_choice("--decimal", decimal, (None, ".", ","))
    if out:
        check_output(out, (model, data, background))
    fitted = naze.load_model(model, trust_pickle=trust_pickle)
    wrapped = Model(fitted)
    rows = TableFile(data, wrapped, decimal=decimal).whole().features
    reference = TableFile(background, wrapped, decimal=decimal).whole().features if background else None
    labels = {str(label): label for label in wrapped.adapter.classes or range(10_000)}
    result = naze.shap(fitted, rows, background=reference, target=target and labels.get(target, target))
    if out:
        write(result, out)
    print(result)


@app.command()
def demo(out: Annotated[Path, typer.Option(help="The folder for the figures.")] = Path("naze-demo")) -> None:
    """Train a model on a data set that scikit-learn ships, explain it, and write figures."""
    from naze.cli.demo import run

    run(out)


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"naze: {message}\n"
    try:
        app(prog_name="naze")
    except naze.NazeError as error:
        print("naze:", "".join(c if c.isprintable() else " " for c in str(error)), file=sys.stderr)
        sys.exit(2 if isinstance(error, naze.ArgumentError) else 1)
