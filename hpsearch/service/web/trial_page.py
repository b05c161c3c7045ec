"""The page of one trial: its settings, curve, error, output and files."""

import json
import re
from datetime import UTC
from pathlib import Path
from typing import Any

from hpsearch.objectives.kinds import kind_of
from hpsearch.report.drawing import draw
from hpsearch.report.plots import trial_plot
from hpsearch.service.core import Service
from hpsearch.service.queue.studies import Entry
from hpsearch.service.trial_index import latest_values, standing, why_failed
from hpsearch.service.watching import Watched
from hpsearch.service.web.study_facts import family_of, ranking_of, results_of
from hpsearch.spec.trial import State, cause_of
from hpsearch.spec.writing import flow
from hpsearch.utils.errors import RefusedError
from hpsearch.utils.terminal import printable

_OUTPUT_BYTES = 64_000
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def trial_facts(service: Service, entry: Entry, watched: Watched, number: int) -> dict[str, Any]:
    index, spec = watched.index, watched.spec
    if spec is None or not 0 <= number < len(index.trials):
        raise RefusedError(404, f"the study has no trial {number}.")
    trial, objectives = index.trials[number], index.objectives
    ranked, winner = ranking_of(index, summary := results_of(service, entry))
    best, family = None if winner is None else index.trials[winner], family_of(trial, spec)
    if best and family_of(best, spec) != family:  # Its steps are of another kind.
        best = None
    step, values = kind_of(spec.of_family(family)).step, latest_values(trial, objectives)
    names = service.results.trial_names(entry.name, number)
    output = f"trials/{number}/output.log"
    is_complete = trial.state == State.COMPLETE
    return {
        "trial": trial,
        "state": standing(trial, objectives),
        "is_winner": number == winner,
        "rank": next(iter((ranked == number).nonzero()[0] + 1), None),
        "ranked": len(ranked),
        "shortfall": objectives.shortfall(trial) if is_complete else "",
        "cause": why_failed(trial),
        "error": trial.reason.removeprefix(cause_of(trial.reason)).removeprefix("\n"),
        "rerun": summary and next((e for e in summary.reruns if e.number == number), None),
        "numbers": {name: values[name] for name in [*objectives.names, *values] if name in values},
        "settings": {name: flow(value) for name, value in trial.params.items()},
        "fixed": {name: flow(value) for name, value in spec.model.items()},
        "as_json": json.dumps(trial.params, ensure_ascii=False),
        "step": step,
        "began": trial.started and f"{trial.started.astimezone(UTC):%Y-%m-%d at %H:%M:%S}",
        "curve": trial.curve and draw(trial_plot(trial, best, objectives.metrics[0], step)),
        "output": _end_of(service.folder.run(entry.name) / output) if output in names else "",
        "has_output": spec.data is None or output in names,
        "trial_files": names,
        "is_last": number == len(index.trials) - 1,
    }


def _end_of(path: Path) -> str:
    """The last lines of a program's output, as a terminal would leave them."""
    with path.open("rb") as file:
        start = file.seek(max(file.seek(0, 2) - _OUTPUT_BYTES, 0))
        lines = file.read(_OUTPUT_BYTES).decode(errors="replace").split("\n")
    shown = [line.rstrip("\r").rpartition("\r")[2] for line in lines]
    return "[...] " * bool(start) + printable(_COLOURS.sub("", "\n".join(shown)).expandtabs())
