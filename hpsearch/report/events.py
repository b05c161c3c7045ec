"""A run's progress as JSON, so that it can be shown on another machine."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpsearch.report.text import trial_line
from hpsearch.search.listener import Listener
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.trial import RECORDED, State, Trial

Json = dict[str, Any]
_BYTES_A_READ = 1 << 20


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
        details={RECORDED: told["recorded"]},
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
    """Whole events from a byte on, and the byte to go on from. Below 0 counts from the end."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, 2)
            start = file.seek(min(offset, size) if offset >= 0 else max(size + offset, 0))
            content = file.read(_BYTES_A_READ) + file.readline()
    except FileNotFoundError:
        return [], 0
    whole, events = content[: content.rfind(b"\n") + 1], []
    for line in whole.splitlines():
        with suppress(ValueError):
            events += [event] if isinstance(event := json.loads(line), dict) else []
    return events, start + len(whole)


def replay(event: Json, listener: Listener) -> None:
    if (kind := event["kind"]) == "search":
        earlier, objectives = list(map(trial_of, event["earlier"])), Objectives(*event["goals"])
        listener.search_starts(earlier, event["planned"], event["timeout"], objectives)
    elif kind == "trial":
        listener.trial_stored(trial_of(event["trial"]))
    elif kind in ("note", "warn", "stage"):
        getattr(listener, kind)(event["text"])


def event_line(event: Json) -> str:
    if event["kind"] == "trial":
        return trial_line(trial_of(event["trial"]))
    if event["kind"] == "search":
        return "The search goes on." if event["earlier"] else "The search starts."
    return "Warning: " * (event["kind"] == "warn") + str(event["text"])
