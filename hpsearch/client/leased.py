"""One trial that a client holds."""

import threading
import uuid
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hpsearch.client.connection import Connection, study_path
from hpsearch.errors import InputError, SearchError
from hpsearch.scalars import as_number

_RENEWALS_A_LEASE = 4
_MOST_ERROR = 20_000


class LeasedTrial:
    """A trial that the service has handed out. Its lease is renewed until it ends.

    Attributes
    ----------
    number : int
    params : dict
        The settings to try, the study's fixed ones included.
    is_over : bool
        Whether it has been told, pruned or taken back.
    """

    def __init__(self, connection: Connection, study: str, leased: dict[str, Any]) -> None:
        self.number, self.params = int(leased["number"]), dict(leased["params"])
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
            True means stop: the trial was pruned or taken back, and needs no `tell`.
        """
        return self.is_over or self._report({"step": as_number(step), "value": _plain(value)})

    def tell(self, value: Any = None, *, error: str | None = None) -> None:
        """End the trial. If its lease was lost, the result is dropped with a warning.

        Parameters
        ----------
        value : float, sequence or mapping
            The metric's value, one for each metric, or numbers by name.
        error : str, optional
            Why it failed, in place of a value.
        """
        told = {"value": _plain(value)} if error is None else {"error": str(error)[:_MOST_ERROR]}
        answer = self._connection.send(
            "POST", f"{self._path}/tell", {"lease": self._lease} | told, [409]
        )
        self.release()
        if answer.status_code == 409:
            why = self._connection.problem(answer)
            warnings.warn(f"The result of trial {self.number} was refused: {why}", stacklevel=2)

    def release(self) -> None:
        """Stop renewing the lease. A trial that has not ended is then handed out again."""
        self._ended.set()

    def _report(self, told: dict[str, Any]) -> bool:
        answer = self._connection.send(
            "POST", f"{self._path}/report", {"lease": self._lease} | told, [409]
        )
        if stop := answer.status_code == 409 or bool(answer.json()["stop"]):
            self.release()
        return stop

    def _renew(self, pause: float) -> None:
        while not self._ended.wait(pause):
            # The trial's own next call meets the same trouble, and can raise it.
            with suppress(InputError, SearchError, RuntimeError):
                self._report({})


class StudyOverError(Exception):
    """No further trial will be handed out."""


def ask(connection: Connection, study: str) -> LeasedTrial | None:
    """None if there is no trial to be had just now."""
    answer = connection.send("POST", study_path(study, "ask"), {"key": uuid.uuid4().hex}, [410])
    if answer.status_code == 410:
        raise StudyOverError(connection.problem(answer))
    return None if answer.status_code == 204 else LeasedTrial(connection, study, answer.json())


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        numbers = {str(name): as_number(each) for name, each in value.items()}
        return {name: each for name, each in numbers.items() if type(each) in (int, float)}
    return list(map(as_number, value)) if isinstance(value, list | tuple) else as_number(value)
