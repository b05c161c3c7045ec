"""Each family against its library's own scikit-learn class, and from a study to a served graph."""

import json
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss

from hpsearch import load_model, run_study
from hpsearch.model.boosting.library import LIBRARIES, library_named
from hpsearch.model.file.model_file import model_bytes
from hpsearch.model.onnx.file import onnx_bytes
from hpsearch.model.tuned import TunedModel
from hpsearch.search.job import Job, Leg, Progress, Refit, reports
from hpsearch.service.admission import admitted
from hpsearch.spec.trial import RECORDED
from hpsearch.utils.errors import InputError

each_library = pytest.mark.parametrize("library", LIBRARIES)
HIST = "hist_gradient_boosting"
MONOTONE = dict.fromkeys(LIBRARIES, "monotone_constraints") | {HIST: "monotonic_cst"}


def table(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "town": rng.choice(list("abcdefgh"), rows),
            "day": pd.to_datetime(rng.integers(18000, 19000, rows), unit="D"),
            "size [m]": rng.normal(size=rows).round(2),
            "age": rng.normal(size=rows).round(2),
        }
    )
    signal = frame.town.isin(list("adg")) * 2 + np.sin(3 * frame["size [m]"]) + frame.age
    frame["age"] = frame.age.mask(rng.random(rows) < 0.1)
    return frame.assign(y=signal + rng.normal(0, 0.5, rows))


def classes(frame, *names):
    return frame.assign(y=pd.qcut(frame.y, len(names), names).astype(str))


def settings(library, rounds, **others):
    return {"estimator": library, "model": {library_named(library).rounds: rounds, **others}}


def fitted(study, frame):
    model = TunedModel(
        study.encoder, study.trainer.build({}, 0), study.dataset.target, study.metric.outputs
    )
    targets = study.dataset.target.names
    return model.fit(frame.drop(columns=targets), frame[targets].squeeze())


def staged_by_the_library(library, fold, rounds):
    """The validation rows' probabilities after each round. The town is the last input."""
    (X, y, weights), X_val, town = fold.training, fold.X_val, fold.X.shape[1] - 1
    usual, stages = {"learning_rate": 0.5, "random_state": 3}, range(1, rounds + 1)
    if library == "lightgbm":
        from lightgbm import LGBMClassifier

        model = LGBMClassifier(n_estimators=rounds, n_jobs=1, verbose=-1, **usual)
        model.fit(X, y, weights, categorical_feature=[town])
        return [model.booster_.predict(X_val, num_iteration=n) for n in stages]
    if library == "xgboost":
        from xgboost import XGBClassifier

        types = {"feature_types": ["q"] * town + ["c"], "enable_categorical": True}
        model = XGBClassifier(n_estimators=rounds, n_jobs=1, **types, **usual)
        model.fit(X, y, sample_weight=weights)
        return [model.predict_proba(X_val, iteration_range=(0, n))[:, 1] for n in stages]
    if library == "catboost":
        from catboost import CatBoostClassifier, Pool

        X, X_val = (pd.DataFrame(each).astype({town: int}) for each in (X, X_val))
        quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
        model = CatBoostClassifier(rounds, one_hot_max_size=255, **quiet, **usual)
        (pool := Pool(X, y, [town], weight=weights)).quantize()
        model.fit(pool)
    else:
        from sklearn.ensemble import HistGradientBoostingClassifier

        model = HistGradientBoostingClassifier(
            max_iter=rounds, categorical_features=[town], **usual
        )
        model.fit(X, y, weights)
    return [each[:, 1] for each in model.staged_predict_proba(X_val)]


@each_library
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_curve_and_the_best_round_are_the_librarys_own(library, study_on):
    frame = classes(table(), "no", "yes").assign(w=[1.0, 3.0] * 200)
    given = {"learning_rate": 0.5, "random_state": 3, library_named(library).patience: 4}
    study = study_on(frame, {"weight": "w"}, **settings(library, 60, **given))
    *steps, result = filter(None, reports(study.trainer, Job(0, {}, 0, keep=True)))
    last, best = steps[-1].step, result.details["best_step"]
    stages = [staged_by_the_library(library, fold, last) for fold in study.folds]
    pairs = list(zip(study.folds, stages, strict=True))
    curve = [
        np.mean(
            [log_loss(f.y_val, own[s.step - 1], sample_weight=f.weights_val) for f, own in pairs]
        )
        for s in steps
    ]
    assert [each.value for each in steps] == pytest.approx(curve, rel=1e-5)
    assert best == steps[np.argmin(curve)].step and best + 4 <= last < min(best + 8, 60)
    assert result.value == pytest.approx(min(curve), rel=1e-5)
    kept = np.concatenate([each[best - 1] for each in stages])
    assert result.outputs[:, 1] == pytest.approx(kept, abs=1e-5)


@each_library
def test_from_a_study_to_a_file_that_needs_no_trust(library, in_tmp, inline, small_plan, capfd):
    table().to_csv("rows.csv", index=False)
    study = {"data": {"path": "rows.csv", "target": "y"}, "validation": {"folds": 2}}
    study |= settings(library, 12, learning_rate=0.4) | {"search": {"trials": 2}, "final": "best"}
    result = run_study(study, "run")
    model, new = load_model("run"), table(seed=1)
    assert model.score(new, new.y) > 0.6 and result.test.low < result.test.value < 1
    low, high = model.predict_interval(new).T
    assert 0.8 < np.mean((low < new.y) & (new.y < high)) < 0.98
    ((member, _, _),) = model.members_
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["model"]["trust"] == [] and 6 < member.n_iter_ <= 12
    assert model.predict(new.iloc[0].to_dict()) == pytest.approx(model.predict(new)[0])
    assert clone(model).fit(new, new.y).score(new, new.y) > 0.7
    assert sorted(each.name for each in in_tmp.iterdir()) == ["rows.csv", "run"]
    assert "[LightGBM]" not in "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("library", "task"),
    [
        *((library, "three") for library in LIBRARIES),
        *zip(LIBRARIES, ["numbers", "counts", "two", "counts"], strict=True),
        ("xgboost", "two"),
    ],
)
def test_the_graph_agrees_on_new_rows(library, task, study_on):
    frame, data, study = table(), {}, settings(library, 10, learning_rate=0.5)
    if task == "numbers":
        frame, data = frame.assign(z=frame.age.fillna(0) * 5), {"target": ["y", "z"]}
    elif task == "counts":
        frame, study["metric"] = frame.assign(y=np.exp(frame.y).round()), "mean_poisson_deviance"
    else:
        frame = classes(frame, *["ill", "well", "fit"][: 2 + (task == "three")])
        data = {"positive": "ill"} if task == "two" else {}
    model = fitted(study_on(frame, data, **study), frame)
    new = table(seed=1).replace({"town": {"h": "new"}}).drop(columns="y")
    new.loc[::9, "size [m]"] = np.nan
    feed = {name: new[[name]].to_numpy(np.float32) for name in ("size [m]", "age")}
    feed |= {"town": new[["town"]].to_numpy(object)}
    feed["day"] = (new[["day"]].to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    found = onnxruntime.InferenceSession(onnx_bytes(model)[0]).run(None, feed)[-1]
    with pytest.warns(UserWarning, match="town"):
        wanted = model.predict_proba(new) if task in ("two", "three") else model.predict(new)
    assert found == pytest.approx(wanted.reshape(len(new), -1), rel=1e-4, abs=1e-4)
    if task == "counts":
        assert model.members_[0][0].link_ == "exp"
    assert model.score(frame, frame[model.target.names].squeeze()) > 0.4


def test_trees_without_a_split_and_a_class_that_was_not_learnt_export(study_on):
    frame = classes(table(), "a", "b", "c")
    model = fitted(
        study_on(frame, **settings("lightgbm", 3, min_child_samples=999)), frame[frame.y != "b"]
    )
    assert model.predict_proba(frame[:1])[0] == pytest.approx([0.5, 0, 0.5], abs=0.01)
    assert "within" in onnx_bytes(model)[1][-1]


@each_library
def test_a_constraint_is_on_the_users_column_and_the_positive_class(library, study_on):
    signs = [0, 0, -1, 0] if library == "xgboost" else {"size [m]": -1}
    frame = classes(table(), "ill", "well")
    written = settings(library, 15, learning_rate=0.3, **{MONOTONE[library]: signs})
    model = fitted(study_on(frame, {"positive": "ill"}, **written), frame)
    rows, sizes = frame.dropna().head(20), np.linspace(-2, 2, 9)
    ill = [model.predict_proba(rows.assign(**{"size [m]": each}))[:, 0] for each in sizes]
    assert np.diff(ill, axis=0).max() <= 1e-7 and np.diff(ill, axis=0).min() < -1e-3


@pytest.mark.parametrize(
    ("library", "model", "message"),
    [
        ("lightgbm", {"monotone_constraints": {"town": 1}}, "one plain number"),
        ("lightgbm", {"mc": {"day": 1}}, "one plain number"),
        ("lightgbm", {"monotone_constraints": {"aeg": 1}}, "Did you mean 'age'"),
        ("xgboost", {"monotone_constraints": "(1,0)"}, "2 entries for 4 columns"),
        ("lightgbm", {"categorical_feature": [0]}, "data.kinds"),
        ("lightgbm", {"forcedsplits_filename": "splits.json"}, "no such parameter"),
        ("lightgbm", {"machines": "127.0.0.1:1"}, "no such parameter"),
        ("lightgbm", {"data_sample_strategy": "bagging forcedbins_filename=x"}, "one word"),
        ("lightgbm", {"num_leaves": [3, "fs=x"]}, "one word"),
        ("lightgbm", {"eta": 0.1, "learning_rate": 0.2}, "another name for eta"),
        ("lightgbm", {"boosting": "dart"}, "gbdt or goss"),
        ("lightgbm", {"objective": "binary"}, "does not predict numbers"),
        ("lightgbm", {"num_leaves": 1}, "num_leaves"),
        ("lightgbm", {"n_estimators": 0}, "positive whole number"),
        ("xgboost", {"n_jobs": 4}, "one thread"),
        ("xgboost", {"subsample": 2}, "subsample"),
        ("catboost", {"train_dir": "elsewhere"}, "no such parameter"),
        ("catboost", {"loss_function": "PythonUserDefinedPerObject"}, "cannot be"),
        ("catboost", {"grow_policy": "Depthwise"}, "back to their best round"),
        ("catboost", {"dept": 3}, "Did you mean 'depth'"),
        (HIST, {"validation_fraction": 0.2}, "on its fold"),
        ("lightgbm", {"metric": "l2", "verbose": -1}, "itself.*\nRemove model.verbose too"),
        ("lightgbm", {"mc": [1]}, r"as in \{size \[m\]: 1\}"),
        ("lightgbm", {"mc": {"age": 1}, "linear_tree": True}, "does not keep to"),
        ("lightgbm", {"mc": {"age": 1}, "objective": "quantile"}, "does not keep to"),
        ("xgboost", {"monotone_constraints": "age:1", "objective": "reg:absoluteerror"}, "keep to"),
        (HIST, {"monotonic_cst": {"age": 1}, "loss": "absolute_error"}, "does not keep to"),
        ("xgboost", {"scale_pos_weight": 3}, "needs classes"),
        (HIST, {"class_weight": "balanced"}, "needs classes"),
    ],
)
def test_what_cannot_work_or_reaches_outside_is_refused(library, model, message, study_on):
    with pytest.raises(InputError, match=message):
        study_on(table(60), estimator=library, model=model)


@pytest.mark.parametrize(
    ("library", "model", "message"),
    [
        ("xgboost", {"scale_pos_weight": 3}, "needs two classes"),
        ("lightgbm", {"is_unbalance": True}, "needs two classes"),
        ("lightgbm", {"mc": {"age": 1}}, "a number or two classes"),
        ("catboost", {"class_weights": [1, 2, 3]}, "the classes' names"),
    ],
)
def test_what_three_classes_cannot_take_is_refused(library, model, message, study_on):
    with pytest.raises(InputError, match=message):
        study_on(classes(table(60), "a", "b", "c"), estimator=library, model=model)


def test_the_check_on_a_few_rows_warns_of_nothing(study_on, recwarn):
    study_on(classes(table(), *map("c{}".format, range(40))), **settings(HIST, 2))
    assert not recwarn.list


@each_library
def test_the_service_takes_a_family_but_no_class_without_allow_code(library):
    study = {"name": "a", "data": {"dataset": "iris"}, "space": {}}
    assert admitted(study | {"estimator": library}, None, allows_code=False).estimator == library
    with pytest.raises(InputError, match="allow-code"):
        admitted(study | {"estimator": f"{library}.Model"}, None, allows_code=False)


def test_a_missing_library_gives_the_line_that_installs_it(study_on, monkeypatch):
    monkeypatch.setattr("hpsearch.utils.extras.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "\.\[catboost\]"'):
        study_on(table(60), estimator="catboost")


def test_so_does_a_model_that_needs_it(study_on, in_tmp, monkeypatch):
    model = fitted(study_on(table(60), **settings("lightgbm", 2)), table(60))
    (in_tmp / "model.skops").write_bytes(model_bytes(model)[0])
    monkeypatch.setattr("hpsearch.model.boosting.estimator.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "\.\[lightgbm\]"'):
        load_model("model.skops")


@each_library
def test_one_line_gives_a_space_and_starts_that_work(library, study_on):
    study = study_on(classes(table(90), "a", "b", "c"), estimator=library, space=None)
    start = study.spec.search.start
    assert len(start) >= 3 and all(each.keys() == study.space.dimensions.keys() for each in start)
    study.trainer.check(start[0])


def test_a_fixed_setting_leaves_the_default_space_under_any_name(study_on):
    study = study_on(table(60), estimator="lightgbm", space=None, model={"min_data_in_leaf": 3})
    assert "num_leaves" in study.space.dimensions
    assert "min_child_samples" not in study.space.dimensions


def test_a_bagging_temperature_takes_effect(study_on):
    frame = classes(table(100), "a", "b")
    study = study_on(frame, space=None, **settings("catboost", 3, bagging_temperature=1))
    assert "subsample" not in study.space.dimensions
    trainer = replace(study.trainer, fixed={"iterations": 3})
    cold, hot = (list(reports(trainer, Job(0, {"bagging_temperature": t}, 0)))[-1] for t in (0, 9))
    assert cold.value != hot.value


@each_library
def test_each_library_takes_early_stopping_rounds(library, study_on):
    study = study_on(table(60), **settings(library, 9, early_stopping_rounds=4))
    assert study.trainer.stopping({}) == (9, 4)


def test_a_fold_is_binned_once(study_on, monkeypatch):
    study, made = study_on(table(), **settings("lightgbm", 3)), []
    adapter = type(library_named("lightgbm"))
    binned = adapter.binned
    monkeypatch.setattr(adapter, "binned", lambda *given: made.append(1) or binned(*given))
    scores = [
        list(reports(study.trainer, Job(0, params, 0)))[-1].value
        for params in ({"min_child_samples": 150}, {"min_child_samples": 2}, {"max_bin": 7})
    ]
    assert len(made) == 2 * len(study.folds) and scores[1] < scores[0]


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
@pytest.mark.parametrize("stop", [3, 19])
def test_a_paused_trial_goes_on_as_if_it_had_not_been(library, stop, study_on, tmp_path):
    frame = classes(table(), "a", "b", "c")
    written = settings(library, 40, learning_rate=0.4, early_stopping_rounds=20)
    trainer, job = study_on(frame, **written).trainer, Job(0, {}, 0, keep=True)
    *whole, wanted = filter(None, reports(trainer, job))
    *first, paused = filter(
        None, reports(trainer, replace(job, leg=Leg(stop, None, tmp_path / "0")))
    )
    *second, found = filter(
        None, reports(trainer, replace(job, leg=Leg(None, stop, tmp_path / "0")))
    )
    assert paused.is_paused and first[-1].step == stop < second[0].step
    assert 3 < found.details["best_step"] == wanted.details["best_step"] < 19
    assert [each.value for each in second] == pytest.approx(
        [each.value for each in whole if each.step > stop], rel=1e-4
    )
    assert found.outputs == pytest.approx(wanted.outputs, abs=1e-4)
    assert found.models[0].is_sound(99) and not (tmp_path / "0").exists()


def test_a_refit_takes_the_folds_best_round(study_on):
    trainer = study_on(table(), **settings("lightgbm", 500, learning_rate=0.5)).trainer
    *_, trial = reports(trainer, job := Job(0, {}, 0))
    best, rounds = trial.details["best_step"], trainer.refit_epochs(job, trial.details, False)
    *_, refit = reports(trainer, replace(job, refit=Refit(0, rounds)))
    assert refit.models[0].boosters_[0].num_trees() == best < trial.details["epochs"] < 500
    assert trainer.recipe({}, trial.details).rounds == best
    assert refit.models[0].boosters_[0].feature_name()[:2] == ["size_m_", "age"]


def test_a_second_metric_is_known_in_time_to_prune(study_on):
    metrics = ["root_mean_squared_error", "mean_absolute_error"]
    study = study_on(table(), metric=metrics, **settings("lightgbm", 4))
    *_, last, result = filter(None, reports(study.trainer, Job(0, {}, 0)))
    assert last.recorded == pytest.approx(result.details[RECORDED]) and metrics[1] in last.recorded


def test_a_trial_that_runs_out_of_time_keeps_a_model(study_on, monkeypatch):
    monkeypatch.setattr("hpsearch.utils.clock.now", lambda: 0.0)
    study = study_on(table(), estimator="lightgbm")
    *steps, result = filter(None, reports(study.trainer, Job(0, {}, 0, keep=True, seconds=0)))
    assert result.is_partial and result.models[0].n_iter_ == 1
    assert steps == [Progress(1, result.value)]


@pytest.mark.parametrize(
    ("library", "right", "wrong"),
    [
        ("lightgbm", b"left_child=", b"left_child=99 "),
        ("lightgbm", b"split_feature=", b"split_feature=77"),
        ("xgboost", b'"left_children":[1,', b'"left_children":[9999,'),
        ("xgboost", b'"split_indices":[', b'"split_indices":[77'),
    ],
)
def test_a_tree_that_leads_outside_its_arrays_is_refused(library, right, wrong, study_on, in_tmp):
    model = fitted(study_on(table(), **settings(library, 2)), table())
    member = model.members_[0][0]
    content = member.contents()[0].replace(right, wrong, 1)
    member.contents_ = [np.frombuffer(zlib.compress(content), np.uint8)]
    (in_tmp / "bad.skops").write_bytes(model_bytes(model)[0])
    with pytest.raises(InputError, match="damaged"):
        load_model("bad.skops")
