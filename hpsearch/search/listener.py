"""The interface for following a run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hpsearch.spec.objectives import Objectives
from hpsearch.spec.trial import Trial


class Listener:
    """A listener that says nothing, and keeps the warnings for the summary."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def note(self, text: str) -> None:
        """Something that was decided for the user."""

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def stage(self, text: str) -> None:
        """The run has gone on to other work than the search."""

    @contextmanager
    def waiting(self, text: str) -> Iterator[None]:
        """The search cannot start until this is done."""
        self.note(f"{text}.")
        yield

    def search_starts(
        self,
        earlier: Sequence[Trial],
        planned: int | None,
        timeout: float | None,
        objectives: Objectives,
    ) -> None:
        """`earlier` holds the trials of earlier runs that count towards `planned`."""

    def trial_stored(self, trial: Trial) -> None:
        """A finished trial is safe in the database."""

    def close(self) -> None:
        """Give the terminal back."""
