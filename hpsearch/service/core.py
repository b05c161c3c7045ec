"""What the API and the page can do with studies."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from hpsearch.objectives.prepare import prepare
from hpsearch.results.folder.staleness import changed_since
from hpsearch.search.storage.identity import Sources, edited
from hpsearch.service.admission import admitted, without_file_names
from hpsearch.service.announcing import outboxes
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.leases.book import LeaseBook
from hpsearch.service.leases.manager import LeaseManager
from hpsearch.service.queue.budget import Budget, new_limits
from hpsearch.service.queue.dispatcher import Dispatcher, ServiceOptions
from hpsearch.service.queue.share import share_of
from hpsearch.service.queue.studies import Entry, StudyQueue, StudyState
from hpsearch.service.queue.tables import open_database
from hpsearch.service.results import StudyResults
from hpsearch.service.sources import sources_of
from hpsearch.service.uploads import Uploads
from hpsearch.service.users import User
from hpsearch.spec import exact_json
from hpsearch.spec.source import validated
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import State, Trial
from hpsearch.utils.errors import InputError, RefusedError, did_you_mean

MAX_UNFINISHED = 1000
_TICK_SECONDS, _TICKS_A_FLUSH = 0.1, 10


class Service:
    def __init__(self, folder: ServiceFolder, options: ServiceOptions) -> None:
        self.folder, self.options, self.uploads = folder, options, Uploads(folder)
        self.engine = open_database(folder)
        folder.lay_out()
        self.queue, self.results = StudyQueue(folder), StudyResults(folder, options.allows_code)
        self.queue.add_strays()
        self._dispatcher = Dispatcher(folder, self.queue, options)
        self._managers: dict[str, LeaseManager] = {}
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._keep, args=[job])
            for job in (self._run_queue, self._mind_leases)
        ]
        self._remove_unused_files()
        self._outboxes = outboxes(folder, self.queue, options.notify, options.mlflow)
        for thread in self._threads:
            thread.start()

    def submit(
        self, study: dict[str, Any], user: User, inherited: dict[str, Any] | None = None
    ) -> tuple[Entry, bool]:
        """The study's entry, and whether it is new."""
        spec = admitted(study, self.uploads, self.options.allows_code)
        # An external study has no process of its own to find its mistakes.
        warnings = prepare(spec, self.folder.code).warnings if spec.external else []
        if not self.options.cluster:
            share_of(spec, self.options.workers, len(self.options.gpus))
        with self.queue.lock:
            entries = self.queue.entries()
            for other in (each for each in entries if each.name.casefold() == spec.name.casefold()):
                if _is_same(other.study, study):
                    return self._unless_stale(other), False
                message = f"another study is called {other.name!r}. Give this one a new name."
                raise RefusedError(409, message, "name")
            if self.folder.run(spec.name).path.exists():
                message = "the server has a run folder of this name. Give this study a new name."
                raise RefusedError(409, message, "name")
            self.check_sources(study)
            self._check_room(user.name)
            state = StudyState.RUNNING if spec.external else StudyState.QUEUED
            more: dict[str, Any] = {"tags": spec.tags or [], "inherited": inherited}
            more["warnings"] = warnings
            return self.queue.add(Entry(spec.name, study, state, owner=user.name, **more)), True

    def check_sources(self, study: dict[str, Any]) -> None:
        for key, source in sources_of(study).items():
            if not (self.uploads.path(name := str(source.path)) or self.queue.find(name)):
                hint = did_you_mean(name, [each.name for each in self.queue.entries()[-50:]])
                raise InputError(f"'{name}' is no file, and no study of the service. {hint}", key)

    def entry(self, name: str, study_id: str | None = None) -> Entry:
        """The entry of a study, which has this ID if one is given."""
        if study_id not in (None, (entry := self.queue.get(name)).id):
            raise RefusedError(409, "the study was deleted, and another has its name.")
        return entry

    def own(self, name: str, user: User, study_id: str | None = None) -> Entry:
        """The same, if the user may change the study."""
        if not user.may_change(entry := self.entry(name, study_id)):
            message = f"this study is {entry.owner}'s. Only they or an admin may change it."
            raise RefusedError(403, message)
        return entry

    def ahead_of(self, entry: Entry) -> int:
        """How many queued studies would start before this one."""
        with self.queue.lock:
            names = [each.name for each in self._dispatcher.waiting()]
        return names.index(entry.name) if entry.name in names else 0

    def cancel(self, name: str, user: User, study_id: str | None = None) -> Entry:
        with self.queue.lock:
            if (entry := self.own(name, user, study_id)).is_over:
                return entry
            entry = self.queue.change(name, state=StudyState.CANCELLED)
            self._dispatcher.stop(name)
        if entry.is_external:
            self.lease_manager(name).cancel()
        return entry

    def resume(
        self, name: str, user: User, study_id: str | None = None, budget: Budget | None = None
    ) -> Entry:
        """Let a study go on, with its whole time limit. One that is done needs a new budget."""
        with self.queue.lock:
            entry = self._unless_stale(self.own(name, user, study_id))
            limits = new_limits(entry, budget or Budget())
            if not entry.is_over and limits == entry.limits:
                return entry
            state = StudyState.RUNNING if entry.is_external else StudyState.QUEUED
            changes: dict[str, Any] = {"state": state, "limits": limits}
            if entry.is_over:
                self._check_room(entry.owner)
                changes |= {"reason": "", "queued": time.time()}
            if entry.is_over or limits.get("time_limit") != entry.limits.get("time_limit"):
                changes["spent"] = 0.0
            entry = self.queue.change(name, **changes)
            self._dispatcher.stop(name)  # One that was running starts again, with its new limits.
        if entry.is_external:
            self.lease_manager(name).close()  # Its leases are taken up as it opens again.
        return entry

    def admit_code(self, name: str, user: User, code: Sources, same_code: bool) -> None:
        """Record an agent's code. Once a trial has a score, an edit of it is refused."""
        with self.queue.lock:
            known, counts = (entry := self.own(name, user)).code, entry.shown["trials"]
            # Agents may run different files, so only those that both have are compared.
            changed = [file for file in edited(known, code) if file in known]
            if changed and not same_code and (counts[State.COMPLETE] or counts[State.PRUNED]):
                raise _stale(changed, " If the edit changes no score, add --same-code.")
            if known | code != known:
                self.queue.change(name, code=known | code)

    def delete(self, name: str, user: User, study_id: str | None = None) -> None:
        with self.queue.lock:
            if (entry := self.own(name, user, study_id)).state == StudyState.RUNNING:
                raise RefusedError(409, "the study is running. Cancel it first.")
            self._dispatcher.end(name)
            self.folder.remove(name)
            self.queue.remove(name)
            self._managers.pop(name, None)
            LeaseBook(self.engine, entry.id).clear()
            self._remove_unused_files()

    def trials(self, name: str) -> list[Trial]:
        self.queue.get(name)
        in_memory = manager.trials if (manager := self._managers.get(name)) else None
        return self.results.trials(name) if in_memory is None else in_memory

    def lacks_clients(self, entry: Entry) -> bool:
        is_open = entry.is_external and not entry.is_over
        return is_open and (
            manager.is_idle if (manager := self._managers.get(entry.name)) else True
        )

    def lease_manager(self, name: str) -> LeaseManager:
        with self.queue.lock:
            if not self.queue.get(name).is_external:
                message = "the server runs this study. Only `external: true` has clients."
                raise RefusedError(409, message)
            if name not in self._managers:
                self._managers[name] = LeaseManager(name, self.folder, self.queue, self.engine)
            return self._managers[name]

    def close(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        for lease_manager in self._managers.values():
            lease_manager.close()
        with self.queue.lock:
            self._dispatcher.close()
        for outbox in self._outboxes:
            outbox.close()
        self.queue.flush()
        self.engine.dispose()

    def _unless_stale(self, entry: Entry) -> Entry:
        """One that is not done sets the trials of other code aside when it runs."""
        is_done = entry.state == StudyState.DONE
        if is_done and (changed := changed_since(self.folder.run(entry.name).path)):
            raise _stale(changed)
        return entry

    def _keep(self, job: Callable[[int], None]) -> None:
        ticks = 0
        while not self._stopping.wait(_TICK_SECONDS):
            with _logging_faults():
                job(ticks := ticks + 1)

    def _run_queue(self, ticks: int) -> None:
        with self.queue.lock:
            self._dispatcher.tick()
        if ticks % _TICKS_A_FLUSH == 0:
            self.queue.flush()

    def _mind_leases(self, ticks: int) -> None:
        for entry in self.queue.entries() if ticks % _TICKS_A_FLUSH == 1 else ():
            is_open = entry.is_external and not entry.is_over
            if is_open and self.folder.run(entry.name).path.exists():
                with _logging_faults():
                    self.lease_manager(entry.name).tick()

    def _check_room(self, owner: str) -> None:
        """The limit is each owner's, so that nobody can fill the queue for the others."""
        own = (each for each in self.queue.entries() if each.owner == owner)
        if sum(not each.is_over for each in own) >= MAX_UNFINISHED:
            message = f"{owner} has {MAX_UNFINISHED:,} studies that have not ended. Cancel some."
            raise RefusedError(429, message)

    def _remove_unused_files(self) -> None:
        used = {each for entry in self.queue.entries() for each in entry.files}
        self.uploads.remove_all_but(used)


def _stale(changed: list[str], hint: str = "") -> RefusedError:
    message = f"{', '.join(changed)} changed since this study's trials ran. Give it a new name."
    return RefusedError(409, message + hint, "name")


def _is_same(one: dict[str, Any], other: dict[str, Any]) -> bool:
    one, other = map(without_file_names, (one, other))
    is_same_text = exact_json.dumps(one) == exact_json.dumps(other)  # NaN equals nothing.
    return is_same_text or validated(StudySpec, one) == validated(StudySpec, other)


@contextmanager
def _logging_faults() -> Iterator[None]:
    """One study's trouble must not stop the others."""
    try:
        yield
    except Exception:
        logging.getLogger(__name__).exception("The service met a fault, and goes on.")
