import math
import random
from itertools import accumulate

import optuna
import pytest

from hpsearch.search.coordinator import Coordinator

LINE = {"x": {"low": 0.0, "high": 1.0}}
STEPS = 12


def noisy(params):
    rng = random.Random(params["x"])
    return [params["x"] + 1 / step + rng.gauss(0, 0.1) for step in range(1, STEPS + 1)]


def outcomes(found):
    return [(t.params, t.state, t.value, t.curve) for t in found.trials]


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_median_pruning_agrees_with_stock_optuna(search, direction):
    rule = {"name": "median", "startup": 4, "warmup": 3}
    options = {"direction": direction, "steps": STEPS, "sampler": "random"}

    def improving(params):
        return [value if direction == "minimize" else -value for value in noisy(params)]

    ours = search(improving, LINE, pruner=rule, trials=60, **options).trials

    def objective(trial):
        curve = improving(ours[trial.number].params)
        for step, value in enumerate(curve, 1):
            trial.report(value, step)
            if step < STEPS and trial.should_prune():
                raise optuna.TrialPruned
        return curve[-1]

    peer = optuna.create_study(direction=direction, pruner=optuna.pruners.MedianPruner(4, 3))
    peer.optimize(objective, n_trials=60)
    assert [(t.state, t.last_step, t.value) for t in ours] == [
        (t.state.name, t.last_step, t.value) for t in peer.trials
    ]
    assert sum(trial.state == "PRUNED" for trial in ours) > 20


def test_a_trial_that_stopped_early_still_counts_in_later_medians(search):
    curves = {1: [0.1, 0.1], 2: [0.1, 0.1], 3: [0.9] * 9, 4: [0.5] * 9}
    options = {"start": [{"k": k} for k in curves], "steps": 9, "trials": 4}
    rule = {"startup": 3, "warmup": 5}
    found = search(lambda params: curves[params["k"]], {"k": list(curves)}, pruner=rule, **options)
    assert (found.trials[3].state, found.trials[3].last_step) == ("PRUNED", 5)


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_hyperband_cuts_at_its_rungs_and_keeps_the_best(search, direction, sign):
    def ordered(params):
        return [sign * (params["x"] + math.exp(-step)) for step in range(27)]

    options = {"direction": direction, "steps": 27, "sampler": "random", "trials": 90}
    trials = search(ordered, LINE, pruner={"name": "hyperband", "warmup": 1}, **options).trials
    assert {trial.last_step for trial in trials if trial.state == "PRUNED"} == {1, 3, 9}
    assert min(trials, key=lambda trial: trial.params["x"]).state == "COMPLETE"
    assert sum(trial.last_step for trial in trials) < 90 * 27 / 3


@pytest.mark.parametrize("pruner", ["median", "hyperband"])
def test_a_reproducible_search_ignores_workers_order_and_interruptions(search, database, pruner):
    options = {"reproducible": True, "pruner": pruner, "steps": STEPS, "trials": 36}
    alone = outcomes(search(noisy, LINE, **options))
    assert any(state == "PRUNED" for _, state, _, _ in alone)
    assert outcomes(search(noisy, LINE, workers=20, order=1, **options)) == alone
    for workers in (2, 7, 3):
        with pytest.raises(KeyboardInterrupt):
            search(noisy, LINE, database=database, workers=workers, interrupt_after=60, **options)
    assert outcomes(search(noisy, LINE, database=database, workers=4, **options)) == alone


@pytest.mark.parametrize("pruner", ["median", "hyperband"])
def test_a_job_carries_the_cutoffs_at_which_it_is_then_pruned(search, monkeypatch, pruner):
    jobs, make = [], Coordinator._job
    monkeypatch.setattr(Coordinator, "_job", lambda *given: jobs.append(make(*given)) or jobs[-1])
    trials = search(noisy, LINE, pruner=pruner, steps=STEPS, trials=30).trials
    for job, trial in zip(jobs, trials, strict=True):
        bests = enumerate(accumulate(noisy(job.params), min), 1)
        missed = (step for step, best in bests if best > job.cutoffs.losses.get(step, math.inf))
        assert trial.last_step == next(missed, STEPS)
    assert any(trial.state == "PRUNED" for trial in trials)
