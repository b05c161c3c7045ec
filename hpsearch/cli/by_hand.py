"""The commands for trials that a person runs."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hpsearch.cli.common import Settings, StudyFile

_Out = Annotated[Path | None, Option(help="The run folder. Default: runs/<name>.")]


def ask(study: StudyFile, out: _Out = None, settings: Settings = None) -> None:
    """Print the next trial of an external study, as JSON. It needs no server."""
    from hpsearch.report.progress import TerminalListener
    from hpsearch.run.by_hand.study import ask as ask_study
    from hpsearch.spec.source import StudySource

    print(json.dumps(ask_study(StudySource(study, settings or ()), out, TerminalListener())))


def tell(
    study: StudyFile,
    number: Annotated[int, Argument(metavar="NUMBER", help="The trial's, as `ask` printed it.")],
    value: Annotated[
        list[str] | None, Option(metavar="V", help="A number, or NAME=NUMBER. Repeatable.")
    ] = None,
    error: Annotated[str | None, Option(metavar="TEXT", help="Why the trial failed.")] = None,
    correct: Annotated[bool, Option("--correct", help="Replace what was told before.")] = False,
    out: _Out = None,
    settings: Settings = None,
) -> None:
    """Record the result of a trial that `ask` gave."""
    from hpsearch.report.outcome import outcome_text
    from hpsearch.report.progress import TerminalListener
    from hpsearch.run.by_hand.study import tell as tell_study
    from hpsearch.spec.source import StudySource

    source = StudySource(study, settings or ())
    if ended := tell_study(source, out, number, value or [], error, correct, TerminalListener()):
        print(outcome_text(*ended))
