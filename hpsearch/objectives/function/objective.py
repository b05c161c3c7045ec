"""A trial that calls a Python function. It returns its values, or yields them to be pruned."""

import inspect
import os
import sys
import traceback
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, chdir, closing, contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from inspect import Parameter
from pathlib import Path
from typing import Any

from hpsearch.objectives.command.environment import (
    assigned,
    assignments,
    missing_secret,
    names_in_env,
    secrets_in,
    variables_set,
)
from hpsearch.objectives.command.masking import Mask
from hpsearch.objectives.command.placeholders import BUILT_IN, arguments_for, filled
from hpsearch.objectives.function.pool_main import main_file_for
from hpsearch.objectives.legs import OF_A_LEG, Legs
from hpsearch.objectives.program import ProgramKind
from hpsearch.objectives.reporting import Reports, as_report
from hpsearch.objectives.shipping import (
    import_beside,
    packed,
    plain_function,
    send_whole_if_local,
    unpacked,
)
from hpsearch.objectives.sources import forget_if_edited, local_sources
from hpsearch.objectives.trial_log import log_for, trim
from hpsearch.search.job import PRUNED_ITSELF, Evaluation, Failure, Job, Objective
from hpsearch.search.storage.identity import SOURCES, Identity
from hpsearch.spec.space import Params, Space
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError, did_you_mean

_STANDARD_STREAMS = (1, 2)
_KEY = "function"
Function = Callable[..., Any]


@dataclass(frozen=True)
class FunctionObjective:
    packed: bytes
    """The function. Each worker unpacks its own copy, so it may change what it has captured."""
    metrics: Sequence[str]
    fixed: Params
    built_in: Sequence[str]
    """The arguments that it asks for and the study does not set, such as `seed`."""
    trials_folder: Path
    directory: Path | None
    """The folder that it runs in, if not where the study was started."""
    counts_reports: bool = False
    legs: Legs = field(default_factory=Legs)
    env: Mapping[str, str] = field(default_factory=dict)
    logs_warnings = True
    """A worker is to show its warnings, since they go to the trial's log."""

    @cached_property
    def _function(self) -> Callable[..., Any]:
        return unpacked(self.packed)

    def warm_up(self) -> None:
        # Its module is imported, and may read files and variables.
        with self._in_its_directory(), variables_set(_for_all_trials(self.env)):
            self._function  # noqa: B018

    def _in_its_directory(self) -> AbstractContextManager[None]:
        is_here = self.directory and self.directory.is_dir()  # A cluster's worker may lack it.
        return chdir(str(self.directory)) if is_here else nullcontext()

    def evaluate(self, job: Job) -> Evaluation:
        folder = self.trials_folder / str(job.number)
        return self.legs.run(job, folder, partial(self._evaluate, folder))

    def _evaluate(self, folder: Path, job: Job) -> Evaluation:
        offered = {"seed": job.seed, "trial": job.number, "trial_dir": folder}
        offered |= self.legs.values(folder, job.leg)
        arguments = {name: offered[name] for name in self.built_in} | deepcopy(self.fixed)
        arguments |= job.params
        secrets, texts = secrets_in(self.env.values()), assignments(self.env)
        given = str(folder), secrets, self.legs.values(str(folder), job.leg)
        env = arguments_for(texts, self.fixed | job.params, job.seed, job.number, *given)
        with (
            _output_in(log := log_for(job, folder), mask := Mask(secrets)),
            self._in_its_directory(),
            variables_set(assigned(env)),
            main_file_for(self.packed),
        ):
            try:
                return (yield from self._follow(job, self._function(**arguments), log))
            except MemoryError:
                raise
            except (Exception, SystemExit, KeyboardInterrupt) as error:
                failure = _failure(error)
                return replace(failure, cause=mask(failure.cause), detail=mask(failure.detail))

    def _follow(self, job: Job, returned: Any, log: Path) -> Evaluation:
        reports = Reports(self.metrics[0], "function", self.counts_reports, job.leg)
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
                    progress = reports.add(
                        {"step": max(reports.last_step, job.first_step) + 1} | report
                    )
                    if isinstance(progress, Failure):
                        return progress
                    trim(log)
                    yield progress
        if returned is not None or reports.is_empty:
            if isinstance(report := as_report(returned, self.metrics, "function"), Failure):
                return report
            if isinstance(fault := reports.add(report), Failure):
                return fault
        return reports.result()


def _for_all_trials(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that depend on no trial, and so can be there when the function is imported."""
    if fault := missing_secret(env):
        raise InputError(f"{fault[1]}.", fault[0])
    known = {f"env:{name}": each for name, each in secrets_in(env.values()).items()}
    return assigned(filter(None, (filled(each, known) for each in assignments(env))))


def _delegating(steps: Iterator[Any]) -> Generator[Any, None, Any]:
    """Any iterator as a generator, which can be closed."""
    return (yield from steps)


def _failure(error: BaseException) -> Failure:
    if any(each.__name__ == PRUNED_ITSELF for each in type(error).__mro__):
        return Failure(PRUNED_ITSELF)
    told = traceback.TracebackException.from_exception(error)
    told.stack[:] = [frame for frame in told.stack if frame.filename != inspect.getfile(_failure)]
    return Failure(f"{type(error).__name__}: {error}".splitlines()[0], "".join(told.format()))


@contextmanager
def _output_in(log: Path, mask: Mask) -> Iterator[None]:
    """Send all that this process and its children print to the trial's log."""
    log.parent.mkdir(parents=True, exist_ok=True)
    saved = [os.dup(stream) for stream in _STANDARD_STREAMS]
    try:
        with log.open("ab") as file:
            _redirect([file.fileno()] * len(saved))
        yield
    finally:
        _redirect(saved)
        for descriptor in saved:
            os.close(descriptor)
        with suppress(OSError):
            trim(log)
            if (masked := mask.over(text := log.read_bytes())) != text:
                log.write_bytes(masked)
            if not log.stat().st_size:
                log.unlink()
                log.parent.rmdir()


def _redirect(descriptors: Sequence[int]) -> None:
    for text in (sys.stdout, sys.stderr):
        with suppress(AttributeError, ValueError):  # The function may have put a file there.
            text.flush()
    for descriptor, stream in zip(descriptors, _STANDARD_STREAMS, strict=True):
        os.dup2(descriptor, stream)


class FunctionKind(ProgramKind):
    def _lack_of_a_seed(self, objective: Objective) -> str | None:
        takes_one = isinstance(objective, FunctionObjective) and "seed" in objective.built_in
        return None if takes_one else "the function needs an argument `seed`, with no default"

    def _objective(self, space: Space) -> tuple[Objective, Identity]:
        spec, context = self.spec, self.context
        path, given = str(spec.function).replace(":", "."), context.from_python.function
        module, _, name = path.strip("<>").rpartition(".")
        with variables_set(_for_all_trials(env := spec.env or {})):
            function = given or _imported(path, spec)
        secrets = (f"env:{name}" for name in secrets_in(env.values()))
        names_in_env(
            env, [*space.dimensions, *spec.model, *BUILT_IN, *OF_A_LEG, "params", *secrets]
        )
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise InputError("it is async. Wrap it in a function that calls asyncio.run.", _KEY)
        if spec.search.cluster:
            home = getattr(plain_function(function), "__module__", None)
            send_whole_if_local(home or "", spec.directory)
        if given:
            # It imports pandas, which workers need not.
            from hpsearch.objectives.function.live_code import function_sources

            sources, variables = function_sources(given, name)
        else:
            files = local_sources([module.removesuffix(".py")], spec.directory)
            sources, variables = files | {"the function's module": [module]}, {}
        built_in = _built_in_arguments(function, spec, space)
        self.legs = Legs.of(spec.search, built_in)
        objective = FunctionObjective(
            packed(function, variables),
            spec.metrics,
            spec.model,
            built_in,
            context.trials_folder,
            None if given else spec.directory,
            spec.search.pruner.counts_reports,
            self.legs,
            env,
        )
        return objective, {_KEY: name, SOURCES: sources}


def _imported(path: str, spec: StudySpec) -> Function:
    module_name, _, name = path.rpartition(".")
    if path.startswith("<"):
        raise InputError(
            "this study got its function from Python. Pass it to run_study again, or name one "
            "in a module, as in train.objective.",
            _KEY,
        )
    if not module_name or module_name.startswith(".") or name == "py" or "/" in path:
        raise InputError("write the module and the function, as in train.objective.", _KEY)
    forget_if_edited(module_name.removesuffix(".py"), spec.directory)
    with chdir(spec.directory):
        module = import_beside(module_name.removesuffix(".py"), spec.directory, _KEY)
    if not callable(function := getattr(module, name, None)):
        known = [each for each, found in vars(module).items() if inspect.isfunction(found)]
        hint = f" {did_you_mean(name, known)}" if known else ""
        raise InputError(f"{module_name} has no function {name}.{hint}", _KEY)
    return function


def _built_in_arguments(function: Function, spec: StudySpec, space: Space) -> list[str]:
    """The arguments that it needs and the study does not set. Any other mismatch is refused."""
    parameters = inspect.signature(function).parameters.values()
    by_name = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    named = {each.name: each for each in parameters if each.kind in by_name}
    keys = {name: f"model.{name}" for name in spec.model}
    keys |= {name: f"space.{name}" for name in space.dimensions}
    takes_any = any(each.kind == Parameter.VAR_KEYWORD for each in parameters)
    for name, key in keys.items():
        if name not in named and not takes_any:
            hint = f" {did_you_mean(name, named)}" if named else ""
            if list(named) == ["trial"]:
                hint = f" Write `def objective({', '.join(keys)})`: here `trial` is only a number."
            message = "the function has no such argument. It gets each setting by its name."
            raise InputError(f"{message}{hint}", key)
    required = [name for name, each in named.items() if each.default is Parameter.empty]
    for name in required:
        if name not in keys and name not in (*BUILT_IN, *OF_A_LEG):
            message = f"it needs '{name}'. Add that to `space` or `model`, or give it a default."
            raise InputError(message, _KEY)
        if name in space.dimensions and space.dimensions[name].when:
            message = "this is left out when its condition fails, so the function needs a default."
            raise InputError(message, keys[name])
    if spec.search.pruner.name == "asha":  # A default of None would keep it from ever pausing.
        required += [name for name in OF_A_LEG if name in named and named[name].default is None]
    return [name for name in required if name not in keys]
