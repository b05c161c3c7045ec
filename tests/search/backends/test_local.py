import os
import signal
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from hpsearch.search.backends import fork_server
from hpsearch.search.backends.base import TICK
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.search.backends.local import LocalBackend
from hpsearch.search.backends.resources import Resources
from hpsearch.search.job import Job, Progress, Result
from hpsearch.utils.errors import SearchError


def scripted():
    """An objective that does what each job says. Being local, it is pickled by value."""

    class Scripted:
        table = None

        def warm_up(self):
            pass

        def evaluate(self, job):
            yield Progress(1, 0.5)
            return Result(1.0, models=[job.params["do"](self)])

    objective = Scripted()
    objective.table = np.arange(1000.0)
    return objective


def outcomes(backend, *actions):
    waiting, found = [Job(n, {"do": do}, 0) for n, do in enumerate(actions)], {}
    while len(found) < len(actions):
        while waiting and backend.has_room():
            backend.start(waiting.pop(0))
        for event in backend.events(TICK):
            if isinstance(event.report, Progress):
                backend.go_on(event.number)
            else:
                found[event.number] = event.report
    return [found[number] for number in range(len(actions))]


def loaded(backend):
    backend.load(scripted())
    return closing(backend)


@pytest.fixture(scope="module")
def local():
    with loaded(LocalBackend(2, preload=["numpy.random"])) as backend:
        yield backend


@pytest.fixture(params=["inline", "local"])
def backend(request):
    if request.param == "local":
        yield request.getfixturevalue("local")
    else:
        with loaded(InlineBackend()) as inline:
            yield inline


def test_an_error_costs_its_own_job_only(backend):
    bad, good = outcomes(backend, lambda _: 1 / 0, lambda objective: objective.table.sum())
    assert bad.cause == "ZeroDivisionError: division by zero"
    assert good.models == [499500]


def test_a_stopped_job_says_no_more_even_if_it_is_stuck(backend):
    while not backend.has_room():
        backend.events(TICK)
    backend.start(Job(7, {"do": lambda _: time.sleep(600)}, 0))
    while not (events := backend.events(TICK)):
        pass
    assert events[0].report == Progress(1, 0.5)
    backend.stop(7)
    for number in range(backend.size()):
        while not backend.has_room():
            assert all(event.number != 7 for event in backend.events(TICK))
        backend.start(Job(number, {"do": lambda _: time.sleep(600)}, 0))
    for number in range(backend.size()):
        backend.stop(number)


@pytest.mark.parametrize(
    ("crash", "cause"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "signal 9 (Killed"),
        (lambda: os._exit(3), "exited with status 3"),
        (lambda: bytearray(2**60), "out of memory"),
    ],
)
def test_a_crash_gets_one_retry(local, tmp_path, crash, cause):
    def crashing(name, times):
        def do(_):
            with Path(tmp_path, name).open("a") as tries:
                tries.write("x")
            return crash() if Path(tmp_path, name).stat().st_size <= times else "survived"

        return do

    always, once, never = outcomes(local, crashing("a", 9), crashing("b", 1), crashing("c", 0))
    assert cause in always.cause
    assert once.models == never.models == ["survived"]
    assert [(tmp_path / name).read_text() for name in "abc"] == ["xx", "xx", "x"]


def test_workers_are_still_replaced_once_their_parent_is_killed(local):
    (found,) = outcomes(local, lambda _: os.getppid())
    os.kill(found.models[0], signal.SIGKILL)
    dead, alive = outcomes(local, lambda _: os._exit(3), lambda _: "alive")
    assert dead.crashed
    assert alive.models == ["alive"]


def test_a_model_that_cannot_be_pickled_is_named(local):
    (found,) = outcomes(local, lambda _: threading.Lock())
    assert "cannot be sent back" in found.cause


def test_workers_map_the_data_and_have_their_own_random_numbers_and_one_thread():
    def look(objective):
        threads = os.environ["OPENBLAS_NUM_THREADS"]
        return objective.table.flags.writeable, threads, os.getpid(), np.random.random()

    with loaded(LocalBackend(2, preload=["numpy.random"])) as backend:
        seen = []
        while len({pid for _, _, pid, _ in seen}) < 2:
            seen += [found.models[0] for found in outcomes(backend, look, look)]
    assert {each[:2] for each in seen} == {(False, "1")}
    assert seen[-1][3] != seen[-2][3]  # Each trial's number gives it its seed.
    assert not any(psutil.pid_exists(pid) for _, _, pid, _ in seen)


def test_the_time_limit_stops_a_job_inside_a_step():
    with loaded(LocalBackend(1, trial_timeout=0.3)) as backend:
        first, second = outcomes(backend, lambda _: sum(range(10**13)), lambda _: time.sleep(600))
    assert first.cause == second.cause == "the trial ran longer than trial_timeout (0.3 s)"


def test_workers_that_cannot_start_end_the_search():
    backend = LocalBackend(1, preload=["no_such_module"])
    with loaded(backend), pytest.raises(SearchError, match=r"cannot start.*status 1"):
        outcomes(backend, lambda _: None)


def test_workers_inherit_what_a_preloaded_function_did():
    with loaded(LocalBackend(2, preload=["tempfile:gettempdir"])) as backend:
        (found,) = outcomes(backend, lambda _: sys.modules["tempfile"].tempdir)
    assert found.models == [tempfile.gettempdir()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preload", "threads", "is_taken"),
    [(["json"], 1, True), (["json"], None, False), (["csv"], 1, False)],
)
def test_an_early_fork_server_is_used_only_if_it_fits(monkeypatch, preload, threads, is_taken):
    monkeypatch.setitem(fork_server.PRELOAD, "network", ["json"])
    before = set(psutil.Process().children())
    fork_server.start_early()
    early = {each.pid for each in set(psutil.Process().children()) - before}
    with loaded(LocalBackend(1, preload=preload, resources=Resources(threads))) as backend:
        (found,) = outcomes(backend, lambda _: os.getppid())
    assert (found.models[0] in early) == is_taken
    assert not any(map(psutil.pid_exists, early))
