"""Starting the queued studies in turn, each in a process of its own, and seeing them end."""

import json
import math
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hpsearch.report.events import EventLog
from hpsearch.service.admission import admitted, with_paths
from hpsearch.service.children import start_module
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.queue.share import Share, limits_of, share_of
from hpsearch.service.queue.status import final_status
from hpsearch.service.queue.studies import Entry, StudyQueue, StudyState
from hpsearch.service.queue.turns import Turns
from hpsearch.service.uploads import Uploads
from hpsearch.spec import exact_json
from hpsearch.utils import clock
from hpsearch.utils.errors import InputError
from hpsearch.utils.process_group import ProcessGroup, describe_exit

_RUNNER = "hpsearch.service.queue.runner"
_SECONDS_TO_STOP = 10


@dataclass(frozen=True)
class ServiceOptions:
    workers: int
    cluster: str | None = None
    allows_code: bool = False
    notify: str | None = field(default=None, repr=False)
    mlflow: str | None = field(default=None, repr=False)
    gpus: Sequence[str] = ()


@dataclass
class _Run:
    entry: Entry
    """As it was at the start."""
    group: ProcessGroup
    order: Path
    cores: int
    gpus: Sequence[str]
    began: float
    """The start by `clock.now`, as if it had never been restarted."""
    kill_at: float = math.inf


class Dispatcher:
    """Call its methods with the queue's lock held."""

    def __init__(self, folder: ServiceFolder, queue: StudyQueue, options: ServiceOptions) -> None:
        self._folder, self._queue, self._options = folder, queue, options
        self._runs: dict[str, _Run] = {}
        self._turns = Turns()
        for entry in queue.entries():
            if entry.state == StudyState.RUNNING and not entry.is_external:
                queue.note(entry.name, state=StudyState.QUEUED)

    def tick(self) -> None:
        for name, run in list(self._runs.items()):
            if run.group.process.poll() is not None or clock.now() > run.kill_at:
                self.end(name)
            else:
                self._look_at(name, run)
        # No study passes the one whose turn it is, or a wide one could wait for ever.
        while (waiting := self.waiting()) and waiting[0].name not in self._runs:
            if not self._start(waiting[0]):
                break
        if all(math.isinf(run.kill_at) for run in self._runs.values()):
            overdue = self._turns.to_pause(waiting)
            for name in (name for name, run in self._runs.items() if run.entry.id == overdue):
                self.stop(name)
                self._queue.note(name, state=StudyState.QUEUED)
                note = f"The study is paused for {waiting[0].owner}'s turn, and will go on."
                EventLog(self._folder.events(name)).note(note)

    def waiting(self) -> list[Entry]:
        """The queued studies, the next one first."""
        queued = StudyState.QUEUED
        return self._turns.in_order(each for each in self._queue.entries() if each.state == queued)

    def stop(self, name: str) -> None:
        """Stop a study, which gets some seconds to store its finished trials."""
        if (run := self._runs.get(name)) and math.isinf(run.kill_at):
            run.kill_at = clock.now() + _SECONDS_TO_STOP
            run.group.process.terminate()

    def end(self, name: str) -> None:
        """End a study at once, if it has not ended by itself."""
        if (run := self._runs.pop(name, None)) is None:
            return
        status, pipe = run.group.end(), run.group.process.stdout
        assert pipe is not None
        with pipe:
            said = pipe.read().decode(errors="replace").strip()
        run.order.unlink(missing_ok=True)
        self._look_at(name, run)
        self._turns.end(run.entry.id)
        has_new_limits = self._queue.get(name).limits != run.entry.limits
        if status == 0 and not has_new_limits and (summary := self._folder.run(name).summary()):
            self._queue.note(name, state=StudyState.DONE, status=final_status(summary))
        elif math.isinf(run.kill_at):
            reason = said or f"the study's process {describe_exit(status)}."
            self._queue.note(name, state=StudyState.FAILED, reason=reason)
        self._queue.flush()

    def close(self) -> None:
        """The studies stay as they are in the queue, and go on at the next start."""
        for name in self._runs:
            self.stop(name)
        for name, run in list(self._runs.items()):
            with suppress(subprocess.TimeoutExpired):
                run.group.process.wait(max(clock.until(run.kill_at), 0))
            self.end(name)

    def _look_at(self, name: str, run: _Run) -> None:
        if math.isinf(run.kill_at):
            self._queue.note(name, spent=clock.now() - run.began)
        with suppress(OSError, ValueError):
            self._queue.note(name, status=json.loads(self._folder.status(name).read_text()))
        self._turns.look_at(self._queue.get(name))

    def _start(self, entry: Entry) -> bool:
        """False if it must wait for cores or GPUs."""
        options, folder, name = self._options, self._folder, entry.name
        free = options.workers - sum(run.cores for run in self._runs.values())
        if free < 1:
            return False
        try:
            # The server may have been restarted without --allow-code.
            spec = admitted(entry.to_run, uploads := Uploads(folder), options.allows_code)
            if options.cluster:
                share, search = Share(1, 1), dict[str, object](cluster=options.cluster)
            else:
                share = share_of(spec, options.workers, len(options.gpus))
                search = {"workers": share.workers}
            taken = {gpu for run in self._runs.values() for gpu in run.gpus}
            cores, gpus = share.cores, [g for g in options.gpus if g not in taken][: share.gpus]
            if cores > free or len(gpus) < share.gpus:
                return False
            study = with_paths(entry.to_run, uploads) | {"directory": str(folder.code)}
            order = folder.scratch()
            told = {"study": study, "search": search, "spent": entry.spent}
            order.write_text(exact_json.dumps(told | {"inherited": entry.inherited}))
            with folder.output(name).open("ab") as output:
                process: dict[str, Any] = {
                    "cwd": folder.code,
                    "stdout": subprocess.PIPE,
                    "stderr": output,
                }
                limits = limits_of(spec, cores, gpus)
                group = start_module(_RUNNER, [folder.path, order], limits, **process)
        except (InputError, OSError) as error:
            reason = f"it cannot start: {getattr(error, 'strerror', None) or error}"
            self._queue.note(name, state=StudyState.FAILED, reason=reason)
            return True
        self._runs[name] = _Run(entry, group, order, cores, gpus, clock.now() - entry.spent)
        self._turns.begin(entry, cores, (spec.time_limit or math.inf) - entry.spent)
        self._queue.note(name, state=StudyState.RUNNING)
        return True
