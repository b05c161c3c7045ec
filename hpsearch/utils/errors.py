"""The errors that reach a user as a message and an exit status, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A study file, data file or argument is wrong. Exit status 2.

    `key` is the study file's key at fault, such as ``"data.target"``. Whoever holds the study
    file turns it into a file name and a line.
    """

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


class RefusedError(InputError):
    """A request that a server does not carry out. `status` is HTTP's."""

    def __init__(self, status: int, message: str, key: str | None = None) -> None:
        super().__init__(message, key)
        self.status = status


class SearchError(RuntimeError):
    """The search could not go on, or found nothing usable. Exit status 1."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them when none is near."""
    by_folded = {each.casefold(): each for each in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    names = list(by_folded.values())
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else '.'}"
