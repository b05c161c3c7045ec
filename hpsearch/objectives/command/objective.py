"""A trial that runs a program and reads its reports."""

import os
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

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
from hpsearch.objectives.command.process import Program
from hpsearch.objectives.command.report_lines import ReportLines, UnreadableError
from hpsearch.objectives.program import ProgramKind
from hpsearch.objectives.reporting import Reports
from hpsearch.objectives.sources import command_sources
from hpsearch.search.job import Evaluation, Failure, Job, Objective, Result
from hpsearch.search.storage.identity import SOURCES, Identity, Sources
from hpsearch.spec.space import Space
from hpsearch.utils.errors import InputError
from hpsearch.utils.process_group import TOKEN_VARIABLE, describe_exit
from hpsearch.utils.terminal import printable

_SHOWN_OF_A_LINE = 300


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
        try:
            program = Program(arguments, self.directory, folder / "output.log", mask)
        except OSError as error:
            return Failure(f"cannot start {mask(arguments[0])}: {error.strerror}")
        with closing(program):
            outcome = yield from self._follow(program, mask)
        if isinstance(outcome, Result):
            return outcome
        return replace(outcome, detail=f"{outcome.detail}\n{program.last_words()}".strip())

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

    def _follow(self, program: Program, mask: Mask) -> Evaluation:
        reports = Reports(self.metric, "program", self.counts_reports)
        lines = ReportLines(self.metric)
        try:
            for report in _reports(program, lines):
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
        if status := program.status:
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


def _reports(program: Program, lines: ReportLines) -> Generator[dict[str, Any]]:
    """The reports, with an empty one between reads. A failed program is judged by its status."""
    for text in program.output:
        yield from lines.read(text)
        yield {}
    if not program.status:
        yield from lines.read("", is_last=True)


def _shown(error: UnreadableError, mask: Mask) -> str:
    return f"The line: {printable(mask(error.args[1]).strip()[:_SHOWN_OF_A_LINE])}"
