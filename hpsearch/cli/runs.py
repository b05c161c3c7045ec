"""The commands that read a run folder, or use its model."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hpsearch.cli.common import (
    AsJson,
    DataFile,
    Host,
    Port,
    RunPath,
    Settings,
    Sheet,
    TimeLimit,
    Trusted,
    tell,
)
from hpsearch.utils import clock
from hpsearch.utils.errors import InputError
from hpsearch.utils.extras import require_extra
from hpsearch.utils.terminal import printable

if TYPE_CHECKING:
    from hpsearch.model.tuned import TunedModel
    from hpsearch.results.folder.stored import StoredRun


def show(run: RunPath, as_json: AsJson = False) -> None:
    """Print the leaderboard, also while the study runs."""
    from hpsearch.report.outcome import outcome_json, outcome_text
    from hpsearch.report.text import untold_lines

    stored = _stored(run)
    summary, trials = stored.summary, stored.trials()
    if as_json:
        print(outcome_json(summary, trials))
        return
    print(outcome_text(summary, trials, stored.folder))
    if stored.spec.external and (lines := untold_lines(trials)):
        print("", *map(printable, lines), sep="\n")


def compare(
    runs: Annotated[
        list[Path], Argument(metavar="RUN RUN...", help="Run folders, or their study files.")
    ],
    as_json: AsJson = False,
    trust: Trusted = None,
) -> None:
    """Set runs side by side, with paired differences on the same test rows."""
    from hpsearch.report.comparison import comparison_text
    from hpsearch.results.evaluation.comparing import compare_runs

    found = compare_runs(runs, trust or ())
    print(found.model_dump_json(indent=2) if as_json else comparison_text(found))


def report(run: RunPath) -> None:
    """Write report.html."""
    from hpsearch.report.report import report_html
    from hpsearch.utils.run_files import PULLED, REPORT

    stored = _stored(run)
    folder = stored.folder
    html = report_html(
        stored.spec, stored.summary, stored.trials(), folder.diagnostics(), folder.path
    )
    folder.write(REPORT, html)
    if (folder / PULLED).exists():
        from hpsearch.service.client.pulling import count_as_pulled

        count_as_pulled(folder.path, REPORT)
    print(printable(str(folder / REPORT)))


def dashboard(
    run: RunPath,
    port: Annotated[int, Option(min=1, max=65535, help="The port to listen on.")] = 8080,
    host: Annotated[str, Option(help="The address to listen on. There is no login.")] = "127.0.0.1",
) -> None:
    """Serve the study in Optuna Dashboard."""
    from hpsearch.search.storage.dashboard import serve

    serve(_stored(run).database, host, port, announce=tell)


def _stored(run: Path) -> "StoredRun":
    from hpsearch.results.folder.stored import StoredRun

    if caveat := (stored := StoredRun(run)).caveat:
        tell(f"Warning: {caveat}")
    return stored


def predict(
    run: RunPath,
    data: DataFile,
    output: Annotated[Path | None, Option("--output", "-o", help="Write here, as CSV.")] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy this column of DATA. Repeatable.")
    ] = None,
    keep_all: Annotated[bool, Option("--keep-all", help="Copy every column of DATA.")] = False,
    sheet: Sheet = None,
    trust: Trusted = None,
    interval: Annotated[
        float | None,
        Option(metavar="LEVEL", help="Add each number's prediction interval, such as 0.9."),
    ] = None,
) -> None:
    """Predict for each row of a file, or each picture in a folder."""
    from hpsearch.data.io.writing import csv_text
    from hpsearch.model.predictions import predict_file, write_predictions

    model = _model(run, trust)
    table, warnings = predict_file(model, data, proba, sheet, interval, keep or (), keep_all)
    for warning in warnings:
        tell(f"Warning: {warning}")
    if output is not None:
        write_predictions(table, output, data)
        tell(f"Wrote {len(table):,} rows to {output}.")
    else:
        print(printable(csv_text(table)) if sys.stdout.isatty() else csv_text(table), end="")


def evaluate(
    run: RunPath,
    data: DataFile,
    as_json: AsJson = False,
    sheet: Sheet = None,
    trust: Trusted = None,
) -> None:
    """Score the model on new labelled rows, and name the columns that have drifted."""
    from hpsearch.report.new_score import new_score_text
    from hpsearch.results.evaluation.new_rows import evaluate_model

    found = evaluate_model(run, data, sheet=sheet, trusted=trust or ())
    for warning in found.warnings:
        tell(f"Warning: {warning}")
    print(found.model_dump_json(indent=2) if as_json else new_score_text(found))


def refit(
    run: RunPath,
    data: DataFile,
    out: Annotated[Path, Option(metavar="DIR", help="The new run folder.")],
    time_limit: TimeLimit = None,
    sheet: Sheet = None,
    settings: Settings = None,
) -> None:
    """Train the same settings and blend on new data, with no search."""
    began = clock.now()
    from hpsearch.report.outcome import outcome_text
    from hpsearch.report.progress import TerminalListener
    from hpsearch.results.folder.run_folder import RunFolder
    from hpsearch.run import refitting

    folder = RunFolder(out.expanduser())
    limit = [] if time_limit is None else [f"time_limit={json.dumps(time_limit)}"]
    overrides = [*(settings or ()), *limit]
    made = refitting.refit(run, data, folder, sheet, overrides, began, TerminalListener())
    print(outcome_text(*made, folder))


def export(
    run: RunPath,
    output: Annotated[Path, Option("--output", "-o", help="The file to write.")] = Path(
        "model.onnx"
    ),
    trust: Trusted = None,
) -> None:
    """Write the model as one ONNX file, which takes the raw columns."""
    require_extra("onnx")
    from hpsearch.model.onnx.file import export_model

    if output.suffix.lower() != ".onnx":
        raise InputError("the model is written as ONNX. Give the file a name that ends in .onnx.")
    for note in export_model(_model(run, trust), output):
        tell(note)


def serve_model(
    run: RunPath, host: Host = "127.0.0.1", port: Port = 5000, trust: Trusted = None
) -> None:
    """Answer requests for predictions, as MLflow's scoring server does.

    If HPSEARCH_TOKEN is set, requests must carry it.
    """
    require_extra("service")
    from hpsearch.model.server.first_process import reap_orphans

    reap_orphans()
    from hpsearch.model.server import model_server

    model_server.serve_model(_model(run, trust), host, port, tell)


def _model(run: Path, trust: list[str] | None) -> "TunedModel":
    from hpsearch.results.folder.models import model_of_run

    model = model_of_run(run, trust or ())
    if model.caveat_:
        tell(f"Warning: {model.caveat_}")
    return model
