"""What a study's page shows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hpsearch.model.file.header import early_caveat
from hpsearch.report import outcome
from hpsearch.report.events import Json, event_line, last_events
from hpsearch.report.front import breach_text, nearest_text
from hpsearch.results.summary import Summary
from hpsearch.search.plan import Ending
from hpsearch.service.core import Service
from hpsearch.service.queue.studies import Entry, StudyState
from hpsearch.service.trial_index import BREAKS, TrialIndex
from hpsearch.service.watching import Watched
from hpsearch.service.web.model_pages import model_facts
from hpsearch.service.web.study_charts import StudyCharts
from hpsearch.service.web.study_state import ending_text, more_budget, own_trials, progress
from hpsearch.service.web.trial_table import TableQuery, TrialTable
from hpsearch.spec.dimensions import digits_for
from hpsearch.spec.families import FAMILY
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import Trial
from hpsearch.spec.writing import yaml_text
from hpsearch.utils import run_files as files

_LOG_LINES, _MOST_CAUSES, _MOST_SHARES = 200, 3, 10


@dataclass(frozen=True)
class LogLine:
    place: int
    text: str
    trial: int | None


def results_of(service: Service, entry: Entry) -> Summary | None:
    """The summary of a study that is done. Any other's conclusions are an earlier run's."""
    return service.results.summary(entry.name) if entry.state == StudyState.DONE else None


def ranking_of(index: TrialIndex, summary: Summary | None) -> tuple[np.ndarray, int | None]:
    """The numbers of `Summary.ranked`, and the winner that the API and the report name too."""
    ranked = index.ranked
    if summary is None or summary.best is None or summary.best.number >= len(index.trials):
        return ranked, next(iter(ranked[:1].tolist()), None)
    if finalists := [each.number for each in summary.reruns]:
        ranked = np.r_[finalists, ranked[~np.isin(ranked, finalists)]]
    return ranked, summary.best.number


def family_of(trial: Trial, spec: StudySpec) -> str | None:
    """None in a study of one family."""
    return trial.params.get(FAMILY) if len(spec.families) > 1 else None


def study_facts(
    service: Service, entry: Entry, watched: Watched, query: TableQuery
) -> dict[str, Any]:
    index, spec, summary = watched.index, watched.spec, results_of(service, entry)
    ranked, winner = ranking_of(index, summary)
    table = TrialTable(index, ranked, query)
    events = last_events(service.folder.events(entry.name), _LOG_LINES)
    family = None if spec is None or winner is None else family_of(index.trials[winner], spec)
    importance = watched.importance(family, entry.is_over)
    charts = spec and StudyCharts(index, spec, winner, summary is not None, family)
    causes = sorted(index.failures.items(), key=lambda each: -len(each[1]))
    is_running = entry.state == StudyState.RUNNING
    return model_facts(service, entry, summary) | {
        "index": index,
        "done": own_trials(index),
        "more": more_budget(entry, index),
        "ahead": service.ahead_of(entry) if entry.state == StudyState.QUEUED else 0,
        "progress": progress(entry, index, _stage(events)) if is_running else None,
        "caveat": early_caveat(service.folder.run(entry.name) / files.MODEL),
        "summary": summary,
        "ending": ending_text(entry, spec, summary) if summary else "",
        "is_used_up": summary is not None and summary.stopped_by == Ending.EXHAUSTED,
        "verdict": outcome.verdict_text(summary) if summary else "",
        "choice": outcome.choice_text(summary) if summary else "",
        "leak": outcome.leak_text(summary) if summary else "",
        "scores": outcome.score_rows(summary) if summary else [],
        "winner": None if winner is None else index.trials[winner],
        "digits": digits_for(trial.value for trial in index.pick(ranked[: outcome.LEADERS])),
        "limits": _limits(index),
        "causes": causes[:_MOST_CAUSES],
        "table": table,
        "family": family,
        "charts": charts.drawings() if charts else [],
        "is_a_sample": charts and charts.is_a_sample,
        "importance": sorted((importance or {}).items(), key=lambda e: -e[1].share)[:_MOST_SHARES],
        "parallel": charts and charts.parallel(table.matches, importance),
        "log": [_log_line(place, event, index) for place, event in events.items()],
        "study": yaml_text(entry.study),
    }


def _stage(events: dict[int, Json]) -> str:
    last = next((e for e in reversed(events.values()) if e["kind"] not in ("note", "warn")), None)
    return last["text"] if last and last["kind"] == "stage" else ""


def _limits(index: TrialIndex) -> str:
    allowed, past = len(index.ranked), index.counts[BREAKS]
    if not allowed and index.nearest:
        return nearest_text(index.objectives, [index.nearest])
    return breach_text(past, past + index.counts["complete"]) if past else ""


def _log_line(place: int, event: Json, index: TrialIndex) -> LogLine:
    text, number = event_line(event, index.objectives), event.get("trial", {}).get("number")
    return LogLine(place, text if number is None else text.removeprefix(f"Trial {number}"), number)
