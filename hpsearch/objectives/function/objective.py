"""A trial that calls a Python function. It returns its values, or yields them to be pruned."""

import inspect
import os
import sys
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, chdir, closing, contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from hpsearch.objectives.reporting import Reports, as_report
from hpsearch.objectives.shipping import unpacked
from hpsearch.search.job import Evaluation, Failure, Job
from hpsearch.spec.space import Params

_STANDARD_STREAMS = (1, 2)


@dataclass(frozen=True)
class FunctionObjective:
    packed: bytes
    """Each worker unpacks its own copy, so the function may change what it has captured."""
    metrics: Sequence[str]
    fixed: Params
    built_in: Sequence[str]
    """Which of `seed`, `trial` and `trial_dir` it asks for."""
    trials_folder: Path
    directory: Path | None
    """Where it runs, if not where the study was started."""
    counts_reports: bool = False

    @cached_property
    def _function(self) -> Callable[..., Any]:
        return unpacked(self.packed)

    def warm_up(self) -> None:
        with self._in_its_directory():  # Its module is imported, and may read files.
            self._function  # noqa: B018

    def _in_its_directory(self) -> AbstractContextManager[None]:
        is_here = self.directory and self.directory.is_dir()  # A cluster's worker may lack it.
        return chdir(str(self.directory)) if is_here else nullcontext()

    def evaluate(self, job: Job) -> Evaluation:
        folder = self.trials_folder / str(job.number)
        offered = {"seed": job.seed, "trial": job.number, "trial_dir": folder}
        arguments = {name: offered[name] for name in self.built_in} | deepcopy(self.fixed)
        arguments |= job.params
        with _output_in(folder), self._in_its_directory():
            try:
                return (yield from self._follow(self._function(**arguments)))
            except MemoryError:
                raise
            except (Exception, SystemExit, KeyboardInterrupt) as error:
                return _failure(error)

    def _follow(self, returned: Any) -> Evaluation:
        reports = Reports(self.metrics[0], "function", self.counts_reports)
        if isinstance(returned, Iterator):
            with closing(_delegating(returned)) as steps:
                while True:
                    try:
                        report = as_report(next(steps), self.metrics, "function")
                    except StopIteration as stop:
                        returned = stop.value
                        break
                    if isinstance(report, Failure):
                        return report
                    progress = reports.add({"step": max(reports.last_step, 0) + 1} | report)
                    if isinstance(progress, Failure):
                        return progress
                    yield progress
        if returned is not None or reports.is_empty:
            if isinstance(report := as_report(returned, self.metrics, "function"), Failure):
                return report
            if isinstance(fault := reports.add(report), Failure):
                return fault
        return reports.result()


def _delegating(steps: Iterator[Any]) -> Generator[Any, None, Any]:
    """Any iterator as a generator, which can be closed."""
    return (yield from steps)


def _failure(error: BaseException) -> Failure:
    told = traceback.TracebackException.from_exception(error)
    told.stack[:] = [frame for frame in told.stack if frame.filename != inspect.getfile(_failure)]
    return Failure(f"{type(error).__name__}: {error}".splitlines()[0], "".join(told.format()))


@contextmanager
def _output_in(folder: Path) -> Iterator[None]:
    """All that this process and its children print goes to the trial's log, if there is any."""
    folder.mkdir(parents=True, exist_ok=True)
    log, saved = folder / "output.log", [os.dup(stream) for stream in _STANDARD_STREAMS]
    try:
        with log.open("wb") as file:
            _redirect([file.fileno()] * len(saved))
        yield
    finally:
        _redirect(saved)
        for descriptor in saved:
            os.close(descriptor)
        with suppress(OSError):
            if not log.stat().st_size:
                log.unlink()
                folder.rmdir()


def _redirect(descriptors: Sequence[int]) -> None:
    for text in (sys.stdout, sys.stderr):
        with suppress(AttributeError, ValueError):  # The function may have put a file there.
            text.flush()
    for descriptor, stream in zip(descriptors, _STANDARD_STREAMS, strict=True):
        os.dup2(descriptor, stream)
