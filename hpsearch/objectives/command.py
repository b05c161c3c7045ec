"""A trial that runs a program and reads its reports."""

import json
import math
import os
import re
import selectors
import subprocess
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from hpsearch.errors import InputError, did_you_mean
from hpsearch.objectives.base import Evaluation, Failure, Job, Progress, Result
from hpsearch.process_group import ProcessGroup, describe_exit
from hpsearch.spec.dimensions import is_number

BUILT_IN = ("seed", "trial", "trial_dir")
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")
_TAG = b"hpsearch:"
_LIKE_STEP = re.compile(r"(?i)(\w*_)?(epoch|step|iter(ation)?|round|batch|fold)s?")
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
        known = [*searched, *self.fixed, *BUILT_IN]
        used = set()
        for index, argument in enumerate(self.command):
            for match in _PLACEHOLDER.finditer(argument):
                if match[0] not in ("{{", "}}") and match[1] not in known:
                    hint = f"{did_you_mean(match[1], known)} " if match[1] else ""
                    message = f"{match[0]} names no parameter. {hint}Double a literal brace."
                    raise InputError(message, f"command.{index}")
                used.add(match[1])
        for section, names in (("space", searched), ("model", self.fixed)):
            for name in names:
                if name in BUILT_IN:
                    raise InputError("this name is built in. Choose another.", f"{section}.{name}")
                if name not in used:
                    message = (
                        f'the command never gets this. Add an argument: "--{name}={{{name}}}".'
                    )
                    raise InputError(message, f"{section}.{name}")

    def arguments(self, job: Job) -> list[str]:
        """The command line. An argument that holds an inactive parameter is left out."""
        folder = str(self._folder(job))
        built_in = {"seed": job.seed, "trial": job.number, "trial_dir": folder}
        values = self.fixed | job.params | built_in

        def fill(match: re.Match[str]) -> str:
            value = values[match[1]] if match[1] else match[0][0]
            return value if isinstance(value, str) else json.dumps(value)

        return [
            _PLACEHOLDER.sub(fill, argument)
            for argument in self.command
            if all(name in values for name in _PLACEHOLDER.findall(argument) if name)
        ]

    def warm_up(self) -> None:
        """Each trial starts its program afresh."""

    def evaluate(self, job: Job) -> Evaluation:
        self._folder(job).mkdir(parents=True, exist_ok=True)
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
        value, steps = None, _Steps()
        with closing(_tagged_lines(group, log)) as lines:
            for line in lines:
                if line is None:
                    yield None
                    continue
                report = self._parse(line)
                if isinstance(report, Failure):
                    return report
                value = float(report[self.metric])
                if steps.rises_with(report):
                    yield Progress(steps.last, value)
        if status := group.process.returncode:
            return Failure(f"the program {describe_exit(status)}")
        if value is None:
            example = f'hpsearch: {{"{self.metric}": 0.5}}'
            return Failure(f"the program printed no report, such as {example}")
        warning = steps.warning()
        return Result(value, {"warning": warning} if warning else {})

    def _parse(self, line: bytes) -> dict[str, Any] | Failure:
        if (report := _json_object(line)) is None:
            return Failure("malformed report: what follows `hpsearch:` is not a JSON object")
        if not is_number(report.get(self.metric)):
            return Failure(f"malformed report: it has no number called '{self.metric}'")
        step, value = report.get("step"), float(report[self.metric])
        if step is not None and not (is_number(step) and 0 <= step < 2**31 and step == int(step)):
            return Failure("malformed report: `step` must be a whole number from 0 to 2^31")
        if not math.isfinite(value):
            return Failure("diverged: the program reported NaN or infinity", diverged=True)
        return report


@dataclass
class _Steps:
    """The steps in a program's reports, on which pruning depends."""

    last: int = -1
    rising: int = 0
    others: int = 0
    other_name: str | None = None

    def rises_with(self, report: dict[str, Any]) -> bool:
        if (step := report.get("step")) is not None and step > self.last:
            self.last, self.rising = int(step), self.rising + 1
            return True
        self.others += 1
        names = (name for name in report if name != "step" and _LIKE_STEP.fullmatch(name))
        self.other_name = self.other_name or next(names, None)
        return False

    def warning(self) -> str | None:
        if self.rising:
            if self.others <= max(self.rising, 2):
                return None
            return (
                'Most of the program\'s reports have no higher "step" than the one before, so '
                'pruning ignores them. Let "step" rise through the whole trial.'
            )
        if self.other_name:
            return (
                f'The program reports "{self.other_name}" but no "step", so no trial can be '
                'pruned. Call it "step".'
            )
        if self.others > 1:
            return (
                'The program\'s reports have no "step", so no trial can be pruned. Add a rising '
                'whole number, as in {"step": 3, ...}.'
            )
        return None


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
