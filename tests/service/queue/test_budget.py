"""Going on with a study that has ended."""

import pytest

from hpsearch import Client
from hpsearch.utils import clock
from tests.fixtures.service import STUDY

WIDE = {"space": {"x": {"low": 0.0, "high": 1.0}}}


def numbers(**told):
    found = []
    for trial in Client().trials("study"):
        trial.tell(**told or {"value": -trial.number})
        found.append(trial.number)
    return found


def test_a_finished_study_goes_on_with_more_trials_or_time(home, hpsearch_cli, monkeypatch):
    keys = WIDE | {"search": {"trials": 2, "sampler": "random", "lease": "2h"}}
    home.finish(**keys)
    for flags in ([], ["--trials", 2]):
        assert "a total above 2" in hpsearch_cli("resume", "study", *flags).stderr
    assert "is not a time" in hpsearch_cli("resume", "study", "--time-limit", "soon").stderr
    assert hpsearch_cli("resume", "study", "--trials", 3).stdout == "study: running\n"
    held = next(asking := Client().trials("study"))
    assert hpsearch_cli("resume", "study", "--trials", 4).returncode == 0
    held.tell(0)
    asking.close()
    home.start()
    assert (held.number, numbers()) == (2, [3])
    assert home.api("POST", "/studies", json=STUDY | keys).json()["best"]["number"] == 3

    hpsearch_cli("resume", "study", "--time-limit", "1h")
    now = clock.now
    for trial in Client().trials("study"):
        if trial.number == 5:
            monkeypatch.setattr(clock, "now", lambda: now() + 3600)
        trial.tell(1)
    assert home.states() == {"study": "done"} and len(home.service.trials("study")) == 6
    hpsearch_cli("resume", "study", "--trials", 7)
    assert "time_limit" not in home.service.queue.get("study").to_run and numbers() == [6]


@pytest.mark.parametrize("search", [{"target": 5}, {"patience": 1}])
def test_what_stopped_a_study_is_lifted(home, hpsearch_cli, search):
    home.finish(**WIDE, search=search | {"sampler": "random"})
    hpsearch_cli("resume", "study", "--trials", 4)
    assert numbers(value=1)[-1] == 3


def test_a_failed_external_study_goes_on_unless_its_space_is_used_up(home, hpsearch_cli):
    Client().submit(STUDY | {"search": {"trials": 1}})
    assert numbers(error="a typo") == [0] and home.states() == {"study": "failed"}
    hpsearch_cli("resume", "study", "--trials", 9)
    assert numbers() and home.states() == {"study": "done"}
    assert "every setting" in hpsearch_cli("resume", "study", "--trials", 20).stderr
