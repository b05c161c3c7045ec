"""Owners' turns, in a simulated queue and in the service."""

import json
import math
import random
import time
from dataclasses import dataclass, replace

import pytest

from hpsearch.service import core
from hpsearch.service.queue import dispatcher
from hpsearch.service.queue.studies import Entry
from hpsearch.service.queue.turns import LONGEST_TURN, SECONDS_TO_FINISH, SHORTEST_TURN, Turns
from hpsearch.utils import clock
from hpsearch.utils.process_group import ProcessGroup
from tests.fixtures.service import STUDY

START_UP = 3


@dataclass
class Job:
    owner: str
    arrives: int
    trials: int
    seconds: int
    """Those of one trial."""
    cores: int = 1
    limit: float = math.inf
    done: int = 0
    pauses: int = 0
    began: int | None = None
    ended: int | None = None


@pytest.fixture
def simulate(monkeypatch):
    """Runs jobs second by second. A pause loses the trial that was under way."""
    now = [0]
    monkeypatch.setattr(clock, "now", lambda: now[0])
    monkeypatch.setattr(time, "time", lambda: now[0])

    def run(jobs, cores, until):
        turns, running = Turns(), {}
        entries = [
            Entry(str(n), {}, "queued", owner=job.owner, queued=job.arrives + n / 1000)
            for n, job in enumerate(jobs)
        ]
        for now[0] in range(until):
            for n in [n for n, ends in running.items() if ends == now[0]]:
                jobs[n].done += 1
                entries[n] = replace(entries[n], status={"trials": {"COMPLETE": jobs[n].done}})
                turns.look_at(entries[n])
                running[n] += jobs[n].seconds
                if jobs[n].done == jobs[n].trials:
                    jobs[n].ended = now[0]
                    turns.end(entries[n].id)
                    del running[n]
            open_ = [n for n, job in enumerate(jobs) if job.arrives <= now[0] and not job.ended]
            if all(job.ended for job in jobs):
                break
            while waiting := turns.in_order(entries[n] for n in open_ if n not in running):
                job = jobs[n := int(waiting[0].name)]
                if job.cores + sum(jobs[each].cores for each in running) > cores:
                    break
                turns.begin(entries[n], job.cores, job.limit)
                running[n] = now[0] + START_UP + job.seconds
                job.began = now[0] if job.began is None else job.began
            paused = turns.to_pause(waiting)
            for n in [n for n in running if entries[n].id == paused]:
                jobs[n].pauses += 1
                turns.end(paused)
                del running[n]
        return jobs

    return run


def test_a_short_study_passes_two_long_ones_of_another_owner(simulate):
    jobs = [Job("ann", 0, 5000, 2), Job("ann", 0, 5000, 2), Job("bob", 100, 2, 2)]
    first, second, short = simulate(jobs, 1, 300)
    assert short.ended <= 100 + 3 + START_UP + 4 and short.pauses == 0
    assert (first.pauses, second.began) == (1, None) and first.done > 140


def test_owners_alternate_and_each_keeps_their_own_order(simulate):
    jobs = [Job(owner, 0, 1, 1) for owner in "aaabbc"]
    simulate(jobs, 1, 100)
    assert sorted(range(6), key=lambda n: jobs[n].began) == [0, 3, 5, 1, 4, 2]


def test_two_long_studies_share_the_time_and_lose_little(simulate):
    jobs = simulate([Job("ann", 0, 10**6, 1), Job("bob", 0, 10**6, 1)], 1, 6000)
    assert abs(jobs[0].done - jobs[1].done) <= LONGEST_TURN
    assert jobs[0].done + jobs[1].done > 0.98 * 6000


def test_no_study_is_paused_without_need(simulate):
    beside = simulate([Job("ann", 0, 90, 1), Job("ann", 0, 90, 1), Job("bob", 0, 90, 1)], 2, 400)
    nearly_over = simulate([Job("ann", 0, 37, 1, limit=40), Job("bob", 1, 1, 1)], 1, 100)
    assert all(job.ended and not job.pauses for job in beside + nearly_over)


def test_a_trial_that_never_ends_does_not_hold_the_cores(simulate):
    _, short = simulate([Job("ann", 0, 1, 10**9), Job("bob", 1, 1, 1)], 1, 100)
    assert short.began <= SHORTEST_TURN + SECONDS_TO_FINISH + 1


@pytest.mark.parametrize("seed", range(5))
def test_every_study_ends_however_long_its_trials(simulate, seed):
    rng = random.Random(seed)
    jobs = [
        Job(rng.choice("abc"), rng.randrange(200), 2, rng.choice([1, 20, 300]), rng.randint(1, 4))
        for _ in range(6)
    ]
    work = sum(job.trials * job.seconds + START_UP for job in jobs)
    assert all(job.ended for job in simulate(jobs, 4, 200 + 3 * work))


def test_the_service_pauses_a_process_and_starts_it_again(home, wait_for, monkeypatch):
    started = []

    def start_idle(module, arguments, *_, **options):
        order = json.loads(arguments[1].read_text())["study"]
        started.append((order["name"], order["search"].get("trials")))
        return ProcessGroup(["sleep", "600"], stdout=options["stdout"])

    monkeypatch.setattr(dispatcher, "start_module", start_idle)
    home.start(workers=1)
    ann, bob = home.token("ann"), home.token("bob")
    for name, token in (("long", ann), ("later", ann), ("short", bob)):
        home.api("POST", "/studies", token, json={"name": name, "data": {"dataset": "iris"}})
        wait_for(lambda: started)
    assert [home.service.ahead_of(home.service.queue.get(n)) for n in ("short", "later")] == [0, 1]
    now, later = clock.now, [0]
    monkeypatch.setattr(clock, "now", lambda: now() + later[0])

    def is_bobs_turn():
        with home.service.queue.lock:
            later[0] += 5 * (home.states()["long"] == "running")
            return home.states() == {"long": "queued", "later": "queued", "short": "running"}

    wait_for(is_bobs_turn)
    assert "paused for bob's turn" in home.api("GET", "/studies/long/events").text
    home.api("POST", "/studies/long/resume", ann, json={"trials": 99})
    home.api("POST", "/studies/short/cancel", bob)
    wait_for(lambda: home.states()["long"] == "running")
    assert started == [("long", None), ("short", None), ("long", 99)]
    assert home.service.queue.get("long").spent >= SHORTEST_TURN


def test_one_owner_cannot_fill_the_queue(home, monkeypatch):
    monkeypatch.setattr(core, "MAX_UNFINISHED", 1)
    ann, bob = home.token("ann"), home.token("bob")
    sent = [
        home.api("POST", "/studies", token, json=STUDY | {"name": name}).status_code
        for name, token in (("a", ann), ("b", ann), ("c", bob))
    ]
    assert sent == [201, 429, 201]
