"""A run's progress as JSON, so that it can be shown on another machine."""

import json
import mmap
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpsearch.report.text import trial_line
from hpsearch.search.listener import Listener
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.trial import IS_PAUSED, RECORDED, State, Trial

Json = dict[str, Any]
_BYTES_A_READ = 1 << 20
_SEARCH_GOES_ON = b'{"kind": "search", "earlier": [{'


def trial_json(trial: Trial) -> Json:
    return {
        "number": trial.number,
        "state": trial.state.value,
        "params": trial.params,
        "value": trial.value,
        "recorded": trial.recorded,
        "steps": trial.last_step,
        "seconds": round(trial.seconds, 3),
        "reason": trial.reason,
        **({"set_aside": trial.set_aside} if trial.set_aside else {}),
        **({IS_PAUSED: True} if trial.is_paused else {}),
        **({"source": trial.source} if trial.source else {}),
    }


def trial_of(told: Json) -> Trial:
    """A trial from its JSON. Of its curve it has only the last point."""
    return Trial(
        told["number"],
        told["params"],
        State(told["state"]),
        told["value"],
        curve=((told["steps"], told["value"]),) if told["steps"] else (),
        reason=told["reason"],
        details={RECORDED: told["recorded"]} | ({IS_PAUSED: True} if IS_PAUSED in told else {}),
        seconds=told["seconds"],
        source=told.get("source", ""),
    )


class EventLog(Listener):
    """Each line of the file is one call, for `replay`."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def note(self, text: str) -> None:
        self._add("note", text=text)

    def warn(self, text: str) -> None:
        super().warn(text)
        self._add("warn", text=text)

    def stage(self, text: str) -> None:
        self._add("stage", text=text)

    def search_starts(
        self,
        earlier: Sequence[Trial],
        planned: int | None,
        timeout: float | None,
        objectives: Objectives,
    ) -> None:
        self._add(
            "search",
            earlier=list(map(trial_json, earlier)),
            planned=planned,
            timeout=timeout,
            goals=[objectives.metrics, objectives.directions, objectives.constraints],
        )

    def trial_stored(self, trial: Trial) -> None:
        self._add("trial", trial=trial_json(trial))

    def _add(self, kind: str, **content: Any) -> None:
        # A line that a kill or a full disk cut short must not run into the next one.
        with suppress(OSError), self._path.open("a") as file:
            file.write(f"\n{json.dumps({'kind': kind, **content})}\n")


def read_events(path: Path, offset: int) -> tuple[list[Json], int]:
    """Whole events from a byte on, and the byte to go on from."""
    try:
        with path.open("rb") as file:
            start = file.seek(min(offset, file.seek(0, 2)))
            content = file.read(_BYTES_A_READ) + file.readline()
    except FileNotFoundError:
        return [], 0
    whole = content[: content.rfind(b"\n") + 1]
    return list(filter(None, map(_event, whole.splitlines()))), start + len(whole)


def last_events(path: Path, count: int) -> dict[int, Json]:
    """The last whole events for `event_line`, by the byte at which each starts."""
    events: dict[int, Json] = {}
    with (
        suppress(FileNotFoundError, ValueError),  # An empty file cannot be mapped.
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log,
    ):
        end = log.rfind(b"\n")
        while end > 0 and len(events) < count:
            start = log.rfind(b"\n", 0, end) + 1
            if log[start : start + len(_SEARCH_GOES_ON)] == _SEARCH_GOES_ON:
                events[start] = {"kind": "search", "earlier": True}  # It lists every trial.
            elif start < end and (event := _event(log[start:end])):
                events[start] = event
            end = start - 1
    return dict(reversed(events.items()))


def _event(line: bytes) -> Json | None:
    with suppress(ValueError):
        return event if isinstance(event := json.loads(line), dict) else None
    return None


def replay(event: Json, listener: Listener) -> None:
    if (kind := event["kind"]) == "search":
        earlier, objectives = list(map(trial_of, event["earlier"])), Objectives(*event["goals"])
        listener.search_starts(earlier, event["planned"], event["timeout"], objectives)
    elif kind == "trial":
        listener.trial_stored(trial_of(event["trial"]))
    elif kind in ("note", "warn", "stage"):
        getattr(listener, kind)(event["text"])


def event_line(event: Json, objectives: Objectives | None = None) -> str:
    if event["kind"] == "trial":
        return trial_line(trial_of(event["trial"]), objectives)
    if event["kind"] == "search":
        return "The search goes on." if event["earlier"] else "The search starts."
    return "Warning: " * (event["kind"] == "warn") + str(event["text"])
