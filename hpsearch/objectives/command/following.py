"""A running program's reports, turned into a trial's progress and its outcome."""

import re
from collections.abc import Callable, Generator
from dataclasses import replace

from hpsearch.objectives.command.masking import Mask
from hpsearch.objectives.command.process import Program
from hpsearch.objectives.command.readers.base import BadReportError, Row
from hpsearch.objectives.command.readers.reading import Reading
from hpsearch.objectives.command.report_lines import UnreadableError
from hpsearch.objectives.legs import Pause
from hpsearch.objectives.reporting import Reports
from hpsearch.search.job import Evaluation, Failure, Result
from hpsearch.spec.trial import READ_FROM
from hpsearch.utils.process_group import describe_exit
from hpsearch.utils.terminal import printable

_SHOWN_OF_A_LINE = 300
_FILLING = re.compile(r"(([ █━])\2{9})\2+")
_HELD = (
    "The program's code has the tag `hpsearch:`, but it printed no such report. So its other "
    "scores were taken only at its end, too late for pruning. Remove the tag, or set `report`."
)


def follow(
    program: Program, reading: Reading, reports: Reports, mask: Mask, hint: Callable[[], str]
) -> Evaluation:
    """`hint` says how to read a program from which no score was read."""
    is_untagged = False
    try:
        for report in _reports(program, reading):
            if reading.is_tagged and is_untagged:
                reports.forget_steps()
            is_untagged = bool(reading.source)
            kept = {  # A program may report its arguments too.
                name: each
                for name, each in report.items()
                if name in (reading.metric, "step")
                or not (mask.is_value(name) or mask.is_value(str(each)))
            }
            progress = reports.add(kept) if kept else None
            if isinstance(progress, Failure):
                return progress
            try:
                yield progress
            except Pause:
                program.stop()
    except (UnreadableError, BadReportError) as error:
        return failure_of(error, mask)
    if (status := program.status) and not program.was_stopped:
        return Failure(f"the program {describe_exit(status)}")
    if not (reports.has_score or reading.has_tagged_lines):
        cause = mask(reading.reader.lack())
        if near := reading.tagged and reading.tagged.nearest:
            return Failure(f"{cause}. One line is near, but {near.args[0]}", _shown(near, mask))
        return Failure(cause, mask(hint()))
    if isinstance(result := reports.result(), Failure):
        return replace(result, cause=mask(result.cause))
    return _explained(result, reading, mask)


def failure_of(error: UnreadableError | BadReportError, mask: Mask) -> Failure:
    if isinstance(error, UnreadableError):
        return Failure(f"malformed report: {error.args[0]}", _shown(error, mask))
    return Failure(mask(error.args[0]), "\n".join(shown(each, mask) for each in error.args[1:]))


def shown(line: str, mask: Mask) -> str:
    return printable(_FILLING.sub(r"\1", mask(line))[:_SHOWN_OF_A_LINE])


def _explained(result: Result, reading: Reading, mask: Mask) -> Result:
    said = {}
    if reading.source:
        said[READ_FROM] = shown(reading.source, mask)
    if reading.was_held:
        said["warning"] = _HELD
    # Without the line, so that many trials warn once.
    if skipped := reading.tagged and reading.tagged.passed_over:
        said["warning"] = f"A report was passed over, as {skipped.args[0]}. See the trial's log."
    return replace(result, details=result.details | said)


def _reports(program: Program, reading: Reading) -> Generator[Row]:
    """The reports, with an empty one between reads. A failed program is judged by its status."""
    for text in program.output:
        yield from reading.read(text)
        yield {}
    # One that was stopped may have left a bar in the middle of an epoch.
    if reading.reader.polls if program.was_stopped else not program.status:
        yield from reading.read("", is_last=True)


def _shown(error: UnreadableError, mask: Mask) -> str:
    return f"The line: {shown(error.args[1].strip(), mask)}"
