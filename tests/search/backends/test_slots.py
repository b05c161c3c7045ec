import random
from collections import Counter
from fractions import Fraction

import pytest

from hpsearch.search.backends.resources import THREAD_LIMITS
from hpsearch.search.backends.slots import slots_here
from hpsearch.service.queue.share import share_of
from hpsearch.spec.source import StudySource
from hpsearch.utils.errors import InputError

STUDY = {"command": ["true"], "metric": "loss", "direction": "minimize", "space": {"x": [1, 2]}}


@pytest.fixture(autouse=True)
def box(monkeypatch):
    """Sixteen cores and four GPUs."""
    monkeypatch.setattr("hpsearch.utils.machine.cores", lambda: 16)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7,5,GPU-ab,2")
    for name in THREAD_LIMITS:
        monkeypatch.delenv(name, raising=False)


def spec(workers=None, **keys):
    return StudySource(STUDY | {"search": {"workers": workers}} | keys).spec


@pytest.mark.parametrize(
    ("resources", "workers", "gpus", "threads"),
    [
        ({"gpus": 1}, None, ["7", "5", "GPU-ab", "2"], "4"),
        ({"gpus": 2}, None, ["7,5", "GPU-ab,2"], "8"),
        ({"gpus": 0.5}, 5, ["7", "5", "GPU-ab", "2", "7"], "3"),
        ({"gpus": 1, "threads": 6}, None, ["7", "5"], "6"),
    ],
)
def test_workers_and_threads_follow_from_the_resources(resources, workers, gpus, threads):
    slots = slots_here(spec(workers, resources=resources))
    assert (slots.workers, slots.gpus) == (len(gpus), gpus)
    assert {slots.resources.environment()[name] for name in THREAD_LIMITS} == {threads}


def test_the_users_own_threads_stand_unless_the_study_asks_for_others(monkeypatch):
    def seen(**keys):
        slots = slots_here(spec(**keys))
        return slots.workers, *(slots.resources.environment()[n] for n in THREAD_LIMITS[:3])

    assert [seen(), seen(workers=3)] == [(16, "1", "1", "1"), (3, "5", "5", "5")]
    assert seen(env={"OMP_NUM_THREADS": 8}) == (2, "8", "8", "8")
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    monkeypatch.setenv("MKL_NUM_THREADS", "3")
    assert [seen(), seen(workers=1)] == [(4, "4", "4", "3"), (1, "4", "4", "3")]
    assert seen(resources={"threads": 2}) == (8, "2", "2", "2")


def test_no_gpus_hides_them():
    slots = slots_here(spec(resources={"gpus": 0}))
    assert (slots.workers, slots.resources.environment()["CUDA_VISIBLE_DEVICES"]) == (16, "")


def test_nothing_is_given_out_twice_here_or_in_the_services_share(monkeypatch):
    rng = random.Random(0)
    for _ in range(200):
        gpus, threads = rng.choice(["0.1", "0.25", "0.3", "0.5", "0.7", "1", "2", "3"]), None
        threads, count = rng.choice([None, 1, 3, 16]), rng.randint(3, 9)
        study = spec(resources={"gpus": float(gpus), "threads": threads})
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
        slots, each = slots_here(study), min(Fraction(gpus), 1)
        users = Counter(gpu for own in slots.gpus for gpu in own.split(","))
        assert max(users.values()) * each <= 1 and slots.workers * (threads or 0) <= 16
        room = sum(users[str(gpu)] * each + each <= 1 for gpu in range(count))
        assert room < max(Fraction(gpus), 1) or (slots.workers + 1) * (threads or 0) > 16
        share = share_of(study, 16, count)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(share.gpus))))
        assert share.gpus <= count and slots_here(study).workers == share.workers == slots.workers


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"resources": {"gpus": 5}}, "4 GPU(s), as CUDA_VISIBLE_DEVICES is '7,5,GPU-ab,2'"),
        ({"resources": {"threads": 17}}, "resources.threads: each trial needs threads: 17"),
        ({"resources": {"gpus": 1}, "search": {"workers": 5}}, "so 4 can run at a time"),
        ({"resources": {"gpus": 1.5}}, "a whole number, or a fraction"),
        ({"resources": {"gpus": -1}}, "a whole number, or a fraction"),
        ({"resources": {"gpu": 1}}, "Did you mean 'gpus'"),
        ({"resources": 1}, "as in {gpus: 1, threads: 4}"),
        ({"resources": {"gpus": 1}, "env": {"CUDA_VISIBLE_DEVICES": 0}}, "`resources.gpus` sets"),
        ({"env": ["A=1"]}, "write names and values"),
        ({"env": {"A B": 1}}, "letters, digits and underscores"),
        ({"env": {"A": {"x": None}}}, "env.A: write a text. Put quotes around braces"),
        ({"env": {"A": "{y}"}}, "env.A: {y} names no parameter"),
        ({"env": {"A": "{env:NOT_SET_HERE}"}}, "env.A: the environment variable NOT_SET_HERE is"),
        ({"env": {"A": "{env:HPSEARCH_TOKEN}"}}, "the service's token"),
        ({"time_limit": 30, "search": {"grace": "1m"}}, "leaves nothing of `time_limit`"),
        ({"command": None, "external": True, "env": {"A": 1}}, "for a `command` or a `function`"),
    ],
)
def test_a_study_that_cannot_run_is_refused_at_once(write_study, hpsearch_cli, keys, message):
    ended = hpsearch_cli("run", write_study(STUDY | keys))
    assert ended.returncode == 2 and message in ended.stderr


def test_the_service_shares_its_cores_as_its_gpus_and_refuses_what_never_fits():
    assert share_of(spec(3, resources={"gpus": 0.5}), 16, 4) == (3, 8, 2)
    assert share_of(spec(9, resources={"threads": 4}), 8, 0) == (2, 8, 0)
    with pytest.raises(InputError, match="the server has 0 GPU"):
        share_of(spec(resources={"gpus": 0.5}), 16, 0)
