"""A study that was cut down begins a new round when it is given much more time."""

import pytest

from hpsearch import run_study
from hpsearch.search.job import FULL_FIDELITY
from hpsearch.spec.trial import CUT_DOWN

pytestmark = pytest.mark.usefixtures("no_task_files")


def test_much_more_time_lifts_the_cuts_and_starts_from_the_best(clock, plane):
    clock.seconds_a_row = 1e-4
    study = plane(3000, final="best", search={"trials": 4})
    assert "of the 5 folds" in run_study(study | {"time_limit": 10}).cuts[0]
    short = run_study(study | {"time_limit": 30})
    assert ("of the 5 folds" in short.cuts[0], len(short.trials)) == (True, 4)

    clock.jobs.clear()
    full = run_study(study | {"time_limit": 400})
    assert full.trials.set_aside.tolist() == [CUT_DOWN] * 4 + [""] * 4
    assert full.trials.learning_rate[4] == short.trials.sort_values("value").learning_rate.iloc[0]
    assert {job.fidelity for job in clock.jobs[2:]} == {FULL_FIDELITY}
    assert (full.cuts, full.best.number >= 4, full.test.looks) == ([], True, short.test.looks + 1)
    assert len(run_study(study).trials) == 8


def test_a_new_round_gets_the_bins_and_their_parameters(clock, plane, monkeypatch):
    family = "hpsearch.objectives.supervised.network.family"
    monkeypatch.setattr(f"{family}._ENCODED_CELLS_A_SECOND", 1000)
    study = plane(300, preprocess={}, space=None, validation={"folds": 2}, final="none")
    study |= {"search": {"trials": 2}}
    cut = run_study(study | {"time_limit": 10})
    assert "standardised" in cut.cuts[0]
    full = run_study(study)
    assert (full.cuts, len(full.trials)) == ([], 4)
    assert set(full.trials.columns) - set(cut.trials.columns) > {"set_aside"}
    assert run_study(study | {"time_limit": 10}).cuts == []
