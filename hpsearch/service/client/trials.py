"""`Client`."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hpsearch.service.client.connection import Connection, pauses, study_path
from hpsearch.service.client.leased import LeasedTrial, StudyOverError, ask
from hpsearch.utils.errors import SearchError

_MOST_UNUSABLE = 5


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
        waits, study_id = iter(pauses()), self.status(name)["id"]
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
            waits = iter(pauses())
