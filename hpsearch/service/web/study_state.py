"""What a study is doing, or why it has stopped, in words that stay true however old they get."""

from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from hpsearch.report.text import ENDINGS, counted, duration
from hpsearch.results.summary import Summary
from hpsearch.search.plan import Ending
from hpsearch.service.queue.studies import Entry
from hpsearch.service.trial_index import OWN_AND_OVER, PAUSED, RUNNING, TrialIndex
from hpsearch.spec.source import validated
from hpsearch.spec.space import type_warnings
from hpsearch.spec.study import StudySpec

_RECENT = 50
_PAUSE_SECONDS, _SLOWER = 5, 3
"""A study has stalled if no trial has ended for this long, and this many times as long as usual."""


@dataclass(frozen=True)
class Progress:
    text: str
    share: float | None = None
    has_no_clients: bool = False


def own_trials(index: TrialIndex) -> int:
    return sum(index.counts[each] for each in OWN_AND_OVER)


def more_budget(entry: Entry, index: TrialIndex) -> dict[str, str]:
    """What the form to go on offers at first: as much again."""
    spec = validated(StudySpec, entry.to_run)
    if limit := spec.time_limit or spec.search.timeout:
        return {"trials": "", "time_limit": f"{limit:g}s"}
    return {"trials": str(max(2 * own_trials(index), spec.search.trials or 1)), "time_limit": ""}


def progress(entry: Entry, index: TrialIndex, stage: str) -> Progress:
    """That of a running study. `stage` is what it said last, unless trials have ended since."""
    spec, done, planned = (
        validated(StudySpec, entry.to_run),
        own_trials(index),
        entry.status.get("planned"),
    )
    limit, running = spec.time_limit or spec.search.timeout, index.counts[RUNNING]
    shares = [done / planned] if planned else []
    shares += [entry.spent / limit] if limit else []
    share = min(max(shares), 1) if shares else None
    so_far = f"{done:,} of {counted(planned, 'trial')}" if planned else counted(done, "trial")
    others = [
        f", {index.counts[each]:,} {each}" for each in (RUNNING, PAUSED) if index.counts[each]
    ]
    parts = [f"{so_far} done{''.join(others)}."]
    quiet, pace = _rhythm(index)
    if entry.is_external and not running and (quiet is None or quiet > _PAUSE_SECONDS):
        since = "" if quiet is None else f" The last trial began or ended {duration(quiet)} ago."
        waits = "It is waiting for a client, such as an agent, to ask for a trial."
        return Progress(f"{parts[0]}{since} {waits}" if index.trials else waits, share, True)
    is_steady = quiet is not None and pace and quiet < max(_PAUSE_SECONDS, _SLOWER * pace)
    left = [limit - entry.spent] if limit else []
    if pace and is_steady and planned and done < planned and not stage:
        left.append((planned - done) * pace)
    if left and min(left) >= 1:
        parts.append(
            f"{'About' if len(left) > bool(limit) else 'At most'} {duration(min(left))} left."
        )
    elif limit and entry.spent >= limit:
        parts.append("Its time is up, and it ends once the work under way does.")
    if quiet is not None and quiet > _PAUSE_SECONDS and not (is_steady or stage):
        parts.append(f"No trial has begun or ended for {duration(quiet)}.")
    return Progress(" ".join([*parts, f"{stage}." if stage else ""]).strip(), share)


def _rhythm(index: TrialIndex) -> tuple[float | None, float | None]:
    """The seconds since a trial last began or ended, and the usual time between ends."""
    recent = index.pick(sorted(index.unfinished)[-_RECENT:]) + index.trials[-_RECENT:]
    own = [trial for trial in recent if not trial.source]
    times = [time.timestamp() for trial in own for time in (trial.started, trial.ended) if time]
    ends = sorted({trial.ended.timestamp() for trial in own if trial.ended})
    quiet = max(datetime.now().timestamp() - max(times), 0) if times else None
    gaps = sorted(later - end for end, later in pairwise(ends))
    usual = gaps[:-1] or gaps  # The longest may be the wait for a resume or a client.
    return quiet, sum(usual) / len(usual) if usual else None


def ending_text(entry: Entry, spec: StudySpec | None, summary: Summary) -> str:
    """Why a study that is done has had fewer trials than it might."""
    if not (spec and spec.space):
        return ""
    text = ENDINGS.get(summary.stopped_by or "", "")
    if summary.stopped_by != Ending.EXHAUSTED:
        return text
    if doubts := type_warnings(validated(StudySpec, entry.study).space or {}, spec.space):
        text += f" {' '.join(doubts)} JavaScript's JSON writes 5.0 as 5, a whole number."
    return text
