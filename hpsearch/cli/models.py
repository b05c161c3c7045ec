"""The commands that use a model."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hpsearch.cli.common import DataFile, Host, Port, RunPath, Trusted, tell
from hpsearch.utils.errors import InputError
from hpsearch.utils.extras import require_extra
from hpsearch.utils.terminal import printable

if TYPE_CHECKING:
    from hpsearch.model.tuned import TunedModel


def predict(
    run: RunPath,
    data: DataFile,
    output: Annotated[Path | None, Option("--output", "-o", help="Write here, as CSV.")] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")] = None,
    trust: Trusted = None,
    interval: Annotated[
        float | None,
        Option(metavar="LEVEL", help="Add each number's prediction interval, such as 0.9."),
    ] = None,
) -> None:
    """Predict for each row of a file."""
    from hpsearch.data.io.writing import csv_text
    from hpsearch.model.predictions import predict_file, write_predictions

    table, warnings = predict_file(_model(run, trust), data, proba, sheet, interval)
    for warning in warnings:
        tell(f"Warning: {warning}")
    if output is not None:
        write_predictions(table, output, data)
        tell(f"Wrote {len(table):,} rows to {output}.")
    elif sys.stdout.isatty():
        print(printable(csv_text(table)), end="")
    else:
        print(csv_text(table), end="")


def export(
    run: RunPath,
    output: Annotated[Path, Option("--output", "-o", help="The file to write.")] = Path(
        "model.onnx"
    ),
    trust: Trusted = None,
) -> None:
    """Write the model as one ONNX file, which takes the raw columns."""
    require_extra("onnx")
    from hpsearch.model.onnx import export_model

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
