"""What the pages keep in memory of the studies that people are looking at."""

import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import lru_cache

from hpsearch.results.advice.importance import ParameterImportance, hyperparameter_importance
from hpsearch.service.core import Service
from hpsearch.service.queue.studies import Entry, StudyState
from hpsearch.service.trial_index import RUNNING, TrialIndex
from hpsearch.spec.dimensions import Choices, Range
from hpsearch.spec.families import own_trials
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import in_play, suspended

Importance = dict[str, ParameterImportance]
MOST_WEIGHED = 40
"""With more parameters, importance takes too long to work out in the server."""
_KEPT_STUDIES = 16
_REST, _FIRST_SECONDS = 20, 0.5
_weigher = ThreadPoolExecutor(1)


class Watched:
    """One study. Its importance is worked out beside the requests, in a twentieth of the time."""

    def __init__(self) -> None:
        self.lock, self.index = threading.Lock(), TrialIndex(Objectives.to("minimize"))
        self.spec: StudySpec | None = None
        """With its defaults filled in. None until it has begun."""
        self._importance: Importance | None = None
        self._weighing: Future[None] | None = None
        self._weighed: tuple[TrialIndex, str | None, int] | None = None
        self._family: str | None = None
        self._rest_until = 0.0

    def importance(self, family: str | None, is_over: bool) -> Importance | None:
        """The latest that was worked out, if any. Of several families, it is that of one."""
        if family != self._family:
            self._family, self._importance = family, None
        index, space = self.index, self.spec and self.spec.of_family(family).space
        if not space or not 1 < len(space) <= MOST_WEIGHED:
            return {}
        now = index, family, len(index.trials) - len(index.unfinished)
        is_free = self._weighing is None or self._weighing.done()
        is_due = is_over or not self._importance or time.monotonic() >= self._rest_until
        if is_free and is_due and now != self._weighed:
            self._weighed, self._weighing = now, _weigher.submit(self._weigh, space, index, family)
            if not self._importance:
                wait([self._weighing], _FIRST_SECONDS)
        return self._importance

    def _weigh(
        self, space: Mapping[str, Range | Choices], index: TrialIndex, family: str | None
    ) -> None:
        began, direction = time.monotonic(), index.objectives.direction
        found = hyperparameter_importance(
            space, own_trials(family, in_play(index.trials)), direction
        )
        self._importance = found if family == self._family else None
        self._rest_until = time.monotonic() + _REST * (time.monotonic() - began)


class Watcher:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._watched = lru_cache(_KEPT_STUDIES)(lambda study_id: Watched())

    @contextmanager
    def look(self, entry: Entry) -> Iterator[Watched]:
        """The study as it now stands, for this thread alone."""
        with (watched := self._watched(entry.id)).lock:
            if spec := self._service.results.spec(entry.name):
                trials, index = self._service.trials(entry.name), watched.index
                if not (index.objectives == spec.objectives and index.follow(trials)):
                    (index := TrialIndex(spec.objectives)).follow(trials)
                if entry.state != StudyState.RUNNING and index.counts[RUNNING]:
                    trials = list(trials)  # A process that was killed has left them so.
                    for number in index.unfinished:
                        trials[number] = suspended(trials[number])
                    index.follow(trials)
                watched.spec, watched.index = spec, index
            yield watched
