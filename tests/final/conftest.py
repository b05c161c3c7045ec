"""Whole runs on a fake clock, on which only training takes time."""

import numpy as np
import pandas as pd
import pytest

from hpsearch.objectives.supervised.network.trainer import NetworkTrainer
from hpsearch.search.backends.base import Event
from hpsearch.search.job import Progress, reports


class FakeClock:
    def __init__(self):
        self.time = 0.0
        self.seconds_a_row = 0.0
        """Of a network's epoch."""
        self.jobs = []
        """All that were started."""
        self.before_start = lambda job: None
        self.workers = 2


class VirtualBackend:
    """A step is computed at once, and reported when its time has come."""

    def __init__(self, clock):
        self._clock, self._running = clock, {}

    def load(self, objective):
        self._objective = objective

    def size(self):
        return self._clock.workers

    def has_room(self):
        return len(self._running) < self.size()

    def start(self, job):
        self._clock.before_start(job)
        self._clock.jobs.append(job)
        self._step(job.number, reports(self._objective, job))

    def go_on(self, number):
        pass

    def stop(self, number):
        self._running.pop(number, None)

    def close(self):
        self._running.clear()

    def events(self, timeout):
        number = min(self._running, key=lambda each: self._running[each][0], default=None)
        if number is None or self._running[number][0] > self._clock.time + timeout:
            self._clock.time += timeout
            return []
        self._clock.time, report, stream = self._running.pop(number)
        if report is None or isinstance(report, Progress):
            self._step(number, stream)
        return [] if report is None else [Event(number, report)]

    def _step(self, number, stream):
        now, report = self._clock.time, next(stream)
        self._running[number] = self._clock.time, report, stream
        self._clock.time = now


@pytest.fixture
def clock(monkeypatch, in_tmp, few_resamples):
    fake, epochs = FakeClock(), NetworkTrainer.epochs

    def timed_epochs(self, network, fold, *more):
        for epoch in epochs(self, network, fold, *more):
            fake.time += len(fold.y) * fake.seconds_a_row
            yield epoch

    monkeypatch.setattr("hpsearch.utils.clock.now", lambda: fake.time)
    monkeypatch.setattr("hpsearch.run.api.start_backend", lambda spec: VirtualBackend(fake))
    monkeypatch.setattr(NetworkTrainer, "epochs", timed_epochs)
    return fake


@pytest.fixture
def plane(in_tmp):
    """A study of a small network on so many rows of a noisy plane."""

    def study(rows, **more):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(rows, 3)).round(3)
        y = (X.sum(axis=1) + rng.normal(0, 0.3, rows)).round(3)
        pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv("plane.csv", index=False)
        return {
            "data": {"path": "plane.csv", "target": "y"},
            "preprocess": {"numeric": "standard"},
            "model": {"hidden_layer_sizes": [8], "max_iter": 12, "early_stopping": False},
            "space": {"learning_rate": {"low": 0.01, "high": 0.05}},
        } | more

    return study
