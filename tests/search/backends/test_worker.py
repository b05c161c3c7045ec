from contextlib import closing
from multiprocessing import Pipe

import pytest

from hpsearch.search.backends import worker
from hpsearch.search.job import Cutoffs, Job, Progress, Result


class Curve:
    def evaluate(self, job):
        for step, value in enumerate(job.params["curve"], 1):
            yield None if value is None else Progress(step, value)
        return Result(0.0)


@pytest.fixture
def sent(monkeypatch):
    """The messages of a job whose steps all count as quick."""
    monkeypatch.setattr(worker, "_LONGEST_HOLD", 1000)

    def run(curve, *cutoffs):
        ours, theirs = Pipe()
        with closing(ours), closing(theirs):
            worker._run(Curve(), Job(0, {"curve": curve}, 0, cutoffs=Cutoffs(*cutoffs)), theirs)
            messages = []
            while isinstance(message := ours.recv(), worker.Steps):
                messages.append(([each.step for each in message.reports], message.wants_answer))
        return messages

    return run


def test_quick_steps_go_together_but_not_past_a_pause(sent):
    assert sent([5, 4, 3, None, 2, 1]) == [([1], False), ([2, 3], False), ([5, 6], False)]


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_a_worker_asks_only_where_its_best_misses_the_cutoff(sent, direction, sign):
    curve = [sign * loss for loss in (5, 3, 9, 9, 1)]
    messages = sent(curve, direction, {2: 3, 3: 4, 4: 2, 5: 2})
    assert messages == [([1], False), ([2, 3, 4], True), ([5], False)]
