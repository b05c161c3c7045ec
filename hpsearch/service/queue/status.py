"""A study's count of trials and its best one, kept up to date as it runs."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hpsearch.report.events import EventLog
from hpsearch.report.tally import Tally
from hpsearch.results.summary import Summary
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.trial import PAUSED, Trial, count_states

Status = dict[str, Any]


class StatusLog(EventLog):
    def __init__(self, events: Path, publish: Callable[[Status], None]) -> None:
        super().__init__(events)
        self._publish = publish

    def search_starts(
        self,
        earlier: Sequence[Trial],
        planned: int | None,
        timeout: float | None,
        objectives: Objectives,
    ) -> None:
        super().search_starts(earlier, planned, timeout, objectives)
        self._objectives, self._tally = objectives, Tally(earlier, planned, timeout, objectives)
        self._planned = planned
        self._counts = Counter(count_states(trial for trial in earlier if trial.is_finished))
        self._publish(self._status())

    def trial_stored(self, trial: Trial) -> None:
        super().trial_stored(trial)
        self._tally.add(trial)
        self._counts[trial.state.value] += 1
        self._publish(self._status())

    def trial_paused(self, trial: Trial) -> None:
        super().trial_paused(trial)
        self._tally.add(trial)
        self._publish(self._status())

    def _status(self) -> Status:
        best = [
            {"number": t.number, "params": t.params, "value": t.value} for t in self._tally.best
        ]
        paused = len(self._tally.paused)
        return {
            "trials": dict(self._counts) | ({PAUSED: paused} if paused else {}),
            "best": next(iter(best), None),
            "metric": self._objectives.metrics[0],
            "planned": self._planned,
        }


def final_status(summary: Summary) -> Status:
    keys = {"number", "params", "value", *["family"] * bool(summary.families)}
    best = summary.best and summary.best.model_dump(include=keys)
    test = summary.test and summary.test.model_dump(mode="json", include={"value", "low", "high"})
    status = {"trials": summary.trials, "best": best, "metric": summary.metric, "test": test}
    return status | {"stopped_by": summary.stopped_by}
