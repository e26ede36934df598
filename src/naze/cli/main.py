"""The entry point. Each command imports what it needs when it runs, so that ``--help`` is instant."""

import os
import sys
import warnings
from typing import Annotated

import typer

import naze
from naze.cli.check import check
from naze.cli.demo import demo
from naze.cli.effect import effect
from naze.cli.explain import explain
from naze.cli.importance import importance
from naze.cli.report import report
from naze.cli.terminal import note

app = typer.Typer(
    help="Explain a trained model's predictions.\n\nExit codes: 1 bad input, 2 bad usage, 3 a failed check.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (explain, report, importance, effect, check, demo):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"naze {naze.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_print_version)] = False,
) -> None:
    pass


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"naze: {message}\n"
    warnings.filterwarnings("ignore", "X has feature names, but")  # a file's header is no mistake
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        app(prog_name="naze")
    except naze.NazeError as error:
        note(str(error))
        sys.exit(2 if isinstance(error, naze.ArgumentError) else 1)
