"""One trial that a client holds."""

import math
import threading
import uuid
import warnings
from contextlib import suppress
from typing import Any

import httpx

from hpsearch.objectives.reporting import as_number, as_report
from hpsearch.search.job import Failure
from hpsearch.service.client.connection import Connection, study_path
from hpsearch.spec import exact_json
from hpsearch.spec.dimensions import is_number
from hpsearch.utils.errors import InputError, SearchError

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
    is_over : bool
        Whether it has been told, pruned or taken back.
    mistake : str or None
        Why it failed, if a value that it gave was no result.
    """

    def __init__(self, connection: Connection, study: str, leased: dict[str, Any]) -> None:
        self.number, self._metrics = int(leased["number"]), leased["metrics"]
        self.params = dict(leased.get("exact_params", leased["params"]))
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
        if self.mistake:
            warnings.warn(f"Trial {self.number} failed: {self.mistake}", stacklevel=3)

    def _fail(self, reason: str) -> None:
        self._send(
            "tell", {"error": reason.encode(errors="backslashreplace").decode()[:_MOST_ERROR]}
        )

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
