"""`Client`, and the trials that it holds."""

import math
import threading
import time
import uuid
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

from hpsearch.objectives.reporting import as_number, as_report
from hpsearch.search.job import Failure
from hpsearch.service.client.connection import Connection, pauses, study_path
from hpsearch.spec import exact_json
from hpsearch.spec.dimensions import is_number
from hpsearch.utils.errors import InputError, SearchError

_MOST_UNUSABLE = 5
_RENEWALS_A_LEASE = 4
_MOST_ERROR = 20_000
_UNREADABLE = (400, 413)


class LeasedTrial:
    """A trial that the service has handed out. Its lease is renewed until it ends.

    Attributes
    ----------
    number : int
    params : dict
        The settings to try, the study's fixed ones included.
    stop_step, max_steps : int or None
        The step at which to `tell`, and the study's `search.steps`. Where `stop_step` is the lower,
        the trial then pauses, and may be handed out again to go on from your checkpoint.
    last_step : int or None
        The last step that it is known to have made, or None if it begins afresh.
    is_over : bool
        Whether it has been told, pruned or taken back.
    mistake : str or None
        Why it failed, if a value that it gave was no result.
    """

    def __init__(self, connection: Connection, study: str, leased: dict[str, Any]) -> None:
        self.number, self._metrics = int(leased["number"]), leased["metrics"]
        self.params = dict(leased.get("exact_params", leased["params"]))
        self.last_step: int | None = leased.get("last_step")
        self.stop_step: int | None = leased.get("stop_step")
        self.max_steps: int | None = leased.get("max_steps")
        self.mistake: str | None = None
        self._connection, self._lease = connection, leased["lease"]
        self._path, self._ended = study_path(study, "trials", self.number), threading.Event()
        pause = min(leased["lease_seconds"] / _RENEWALS_A_LEASE, 60)
        threading.Thread(target=self._renew, args=[pause], daemon=True).start()

    @property
    def is_over(self) -> bool:
        return self._ended.is_set()

    def report(self, step: int, value: Any) -> bool:
        """Give the score after a step, so that the trial can be pruned.

        Parameters
        ----------
        step : int
            It rises from call to call.
        value : float or mapping
            The metric's value, or numbers by name.

        Returns
        -------
        bool
            True means stop: the trial was pruned, failed or was taken back, and needs no `tell`.
        """
        if not self.is_over:
            # Whatever is no number fails the trial, as NaN does.
            number = as_number(step)
            self._give("report", value, step=number if is_number(number) else math.nan)
        return self.is_over

    def tell(self, value: Any = None, *, error: str | None = None) -> None:
        """End the trial. If its lease was lost, the result is dropped with a warning.

        Parameters
        ----------
        value : float, sequence or mapping
            The metric's value, one for each metric, or numbers by name.
        error : str, optional
            Why it failed, in place of a value.
        """
        if error is None:
            self._give("tell", value)
        else:
            self._fail(str(error))

    def release(self) -> None:
        """Stop renewing the lease. A trial that has not ended is then handed out again."""
        self._ended.set()

    def _give(self, action: str, value: Any, **more: float) -> None:
        """Send a value. As for a function, one that is no result fails this trial alone."""
        if isinstance(report := as_report(value, self._metrics, "client"), Failure):
            self.mistake = report.cause
            self._fail(report.cause)
        else:
            numbers = {name: each if is_number(each) else None for name, each in report.items()}
            answer = self._send(action, {"value": numbers, **more}, _UNREADABLE)
            if answer.status_code in _UNREADABLE:
                self.mistake = self._connection.problem(answer)
                self._fail(self.mistake)
            else:
                self.mistake = answer.json().get("mistake")
                if warning := answer.json().get("warning"):
                    warnings.warn(warning, stacklevel=3)
        if self.mistake:
            warnings.warn(f"Trial {self.number} failed: {self.mistake}", stacklevel=3)

    def _fail(self, reason: str) -> None:
        sendable = reason.encode(errors="backslashreplace").decode()
        if len(sendable) > _MOST_ERROR:  # A traceback names its cause at its end.
            sendable = f"{sendable[: _MOST_ERROR // 2]}\n[...]\n{sendable[-_MOST_ERROR // 2 :]}"
        self._send("tell", {"error": sendable})

    def _send(
        self, action: str, told: dict[str, Any], expected: tuple[int, ...] = ()
    ) -> httpx.Response:
        body = {"lease": self._lease} | told
        answer = self._connection.send("POST", f"{self._path}/{action}", body, [409, *expected])
        is_lost = answer.status_code == 409
        if is_lost or (answer.is_success and (action == "tell" or answer.json()["stop"])):
            self.release()
        if is_lost and action == "tell":
            why = self._connection.problem(answer)
            warnings.warn(f"The result of trial {self.number} was refused: {why}", stacklevel=4)
        return answer

    def _renew(self, pause: float) -> None:
        while not self._ended.wait(pause):
            # The trial's own next call meets the same trouble, and can raise it.
            with suppress(InputError, SearchError, RuntimeError):
                self._send("report", {})


class StudyOverError(Exception):
    """No further trial will be handed out."""


def ask(connection: Connection, study: str, study_id: str) -> LeasedTrial | None:
    """A trial, or None if there is no trial to be had just now."""
    body = {"key": uuid.uuid4().hex, "id": study_id}
    answer = connection.send("POST", study_path(study, "ask"), body, [410])
    if answer.status_code == 410:
        raise StudyOverError(connection.problem(answer))
    if answer.status_code == 204:
        return None
    return LeasedTrial(connection, study, exact_json.loads(answer.content))


class Client:
    """Run the trials of a study on an hpsearch service.

    Every request is safe to repeat, and is repeated while the service cannot be reached. Threads
    may share one client.

    Parameters
    ----------
    url : str, optional
        The service's address. By default, the environment's ``HPSEARCH_SERVER``.
    token : str, optional
        By default, the environment's ``HPSEARCH_TOKEN``.
    patience : float, default=600
        The seconds for which a request is tried again, before a RuntimeError.

    Examples
    --------
    >>> from hpsearch import Client
    >>> client = Client("http://127.0.0.1:8000", "the token")
    >>> for trial in client.trials("parabola"):  # doctest: +SKIP
    ...     trial.tell((trial.params["x"] - 1) ** 2)
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, patience: float = 600
    ) -> None:
        self._connection = Connection(url, token, patience)

    def submit(self, study: Mapping[str, Any] | str | Path) -> str:
        """Send a study, with the files that it names. Sending the same one again changes nothing.

        Parameters
        ----------
        study : mapping or path
            A study file, or its keys.

        Returns
        -------
        str
            Its name.
        """
        from hpsearch.service.client.studies import submit_study
        from hpsearch.spec.source import StudySource

        source = StudySource(Path(study) if isinstance(study, str) else study)
        return str(submit_study(source, self._connection)["name"])

    def status(self, name: str) -> dict[str, Any]:
        """Say how a study stands.

        Parameters
        ----------
        name : str
            The study's.

        Returns
        -------
        dict
            Its `state`, its count of `trials` by state, and its `best` trial.
        """
        return dict(self._connection.get(study_path(name)))

    def trials(self, name: str) -> Iterator[LeasedTrial]:
        """Ask for trials until the study is over, and keep each one's lease alive meanwhile.

        A trial that the loop passes by with no result fails. If the loop is left, by an exception
        too, its trial is handed out again once the lease runs out. A value that is no result fails
        its trial with a warning, and the loop ends with a RuntimeError if its first five are such.

        Parameters
        ----------
        name : str
            That of a study with ``external: true``.

        Yields
        ------
        trial
            It has `number` and `params`. `report(step, value)` returns True if it is to stop.
            Otherwise `tell(value)` or `tell(error=text)` ends it.
        """
        waits, study_id = pauses(), self.status(name)["id"]
        ended = unusable = 0
        while True:
            try:
                trial = ask(self._connection, name, study_id)
            except StudyOverError:
                return
            if trial is None:
                time.sleep(next(waits))
                continue
            try:
                yield trial
                if not trial.is_over:
                    trial.tell(error="the client went on without calling tell")
            finally:
                trial.release()
            ended, unusable = ended + 1, unusable + (trial.mistake is not None)
            if ended == unusable == _MOST_UNUSABLE:  # It would use up the whole study.
                raise SearchError(f"the first {ended} trials gave no result: {trial.mistake}")
            waits = pauses()
