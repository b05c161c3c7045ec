"""The commands that use a model."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from hpsearch.cli.common import DataFile, RunPath, Trusted, tell
from hpsearch.terminal import printable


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
    from hpsearch.results.model_file import is_early, load_model
    from hpsearch.results.predictions import predict_file, write_predictions
    from hpsearch.tables.writing import csv_text

    model = load_model(run, trust or ())
    if is_early(run):
        tell(
            "Warning: The run has not ended, so this is an early model: a quick fit on a sample, "
            "untuned and untested. Wait for the run, or run the study again."
        )
    table, warnings = predict_file(model, data, proba, sheet, interval)
    for warning in warnings:
        tell(f"Warning: {warning}")
    if output is not None:
        write_predictions(table, output, data)
        tell(f"Wrote {len(table):,} rows to {output}.")
    elif sys.stdout.isatty():
        print(printable(csv_text(table)), end="")
    else:
        print(csv_text(table), end="")
