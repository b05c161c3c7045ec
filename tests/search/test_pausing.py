"""`asha` in the search loop, on an objective that logs each step it trains."""

import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import product

import optuna
import pytest

from hpsearch.search.backends.base import Event
from hpsearch.search.coordinator import Coordinator
from hpsearch.search.job import Failure, Progress, Result
from hpsearch.search.plan import SearchPlan
from hpsearch.search.pruners import asha
from hpsearch.search.storage.identity import SOURCES
from hpsearch.search.storage.store import StudyKey, open_store, read_trials
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.space import Space, with_types
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import count_states
from hpsearch.utils import clock
from hpsearch.utils.errors import SearchError

STEPS, RUNGS = 27, (1, 3, 9)


@dataclass
class Trainings:
    """A backend that advances one job at a time, at random. A step takes a second."""

    workers: int = 1
    order: int = 0
    interrupt_at: int = -1
    fails: object = staticmethod(lambda job: False)
    trained: list = field(default_factory=list)
    legs: list = field(default_factory=list)
    now: float = 0.0

    def __post_init__(self):
        self.jobs, self.rng = {}, random.Random(self.order)

    def has_room(self):
        return len(self.jobs) < self.workers

    def start(self, job):
        assert job.number not in self.jobs
        self.legs.append(job)
        self.jobs[job.number] = self.train(job)

    def train(self, job):
        stop, x = (job.leg and job.leg.stop) or STEPS, job.params["x"]
        if job.leg and job.leg.folder:
            assert (job.leg.folder / "checkpoint").exists() or not job.goes_on
            (job.leg.folder / "checkpoint").mkdir(parents=True, exist_ok=True)
        if self.fails(job):
            yield Failure("cannot load it")
        for step in range(job.first_step + 1, stop + 1):
            self.trained.append((job.number, step))
            self.now += 1 / self.workers
            yield Progress(step, x + 1 / step, {"size": 1 - x})
        yield Result(x + 1 / stop, {"recorded": {"size": 1 - x}}, is_paused=stop < STEPS)

    def begun_by(self, time, trials):
        steps = self.trained[: max(round(time * self.workers), 1)]
        return [trials[number] for number, _ in steps]

    def go_on(self, number):
        pass

    def stop(self, number):
        del self.jobs[number]

    def events(self, timeout):
        if len(self.trained) == self.interrupt_at:
            raise KeyboardInterrupt
        if not self.jobs:
            return []
        number = self.rng.choice(list(self.jobs))
        if not isinstance(report := next(self.jobs[number]), Progress):
            del self.jobs[number]
        return [Event(number, report)]


@pytest.fixture
def run(monkeypatch):
    def run(backend, database=None, code="a", high=1.0, limits=None, folder=None, **search):
        monkeypatch.setattr(clock, "now", lambda: backend.now)
        resumes = search.pop("resumes", True)
        search = {"sampler": "random", "pruner": {"name": "asha", "warmup": 1}} | search
        study = {"command": ["x"], "metric": "m", "direction": "minimize", "search": search}
        spec = StudySpec.model_validate(study | {"space": {"x": {"low": 0.0, "high": high}}})
        space = Space(with_types(spec.space, lambda name: None), {})
        aims = Objectives(["m"], ["minimize"], limits or {})
        given = space, spec.search, aims, backend.order, STEPS
        plan = SearchPlan(*given, resumes=resumes, trials_folder=folder)
        if database is None:
            (coordinator := Coordinator(plan, backend)).run()
            return coordinator.trials
        key = StudyKey("s", aims, {SOURCES: {"train.py": [code]}})
        with open_store(database, key, space) as store:
            (coordinator := Coordinator(plan, backend, store)).run()
        return coordinator.trials

    return run


def x_of(trial):
    return trial.params["x"]


def plain_asha(xs):
    """ASHA's `get_job` for one worker, where a rung promotes no more than a third in all."""
    rungs, promoted, fresh = [[] for _ in RUNGS], set(), iter(range(len(xs)))
    while True:
        for k in reversed(range(len(RUNGS))):
            top = sorted(rungs[k], key=xs.__getitem__)[: len(rungs[k]) // 3]
            number = next((n for n in top if (n, k) not in promoted), None)
            if number is not None and sum(at == k for _, at in promoted) < len(top):
                promoted.add((number, k))
                break
        else:
            k, number = -1, next(fresh, None)
        if number is None:
            return
        if k + 1 < len(RUNGS):
            rungs[k + 1].append(number)
        yield number, (*RUNGS, None)[k + 1]


@pytest.mark.parametrize("seed", range(3))
def test_one_worker_promotes_as_the_plain_algorithm_does(run, seed):
    trials = run(backend := Trainings(order=seed), trials=60)
    wanted = list(plain_asha(list(map(x_of, trials))))
    assert [(job.number, job.leg.stop) for job in backend.legs][: len(wanted)] == wanted


@pytest.mark.parametrize(("workers", "count"), [(1, 1), (1, 2), (1, 30), (4, 5), (4, 40), (50, 40)])
def test_the_best_trial_is_finished_and_no_step_is_trained_twice(run, tmp_path, workers, count):
    trials = run(backend := Trainings(workers, count), trials=count, folder=tmp_path)
    assert len(trials) == count
    assert min(trials, key=x_of).state == "COMPLETE"
    assert max(Counter(backend.trained).values()) == 1
    assert len(backend.trained) < 2 * STEPS + 6 * count
    for trial in trials:
        assert [step for step, _ in trial.curve] == list(range(1, trial.last_step + 1))
        assert trial.last_step in ([STEPS] if trial.state == "COMPLETE" else RUNGS)
        assert trial.value == x_of(trial) + 1 / trial.last_step
        assert (tmp_path / str(trial.number)).exists() == (trial.state == "COMPLETE")


@pytest.mark.parametrize(("workers", "seconds"), [*product([1, 3], [30, 70, 150, 400])])
def test_time_is_kept_to_finish_the_leader(run, workers, seconds):
    trials = run(backend := Trainings(workers, seconds), timeout=seconds)
    assert 0.5 * seconds < backend.now < seconds + 1
    winner = min(x_of(trial) for trial in trials if trial.state == "COMPLETE")
    assert winner <= min(map(x_of, backend.begun_by(seconds - 2 * STEPS, trials)))
    assert "PAUSED" not in count_states(trials)


@pytest.mark.parametrize(("budget", "later"), [({"timeout": 400}, 3), ({"trials": 60}, 1)])
def test_only_a_search_with_no_set_trials_moves_up_from_the_first_rung(run, budget, later):
    trials = run(backend := Trainings(), **budget)
    firsts = [each.rungs[0].step for each in trials if each.rungs]
    assert (set(firsts[:40]), set(firsts[40:])) == ({1}, {later})
    assert len(set(backend.trained)) == len(backend.trained)


def test_a_study_that_runs_out_of_time_keeps_its_paused_trials_for_the_next_run(run, database):
    first = run(before := Trainings(), database, trials=60, timeout=100)
    assert count_states(first)["PAUSED"] > 5
    trials = run(after := Trainings(), database, trials=60)
    assert count_states(trials).keys() == {"COMPLETE", "PRUNED", "FAIL"}
    assert not set(before.trained) & set(after.trained)


@pytest.mark.parametrize("step", [7, 24, 55])
def test_an_interrupted_search_goes_on_as_an_unbroken_one(run, database, tmp_path, step):
    with pytest.raises(KeyboardInterrupt):
        run(before := Trainings(interrupt_at=step), database, trials=20)
    paused = [trial for trial in read_trials(database, "s") if trial.is_paused]
    seen = optuna.load_study(study_name="s", storage=f"sqlite:///{tmp_path}/study.db").trials
    assert paused
    for trial in paused:
        assert (seen[trial.number].state.name, seen[trial.number].values) == ("WAITING", None)
        assert seen[trial.number].intermediate_values[trial.last_step] == trial.rungs[-1].value
    resumed = run(after := Trainings(), database, trials=20)
    unbroken = run(whole := Trainings(), trials=20)
    assert before.trained + after.trained == whole.trained
    assert [(t.state, t.curve) for t in resumed] == [(t.state, t.curve) for t in unbroken]


@pytest.mark.parametrize("change", [{"code": "b"}, {"high": 1e-9}])
def test_no_trial_is_promoted_once_its_code_or_range_has_changed(run, database, change):
    with pytest.raises(KeyboardInterrupt):
        run(Trainings(interrupt_at=20), database, trials=20)
    old = {trial.number for trial in read_trials(database, "s") if trial.rungs}
    trials = run(backend := Trainings(order=1), database, trials=20, **change)
    assert all(trials[number].set_aside for number in old)
    assert not old & {job.number for job in backend.legs}


def test_trials_that_cannot_be_promoted_end_during_the_search(run, monkeypatch, tmp_path):
    monkeypatch.setattr(asha, "MOST_WAITING", 4)
    counts = []
    backend = Trainings(fails=lambda job: counts.append(len(list(tmp_path.iterdir()))))
    assert len(run(backend, timeout=600, folder=tmp_path)) > 80
    assert max(counts) < 35


def test_the_next_best_is_finished_if_the_leader_fails(run):
    def fails(job):
        return job.leg.stop is None and sum(each.leg.stop is None for each in backend.legs) == 1

    trials = sorted(run(backend := Trainings(fails=fails), trials=6), key=x_of)
    assert [trial.state for trial in trials[:3]] == ["FAIL", "COMPLETE", "PRUNED"]


def test_a_study_whose_trials_never_resume_is_stopped(run):
    with pytest.raises(SearchError, match=r"3 trial.* in a row failed: cannot load it"):
        run(backend := Trainings(fails=lambda job: job.goes_on), trials=500)
    assert len(backend.legs) < 30


def test_a_trial_within_the_constraints_is_promoted_first(run):
    trials = run(Trainings(), trials=30, limits={"size": {"max": 0.5}})
    assert min((t for t in trials if x_of(t) >= 0.5), key=x_of).state == "COMPLETE"
    assert all(x_of(trial) >= 0.5 for trial in trials if trial.state == "COMPLETE")


def test_patience_and_a_target_end_the_search(run):
    patient = run(Trainings(), trials=500, patience=10)
    assert len(patient) == min(patient, key=x_of).number + 11
    assert min(patient, key=x_of).state == "COMPLETE"
    assert count_states(run(Trainings(), trials=500, target=0.9))["COMPLETE"] == 1


@pytest.mark.parametrize("why", [{"resumes": False}, {"reproducible": True}])
def test_without_checkpoints_or_when_reproducible_it_only_stops_trials(run, why):
    trials = run(backend := Trainings(), trials=40, **why)
    assert len(backend.legs) == 40
    assert {trial.last_step for trial in trials if trial.state == "PRUNED"} <= set(RUNGS)
    assert count_states(trials)["PRUNED"] > 15
    assert min(trials, key=x_of).state == "COMPLETE"


@pytest.mark.parametrize("sampler", ["gp", "tpe"])
def test_the_sampler_learns_from_paused_trials(run, sampler):
    pruner = {"name": "asha", "warmup": 1, "reduction": 100}  # None ends until all have paused.
    trials = run(Trainings(), trials=30, sampler=sampler, pruner=pruner)
    assert sorted(map(x_of, trials[15:]))[7] < 0.2
