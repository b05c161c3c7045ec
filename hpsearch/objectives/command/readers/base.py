"""What the readers share: their interface, and numbers and steps as programs write them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hpsearch.spec.dimensions import is_number

Row = dict[str, Any]
"""Values by name. With a `step` of None it repeats or sums up, and is no step of its own."""

NUMBER = (
    r"(?i:(?:[\w.]{0,20}(?:tensor|array|float\d*)\(\[?)?['\"]?"
    r"(?P<number>[-+]?(?:(?:\d+\.\d*|\.\d+|\d+(?!,\d))(?:e[-+]?\d+)?|nan|inf(?:inity)?))"
    r"(?:m?s)?(?!\w|\.\d))"
)
"""A number, which may be wrapped as NumPy and PyTorch print it. 0,25 is not taken for 0."""
_ALONE = re.compile(rf"\s*{NUMBER}(?:\]?(?:, \w+=.*)?\)|['\".,;]| ?%)?\s*")
_COUNTERS = ("epoch", "step")


class BadReportError(Exception):
    """The arguments are the cause, and then the lines at fault."""


class Reader(ABC):
    source = ""
    """Where its last score came from, to follow "read from"."""
    polls = False
    """Whether it may be behind the program until its last read."""

    @abstractmethod
    def read(self, text: str, is_last: bool) -> Iterator[Row]:
        """The rows that are new, now that the program has printed `text`."""

    @abstractmethod
    def lack(self) -> str:
        """Why it has given no score."""


def number_in(text: str) -> float | str:
    """The number that a text spells, or else the text."""
    return float(found["number"]) if (found := _ALONE.fullmatch(text)) else text


class Steps:
    """Gives each score a step: the program's own or, if it has none, the score's number.

    `epoch` goes before `step`, which counts batches and so varies with the batch size. `after` is
    the step at which the trial paused.

    A rung is a number of steps done, and many programs call their first epoch 0. With a `marker`,
    their steps are raised by 1, and that file tells the trial's later legs. The step that they are
    to `end` at stays, since a program that reports it took its score at 0 before any training.
    """

    def __init__(
        self, metric: str, name: str | None, after: int, marker: Path | None, end: int | None
    ) -> None:
        self._metric, self._name, self._after, self._marker = metric, name, after, marker
        self._end, self._scores, self._shift = end, 0, 0

    def __call__(self, row: Row) -> Row:
        if self._metric not in row or row.get("step", 0) is None:
            return row | {"step": None}
        self._scores += 1
        if self._scores == 1:
            self._settle(row)
        if self._name is None:
            return row | {"step": self._after + self._scores}
        step = row.get(self._name)
        rest = {name: each for name, each in row.items() if name != self._name}
        shift = step != self._end and self._shift
        return rest | {"step": int(row[self._name]) + shift if _is_whole(step) else None}

    def _settle(self, row: Row) -> None:
        if self._name and not is_number(row.get(self._name)):
            raise BadReportError(
                f"`report.step` is '{self._name}', and no such number stands beside "
                f"'{self._metric}', only {', '.join(map(repr, list(row)[:20]))}"
            )
        named = (name for each in _COUNTERS for name in row if name.lower() == each)
        self._name = self._name or next((name for name in named if _is_whole(row[name])), None)
        if self._name and self._marker:
            if row[self._name] == 0:
                self._marker.touch()
            self._shift = row[self._name] == 0 or bool(self._after and self._marker.exists())


def _is_whole(value: Any) -> bool:
    return is_number(value) and 0 <= value < 2**31 - 1 and value == int(value)
