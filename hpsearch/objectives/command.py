"""A trial that runs a program and reads its reports."""

import json
import os
import re
import selectors
import subprocess
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from hpsearch.errors import InputError
from hpsearch.objectives.base import Evaluation, Failure, Job, Result
from hpsearch.objectives.placeholders import (
    ALL_SETTINGS,
    BUILT_IN,
    FILES,
    environment_for,
    filled,
    names_in,
    nested,
)
from hpsearch.objectives.reporting import Reports
from hpsearch.process_group import ProcessGroup, describe_exit

_TAG = b"hpsearch:"
_MAX_LINE = 64 * 1024
_TAIL_BYTES = 2000
_IDLE_SECONDS = 0.05


@dataclass(frozen=True)
class CommandObjective:
    command: Sequence[str]
    metric: str
    directory: Path
    trials_folder: Path
    fixed: dict[str, Any] = field(default_factory=dict)

    def check(self, searched: Sequence[str]) -> None:
        """Refuse a placeholder with no parameter, and a parameter with no placeholder."""
        own = [*searched, *self.fixed]
        groups = nested(dict.fromkeys(own), self.command)
        others = [*BUILT_IN, *ALL_SETTINGS, *environment_for(self.command)]
        used = names_in(self.command, [*own, *groups, *others])
        gets_all = used.intersection(ALL_SETTINGS).difference(own)
        for section, names in (("space", searched), ("model", self.fixed)):
            for name in names:
                if name in BUILT_IN[1:]:
                    raise InputError("this name is built in. Choose another.", f"{section}.{name}")
                if not (gets_all or used & {name, name.partition(".")[0]}):
                    message = (
                        f'the command never gets this. Add an argument: "--{name}={{{name}}}".'
                    )
                    raise InputError(message, f"{section}.{name}")

    def arguments(self, job: Job) -> list[str]:
        """The command line. An argument that holds an inactive parameter is left out."""
        folder, settings = self._folder(job), self.fixed | job.params
        values = {"seed": job.seed, "trial": job.number, "trial_dir": str(folder)}
        values |= {name: str(folder / file) for name, (file, _) in FILES.items()}
        values |= environment_for(self.command) | {
            "params": (tree := nested(settings, self.command))
        }
        values |= tree | settings
        arguments = (filled(argument, values) for argument in self.command)
        return [argument for argument in arguments if argument is not None]

    def warm_up(self) -> None:
        """Each trial starts its program afresh."""

    def evaluate(self, job: Job) -> Evaluation:
        self._folder(job).mkdir(parents=True, exist_ok=True)
        for name, (file, text_of) in FILES.items():
            if any(f"{{{name}}}" in argument for argument in self.command):
                tree = nested(self.fixed | job.params, self.command)
                (self._folder(job) / file).write_text(text_of(tree))
        with (self._folder(job) / "output.log").open("w+b", buffering=0) as log:
            arguments = self.arguments(job)
            try:
                group = ProcessGroup(
                    arguments,
                    # A cluster's worker need not have the study's folder.
                    cwd=self.directory if self.directory.is_dir() else None,
                    env={"PYTHONUNBUFFERED": "1", **os.environ},
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                )
            except OSError as error:
                return Failure(f"cannot start {arguments[0]}: {error.strerror}")
            try:
                outcome = yield from self._follow(group, log)
            finally:
                group.end()
            if isinstance(outcome, Result):
                return outcome
            log.seek(max(0, log.tell() - _TAIL_BYTES))
            tail = log.read().decode(errors="replace").strip()
            detail = f"The end of {log.name}:\n{tail}" if tail else "It printed nothing."
            return Failure(outcome.cause, detail, diverged=outcome.diverged)

    def _folder(self, job: Job) -> Path:
        return self.trials_folder / str(job.number)

    def _follow(self, group: ProcessGroup, log: BinaryIO) -> Evaluation:
        reports = Reports(self.metric, "program")
        with closing(_tagged_lines(group, log)) as lines:
            for line in lines:
                if line is None:
                    yield None
                elif (report := _json_object(line)) is None:
                    return Failure(
                        "malformed report: what follows `hpsearch:` is not a JSON object"
                    )
                elif isinstance(progress := reports.add(report), Failure):
                    return progress
                elif progress:
                    yield progress
        if status := group.process.returncode:
            return Failure(f"the program {describe_exit(status)}")
        if reports.is_empty:
            example = f'hpsearch: {{"{self.metric}": 0.5}}'
            return Failure(f"the program printed no report, such as {example}")
        return reports.result()


def _tagged_lines(group: ProcessGroup, log: BinaryIO) -> Generator[bytes | None]:
    """Log all output until the program ends. Yield each report, and None between reads."""
    assert group.process.stdout is not None
    pending = b""
    with group.process.stdout as pipe, selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while True:
            # Children that the program leaves behind would hold the pipe open.
            if has_ended := group.process.poll() is not None:
                group.end()
            chunk = os.read(pipe.fileno(), _MAX_LINE) if selector.select(_IDLE_SECONDS) else None
            if has_ended and not chunk:
                break
            if chunk:
                log.write(chunk)
                *lines, pending = (pending + chunk).replace(b"\r", b"\n").split(b"\n")
                pending = pending[-_MAX_LINE:]
                yield from _reports_among(lines)
            elif chunk is not None:
                with suppress(subprocess.TimeoutExpired):
                    group.process.wait(_IDLE_SECONDS)
            yield None
    yield from _reports_among([pending])


def _reports_among(lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        before, tag, report = line.partition(_TAG)
        # In mid-line the tag may follow an unfinished progress bar, or be in a traceback's source.
        if tag and (not before.strip() or _json_object(report) is not None):
            yield report


def _json_object(text: bytes) -> dict[str, Any] | None:
    # C, Python and R spell these in ways that JSON does not know.
    spelt = re.sub(rb"(?i)(?<=:)\s*[-+]?(nan|inf(inity)?)\b(?=\s*[,}])", b"NaN", text)
    try:
        parsed = json.loads(spelt)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None
