"""The plan: its order, its sum in `check`, and what survives a kill."""

import json
import random
import shutil
from pathlib import Path

import pandas as pd
import pytest

from hpsearch import load_model, run_study
from hpsearch.final.selection import select
from hpsearch.final.tasks import Role, Task, TaskRun, Tier, timetable
from hpsearch.run.preflight import timing
from hpsearch.search.job import Job, Result
from hpsearch.spec.trial import State, Trial


def task(seconds, rank=0, role=Role.FINALIST, **more):
    return Task(role, Job(0, {}, 0), seconds, (Tier.FIRST, rank), **more)


@pytest.mark.parametrize("seed", range(20))
def test_a_timetable_keeps_to_its_time_and_drops_only_what_cannot_fit(seed):
    rng = random.Random(seed)
    tasks = [task(rng.uniform(0.1, 4), rng.random(), least=rng.choice([0.5, 1])) for _ in range(12)]
    workers, seconds = rng.randint(1, 4), rng.uniform(1, 10)
    table = timetable(tasks, workers, seconds)
    work = sum(share for _, share in table.tasks)
    assert len(table.tasks) + len(table.dropped) == len(tasks)
    assert work / workers - 1e-9 <= table.seconds <= seconds + 1e-9
    assert all(each.least * each.seconds > seconds - work / workers for each in table.dropped)


def winner(*scores_and_worths):
    """On a fresh seed a trial scores its worth, fails if that is None, or never runs if "late"."""
    best = [Trial(n, {}, State.COMPLETE, score) for n, (score, _) in enumerate(scores_and_worths)]
    worths = {task(1, trial=n): worth for n, (_, worth) in enumerate(scores_and_worths)}
    runs = [TaskRun(each, Result(w)) for each, w in worths.items() if isinstance(w, float)]
    failed = [each for each, worth in worths.items() if worth is None]
    return select(best, runs, failed, "minimize").winner.number


def test_a_lucky_trial_loses_to_a_good_one():
    assert winner((0.1, 0.5), (0.3, 0.3), (0.9, 0.9)) == 1


def test_a_finalist_that_diverges_on_another_seed_loses():
    assert winner((0.1, None), (0.3, 0.3)) == 1


def test_a_trial_does_not_lose_for_lack_of_time():
    assert winner((0.1, "late"), (0.3, 0.3)) == 0


@pytest.fixture
def checked(hpsearch_cli, write_study, monkeypatch):
    def check(study, trial_seconds):
        usual = timing._UsualTrial(trial_seconds, epochs=12)
        monkeypatch.setattr(timing, "_usual_trial", lambda *_: usual)
        return json.loads(hpsearch_cli("check", write_study(study), "--json").stdout)["estimate"]

    return check


def test_check_lists_the_tasks_that_a_run_starts(clock, plane, checked, hpsearch_cli):
    study = plane(100, search={"trials": 4, "workers": 2}, final="best")
    estimate = checked(study, 0.1)
    assert estimate["seconds"] == pytest.approx(sum(each["seconds"] for each in estimate["plan"]))
    planned = {each["name"]: each["tasks"] for each in estimate["plan"] if each["tasks"]}
    assert planned == {"search": 4, "untuned": 2, "finalist": 4, "refit": 1, "probe": 2}
    assert "finalists on fresh seeds" in hpsearch_cli("check", "study.yaml").stdout
    run_study(study)
    # Whether to probe with a roomier network depends on the scores.
    assert sum("hidden_layer_sizes" not in job.params for job in clock.jobs) == 13


@pytest.mark.slow
@pytest.mark.parametrize("final", ["ensemble", "best"])
def test_check_keeps_to_a_timeouts_share_and_to_a_limit(plane, checked, final):
    study = plane(100, search={"timeout": 100, "workers": 1}, final=final)
    alone, whole = (checked(study | {"final": each}, 8) for each in ("none", final))
    assert 25 < whole["seconds"] - alone["seconds"] <= 35.5
    assert whole["cuts"][0].startswith("No time for")
    limited = checked(study | {"time_limit": 60}, 30)
    assert limited["seconds"] == pytest.approx(60)
    assert "of the 5 folds" in limited["cuts"][0]


def test_a_kill_in_the_finish_loses_only_the_running_tasks(clock, plane, small_plan):
    study, clock.seconds_a_row = (
        plane(100, search={"trials": 4, "pruner": "none"}, validation={"folds": 2}),
        1e-4,
    )
    unbroken = run_study(study, "unbroken")
    total = len(clock.jobs)

    def kill(job):
        if len(clock.jobs) == total - 3:
            raise KeyboardInterrupt

    clock.jobs, clock.before_start = [], kill
    with pytest.raises(KeyboardInterrupt):
        run_study(study)
    clock.jobs = []
    assert run_study(study).test == unbroken.test
    assert len(clock.jobs) == 3 + 1  # Those that had not begun, and the other worker's.


def damage(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    path.write_bytes(content)


@pytest.mark.parametrize("harm", [Path.unlink, damage, lambda path: path.write_bytes(b"")])
def test_running_again_mends_the_model_without_a_second_look(clock, plane, small_plan, harm):
    study = plane(100, search={"trials": 2}, validation={"folds": 2})
    first = run_study(study)
    for path in [first.folder / "model.skops", *list((first.folder / "tasks").iterdir())[:2]]:
        harm(path)
    again, rows = run_study(study), pd.read_csv("plane.csv")
    assert (again.test, again.test.looks, again.warnings) == (first.test, 1, [])
    assert (load_model(first.folder).predict(rows) == first.model.predict(rows)).all()


def test_a_study_that_only_the_clock_ends_is_mended_without_searching(clock, plane):
    study, clock.seconds_a_row = plane(300, time_limit=10, validation={"folds": 2}), 5e-4
    first = run_study(study)
    (first.folder / "model.skops").unlink()
    again = run_study(study)
    assert (len(again.trials), again.test.looks) == (len(first.trials), 1)
    assert again.model is not None


def test_more_time_makes_up_for_dropped_tasks(clock, plane):
    study, clock.seconds_a_row = (
        plane(300, search={"trials": 4, "timeout": 4}, validation={"folds": 2}),
        4e-4,
    )
    assert run_study(study).cuts
    assert run_study(study).test.looks == 1
    later = run_study(study | {"search": {"trials": 4}})
    assert (later.cuts, later.test.looks) == ([], 2)


def test_a_short_later_run_keeps_the_better_earlier_model(clock, plane):
    study, clock.seconds_a_row = plane(300, validation={"folds": 2}, final="best"), 3e-4
    first = run_study(study | {"search": {"trials": 2}})
    content = (first.folder / "model.skops").read_bytes()
    shutil.rmtree(first.folder / "tasks")
    later = run_study(study | {"search": {"trials": 3, "timeout": 1}})
    assert (len(later.trials), later.test) == (3, first.test)
    assert (first.folder / "model.skops").read_bytes() == content


def test_a_new_decision_needs_no_new_search_under_a_time_limit(clock, plane):
    study, clock.seconds_a_row = plane(300, time_limit=10, validation={"folds": 2}), 5e-4
    pd.read_csv("plane.csv").eval("y = y > 1").to_csv("plane.csv", index=False)
    first, second = (run_study(study | {"decision": {"threshold": each}}) for each in (0.3, 0.6))
    assert len(second.trials) == len(first.trials)
    assert second.model.threshold == 0.6
