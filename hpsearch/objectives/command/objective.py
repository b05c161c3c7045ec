"""A trial that runs a program and reads its reports."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from hpsearch.objectives.command.environment import (
    assigned,
    assignments,
    missing_secret,
    names_in_env,
    secrets_in,
)
from hpsearch.objectives.command.following import follow
from hpsearch.objectives.command.masking import Mask
from hpsearch.objectives.command.placeholders import (
    ALL_SETTINGS,
    BUILT_IN,
    arguments_for,
    files_for,
    names_in,
    nested,
)
from hpsearch.objectives.command.process import Program
from hpsearch.objectives.command.readers.hints import hint
from hpsearch.objectives.command.readers.reading import Reading, reader_for
from hpsearch.objectives.command.readers.wandb_log import WandbReader
from hpsearch.objectives.legs import FOLDER, OF_A_LEG, Legs
from hpsearch.objectives.program import ProgramKind
from hpsearch.objectives.reporting import Reports
from hpsearch.objectives.sources import command_sources
from hpsearch.objectives.trial_log import log_for
from hpsearch.search.job import Evaluation, Failure, Job, Objective, Result
from hpsearch.search.storage.identity import SOURCES, Identity, Sources
from hpsearch.spec.objectives import SECONDS
from hpsearch.spec.report import ReportSpec, group_for
from hpsearch.spec.space import Space
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError
from hpsearch.utils.extras import require_extra

_TAG = re.compile(rb"(?i)(?<!/)hpsearch[ \]=]*[:{]")
_MOST_BYTES = 1 << 24
_COARSE_TIME = 0.02
"""A file's time may lag the clock by this much."""


@dataclass(frozen=True)
class CommandObjective:
    command: Sequence[str]
    metric: str
    directory: Path
    trials_folder: Path
    fixed: dict[str, Any] = field(default_factory=dict)
    counts_reports: bool = False
    report: ReportSpec | None = None
    other_names: Sequence[str] = ()
    """The study's later metrics, and what it constrains."""
    has_tags: bool | None = None
    """As for `Reading`."""
    legs: Legs = field(default_factory=Legs)
    env: Mapping[str, str] = field(default_factory=dict)
    grace: float = 0.0

    def check(self, searched: Sequence[str]) -> set[str]:
        """Refuse a placeholder with no parameter, and a parameter with no placeholder.

        Return the names of the other placeholders that are used.
        """
        if fault := missing_secret(self.env, self.command):
            raise InputError(f"{fault[1]}.", fault[0])
        own = [*searched, *self.fixed]
        groups = nested(dict.fromkeys(own), self._texts)
        others = [
            *BUILT_IN,
            *OF_A_LEG,
            *ALL_SETTINGS,
            *(f"env:{name}" for name in self._variables()),
        ]
        known = [*own, *groups, *others]
        used = names_in(self.command, known) | names_in_env(self.env, known)
        gets_all = used.intersection(ALL_SETTINGS).difference(own)
        for section, names in (("space", searched), ("model", self.fixed)):
            for name in names:
                if name in BUILT_IN[1:] and not gets_all:
                    raise InputError("this name is built in. Choose another.", f"{section}.{name}")
                if not (gets_all or used & {name, name.partition(".")[0]}):
                    remedy, key = f'Add an argument: "--{name}={{{name}}}".', f"{section}.{name}"
                    raise InputError(f"the command never gets this. {remedy}", key)
        return used.difference(own)

    def arguments(self, job: Job) -> list[str]:
        """The command line. It may hold secrets, so what is shown of it goes through `mask`."""
        return self._filled(self.command, job)

    def mask(self) -> Mask:
        return Mask(self._variables())

    def warm_up(self) -> None:
        """Each trial starts its program afresh."""

    def evaluate(self, job: Job) -> Evaluation:
        return self.legs.run(job, self._folder(job), self._evaluate)

    def _evaluate(self, job: Job) -> Evaluation:
        if fault := missing_secret(self.env, self.command):  # A cluster's worker has its own.
            return Failure(f"{fault[1]} where the trial ran")
        folder, mask, arguments = self._folder(job), self.mask(), self.arguments(job)
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in files_for(self._texts, self.fixed | job.params).items():
            (folder / file).write_text(text)
        reading, began = self.reading(job), time.time()
        env = assigned(self._filled(assignments(self.env), job))
        if isinstance(reading.reader, WandbReader):
            env |= reading.reader.variables(os.environ | env)
        try:
            program = Program(
                arguments, self.directory, log_for(job, folder), mask, env, self.grace
            )
        except OSError as error:
            return Failure(f"cannot start {mask(arguments[0])}: {error.strerror}")
        with closing(program):
            reports = Reports(self.metric, "program", self.counts_reports, job.leg)
            outcome = yield from follow(
                program, reading, reports, mask, partial(self.hint, job, began)
            )
        if isinstance(outcome, Result):
            return outcome
        return replace(outcome, detail=f"{outcome.detail}\n{program.last_words()}".strip())

    def reading(self, job: Job) -> Reading:
        """The reader of a trial that has yet to start."""
        names, reader = [self.metric, *self.other_names], None
        if self.report:
            path = self._filled([self.report.path or ""], job)
            reader = reader_for(self.report, self.directory.joinpath(*path), names)
        elif any("{wandb_config_file}" in each for each in self._texts):
            reader = WandbReader(self._folder(job), names)
        marker = self._folder(job) / ".counts-from-0" if self.legs.steps else None
        end = self.legs.end(job.leg)
        return Reading(names, reader, self.report, self.has_tags, job.first_step, marker, end)

    def output_of(self, job: Job) -> str:
        with suppress(OSError):
            return (self._folder(job) / "output.log").read_bytes().decode(errors="replace")
        return ""

    def hint(self, job: Job, began: float) -> str:
        """How to read a trial that gave no score. It `began` at that time of day."""
        output, since = self.output_of(job), began - _COARSE_TIME
        return hint(self.metric, output, self._folder(job), self.directory, since)

    def _folder(self, job: Job) -> Path:
        return self.trials_folder / str(job.number)

    @property
    def _texts(self) -> list[str]:
        """All that may hold placeholders."""
        return [*self.command, *assignments(self.env)]

    def _filled(self, texts: Sequence[str], job: Job) -> list[str]:
        settings, folder = self.fixed | job.params, str(self._folder(job))
        given = self._variables(), self.legs.values(folder, job.leg)
        return arguments_for(texts, settings, job.seed, job.number, folder, *given)

    def _variables(self) -> dict[str, str]:
        return secrets_in(self._texts)


class CommandKind(ProgramKind):
    def _lack_of_a_seed(self, objective: Objective) -> str | None:
        given = str(self.spec.model_dump(include={"command", "env"}))
        if re.search(r"\{seed(:\w+)?\}|(?i:seed)\W*\{trial\}", given):
            return None
        return 'the program takes none. Add an argument, such as "--seed={seed}"'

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
            spec.report,
            [name for name in spec.objectives.names[1:] if name != SECONDS],
            env=spec.env or {},
            grace=spec.grace,
        )
        self.legs = Legs.of(spec.search, objective.check(list(space.dimensions)))
        objective = replace(objective, legs=self.legs)
        identity: Identity = {"command": spec.command, SOURCES: _sources(objective, space)}
        if spec.report:
            _check_report(spec.report, spec, space)
            identity["report"] = spec.report.model_dump(exclude_none=True)
        return replace(objective, has_tags=_has_tags(objective, identity[SOURCES])), identity


def _sources(objective: CommandObjective, space: Space) -> Sources:
    lines = (objective.arguments(Job(0, params, seed=0)) for params in space.examples())
    found = command_sources(list(lines), objective.directory, objective.trials_folder)
    mask = objective.mask()
    return {mask(name): digest for name, digest in found.items()}


def _has_tags(objective: CommandObjective, sources: Sources) -> bool | None:
    """Whether the program's code holds the tag of a report. None if its code is not at hand."""
    texts = [" ".join(objective.command).encode()]
    for name in sources:
        with suppress(OSError), (objective.directory / name).open("rb") as file:
            texts.append(file.read(_MOST_BYTES))
    return any(map(_TAG.search, texts)) or (False if texts[1:] else None)


def _check_report(report: ReportSpec, spec: StudySpec, space: Space) -> None:
    if report.tensorboard:
        require_extra("tensorboard")
    if report.pattern:
        groups = re.compile(report.pattern).groupindex
        for name in [*spec.metrics, *filter(None, [report.step])]:
            if name != SECONDS and group_for(name) not in groups:
                message = f"it needs a group for {name}, as in (?P<{group_for(name)}>\\S+)."
                raise InputError(message, "report.pattern")
    if report.path:
        key = f"report.{'file' if report.file else 'tensorboard'}"
        try:
            used = names_in([report.path], [*space.dimensions, *spec.model, *BUILT_IN, FOLDER])
        except InputError as error:
            raise InputError(str(error), key) from None
        if not used - spec.model.keys() and spec.search.workers != 1:
            raise InputError(
                "trials that run at the same time would all write there. Put {trial_dir} in this "
                "path and in the command, or set `search.workers: 1`.",
                key,
            )
