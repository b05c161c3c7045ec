"""The command line: parse, call, print, exit status. Imports wait, so that --help is quick."""

import gc
import os
import signal
import sys
from contextlib import suppress
from types import FrameType
from typing import Annotated, NoReturn

import typer
from typer import Option

from hpsearch.cli import models, runs, studies
from hpsearch.cli.common import tell
from hpsearch.errors import InputError, SearchError

app = typer.Typer(
    help="Hyperparameter search from a table or small images to a tuned neural network.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for _command in (
    studies.init,
    studies.check,
    studies.run,
    runs.show,
    runs.report,
    runs.dashboard,
    models.predict,
    studies.schema,
):
    app.command()(_command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"hpsearch {version('hpsearch')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Typer reads the options that precede a command from this signature."""


class _Interrupted(BaseException):
    """Not a KeyboardInterrupt, which some estimators swallow and Typer takes for its own."""


def main() -> None:
    gc.set_threshold(50_000)  # At the default, collections take a tenth of the start-up.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = call(sys.argv[1:])
        gc.freeze()  # Or the last collection takes a second.
        sys.exit(status)
    except _Interrupted:
        resumes = sys.argv[1:2] == ["run"]
        advice = " Finished trials are kept: run the same command to go on." if resumes else ""
        tell(f"\nInterrupted.{advice}")
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(130)  # A thread may be deep in a fit, and nothing is left to save.


def call(arguments: list[str]) -> int:
    """Run a command, and return its exit status."""
    try:
        app(arguments, prog_name="hpsearch")
    except (InputError, SearchError) as error:
        tell(f"Error: {error}")
        return 2 if isinstance(error, InputError) else 1
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0


def _interrupt(number: int, frame: FrameType | None) -> NoReturn:
    # A second signal must not cut short the saving of finished trials, which is bounded.
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)
    # Python drops an exception that lands in a finaliser, so it comes again if we are still here.
    signal.signal(signal.SIGALRM, _interrupt)
    signal.alarm(10)
    raise _Interrupted
