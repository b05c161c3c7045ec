"""More trials or more time for a study that is resumed."""

from typing import Any

from pydantic import Field

from hpsearch.search.plan import Ending
from hpsearch.service.queue.studies import Entry, StudyState
from hpsearch.spec.search import Duration
from hpsearch.spec.section import Section
from hpsearch.spec.source import validated
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import RefusedError


class Budget(Section):
    """What a study goes on with. Each key means what it does in `hpsearch run`."""

    trials: int | None = Field(default=None, ge=1)
    """The study's total, over all runs."""
    time_limit: Duration | None = None
    """The time from when it goes on: seconds, or a number with s, m or h."""


def new_limits(entry: Entry, budget: Budget) -> dict[str, Any]:
    """The entry's `limits` under a budget. Raises if the study would have nothing to do."""
    limits, done = dict(entry.limits), entry.finished_trials
    is_used_up = entry.state == StudyState.DONE or (
        entry.is_external and entry.state == StudyState.FAILED
    )
    stopped_by = entry.status.get("stopped_by") if is_used_up else None
    if stopped_by == Ending.EXHAUSTED:
        raise RefusedError(409, "every setting of its space was tried. Submit a wider one.")
    more = f"give --trials a total above {done:,}"
    if is_used_up and not (budget.trials or budget.time_limit):
        raise RefusedError(409, f"the study has ended. To go on, {more}, or give --time-limit.")
    if budget.time_limit:
        limits |= {"time_limit": budget.time_limit, "search.timeout": None}
        if is_used_up and (validated(StudySpec, entry.to_run).search.trials or done + 1) <= done:
            limits["search.trials"] = None
    if budget.trials:
        if is_used_up and budget.trials <= done:
            raise RefusedError(409, f"the study has had {done:,} trials. To go on, {more}.")
        limits["search.trials"] = budget.trials
        if is_used_up and not budget.time_limit:  # The time of an earlier resume was for that one.
            limits = {k: v for k, v in limits.items() if k not in ("time_limit", "search.timeout")}
    if stopped_by in (Ending.PATIENCE, Ending.TARGET):  # It would stop again at once.
        limits[f"search.{stopped_by}"] = None
    return limits
