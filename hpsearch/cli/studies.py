"""The commands that write, check and run a study."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hpsearch.cli.common import AsJson, DataFile, Mlflow, Settings, StudyFile, TimeLimit, tell
from hpsearch.utils import clock


def init(
    data: DataFile,
    target: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A name, or a position (-1 is last). Repeatable."),
    ] = None,
    settings: Settings = None,
) -> None:
    """Print a commented study file for a data file."""
    from hpsearch.cli.starter import starter_text

    print(starter_text(data, target or [], settings or []), end="")


def check(study: StudyFile, as_json: AsJson = False, settings: Settings = None) -> None:
    """Validate a study, probe it on a reduced problem and estimate its time."""
    from hpsearch.run.preflight.check import check_study, check_text
    from hpsearch.spec.source import StudySource

    found = check_study(StudySource(study, settings or ()), tell)
    print(found.model_dump_json(indent=2) if as_json else check_text(found))


def run(
    study: StudyFile,
    out: Annotated[Path | None, Option(help="The run folder. Default: runs/<name>.")] = None,
    trials: Annotated[int | None, Option(help="The study's total, over all runs.")] = None,
    workers: Annotated[int | None, Option(help="Trials at a time. Default: the cores.")] = None,
    cluster: Annotated[str | None, Option(help="A Dask scheduler's address.")] = None,
    time_limit: TimeLimit = None,
    winner: Annotated[
        int | None, Option(metavar="TRIAL", help="Save this trial's model, with no new search.")
    ] = None,
    same_code: Annotated[
        bool, Option("--same-code", help="The last edit of your code changes no score.")
    ] = False,
    mlflow: Mlflow = None,
    settings: Settings = None,
) -> None:
    """Run a study, or go on with it."""
    began = clock.now()
    from hpsearch.report.outcome import outcome_text
    from hpsearch.report.progress import TerminalListener
    from hpsearch.results.folder.run_folder import RunFolder
    from hpsearch.run.api import logged
    from hpsearch.run.api import run as run_source
    from hpsearch.spec.source import StudySource

    flags = {"trials": trials, "workers": workers, "cluster": cluster}
    overrides = [f"search.{key}={json.dumps(v)}" for key, v in flags.items() if v is not None]
    overrides += [] if time_limit is None else [f"time_limit={json.dumps(time_limit)}"]
    overrides += [] if winner is None else [f"winner={winner}"]
    source = StudySource(study, [*(settings or ()), *overrides])
    folder = RunFolder.for_study(source.spec, out)
    with logged(mlflow, folder.path, tell):
        ended = run_source(source, folder, TerminalListener(), began, same_code)
        print(outcome_text(*ended, folder), flush=True)


def import_study(
    file: Annotated[
        Path, Argument(metavar="FILE", help="An Optuna SQLite file, or a W&B sweep configuration.")
    ],
    study: Annotated[
        str | None, Option(metavar="NAME", help="Which of the SQLite file's studies.")
    ] = None,
) -> None:
    """Print the study file for an Optuna study or a Weights & Biases sweep."""
    from hpsearch.cli.from_optuna import is_meant_as_optuna, study_for_optuna
    from hpsearch.cli.sweeps.study import study_for_sweep

    is_optuna = study is not None or is_meant_as_optuna(file)
    text, messages = study_for_optuna(file, study) if is_optuna else study_for_sweep(file)
    print(text, end="")
    for message in messages:
        tell(message)


def schema() -> None:
    """Print the study file's JSON Schema, for editors."""
    from hpsearch.spec.study import json_schema

    print(json.dumps(json_schema(), indent=2))
