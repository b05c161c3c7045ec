"""The command line: parse, call, print, exit status. Imports wait, so that --help is quick."""

import gc
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Annotated, NoReturn

import typer
from typer import Argument, Option

from hpsearch.errors import InputError, SearchError

app = typer.Typer(
    help="Hyperparameter search from a table or small images to a tuned neural network.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Study = Annotated[Path, Argument(metavar="STUDY.yaml", help="The study file.")]
Run = Annotated[Path, Argument(metavar="RUN", help="A run folder, or the study file that made it.")]
Data = Annotated[Path, Argument(metavar="DATA", help="A CSV, TSV, Parquet, Excel or .npz file.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY.PATH=VALUE", help="Change one key of the study. Repeatable."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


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


@app.command()
def run(
    study: Study,
    out: Annotated[Path | None, Option(help="The run folder. Default: runs/<name>.")] = None,
    trials: Annotated[int | None, Option(help="The study's total, over all runs.")] = None,
    workers: Annotated[int | None, Option(help="Trials at a time. Default: the cores.")] = None,
    cluster: Annotated[str | None, Option(help="A Dask scheduler's address.")] = None,
    settings: Settings = None,
) -> None:
    """Run a study, or go on with it."""
    from hpsearch.results.folder import RunFolder
    from hpsearch.run import run as run_source
    from hpsearch.spec.source import StudySource
    from hpsearch.views.outcome import outcome_text
    from hpsearch.views.progress import TerminalListener

    flags = {"trials": trials, "workers": workers, "cluster": cluster}
    overrides = [f"search.{key}={json.dumps(v)}" for key, v in flags.items() if v is not None]
    source = StudySource(study, [*(settings or ()), *overrides])
    folder = RunFolder.for_study(source.spec, out)
    print(outcome_text(*run_source(source, folder, TerminalListener()), folder))


@app.command()
def show(run: Run, as_json: AsJson = False) -> None:
    """Print the leaderboard, also while the study runs."""
    from hpsearch.results.stored import StoredRun
    from hpsearch.views.outcome import outcome_json, outcome_text

    stored = StoredRun(run)
    summary, trials = stored.summary, stored.trials()
    print(
        outcome_json(summary, trials) if as_json else outcome_text(summary, trials, stored.folder)
    )


@app.command()
def dashboard(
    run: Run,
    port: Annotated[int, Option(min=1, max=65535, help="The port to listen on.")] = 8080,
    host: Annotated[str, Option(help="The address to listen on. There is no login.")] = "127.0.0.1",
) -> None:
    """Serve the study in Optuna Dashboard."""
    from hpsearch.results.stored import StoredRun
    from hpsearch.search.dashboard import serve

    serve(StoredRun(run).database, host, port, announce=_tell)


@app.command()
def predict(
    run: Run,
    data: Data,
    output: Annotated[Path | None, Option("--output", "-o", help="Write here, as CSV.")] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")] = None,
    trust: Annotated[
        list[str] | None, Option(metavar="TYPE", help="Let the model hold this type. Repeatable.")
    ] = None,
) -> None:
    """Predict for each row of a file."""
    from hpsearch.data.writing import csv_text
    from hpsearch.results.model_file import load_model
    from hpsearch.results.predictions import predict_file, write_predictions

    table, warnings = predict_file(load_model(run, trust or ()), data, proba, sheet)
    for warning in warnings:
        _tell(f"Warning: {warning}")
    if output is not None:
        write_predictions(table, output, data)
        _tell(f"Wrote {len(table):,} rows to {output}.")
    elif sys.stdout.isatty():
        print(_printable(csv_text(table)), end="")
    else:
        print(csv_text(table), end="")


@app.command()
def init(
    data: Data,
    target: Annotated[
        list[str], Option(metavar="COLUMN", help="A name, or a position (-1 is last). Repeatable.")
    ],
    settings: Settings = None,
) -> None:
    """Print a commented study file for a data file."""
    from hpsearch.starter import starter_text

    print(starter_text(data, target, settings or []), end="")


@app.command()
def check(study: Study, as_json: AsJson = False, settings: Settings = None) -> None:
    """Validate a study, probe it on a reduced problem and estimate its time."""
    from hpsearch.preflight.check import check_study
    from hpsearch.spec.source import StudySource
    from hpsearch.views.preflight import check_text

    found = check_study(StudySource(study, settings or ()), _tell)
    print(found.model_dump_json(indent=2) if as_json else check_text(found))


@app.command()
def report(run: Run) -> None:
    """Write report.html."""
    from hpsearch.results.folder import REPORT
    from hpsearch.results.stored import StoredRun
    from hpsearch.views.report import report_html

    stored = StoredRun(run)
    folder = stored.folder
    html = report_html(
        stored.spec, stored.summary, stored.trials(), folder.diagnostics(), folder.path
    )
    folder.write(REPORT, html)
    print(_printable(str(folder / REPORT)))


@app.command()
def schema() -> None:
    """Print the study file's JSON Schema, for editors."""
    from hpsearch.spec.study import json_schema

    print(json.dumps(json_schema(), indent=2))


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
        _tell(f"\nInterrupted.{advice}")
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(130)  # A thread may be deep in a fit, and nothing is left to save.


def call(arguments: list[str]) -> int:
    """Run a command, and return its exit status."""
    try:
        app(arguments, prog_name="hpsearch")
    except (InputError, SearchError) as error:
        _tell(f"Error: {error}")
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


def _printable(text: str) -> str:
    from hpsearch.views.text import printable

    return printable(text)


def _tell(text: str) -> None:
    print(_printable(text), file=sys.stderr, flush=True)
