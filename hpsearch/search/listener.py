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

    def trial_paused(self, trial: Trial) -> None:
        """A trial waits at a rung, and that is safe in the database."""
        if (warning := trial.details.get("warning")) and warning not in self.warnings:
            self.warn(warning)  # At the end, the steps would have been wasted.

    def on_stored(self, trial: Trial) -> None:
        (self.trial_paused if trial.is_paused else self.trial_stored)(trial)

    def close(self) -> None:
        """Give the terminal back."""
