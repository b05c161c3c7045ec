"""Whole and real numbers, from the study file to the trials."""

import json
from pathlib import Path

import optuna
import pytest

from hpsearch.objectives.prepare import prepare
from hpsearch.objectives.supervised.parameters import check_values
from hpsearch.results.folder.stored import StoredRun
from hpsearch.spec.dimensions import show_setting
from hpsearch.spec.source import StudySource
from hpsearch.utils.errors import InputError

FOREST = "ensemble.RandomForestRegressor"


def prepared(estimator, space, **more):
    study = {"data": {"dataset": "diabetes"}, "space": space, **more}
    study |= {"estimator": f"sklearn.{estimator}"} if estimator else {}
    return prepare(StudySource(study).spec, Path())


@pytest.mark.parametrize(
    ("estimator", "name", "low", "high", "kind", "said"),
    [
        ("kernel_ridge.KernelRidge", "alpha", 0, 10, "float", "any real number from 0 to 10"),
        ("svm.SVR", "gamma", 0, 10, "float", "any real number"),
        ("neighbors.KNeighborsRegressor", "p", 1, 3, "float", "any real number"),
        (FOREST, "max_features", 1, 8, "int", "only whole numbers from 1 to 8"),
        (FOREST, "min_samples_leaf", 1, 10, "int", "from 1 to 10. Add `type: int` to confirm"),
        (FOREST, "max_features", 0.1, 1, "float", None),
        (FOREST, "max_depth", 1.0, 1e2, "int", None),
    ],
)
def test_a_range_takes_the_parameters_own_type(estimator, name, low, high, kind, said):
    study = prepared(estimator, {name: {"low": low, "high": high}})
    assert study.space.dimensions[name].type == kind
    warnings = [each for each in study.warnings if name in each]
    assert said in warnings[0] if said else not warnings


def test_a_stated_type_wins():
    stated = prepared("svm.SVR", {"gamma": {"low": 0, "high": 10, "type": "int"}})
    assert (stated.space.dimensions["gamma"].type, stated.warnings) == ("int", [])


@pytest.mark.parametrize(
    ("estimator", "name", "choices"),
    [
        (None, "l2", [0, 0.0]),
        ("svm.SVR", "C", [1, 1.0]),
        (FOREST, "max_depth", [2, 2.0]),
        (FOREST, "bootstrap", [True, "yes"]),
    ],
)
def test_choices_that_are_the_same_to_the_parameter_are_refused(estimator, name, choices):
    with pytest.raises(InputError, match="listed twice"):
        prepared(estimator, {name: choices})


def test_a_share_of_one_is_not_a_count_of_one():
    space = {
        "max_features": [1, 1.0],
        "min_samples_split": [2.0, 1.0],
        "max_depth": {"values": [3], "when": {"max_features": 1.0}},
    }
    assert [json.dumps(list(cell.values())) for cell in prepared(FOREST, space).space.grid()] == [
        "[1, 2]",
        "[1, 1.0]",
        "[1.0, 2, 3]",
        "[1.0, 1.0, 3]",
    ]


def test_the_networks_numbers_may_be_in_quotes():
    model = prepared(None, {}, model={"dropout": "0.25", "max_iter": "1e2"}).spec.model
    assert json.dumps([model["dropout"], model["max_iter"]]) == "[0.25, 100]"


def test_settings_of_different_types_look_different():
    shown = map(show_setting, [1, 1.0, "1", True, "true", 0.5, "sqrt"])
    assert list(shown) == ["1", "1.0", '"1"', "true", '"true"', "0.5", "sqrt"]


def test_a_networks_size_counts_its_encoded_inputs():
    with pytest.raises(InputError, match="weights; the limits") as refusal:
        study = prepared(None, {"hidden_layer_sizes": [[8], [2_000_000]]})
        check_values(study.trainer, study.space)
    assert refusal.value.key == "space.hidden_layer_sizes"


def test_an_estimators_tuple_is_told_to_use_brackets():
    with pytest.raises(InputError, match=r"Use brackets: \[8, 4\]"):
        prepared("neural_network.MLPRegressor", {"hidden_layer_sizes": ["(8, 4)"]})


@pytest.mark.usefixtures("inline")
@pytest.mark.parametrize("sampler", ["grid", "tpe"])
def test_choices_of_different_types_stay_apart(write_study, hpsearch_cli, sampler):
    program = """echo "$0" >> given; echo 'hpsearch: {{"loss": 1}}'"""
    study = {"command": ["sh", "-c", program, "{x}{y}"], "metric": "loss", "direction": "minimize"}
    write_study(study | {"model": {"y": 1}, "space": {"x": [1]}, "search": {"sampler": sampler}})
    wider = ["--set", 'space.x=[1, 1.0, true, "1", 0, false]']
    for arguments in ([], [*wider, "--trials", 3], wider, wider):
        assert hpsearch_cli("run", "study.yaml", *arguments).returncode == 0

    expected = sorted(["1", "1.0", "true", '"1"', "0", "false"])
    stored = [json.dumps(each.params["x"]) for each in StoredRun(Path("runs/study")).trials()]
    assert sorted(stored) == expected
    assert Path("given").read_text().split() == [each.strip('"') + "1" for each in stored]
    drawn = optuna.load_study(study_name="study", storage="sqlite:///runs/study/study.db").trials
    assert [each.params["x"] for each in drawn] == stored
    changed = hpsearch_cli("run", "study.yaml", "--set", "model.y=1.0")
    assert "model.y was 1 and is now 1.0" in changed.stderr


@pytest.mark.usefixtures("inline")
@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize("written", ["model: {%s: [2000000]}", "space: {%s: [[8], [2000000]]}"])
def test_a_network_that_is_too_large_is_refused(write_study, hpsearch_cli, command, written):
    path = write_study("data: {dataset: digits}\n" + written % "hidden_layer_sizes")
    done = hpsearch_cli(command, path)
    assert (done.returncode, "the limits are" in done.stderr) == (2, True)
