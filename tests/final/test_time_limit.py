"""A run ends on time with a model, and says what it cut."""

import threading

import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from hpsearch import load_model, run_study
from hpsearch.objectives.supervised.network.family import NetworkFamily
from hpsearch.utils.errors import SearchError

pytestmark = pytest.mark.usefixtures("no_task_files")


class Slow(Ridge):
    clock = None

    def __init__(self, alpha=1.0, seconds=9.0, seconds_a_row=0.0, seconds_a_pair=0.0):
        super().__init__(alpha=alpha)
        self.seconds, self.seconds_a_row = seconds, seconds_a_row
        self.seconds_a_pair = seconds_a_pair

    def fit(self, X, y):
        Slow.clock.time += (
            self.seconds + self.seconds_a_row * len(y) + self.seconds_a_pair * len(y) ** 2
        )
        return super().fit(X, y)


@pytest.fixture
def slow(plane, clock, monkeypatch):
    monkeypatch.setattr(Slow, "clock", clock)
    monkeypatch.setattr(
        "hpsearch.objectives.supervised.estimator.import_estimator", lambda *_: Slow
    )
    for saving in ("save_model", "_save_final"):  # No model file can hold a test's class.
        monkeypatch.setattr(f"hpsearch.run.recorder.Recorder.{saving}", lambda self, final: None)

    def study(rows, space=None, **model):
        space = {"alpha": {"low": 0.1, "high": 9.0}} | (space or {})
        return plane(rows, estimator="tests.Slow", model=model, space=space, time_limit=15)

    return study


def is_sound(result):
    return result.test.high < 0.5 * result.test.constant.low


@pytest.mark.parametrize("final", ["ensemble", "best"])
@pytest.mark.parametrize(
    ("rows", "seconds_a_row", "cut"),
    [
        (300, 2e-4, None),
        (3000, 1e-4, "of the 5 folds"),
        (40_000, 5e-5, "training rows"),
    ],
)
def test_a_run_uses_its_time_and_no_more(clock, plane, rows, seconds_a_row, cut, final):
    clock.seconds_a_row = seconds_a_row
    result = run_study(plane(rows, time_limit=20, final=final))
    assert 0.85 * 20 <= clock.time <= 20
    assert is_sound(result)
    of_trials = [each for each in result.cuts if each.startswith("Each trial")]
    assert [cut in each for each in of_trials] == ([True] if cut else [])
    assert result.trials.state.eq("COMPLETE").sum() >= 4


def test_after_a_search_on_a_sample_the_model_learns_from_all_rows(clock, plane):
    clock.seconds_a_row = 5e-5
    result = run_study(plane(40_000, time_limit=20))
    refits = [job for job in clock.jobs if job.refit]
    assert len(result.model.members_) == len(refits) == 2
    # An epoch of all 32,000 rows takes 1.6 s.
    assert all(3 <= network.n_iter_ < 12 for network, _, _ in result.model.members_)
    assert any("2 refit(s) got only" in cut for cut in result.cuts)


def test_a_run_without_work_left_ends_early_and_cuts_nothing(clock, plane):
    clock.seconds_a_row = 1e-5
    result = run_study(plane(300, time_limit="10m", search={"trials": 3}))
    assert (len(result.trials), result.cuts) == (3, [])
    assert clock.time < 5


def test_a_later_run_keeps_the_cuts_whatever_its_limit(clock, plane, hpsearch_cli, write_study):
    clock.seconds_a_row = 1e-4
    study = write_study(plane(3000, search={"trials": 4}))
    assert hpsearch_cli("run", study, "--time-limit", "10s").returncode == 0
    (fidelity,) = {job.fidelity for job in clock.jobs[1:]}
    assert fidelity.folds < 5
    clock.jobs.clear()
    again = hpsearch_cli("run", study, "--trials", 6)
    assert "scores must compare" in again.stderr
    assert "To end on time" in again.stdout
    assert {job.fidelity for job in clock.jobs} == {fidelity}


def test_a_slow_default_is_stopped_and_reported(clock, slow):
    result = run_study(slow(200, {"seconds": [0.1, 0.2]}))
    assert 0.85 * 15 <= clock.time <= 15
    assert is_sound(result)
    assert result.test.untuned is None
    assert "run(s) of the untuned model" in result.cuts[-1]
    assert result.verdict.kind == "unjudged"


def test_one_fit_that_takes_most_of_the_limit_is_the_model(clock, slow, hpsearch_cli):
    result = run_study(slow(200))
    assert clock.time <= 15
    assert is_sound(result)
    assert result.best is None
    assert "the model is one fit, on 128 rows" in result.cuts[-1]
    assert "No trial ended in time" in hpsearch_cli("show", result.folder).stdout


def test_an_estimator_is_refitted_on_as_many_rows_as_fit(clock, slow):
    result = run_study(slow(40_000, seconds=0, seconds_a_row=5e-4))
    assert 0.85 * 15 <= clock.time <= 15
    assert is_sound(result)
    assert any("1 refit(s) got only" in cut for cut in result.cuts)


def test_trials_end_though_small_samples_hide_how_slow_a_fit_grows(clock, slow):
    study = slow(60_000, {"alpha": [0.3, 1.0]}, seconds=0.1, seconds_a_pair=2e-8)
    result = run_study(study)
    assert clock.time <= 15
    assert result.trials.state.tolist() == ["COMPLETE"] * 2


def test_one_worker_gives_up_on_a_slow_first_setting_for_a_quick_default(clock, slow):
    clock.workers = 1
    assert is_sound(run_study(slow(200, {"seconds_a_row": [1.0]}, seconds=0.1)))
    assert clock.time <= 15


@pytest.mark.parametrize("limit", [True, 0, "soon"])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises(ValueError, match="time_limit"):
        run_study({"data": {"dataset": "iris"}, "time_limit": limit})


def test_with_no_fit_in_time_the_error_names_the_limit(clock, slow):
    with pytest.raises(SearchError, match="Raise `time_limit`"):
        run_study(slow(200, seconds=60))
    assert clock.time < 15.2


@pytest.mark.parametrize("final", ["ensemble", "best"])
def test_what_follows_a_timeout_keeps_to_its_share(clock, plane, final):
    clock.seconds_a_row = 1e-4
    result = run_study(plane(300, search={"timeout": 4}, final=final))
    assert 4 < clock.time <= 4 * 1.35 + 0.1
    assert is_sound(result)
    assert result.cuts[0].startswith("No time for")


@pytest.mark.parametrize(("rows", "model"), [(2000, "a fit that was cut short"), (90_000, "fit")])
def test_a_timeout_that_no_trial_meets_still_gives_a_model(clock, plane, rows, model):
    clock.seconds_a_row = 1e-4
    result = run_study(plane(rows, search={"timeout": 5}))
    assert clock.time <= 5 * 1.35 + 0.1
    assert set(result.trials.state) == {"WAITING"}
    assert is_sound(result)
    assert model in result.cuts[-1]
    assert result.model.caveat_ is None


def test_a_model_is_on_disk_before_the_first_trial(clock, plane):
    def crash(job):
        if len(clock.jobs) == 2:  # After the pilots of the first trial's and the untuned settings.
            raise KeyboardInterrupt

    clock.before_start = crash
    with pytest.raises(KeyboardInterrupt):
        run_study(plane(2000, time_limit=60))
    rows = pd.read_csv("plane.csv")
    with pytest.warns(UserWarning, match="an early model"):
        assert load_model("runs/study").score(rows, rows.y) > 0.8


def test_a_linear_model_stands_in_if_compiling_outlasts_the_limit(clock, plane, monkeypatch):
    monkeypatch.setattr(NetworkFamily, "is_compiled", lambda self: False)
    clock.seconds_a_row = 1e3
    result = run_study(plane(300, time_limit=10))
    assert clock.time < 10.2
    assert is_sound(result)
    assert isinstance(result.model.members_[0][0], Ridge)
    assert result.model.caveat_ is None  # The pilot is the final model, and was tested.
    assert any("before the training loop was compiled" in each for each in result.warnings)


def test_slow_encoding_is_cut_and_a_later_run_keeps_to_that(clock, plane, monkeypatch):
    monkeypatch.setattr(
        "hpsearch.objectives.supervised.network.family._ENCODED_CELLS_A_SECOND", 1000
    )
    study = plane(300, preprocess={}, search={"trials": 2}, final="none")
    assert "standardised" in run_study(study | {"time_limit": 20}).cuts[0]
    assert len(run_study(study | {"search": {"trials": 3}}).trials) == 3


def test_test_rows_that_cannot_be_predicted_in_time_are_left_out(clock, slow, monkeypatch):
    def predict(self, X):
        clock.time += 1e-3 * len(X)
        return Ridge.predict(self, X)

    monkeypatch.setattr(Slow, "predict", predict)
    study = slow(20_000, seconds=0)
    result = run_study(study | {"data": study["data"] | {"test": 0.9}})
    assert clock.time <= 15
    assert 250 <= result.test.rows < 18_000
    assert f"only {result.test.rows:,} of the test rows" in result.cuts[-1]


def test_reading_that_outlasts_the_limit_is_an_error(clock, plane, monkeypatch):
    monkeypatch.setattr("hpsearch.objectives.prepare.prepare", lambda *_: release.wait())
    release = threading.Event()
    with pytest.raises(SearchError, match="reading the data"):
        run_study(plane(50, time_limit=0.01))
    release.set()


def test_a_limit_alone_lifts_the_default_trials(clock, plane, monkeypatch):
    monkeypatch.setattr("hpsearch.spec.defaults.TRIALS", 3)
    clock.seconds_a_row = 1e-3
    assert (
        len(run_study(plane(100, time_limit=20, validation={"holdout": 0.2}, final="none")).trials)
        > 3
    )
