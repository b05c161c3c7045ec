"""Our network under `asha`."""

from dataclasses import replace

import pytest

from hpsearch import run_study
from hpsearch.objectives.prepare import prepare
from hpsearch.results.folder.stored import StoredRun
from hpsearch.search.job import Job, Leg, reports
from hpsearch.spec.source import StudySource

STUDY = {
    "data": {"dataset": "iris"},
    "validation": {"folds": 2},
    "model": {"max_iter": 9, "hidden_layer_sizes": [8], "n_iter_no_change": 2},
    "space": {"learning_rate": {"low": 1e-3, "high": 0.3, "scale": "log"}},
    "search": {"trials": 6, "sampler": "random", "pruner": {"name": "asha", "warmup": 1}},
    "final": "best",
}


@pytest.mark.parametrize(("rate", "loses_it"), [(0.01, False), (0.3, False), (0.01, True)])
def test_a_trial_in_legs_equals_an_unbroken_one(tmp_path, rate, loses_it):
    trainer = prepare(StudySource(STUDY).spec, tmp_path).evaluator
    *curve, whole = reports(trainer, job := Job(0, {"learning_rate": rate}, 0, keep=True))
    steps, after = [], None
    for stop in (1, 3, 6, None):
        *made, end = reports(trainer, replace(job, leg=Leg(stop, after, tmp_path / "0")))
        steps, after = steps + made, stop
        if not end.is_paused:
            break
        if loses_it:
            (tmp_path / "0" / "checkpoint" / "state.npz").write_bytes(b"PK")
    assert (made if loses_it else steps) == curve
    assert (end.value, end.details) == (whole.value, whole.details)
    assert (end.outputs == whole.outputs).all()
    assert not (tmp_path / "0").exists()


def test_a_study_pauses_its_trials_and_leaves_no_checkpoint(tmp_path, inline, small_plan):
    run_study(STUDY, out=tmp_path / "run")
    trials = StoredRun(tmp_path / "run").trials()
    assert {trial.state for trial in trials} == {"COMPLETE", "PRUNED"}
    assert all(trial.rungs[0].step == 1 for trial in trials)
    assert not list((tmp_path / "run").rglob("checkpoint"))
