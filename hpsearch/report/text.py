"""Plain text for a terminal."""

import shlex
from collections.abc import Iterable, Sequence
from typing import Any

from hpsearch.spec.dimensions import show, show_setting
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.trial import State, Trial
from hpsearch.spec.writing import flow
from hpsearch.utils.terminal import printable

ENDINGS = {
    "timeout": "The search has used its time.",
    "patience": "The search ran out of patience: the best trial had stood for long enough.",
    "target": "The search has reached its target.",
    "exhausted": "The space is used up: every setting in it has been tried.",
}
"""Why a search stopped before it had all its trials."""
_MOST_IN_A_LINE, _SHOWN_OF_MORE = 6, 3


def first_few(items: Sequence[str], separator: str) -> str:
    """The items or, where they would flood a line, the first few and a count of the rest."""
    if len(items) <= _MOST_IN_A_LINE:
        return separator.join(items)
    return f"{separator.join(items[:_SHOWN_OF_MORE])} and {len(items) - _SHOWN_OF_MORE} more"


def settings(params: dict[str, Any]) -> str:
    """A trial's settings, for one line. trials.csv has them all."""
    return first_few([f"{name}={show_setting(value)}" for name, value in params.items()], " ")


def trial_line(trial: Trial, objectives: Objectives | None = None) -> str:
    outcome = {
        State.COMPLETE: show(trial.value),
        State.PRUNED: "pruned" + f" at step {trial.last_step}" * bool(trial.curve),
    }.get(trial.state, "failed: " + trial.reason.partition("\n")[0])
    if trial.is_paused:
        outcome = f"{show(trial.rungs[-1].value)}, paused at step {trial.rungs[-1].step}"
    if objectives and trial.state == State.COMPLETE:
        values = objectives.values(trial)
        outcome += "".join(f", {name} {show(values.get(name))}" for name in objectives.names[1:])
        outcome += "" if objectives.allows(trial) else ", breaks a constraint"
    return f"Trial {trial.number}: {outcome} | {settings(trial.params)}"


def untold_lines(trials: Sequence[Trial]) -> list[str]:
    """The trials that are being run elsewhere, with their exact settings."""
    lines = [f"  {t.number}: {flow(t.params)}" for t in trials if t.state == State.RUNNING]
    return ["Yet to be told:", *lines] if lines else []


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def command_line(arguments: Iterable[object]) -> str:
    return shlex.join(map(str, arguments))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[printable(cell).replace("\n", r"\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def listing_text(studies: Sequence[dict[str, Any]]) -> str:
    if not studies:
        return "The service has no study yet. Send one with `hpsearch submit`."
    rows = [
        [
            each["name"],
            each["owner"],
            each["state"],
            str(sum(each["trials"].values())),
            f"{show(each['best']['value'])} {each['metric']}" if each["best"] else "",
            show(each["test"]["value"]) if each["test"] else "",
            each["submitted"][:16].replace("T", " "),
            ", ".join(each["tags"]),
            (each["reason"] or "").partition("\n")[0],
        ]
        for each in studies
    ]
    heads = ["name", "owner", "state", "trials", "best", "test", "submitted (UTC)", "tags", ""]
    return "\n".join(aligned([heads, *rows]))
