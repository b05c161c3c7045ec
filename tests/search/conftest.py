import random

import pytest

from hpsearch.search.backends.base import Event
from hpsearch.search.coordinator import Coordinator
from hpsearch.search.job import Failure, Progress, Result
from hpsearch.search.plan import SearchPlan
from hpsearch.search.storage.database import Database
from hpsearch.search.storage.store import StudyKey, open_store
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.space import Space, with_types
from hpsearch.spec.study import StudySpec


class ShuffledBackend:
    """Advances one of its jobs at a time, chosen at random, and may be interrupted."""

    def __init__(self, curve_of, workers, order, interrupt_after):
        self.curve_of, self.workers, self.interrupt_after = curve_of, workers, interrupt_after
        self.rng = random.Random(order)
        self.jobs = {}

    def has_room(self):
        return len(self.jobs) < self.workers

    def start(self, job):
        curve = self.curve_of(job.params)
        if isinstance(curve, Failure):
            self.jobs[job.number] = [curve]
        else:
            steps = [Progress(step, value) for step, value in enumerate(curve, 1)]
            self.jobs[job.number] = [*steps, Result(curve[-1])]

    def go_on(self, number):
        pass

    def stop(self, number):
        del self.jobs[number]

    def events(self, timeout):
        if not self.jobs:
            return []
        self.interrupt_after -= 1
        if self.interrupt_after == 0:
            raise KeyboardInterrupt
        number = self.rng.choice(list(self.jobs))
        report = self.jobs[number].pop(0)
        if not self.jobs[number]:
            del self.jobs[number]
        return [Event(number, report)]


@pytest.fixture
def database(tmp_path):
    return Database(tmp_path / "study.db")


@pytest.fixture
def search():
    """Search for the best of `curve_of(params)`, and return the coordinator with its `ending`."""

    def run(
        curve_of,
        space,
        *,
        database=None,
        identity=None,
        direction="minimize",
        steps=None,
        workers=1,
        order=0,
        interrupt_after=-1,
        **settings,
    ):
        study = {"command": ["x"], "metric": "m", "direction": direction}
        spec = StudySpec.model_validate(study | {"space": space, "search": settings})
        typed = Space(with_types(spec.space, lambda name: None), {})
        plan = SearchPlan(typed, spec.search, Objectives.to(direction), 0, steps)
        backend = ShuffledBackend(curve_of, workers, order, interrupt_after)

        def coordinate(store):
            coordinator = Coordinator(plan, backend, store)
            coordinator.ending = coordinator.run()
            return coordinator

        if database is None:
            return coordinate(None)
        with open_store(
            database,
            StudyKey("s", Objectives.to(direction), identity or {}, spec.search.start),
            typed,
        ) as store:
            return coordinate(store)

    return run
