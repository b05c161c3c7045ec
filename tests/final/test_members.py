"""What joins the fold models in a blend: other networks, and refits on all rows."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from hpsearch import run_study
from hpsearch.final.execute import Executor
from hpsearch.final.model import members_of
from hpsearch.final.plan import Planner
from hpsearch.final.tasks import Role, Task, TaskRun, timetable
from hpsearch.objectives.prepare import prepare
from hpsearch.results.folder.task_files import TaskFiles
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.search.job import Job, Refit, reports
from hpsearch.spec.source import StudySource
from hpsearch.spec.trial import State, Trial

pytestmark = pytest.mark.usefixtures("inline", "in_tmp")
SMALL = {"hidden_layer_sizes": [16], "max_iter": 12}


def prepared(**study):
    written = {"data": {"dataset": "iris"}, "model": SMALL} | study
    return prepare(StudySource(written).spec, Path())


def finished(study, job):
    *_, result = reports(study.evaluator, job)
    return TaskRun(Task(Role.TRIAL, job, 0), result)


def refit_tasks(study, blend):
    tasks = Planner(study, [], 1).refit_tasks(blend, blend[0][0], math.inf)
    return [task for task in tasks if task.role == Role.REFIT]


def members(study, blend, params=None):
    """`params` replace those of the refits."""
    (backend := InlineBackend()).load(study.evaluator)
    tasks = [replace(t, job=replace(t.job, params=params or {})) for t in refit_tasks(study, blend)]
    refits = Executor(backend, TaskFiles(Path("tasks"), study, {})).run(tasks, math.inf)
    return [member[:3] for member in members_of(study, blend, refits)]


def extra_settings(study):
    planner = Planner(study, [Trial(0, {}, State.COMPLETE, 1.0)], 1)
    variants = [task for task in planner.selection_tasks() if task.role == Role.VARIANT]
    return [task.job.params for task in variants if task.trial is None]


def test_networks_that_learnt_without_ramps_take_whole_rows_and_ignore_them():
    study = prepared()
    result = finished(study, Job(0, {}, 1, keep=True, ramps=False)).result
    refit = finished(study, Job(0, {}, 1, ramps=False, refit=Refit(4, 3))).result
    folds = study.evaluator.folds
    for network, fold, value in zip(result.models, folds, result.details["folds"], strict=True):
        assert log_loss(fold.y_val, network.predict_proba(fold.X_val)) == pytest.approx(value, 1e-4)
    X = folds[4].X_val
    for network in (result.models[4], refit.models[0]):
        scrambled = network.predict_proba(np.where(folds[4].layout.is_detail, 9, X))
        np.testing.assert_allclose(scrambled, network.predict_proba(X), atol=1e-6)


def test_a_linear_target_is_left_to_the_networks_without_ramps():
    X = np.random.default_rng(0).normal(size=(150, 8))
    pd.DataFrame(X).add_prefix("x").assign(y=X.sum(axis=1)).to_csv("plane.csv", index=False)
    study = {"data": {"path": "plane.csv", "target": "y"}, "space": {"l2": [1e-5, 1e-4]}}
    linear = {"hidden_layer_sizes": [], "learning_rate": 0.03, "max_iter": 40}
    model = run_study(study | {"model": linear, "validation": {"folds": 2}}).model
    assert (
        sum(
            weight
            for network, weight, fold in model.members_
            if not network.coefs_[0][model.encoders_[fold].layout.is_detail].any()
        )
        > 0.8
    )


def test_the_blend_learns_what_only_the_validation_rows_show():
    x = np.r_[np.linspace(-1, 0, 200), np.linspace(0, 1, 200)]
    pd.DataFrame({"x": x, "y": np.abs(x)}).to_csv("vee.csv", index=False)
    study = {
        "data": {"path": "vee.csv", "target": "y", "test": 0},
        "validation": {"holdout": 0.5, "shuffle": False},
        "model": SMALL | {"max_iter": 100, "early_stopping": False, "learning_rate": 0.03},
        "space": {},
    }
    model, rows = run_study(study).model, pd.DataFrame({"x": [0.5]})
    fold_model, refit = (
        network.predict(model.encoders_[fold].transform(rows))[0]
        for network, _, fold in model.members_
    )
    assert fold_model < 0.1
    assert refit == pytest.approx(0.5, abs=0.07)
    assert model.predict(rows)[0] == pytest.approx((fold_model + 2 * refit) / 3)


def test_in_order_of_time_only_refits_on_all_rows_are_members():
    rng = np.random.default_rng(0)
    rows = {"day": np.arange(200), "x": rng.normal(size=200), "y": rng.normal(size=200)}
    pd.DataFrame(rows).to_csv("days.csv", index=False)
    study = prepared(data={"path": "days.csv", "target": "y"}, validation={"time": "day"})
    blend = members(study, [(finished(study, Job(0, {}, 1, keep=True)), 1.0)])
    assert [fold for _, _, fold in blend] == [None] * 5


def test_the_heaviest_runs_are_refitted_in_the_time_that_is_left():
    model = SMALL | {"early_stopping": False}
    study = prepared(model=model, validation={"holdout": 0.5})
    runs = [finished(study, Job(0, {}, seed, keep=True)) for seed in range(3)]
    light, heavy, middle = (replace(run, result=replace(run.result, seconds=3)) for run in runs)
    # On twice the rows a refit takes 6 s, so two fit in 14 s.
    table = timetable(refit_tasks(study, [(light, 0.1), (heavy, 0.6), (middle, 0.3)]), 1, 14)
    assert [(task.source, seconds) for task, seconds in table.tasks] == [
        (heavy.task, 6),
        (middle.task, 6),
    ]
    weights = [weight for _, weight, _ in members(study, [(light, 0.1), (heavy, 0.9)])]
    assert weights == pytest.approx([0.1 / 3, 0.2 / 3, 0.3, 0.6])


def test_on_a_trend_the_default_model_is_as_good_as_one_refit():
    rng, days = np.random.default_rng(0), np.arange(600)
    x = rng.normal(size=600).round(2)
    price = (100 - 0.1 * days + 5 * x + rng.normal(size=600)).round(2)
    rows = pd.DataFrame({"day": np.datetime64("2020-01-01") + days, "x": x, "price": price})
    rows.to_csv("trend.csv", index=False)
    study = {"data": {"path": "trend.csv", "target": "price"}}
    study |= {"validation": {"time": "day", "folds": 2}, "search": {"trials": 2}}
    study |= {"refit": "train"}
    blend, best = (run_study(study | {"final": final}) for final in ("ensemble", "best"))
    assert blend.test.value < 1.1 * best.test.value
    (encoder,) = blend.model.encoders_
    assert encoder.piecewise_.edges_[1][-1] == rows.day[479].timestamp() / 86_400


def test_a_refit_that_fails_leaves_its_weight_with_the_fold_models():
    study = prepared()
    run = finished(study, Job(0, {}, 1, keep=True))
    blend = members(study, [(run, 1.0)], {"solver": "sgd", "learning_rate": 1e9})
    assert [weight for _, weight, _ in blend] == pytest.approx([0.2] * 5)


def test_a_plateau_schedule_needs_its_validation_rows_so_has_no_refit():
    study = prepared(model=SMALL | {"schedule": "plateau"})
    blend = members(study, [(finished(study, Job(0, {}, 1, keep=True)), 1.0)])
    assert len(blend) == 5


def test_a_refit_that_fits_worse_than_its_fold_model_is_dropped():
    study = prepared(model=SMALL | {"learning_rate": 0.03})
    run = finished(study, Job(0, {}, 1, keep=True))
    sound, unsound = (members(study, [(run, 1.0)], each) for each in ({}, {"learning_rate": 1e-9}))
    assert len(sound) > 5
    assert [network for network, _, _ in unsound] == run.result.models


def test_a_fixed_seed_repeats_no_refit():
    rows = {"day": np.arange(200), "x": np.random.default_rng(0).normal(size=200)}
    pd.DataFrame(rows).eval("y = 2 * x").to_csv("days.csv", index=False)
    data, model = {"path": "days.csv", "target": "y"}, SMALL | {"random_state": 0}
    study = prepared(data=data, validation={"time": "day"}, model=model)
    assert len(refit_tasks(study, [(finished(study, Job(0, {}, 1, keep=True)), 1.0)])) == 1


def test_the_targets_unit_does_not_change_the_blend():
    X = np.random.default_rng(0).normal(size=(80, 2))
    study = {
        "model": SMALL,
        "space": {"learning_rate": [1e-5, 1e-4, 1e-2, 3e-2]},
        "search": {"sampler": "grid", "pruner": "none"},
        "validation": {"folds": 2},
    }

    def weights(name, unit):
        data = {"path": f"{name}.csv", "target": "y"}
        pd.DataFrame(X).add_prefix("x").assign(y=X.sum(axis=1) * unit).to_csv(data["path"])
        model = run_study(study | {"name": name, "data": data}).model
        return [weight for _, weight, _ in model.members_]

    assert weights("small", 2.0**-20) == pytest.approx(weights("plain", 1.0))


def test_a_signal_between_collinear_columns_is_found_by_the_smooth_networks(hpsearch_cli):
    level, signal = np.random.default_rng(0).normal(size=(2, 100))
    rows = pd.DataFrame({"low": level, "high": level + 0.02 * signal, "y": signal})
    rows.to_csv("spectrum.csv", index=False)
    study = {"data": {"path": "spectrum.csv", "target": "y"}, "validation": {"folds": 2}}
    study |= {"preprocess": {"numeric": "standard"}, "search": {"trials": 2}}
    result = run_study(study)
    assert result.test.value < 0.5 * result.test.untuned.value
    assert "small tanh networks" in " ".join(hpsearch_cli("show", result.folder).stdout.split())


@pytest.mark.parametrize(
    ("study", "count"),
    [
        ({"model": {}}, 3),
        ({"model": {"schedule": "cosine", "averaging": 0.15, "dropout": 0.1}}, 3),
        ({"model": {"hidden_layer_sizes": [16]}}, 0),
        ({"model": {}, "space": {"activation": ["relu", "logistic"]}}, 0),
        ({"model": {}, "space": {}}, 0),
    ],
)
def test_smooth_networks_join_only_a_search_that_leaves_the_network_to_us(study, count):
    study = prepared(**study)
    built = [study.evaluator.build(params, 0).get_params() for params in extra_settings(study)]
    plain = prepared(model={})
    usual = [plain.evaluator.build(params, 0).get_params() for params in extra_settings(plain)]
    assert built == usual[:count]
    assert len(built) == count


def test_many_classes_are_too_slow_for_smooth_networks():
    rows = {"x": np.random.default_rng(0).normal(size=1900), "y": np.arange(1900) % 95}
    pd.DataFrame(rows).to_csv("many.csv", index=False)
    data = {"path": "many.csv", "target": "y", "task": "classification"}
    assert not extra_settings(prepared(data=data, model={}))
