"""Which stored trials count: those that today's code scored, inside today's space."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hpsearch.search.storage.identity import Sources, edited
from hpsearch.spec.space import Params, Space
from hpsearch.spec.trial import OUTSIDE, Trial


@dataclass(frozen=True)
class Version:
    """One state of the user's code. Its fields are a stored format."""

    number: int
    """What its trials have as their `code`."""
    group: int
    """Equal for versions that the user says score alike."""
    sources: Sources


def stored_versions(attributes: dict[str, Any]) -> list[Version]:
    """The versions of the code, in the order of their last use."""
    return [Version(**each) for each in attributes["code"]]


def with_today(
    versions: Sequence[Version], sources: Sources, trials: Sequence[Trial], same_code: bool
) -> list[Version]:
    """The versions with today's last. `same_code` joins it to the latest other that scored."""
    known = [each for each in versions if not edited(each.sources, sources)]
    today = Version(len(versions), len(versions), sources)
    if known:
        today = replace(known[-1], sources=known[-1].sources | sources)
    others = [each for each in versions if each.number != today.number]
    scored = {trial.code for trial in trials if trial.value is not None}
    groups = {each.group for each in versions if each.number in scored}
    joined = [each.group for each in others if same_code and each.group in groups][-1:]
    return [*(replace(e, group=today.group) if e.group in joined else e for e in others), today]


def set_aside(
    trials: Sequence[Trial], versions: Sequence[Version], space: Space, start: Sequence[Params]
) -> dict[str, list[int]]:
    """The numbers of the finished trials that do not count, by reason."""
    today = versions[-1]
    edits = {
        each.number: f"{', '.join(edited(each.sources, today.sources))} changed since it ran"
        for each in versions
        if each.group != today.group and edited(each.sources, today.sources)
    }
    found: dict[str, list[int]] = {}
    for trial in trials:
        if trial.is_finished and (trial.code in edits or not space.holds(trial.params, start)):
            found.setdefault(edits.get(trial.code, OUTSIDE), []).append(trial.number)
    return found


def marked(trials: Sequence[Trial], aside: dict[str, list[int]]) -> list[Trial]:
    reasons = {number: reason for reason, numbers in aside.items() for number in numbers}
    return [replace(trial, set_aside=reasons.get(trial.number, "")) for trial in trials]


def warnings_of(aside: dict[str, list[int]]) -> list[str]:
    advice = " If the edit changes no score, run with --same-code (in Python, same_code=True)."
    return [
        f"{len(numbers)} stored trial(s) are set aside, and neither win nor count as part of "
        f"`trials`. The reason for each: {reason}.{advice * (reason != OUTSIDE)}"
        for reason, numbers in aside.items()
    ]
