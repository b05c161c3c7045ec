"""Telling the operator's webhook and MLflow that a study has ended, without delaying anything."""

import html
import logging
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue

import httpx

from hpsearch.report.text import counted
from hpsearch.run.mlflow_runs import URI_VARIABLE
from hpsearch.search.backends.resources import ONE_THREAD
from hpsearch.service.children import start_module
from hpsearch.service.client.connection import is_local
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.queue.studies import Entry, StudyQueue, StudyState
from hpsearch.spec.dimensions import show
from hpsearch.utils import clock, run_files
from hpsearch.utils.errors import InputError
from hpsearch.utils.process_group import describe_exit

PAUSES = (2, 20, 200, 2000)
"""The seconds before each further try."""
_HOOK_SECONDS, _MLFLOW_SECONDS = 10, 3600
_MOST_REASON = 300
_LOGGER = logging.getLogger(__name__)


class UndeliveredError(Exception):
    def __init__(self, cause: str, may_pass: bool = True) -> None:
        super().__init__(cause)
        self.may_pass = may_pass


class Outbox:
    """One receiver's news, sent by a thread of its own.

    An entry lists the receivers that have yet to hear of its end, so a restart loses nothing.
    """

    def __init__(self, receiver: str, queue: StudyQueue, send: Callable[[Entry], None]) -> None:
        self._receiver, self._queue, self._send = receiver, queue, send
        self._new: SimpleQueue[Entry | None] = SimpleQueue()
        self._is_closed = False
        queue.receivers[receiver] = self._new.put
        for entry in queue.entries():
            if entry.is_over and receiver in entry.unsent:
                self._new.put(entry)
        threading.Thread(target=self._work, daemon=True).start()

    def close(self) -> None:
        """It waits for no receiver. What is unsent goes at the next start."""
        self._is_closed = True
        self._new.put(None)

    def _work(self) -> None:
        waiting: dict[int, tuple[float, int, Entry]] = {}
        for number in count():
            first = min(waiting, key=lambda each: waiting[each][0], default=None)
            try:
                seconds = None if first is None else max(clock.until(waiting[first][0]), 0)
                tries, entry = 0, self._new.get(timeout=seconds)
            except Empty:
                assert first is not None
                _, tries, entry = waiting.pop(first)
            if entry is None or self._is_closed:
                return
            if self._must_retry(entry, is_last=tries == len(PAUSES)):
                waiting[number] = clock.now() + PAUSES[tries], tries + 1, entry

    def _must_retry(self, entry: Entry, is_last: bool) -> bool:
        try:
            self._send(entry)
        except Exception as error:
            again = getattr(error, "may_pass", True) and not is_last
            then = "It will be tried again." if again else "It is given up."
            _LOGGER.warning("--%s failed for %r: %s %s", self._receiver, entry.name, error, then)
            if again:
                return True
        with self._queue.lock:
            now = self._queue.find(entry.name)
            if now and (now.id, now.queued, now.state) == (entry.id, entry.queued, entry.state):
                self._queue.note(now.name, unsent=[e for e in now.unsent if e != self._receiver])
        return False


def outboxes(
    folder: ServiceFolder, queue: StudyQueue, notify: str | None, mlflow: str | None
) -> list[Outbox]:
    found = [Outbox("notify", queue, partial(_post, checked_hook(notify)))] if notify else []
    return found + ([Outbox("mlflow", queue, partial(_log, mlflow, folder))] if mlflow else [])


def checked_hook(url: str) -> httpx.URL:
    """No message repeats the address, since it is the hook's secret."""
    with suppress(httpx.InvalidURL, ValueError):
        if (found := httpx.URL(url.strip())).scheme in ("http", "https") and found.host:
            return found
    raise InputError("--notify takes a webhook's whole address, which begins with https://.")


def slack_message(entry: Entry) -> dict[str, object]:
    """Slack reads <!channel> and <URL|words> even without markdown, so those are escaped."""
    shown, trials = entry.shown, counted(entry.finished_trials, "trial")
    verb = {StudyState.DONE.value: "is done", StudyState.FAILED.value: "failed"}
    text = f'{entry.owner}\'s study "{entry.name}" {verb.get(entry.state, "was cancelled")}'
    text += f" after {trials}."
    if shown["best"]:
        text += f" Best {shown['metric']}: {show(shown['best']['value'])}."
    if shown["test"]:
        text += f" Test score: {show(shown['test']['value'])}."
    if reason := entry.reason.partition("\n")[0][:_MOST_REASON]:
        text += f"\n{reason}"
    text = html.escape(text.encode(errors="replace").decode(), quote=False)
    return {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _post(url: httpx.URL, entry: Entry) -> None:
    body, takes_proxy = slack_message(entry), not is_local(url)
    try:  # The answer's body is not read, as it might never end.
        with httpx.stream(
            "POST", url, json=body, timeout=_HOOK_SECONDS, trust_env=takes_proxy
        ) as answer:
            status = answer.status_code
    except httpx.ReadTimeout:  # It has the message, which another try would post twice.
        raise UndeliveredError("the hook did not answer in time.", may_pass=False) from None
    except httpx.HTTPError as error:
        raise UndeliveredError(f"the hook cannot be reached ({type(error).__name__}).") from None
    if not answer.is_success:
        may_pass = answer.is_server_error or status == httpx.codes.TOO_MANY_REQUESTS
        raise UndeliveredError(f"the hook answered with status {status}.", may_pass)


def _log(uri: str, folder: ServiceFolder, entry: Entry) -> None:
    """In a process of its own, since MLflow is slow to import and a study may be large."""
    if not ((run := folder.run(entry.name)) / run_files.SUMMARY).exists():
        return
    arguments = [run.path, entry.state, entry.owner]
    pipe = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "errors": "replace"}
    group = start_module(
        "hpsearch.run.mlflow_runs", arguments, ONE_THREAD, {URI_VARIABLE: uri}, **pipe
    )
    said = ""
    with group.process:
        with suppress(subprocess.TimeoutExpired):
            said = group.process.communicate(timeout=_MLFLOW_SECONDS)[0]
        status = group.end()
    if status:
        raise UndeliveredError(said.strip() or f"its process {describe_exit(status)}.")
