"""The reader that follows a file, against reading all of it through Optuna."""

import random
from dataclasses import replace
from datetime import datetime

import optuna

from hpsearch.search.storage.database import Database
from hpsearch.search.storage.reader import TrialReader
from hpsearch.search.storage.store import StudyKey, open_store, read_trials
from hpsearch.spec.dimensions import Range
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.space import Space
from hpsearch.spec.trial import State, Trial


def moved_on(rng, trial):
    curve, state = (*trial.curve, (len(trial.curve) + 1, rng.random())), rng.choice(list(State))
    if not (trial := replace(trial, state=state, curve=curve)).is_finished:
        return trial
    outcome = {"reason": "a\nb"} if state == State.FAIL else {"value": curve[-1][1]}
    return replace(trial, ended=datetime.now(), seconds=1.5, **outcome)


def test_it_follows_a_study_as_it_runs_is_narrowed_and_is_changed_from_outside(
    in_tmp, far_from_utc
):
    rng, database = random.Random(0), Database(in_tmp / "study.db")
    key, reader = StudyKey("s", Objectives.to("minimize"), {}), TrialReader(database, "s")
    for high in (1.0, 0.5):
        with open_store(database, key, Space({"x": Range(low=0.0, high=high)}, {})) as store:
            for _ in range(6):
                store.table.write(*(moved_on(rng, t) for t in store.trials if not t.is_finished))
                for _ in range(2):
                    params, number = {"x": rng.uniform(0, high)}, len(store.trials)
                    store.table.write(Trial(number, params, State.RUNNING, started=datetime.now()))
                assert reader.read() == read_trials(database, "s")
    before = reader.read()
    assert any(trial.set_aside for trial in before)
    assert all(a is b for a, b in zip(before, reader.read(), strict=True) if a.is_finished)
    study = optuna.load_study(study_name="s", storage=f"sqlite:///{database.file}")
    study.tell(len(before) - 1, 0.0)
    assert reader.read() == read_trials(database, "s") != before
    study.enqueue_trial({"x": 0.1})
    assert reader.read() == read_trials(database, "s") and reader.read()[-1].is_enqueued
