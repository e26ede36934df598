"""The entry point. Each command imports what it needs when it runs, so that ``--help`` is instant."""

import atexit
import os
import signal
import sys
import warnings
from contextlib import suppress
from typing import Annotated

import typer

import naze
from naze.cli.check import check
from naze.cli.cite import cite
from naze.cli.counterfactuals import counterfactuals
from naze.cli.demo import demo
from naze.cli.diff import diff
from naze.cli.drift import drift
from naze.cli.effect import effect
from naze.cli.explain import explain
from naze.cli.importance import importance
from naze.cli.report import report
from naze.cli.terminal import in_flags, note
from naze.cli.weak_spots import weak_spots
from naze.runtime.errors import ModelFailedError
from naze.runtime.progress import logged_progress

app = typer.Typer(
    help="Explain a trained model's predictions.\n\nExit codes: 1 bad input, 2 bad usage, 3 a failed check.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (explain, report, importance, effect, counterfactuals, check, demo):
    app.command()(command)
for command in (weak_spots, drift, diff, cite):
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
    warnings.formatwarning = lambda message, *_, **__: f"naze: {in_flags(str(message))}\n"
    warnings.filterwarnings("ignore", "X has feature names, but")  # a file's header is no mistake
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # Ending by an exception lets a half-written file be removed.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with logged_progress():
            app(prog_name="naze")
    except ModelFailedError as error:
        note(f"{error} If it takes a column as dates, name that with --date.")
        sys.exit(1)
    except naze.NazeError as error:
        note(in_flags(str(error)))
        sys.exit(2 if isinstance(error, naze.ArgumentError) else 1)
    except OSError as error:  # such as a full disk behind the standard output
        note(f"{error}. Check the free space and the permissions.")
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, before)


def run() -> None:
    """The installed command. After a failure it ends once the exit handlers have run.

    A thread of Arrow's may still be letting go of a refused file. If it asks for the GIL while Python shuts down, it is
    parked for good, and Arrow then waits for it for ever.
    """
    status = None

    def end() -> None:
        if status and isinstance(status, int):
            with suppress(OSError):
                sys.stdout.flush()
            os._exit(status)

    atexit.register(end)  # the first to be registered is the last to run
    try:
        main()
    except SystemExit as stop:
        status = stop.code
        raise
