"""What was read from the first trial of a program that `check` ran."""

import time
from contextlib import suppress

from hpsearch.objectives.command.following import failure_of, shown
from hpsearch.objectives.command.objective import CommandObjective
from hpsearch.objectives.command.readers.base import BadReportError, Row
from hpsearch.objectives.command.report_lines import UnreadableError
from hpsearch.results.summary import Record
from hpsearch.search.job import Job
from hpsearch.spec.dimensions import is_number, show
from hpsearch.utils.errors import InputError

_MOST_SHOWN = 6


class Scores(Record):
    source: str
    """Where they were read from."""
    scores: list[tuple[int | None, float]]
    """Each with its step, if it has one."""
    hint: str = ""
    """With no score, the `report` line that is likely to read one."""


class ShortRun:
    """It is made before the trial runs, and reads the trial's log and files after."""

    def __init__(self, objective: CommandObjective, job: Job) -> None:
        self._objective, self._job, self._began = objective, job, time.time()
        self._reading = objective.reading(job)

    def scores(self) -> Scores:
        objective, reading, mask = self._objective, self._reading, self._objective.mask()
        output = objective.output_of(self._job)
        # The trial may have been stopped in the middle of a line, a report or a file.
        rows: list[Row] = []
        try:
            rows += reading.read(output[: max(output.rfind("\n"), output.rfind("\r")) + 1])
            with suppress(BadReportError if objective.report else UnreadableError):
                rows += reading.read("", is_last=True)
        except (BadReportError, UnreadableError) as error:
            raise InputError(f"a first trial failed: {failure_of(error, mask).reason}") from None
        scored = [row for row in rows if is_number(row.get(reading.metric))]
        return Scores(
            source=shown(reading.source or "lines tagged `hpsearch:`", mask) if scored else "",
            scores=[(row.get("step"), row[reading.metric]) for row in scored],
            hint="" if scored else mask(objective.hint(self._job, self._began)),
        )


def score_lines(metric: str, found: Scores) -> list[str]:
    if not found.scores:
        return [
            f"No {metric} was read before the check stopped the program. If it comes later, all "
            "may be well. If not:",
            found.hint,
        ]
    lines = [
        f"  {'no step' if step is None else f'step {step}'}: {show(value)}"
        for step, value in found.scores
    ]
    if len(lines) > _MOST_SHOWN:
        lines[_MOST_SHOWN - 2 : -1] = ["  ..."]
    return [f"In a short run, {metric} was read from {found.source}", *lines]
