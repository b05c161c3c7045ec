"""The one rule for which of a study's stored trials count."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace

from hpsearch.search.storage.identity import Sources, edited
from hpsearch.spec.trial import CUT_DOWN, ELSEWHERE, INCOMPARABLE, OUTSIDE, Trial

WITHDRAWN = "it is no longer in `search.history`"
Aside = dict[str, list[int]]
"""Trials' numbers, by the reason why they are set aside."""


@dataclass(frozen=True)
class Version:
    """One state of the user's code, in one round. Its fields are a stored format."""

    number: int
    """What its trials have as their `code`."""
    group: int
    """Equal for versions that the user says score alike."""
    sources: Sources
    round: int = 0


def with_today(
    versions: Sequence[Version],
    sources: Sources,
    trials: Sequence[Trial],
    same_code: bool,
    in_round: int,
) -> list[Version]:
    """The versions by last use. `same_code` joins today's to the latest other that scored."""
    known = [e for e in versions if e.round == in_round and not edited(e.sources, sources)]
    today = Version(len(versions), len(versions), sources, in_round)
    if known:
        today = replace(known[-1], sources=known[-1].sources | sources)
    others = [each for each in versions if each.number != today.number]
    scored = {trial.code for trial in trials if trial.has_own_score}
    groups = {each.group for each in versions if each.number in scored}
    joined = [each.group for each in others if same_code and each.group in groups][-1:]
    return [*(replace(e, group=today.group) if e.group in joined else e for e in others), today]


def set_aside(
    trials: Sequence[Trial],
    versions: Sequence[Version],
    is_inside: Callable[[Trial], bool],
    vouched_for: Container[int],
) -> Aside:
    """The finished trials whose scores do not compete with today's.

    History that is not `vouched_for` has been corrected or deleted, or is no longer listed.
    """
    today = versions[-1]
    earlier_rounds = {each.number for each in versions if each.round != today.round}
    edits = {
        each.number: f"{', '.join(edited(each.sources, today.sources))} changed since it ran"
        for each in versions
        if each.group != today.group and edited(each.sources, today.sources)
    }

    def reason(trial: Trial, code: int) -> str | None:
        if trial.source and trial.number not in vouched_for:
            return WITHDRAWN
        if trial.details.get(INCOMPARABLE):
            return ELSEWHERE
        if trial.code in earlier_rounds:
            return CUT_DOWN
        return edits.get(code) or (None if is_inside(trial) else OUTSIDE)

    found: Aside = {}
    for trial, code in zip(trials, _codes(trials, today.number), strict=True):
        if trial.is_finished and (why := reason(trial, code)):
            found.setdefault(why, []).append(trial.number)
    return found


def _codes(trials: Sequence[Trial], today: int) -> list[int]:
    """History goes with the code that scored next, so mending a script that never ran keeps it."""
    codes, following = [], today
    for trial in reversed(trials):
        following = trial.code if trial.has_own_score else following
        codes.append(following if trial.source else trial.code)
    return codes[::-1]


def marked(trials: Sequence[Trial], aside: Aside) -> list[Trial]:
    reasons = {number: reason for reason, numbers in aside.items() for number in numbers}
    return [replace(trial, set_aside=reasons.get(trial.number, "")) for trial in trials]


def warnings_of(aside: Aside) -> list[str]:
    """Trials that guide the search, as was meant, call for none."""
    advice = " If the edit changes no score, run with --same-code (in Python, same_code=True)."
    return [
        f"{len(numbers)} stored trial(s) are set aside, and neither win nor count as part of "
        f"`trials`. The reason for each: {reason}.{advice * (reason not in (OUTSIDE, WITHDRAWN))}"
        for reason, numbers in aside.items()
        if reason not in (CUT_DOWN, ELSEWHERE)
    ]
