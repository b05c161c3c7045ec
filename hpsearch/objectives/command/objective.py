"""A trial that runs a program and reads its reports."""

import codecs
import errno
import os
import re
import selectors
import subprocess
import termios
import tty
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

from hpsearch.objectives.command.masking import Mask
from hpsearch.objectives.command.placeholders import (
    ALL_SETTINGS,
    BUILT_IN,
    arguments_for,
    files_for,
    names_in,
    nested,
    variables_in,
)
from hpsearch.objectives.command.report_lines import MAX_REPORT, ReportLines, UnreadableError
from hpsearch.objectives.program import ProgramKind
from hpsearch.objectives.reporting import Reports
from hpsearch.objectives.sources import command_sources
from hpsearch.search.job import Evaluation, Failure, Job, Objective, Result
from hpsearch.search.storage.identity import SOURCES, Identity, Sources
from hpsearch.spec.space import Space
from hpsearch.utils.errors import InputError
from hpsearch.utils.process_group import TOKEN_VARIABLE, ProcessGroup, describe_exit
from hpsearch.utils.terminal import printable

_TAIL_BYTES, _SHOWN_OF_A_LINE = 2000, 300
_IDLE_SECONDS = 0.05
_ROWS_AND_COLUMNS = (50, 200)
# Each outranks its program's own settings. On a terminal, a pager would wait for a key.
_PAGERS = ("PAGER", "GIT_PAGER", "AWS_PAGER", "GH_PAGER", "MANPAGER", "PSQL_PAGER", "SYSTEMD_PAGER")
# ECMA-48's control sequences, such as colours, and its commands, such as links.
_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|\(B)")
_BEGUN_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]{0,40})?\Z")


@dataclass(frozen=True)
class CommandObjective:
    command: Sequence[str]
    metric: str
    directory: Path
    trials_folder: Path
    fixed: dict[str, Any] = field(default_factory=dict)
    counts_reports: bool = False

    def check(self, searched: Sequence[str]) -> None:
        """Refuse a placeholder with no parameter, and a parameter with no placeholder."""
        if fault := self._missing_variable():
            raise InputError(f"{fault[1]}.", f"command.{fault[0]}")
        own = [*searched, *self.fixed]
        groups = nested(dict.fromkeys(own), self.command)
        others = [*BUILT_IN, *ALL_SETTINGS, *(f"env:{name}" for name in self._variables())]
        used = names_in(self.command, [*own, *groups, *others])
        gets_all = used.intersection(ALL_SETTINGS).difference(own)
        for section, names in (("space", searched), ("model", self.fixed)):
            for name in names:
                if name in BUILT_IN[1:] and not gets_all:
                    raise InputError("this name is built in. Choose another.", f"{section}.{name}")
                if not (gets_all or used & {name, name.partition(".")[0]}):
                    remedy, key = f'Add an argument: "--{name}={{{name}}}".', f"{section}.{name}"
                    raise InputError(f"the command never gets this. {remedy}", key)

    def arguments(self, job: Job) -> list[str]:
        """The command line. It may hold secrets, so what is shown of it goes through `mask`."""
        settings, folder = self.fixed | job.params, str(self._folder(job))
        variables = self._variables()
        return arguments_for(self.command, settings, job.seed, job.number, folder, variables)

    def mask(self) -> Mask:
        return Mask(self._variables())

    def warm_up(self) -> None:
        """Each trial starts its program afresh."""

    def evaluate(self, job: Job) -> Evaluation:
        if fault := self._missing_variable():  # A cluster's worker has its own environment.
            return Failure(f"{fault[1]} where the trial ran")
        folder, mask, arguments = self._folder(job), self.mask(), self.arguments(job)
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in files_for(self.command, self.fixed | job.params).items():
            (folder / file).write_text(text)
        with (folder / "output.log").open("w+b", buffering=0) as log, ExitStack() as stack:
            # On a terminal, programs in most languages write each line at once, and whole.
            ours, theirs = os.openpty()
            stack.callback(os.close, ours)
            try:
                tty.setraw(theirs)
                termios.tcsetwinsize(theirs, _ROWS_AND_COLUMNS)
                # A cluster's worker need not have the study's folder.
                directory = self.directory if self.directory.is_dir() else None
                own = (name for name in os.environ if name.endswith("_PAGER"))
                env = os.environ | dict.fromkeys([*_PAGERS, *own], "cat")
                group = ProcessGroup(
                    arguments, cwd=directory, env=env, stdout=theirs, stderr=theirs
                )
            except OSError as error:
                return Failure(f"cannot start {mask(arguments[0])}: {error.strerror}")
            finally:
                os.close(theirs)
            stack.callback(group.end)
            with closing(_logged(_output(group, ours), log, mask)) as output:
                outcome = yield from self._follow(output, group, mask)
            if isinstance(outcome, Result):
                return outcome
            log.seek(max(0, log.tell() - _TAIL_BYTES))
            tail = log.read().decode(errors="replace").strip()
            detail = f"The end of {log.name}:\n{tail}" if tail else "It printed nothing."
            return replace(outcome, detail=f"{outcome.detail}\n{detail}".strip())

    def _folder(self, job: Job) -> Path:
        return self.trials_folder / str(job.number)

    def _variables(self) -> dict[str, str]:
        return {name: os.environ[name] for name in variables_in(self.command)}

    def _missing_variable(self) -> tuple[int, str] | None:
        """The place of an argument whose variable cannot be had, and the reason."""
        for index, argument in enumerate(self.command):
            for name in variables_in([argument]):
                if name == TOKEN_VARIABLE:
                    return index, f"{name} is the service's token, which no program gets"
                if name not in os.environ:
                    return index, f"the environment variable {name} is not set"
        return None

    def _follow(self, output: Generator[str], group: ProcessGroup, mask: Mask) -> Evaluation:
        reports = Reports(self.metric, "program", self.counts_reports)
        lines = ReportLines(self.metric)
        try:
            for report in _reports(output, lines, group):
                kept = {  # A program may report its arguments too.
                    name: each
                    for name, each in report.items()
                    if name in (self.metric, "step")
                    or not (mask.is_value(name) or mask.is_value(str(each)))
                }
                progress = reports.add(kept) if kept else None
                if isinstance(progress, Failure):
                    return progress
                yield progress
        except UnreadableError as error:
            return Failure(f"malformed report: {error.args[0]}", _shown(error, mask))
        if status := group.process.returncode:
            return Failure(f"the program {describe_exit(status)}")
        if reports.is_empty:
            example = f'hpsearch: {{"{self.metric}": 0.5}}'
            cause = f"the program printed no report, such as {example}"
            if near := lines.nearest:
                return Failure(f"{cause}. One line is near, but {near.args[0]}", _shown(near, mask))
            return Failure(cause)
        if isinstance(result := reports.result(), Failure):
            return replace(result, cause=mask(result.cause))
        if skipped := lines.passed_over:  # Without the line, so that many trials warn once.
            warning = f"A report was passed over, as {skipped.args[0]}. See the trial's log."
            return replace(result, details=result.details | {"warning": warning})
        return result


class CommandKind(ProgramKind):
    def _objective(self, space: Space) -> tuple[Objective, Identity]:
        spec = self.spec
        assert spec.command
        objective = CommandObjective(
            spec.command,
            spec.metrics[0],
            spec.directory,
            self.context.trials_folder,
            spec.model,
            spec.search.pruner.counts_reports,
        )
        objective.check(list(space.dimensions))
        return objective, {"command": spec.command, SOURCES: _sources(objective, space)}


def _sources(objective: CommandObjective, space: Space) -> Sources:
    lines = (objective.arguments(Job(0, params, seed=0)) for params in space.examples())
    found = command_sources(list(lines), objective.directory, objective.trials_folder)
    mask = objective.mask()
    return {mask(name): digest for name, digest in found.items()}


def _reports(
    output: Generator[str], lines: ReportLines, group: ProcessGroup
) -> Generator[dict[str, Any]]:
    """The reports, with an empty one between reads. A failed program is judged by its status."""
    for text in output:
        yield from lines.read(text)
        yield {}
    if not group.process.returncode:
        yield from lines.read("", is_last=True)


def _shown(error: UnreadableError, mask: Mask) -> str:
    return f"The line: {printable(mask(error.args[1]).strip()[:_SHOWN_OF_A_LINE])}"


def _output(group: ProcessGroup, terminal: int) -> Generator[bytes]:
    """The program's output, less its colours, with empty chunks while it is quiet."""
    begun = b""
    with selectors.DefaultSelector() as selector:
        selector.register(terminal, selectors.EVENT_READ)
        while True:
            # Children that the program leaves behind would hold the terminal open.
            if has_ended := group.process.poll() is not None:
                group.end()
            chunk = _read(terminal) if selector.select(_IDLE_SECONDS) else None
            if has_ended and not chunk:
                return
            if chunk == b"":
                with suppress(subprocess.TimeoutExpired):
                    group.process.wait(_IDLE_SECONDS)
            text = _ESCAPE.sub(b"", begun + (chunk or b""))
            begun = found[0] if (found := _BEGUN_ESCAPE.search(text)) else b""
            yield text.removesuffix(begun)


def _read(terminal: int) -> bytes:
    try:
        return os.read(terminal, MAX_REPORT)
    except OSError as error:
        if error.errno != errno.EIO:  # That is how Linux tells a terminal's end.
            raise
        return b""


def _logged(output: Generator[bytes], log: BinaryIO, mask: Mask) -> Generator[str]:
    """The log is masked. The text is not, as a short value may be part of a report by chance."""
    held, decoder = b"", codecs.getincrementaldecoder("utf-8")("replace")
    try:
        for chunk in output:
            end = mask.settled(held := held + chunk)
            log.write(mask.over(held[:end]))
            held = held[end:]
            yield decoder.decode(chunk)
    finally:
        output.close()
        log.write(mask.over(held))
