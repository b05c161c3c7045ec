import json
import random
import shutil
from pathlib import Path

import pytest
from scipy import stats

from hpsearch import run_study
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.utils import clock

STUDY = {"metric": "loss", "direction": "minimize", "space": {"x": [0, 1, 2, 3, 4, 5]}}
SEARCH = {"sampler": "grid", "seeds": 3}
# Setting 3 is lucky in the search, and only there.
SCRIPT = """
echo "$1 $2 $3" >> calls
if [ $1 = 3 ] && [ $3 -lt 100 ]; then echo loss=-1; else echo "loss=$1.$(($2 % 97))"; fi
"""


@pytest.fixture(autouse=True)
def in_process(monkeypatch, in_tmp):
    monkeypatch.setattr("hpsearch.run.api.start_backend", lambda spec: InlineBackend())


def calls():
    return [tuple(map(int, line.split())) for line in Path("calls").read_text().splitlines()]


def test_the_best_mean_wins_everywhere(write_study, hpsearch_cli, in_tmp):
    Path("train.sh").write_text(SCRIPT)
    command = ["sh", "train.sh", "{x}", "{seed}", "{trial}"]
    path = write_study(STUDY | {"command": command, "search": SEARCH})
    said = hpsearch_cli("run", path, "--out", "run").stdout
    search, again = calls()[:6], calls()[6:]
    assert len(again) == 15 and len({number for *_, number in calls()}) == 21
    assert len({seed for _, seed, _ in again} - {seed for _, seed, _ in search}) == 3

    summary = json.loads(Path("run/summary.json").read_text())
    order = [next(number for x, _, number in search if x == each) for each in range(5)]
    assert [each["number"] for each in summary["finalists"]] == order
    values = [float(f"0.{seed % 97}") for x, seed, _ in again if x == 0]
    interval = stats.ttest_1samp(values, 0).confidence_interval()
    wanted = {"value": sum(values) / 3, "low": interval.low, "high": interval.high}
    assert summary["best"]["estimate"] == pytest.approx(wanted)
    assert summary["best"]["folder"] == str(in_tmp / f"run/trials/{order[0]}")
    assert summary["best"]["folder"] in said

    shown = json.loads(hpsearch_cli("show", "run", "--json").stdout)
    assert [each["number"] for each in shown["leaderboard"]][:5] == order
    assert [int(line.split()[0]) for line in said.splitlines()[2:7]] == order
    for text in (said, Path("run/report.html").read_text()):
        places = [text.index(f"trial {number}, mean of 3 seeds") for number in order]
        assert places == sorted(places)
    result = run_study(path, "run")
    assert [each.number for each in result.finalists] == order and len(calls()) == 21

    shutil.move("run", "moved")
    assert RunFolder(Path("moved")).summary().best.folder == str(
        in_tmp / f"moved/trials/{order[0]}"
    )


def noisy(x, seed):
    with Path("calls").open("a") as file:
        print(x, seed, file=file)
    return x + random.Random(seed).random()


def test_an_interruption_or_more_seeds_repeat_no_run(monkeypatch):
    def start(self, job, start=InlineBackend.start):
        if Path("calls").exists() and len(calls()) == 13:
            monkeypatch.setattr(InlineBackend, "start", start)
            raise KeyboardInterrupt
        start(self, job)

    monkeypatch.setattr(InlineBackend, "start", start)
    with pytest.raises(KeyboardInterrupt):
        run_study(STUDY | {"search": SEARCH}, "run", function=noisy)
    for seeds in (3, 4):
        result = run_study(STUDY | {"search": SEARCH | {"seeds": seeds}}, "run", function=noisy)
        assert len(calls()) == len(set(calls())) == 6 + 5 * seeds
        assert len(result.finalists[0].values) == seeds and not result.warnings


def test_a_finalist_that_fails_on_a_seed_ranks_below_the_others():
    def brittle(x, seed, trial):
        return -x - seed % 7 / 10 if trial != 2_000_000 + best else 1 / 0

    study = STUDY | {"direction": "minimize", "search": {"sampler": "grid"}}
    best = -1
    best = run_study(study, "plain", function=brittle).best.number
    result = run_study(study | {"search": SEARCH}, "run", function=brittle)
    assert result.best.params == {"x": 4} and result.finalists[-1].number == best
    assert result.finalists[-1].values.count(None) == 1
    assert "ZeroDivisionError" in result.warnings[0]


def test_a_time_limit_leaves_time_for_them(monkeypatch):
    real, spent = clock.now, Path("spent")
    spent.write_text("")
    monkeypatch.setattr(clock, "now", lambda: real() + 100 * spent.stat().st_size)

    def slow(x, seed):
        with Path("spent").open("a") as file:
            file.write(".")
        return x + seed % 7

    study = STUDY | {"space": {"x": {"low": 0.0, "high": 1.0}}, "time_limit": 3000}
    result = run_study(study | {"search": {"seeds": 2, "sampler": "random"}}, "run", function=slow)
    assert [len(each.values) for each in result.finalists] == [2] * 5 and not result.cuts
    assert 25 <= spent.stat().st_size <= 30


def test_code_that_takes_no_seed_is_told(write_study, hpsearch_cli):
    study = STUDY | {"command": ["echo", "loss={x}"], "search": SEARCH, "space": {"x": [1, 2]}}
    said = hpsearch_cli("run", write_study(study)).stderr
    assert '"--seed={seed}"' in said and "the same on every seed" in said
    del study["command"]
    warnings = run_study(study, "function", function=lambda x, seed=0: x).warnings
    assert "`seed`, with no default" in warnings[0]
    with pytest.raises(ValueError, match="for a `command` or a `function`"):
        run_study({"data": {"dataset": "iris"}, "search": {"seeds": 2}})
