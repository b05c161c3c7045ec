"""Scores in the files that a program writes: a table, or TensorBoard's events."""

import glob
import math
import re
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpsearch.objectives.command.readers.base import BadReportError, Reader, Row
from hpsearch.objectives.command.readers.tables import rows_of
from hpsearch.utils.errors import did_you_mean

EVENT_FILES = "*tfevents*"
_SHOWN = 200
_LEAST_PAUSE, _PAUSE_IN_READS = 0.04, 20
"""A long file is read less often, so that reading takes little from the training."""


class _Polling(Reader):
    """It is made before the program starts, and takes nothing that was there by then."""

    polls = True

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self._path, self._names, self._due = path, names, -math.inf
        self._seen: set[str] = set()

    @abstractmethod
    def _new_rows(self, is_last: bool) -> list[Row]: ...

    def read(self, text: str, is_last: bool) -> Iterator[Row]:
        if is_last or time.monotonic() >= self._due:
            began = time.process_time()
            rows = self._new_rows(is_last)
            pause = max(_LEAST_PAUSE, _PAUSE_IN_READS * (time.process_time() - began))
            self._due = time.monotonic() + pause
            self._seen.update(*rows)
            yield from rows

    def _matches(self) -> list[Path]:
        pattern = glob.escape(str(self._path)).replace("[*]", "*")
        return sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207

    def _hint(self) -> str:
        return f" {did_you_mean(self._names[0], sorted(self._seen))}" if self._seen else ""


class FileReader(_Polling):
    """The whole file is read each time, since programs append, rewrite and replace alike."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        super().__init__(path, names)
        self._stamps = {file: _stamp(file) for file in self._matches()}
        self._written: dict[Path, None] = {}
        self._rows: dict[Path, list[str]] = {}
        for file in self._stamps:
            with suppress(OSError, ValueError):
                self._rows[file] = list(map(_key, rows_of(file.read_bytes(), names, True)))

    def lack(self) -> str:
        if not self._written:
            return f"the program did not write {self._path}"
        with (file := next(iter(self._written))).open(errors="replace") as content:
            first = content.readline(_SHOWN).strip()
        hint = self._hint() or (f" Its first line is {first!r}" if first else " It is empty")
        return f"{file} has no number called '{self._names[0]}'.{hint}".rstrip(".")

    def _new_rows(self, is_last: bool) -> list[Row]:
        new = []
        for file in self._matches():
            stamp = _stamp(file)
            if stamp != self._stamps.get(file) or (is_last and file in self._written):
                self._stamps[file], self._written[file] = stamp, None
                new += self._new_in(file, is_last)
        return new

    def _new_in(self, file: Path, is_last: bool) -> list[Row]:
        try:
            rows = rows_of(file.read_bytes(), self._names, is_last)
        except (OSError, ValueError) as error:
            if not is_last:  # It may be in the midst of being rewritten.
                return []
            why = error.strerror if isinstance(error, OSError) else error
            raise BadReportError(f"cannot read {file} ({why})") from None
        known, keys = self._rows.get(file, []), list(map(_key, rows))
        same = next((n for n, pair in enumerate(zip(known, keys)) if pair[0] != pair[1]), None)  # noqa: B905
        if same is not None or len(keys) > len(known):
            self._rows[file] = keys
        new = rows[len(known) if same is None else same :]
        if is_last and not (self.source or new):  # Written again, just as an earlier trial left it.
            new = rows
        if any(self._names[0] in row for row in new):
            self.source = str(file)
        return new


def _key(row: Row) -> str:
    """Equal for equal rows, also with NaN, and when Lightning has added columns."""
    return repr(sorted(row.items(), key=lambda item: item[0]))


def _stamp(file: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        found = file.stat()
        return found.st_ino, found.st_size, found.st_mtime_ns
    return None


class EventReader(_Polling):
    """A scalar goes by its tag, or by its folder and tag, as in validation/epoch_loss."""

    def __init__(self, path: Path, names: Sequence[str], step: str | None) -> None:
        super().__init__(path, names)
        self._step, self._old = step, set(self._files())
        self._loaders: dict[Path, Any] = {}
        self._waiting: dict[Path, Row] = {}
        self._home: Path | None = None

    def lack(self) -> str:
        if not self._loaders:
            return f"the program wrote no event file under {self._path}"
        lack = f"the event files under {self._path} have no scalar called '{self._names[0]}'."
        return f"{lack}{self._hint()}".rstrip(".")

    def _files(self) -> list[Path]:
        return [file for folder in self._matches() for file in sorted(folder.rglob(EVENT_FILES))]

    def _new_rows(self, is_last: bool) -> list[Row]:
        from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

        for file in self._files():
            if file not in self._old and file not in self._loaders and file.is_file():
                self._loaders[file] = EventFileLoader(str(file))
        rows = [row for file, each in self._loaders.items() for row in self._rows(file, each)]
        # Of the rest, only the last values count.
        return [*rows, *self._waiting.values()] if is_last else rows

    def _rows(self, file: Path, loader: Any) -> Iterator[Row]:
        metric = self._names[0]
        for step, tag, value in _scalars(loader):
            name = full if (full := f"{file.parent.name}/{tag}") in self._names else tag
            self._seen.add(name)
            if name == metric:
                self._check_home(file.parent)
            row = self._waiting.setdefault(file, {})
            if row.get("step") != step:  # A scalar that holds the step follows the score.
                row.pop(self._step or "", None)
            row |= {name: value, "step": step}
            if metric in row and (self._step or "step") in row:
                del self._waiting[file]
                # The last epoch's number would pass for this score's.
                yield {k: v for k, v in row.items() if k.lower() != "epoch" or k == self._step}

    def _check_home(self, folder: Path) -> None:
        home, metric = self._home or folder, self._names[0]
        if re.sub(r"\d+", "", home.name) != re.sub(r"\d+", "", folder.name):
            raise BadReportError(
                f"two folders have a scalar called '{metric}'. Set `metric` to "
                f"{home.name}/{metric} or {folder.name}/{metric}"
            )
        self._home, self.source = folder, f"the event files in {folder}"


def _scalars(loader: Any) -> Iterator[tuple[int, str, float]]:
    from tensorboard.util.tensor_util import make_ndarray

    for event in loader.Load():
        for value in event.summary.value:
            if value.HasField("tensor") and not value.tensor.tensor_shape.dim:
                number = make_ndarray(value.tensor)
                if number.dtype.kind in "fiu":
                    yield event.step, value.tag, float(str(number))  # 0.9, not 0.8999999762.
