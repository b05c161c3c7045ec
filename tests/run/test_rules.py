"""Rules, guesses and a target, from each way in."""

from pathlib import Path

import pytest
from scipy.stats import expon
from sklearn.datasets import load_iris
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from hpsearch import Client, SearchCV, run_study
from hpsearch.final.plan import Planner
from hpsearch.final.tasks import Role
from hpsearch.objectives.prepare import prepare
from hpsearch.spec.source import StudySource
from hpsearch.spec.trial import State, Trial
from hpsearch.spec.writing import yaml_text
from tests.fixtures.service import home  # noqa: F401

SPACE = {"width": {"low": 1, "high": 64, "type": "int"}, "heads": [3, 4]}
STUDY = {"metric": "loss", "direction": "minimize", "space": SPACE}
IRIS = {"data": {"dataset": "iris"}, "validation": {"folds": 2}}


def prepared(**keys):
    return prepare(StudySource(IRIS | keys).spec, Path())


def test_a_new_rule_sets_trials_aside_and_a_new_guess_is_tried(in_tmp, inline):
    def run(trials, **keys):
        study = STUDY | {"search": {"trials": trials, "start": [{"width": 12}]}} | keys
        return run_study(study, "run", function=lambda width, heads: -(width % heads))

    assert run(6).best.value < 0
    ruled = run(6, require="width % heads == 0")
    counted = ruled.trials.set_aside.fillna("") == ""
    assert (counted == (ruled.trials.width % ruled.trials.heads == 0)).all()
    assert (counted.sum(), ruled.best.value) == (6, 0)
    guessed = run(7, space=SPACE | {"width": SPACE["width"] | {"guess": 61}})
    assert len(guessed.trials) == len(ruled.trials)  # Without the rule, they all count again.
    more = run(len(ruled.trials) + 1, space=SPACE | {"width": SPACE["width"] | {"guess": 61}})
    assert more.trials.width.tolist() == [*ruled.trials.width, 61]


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"require": ["heads > 1", "width > 64"]}, "study.yaml:1: require.1: no setting in the"),
        ({"require": "width % heads == 0", "search": {"start": {"width": 7}}}, "search.start.0: "),
        ({"require": [{"a": 1}]}, "require: write each rule in quotes"),
    ],
)
def test_a_study_is_refused_before_any_trial(command, keys, message, inline, hpsearch_cli):
    Path("study.yaml").write_text(
        yaml_text(keys | STUDY | {"command": ["touch", "{width}{heads}"]})
    )
    done = hpsearch_cli(command, "study.yaml")
    assert (done.returncode, message in done.stderr) == (2, True)
    assert [each.name for each in Path().rglob("*") if each.is_file()] == ["study.yaml"]


def test_the_networks_starts_and_its_blend_keep_to_the_rules():
    own = {"start": [{"learning_rate": 0.01}]}
    free, ruled = prepared(), prepared(require="sum(hidden_layer_sizes) <= 128", search=own)
    small = [each for each in free.spec.search.start if sum(each["hidden_layer_sizes"]) <= 128]
    assert 0 < len(small) < len(free.spec.search.start)
    assert ruled.spec.search.start == [*own["start"], *small]

    def roles(study):
        details = {"epochs": 5, "best_step": 5}
        trials = [Trial(0, small[0], State.COMPLETE, 0.1, details=details)]
        return {task.role for task in Planner(study, trials, 1).selection_tasks()}

    assert roles(free) - roles(ruled) == {Role.VARIANT}


def test_a_guess_comes_before_the_networks_starts():
    space = prepared().spec.as_mapping()["space"]
    space["dropout"] = {"low": 0, "high": 1, "guess": 1}
    spec = prepared(space=space).spec
    assert spec.search.start[0] == {"dropout": 0.99}
    assert len(spec.search.start) > 1
    assert StudySource(spec.as_mapping()).spec.space["dropout"].guess == 0.99


def test_a_rule_keeps_settings_that_the_model_refuses_out_of_its_checks():
    keys = {"space": {"solver": ["lbfgs", "adam"], "dropout": [0.5, 0.0]}}
    with pytest.raises(ValueError, match="dropout"):
        prepared(**keys)
    assert len(prepared(**keys, require="solver == 'adam' or dropout == 0").space.grid()) == 3


def test_a_target_may_have_the_sign_of_its_scorer():
    assert prepared(metric="neg_log_loss", search={"target": -0.2}).spec.search.target == 0.2
    assert prepared(metric="matthews_corrcoef", search={"target": -0.2}).spec.search.target == -0.2


def test_searchcv_rules_see_the_estimators_own_values():
    space = [{"kernel": ["linear"], "C": expon(scale=10)}, {"C": expon(), "gamma": expon()}]
    search = SearchCV(SVC(), space, require=["5 < C < 5.1", "gamma < tol * 100"], trials=8, cv=2)
    found = search.set_params(random_state=0).fit(*load_iris(return_X_y=True)).cv_results_["params"]
    assert len(found) == 8
    assert all(5 < each["C"] < 5.1 and each.get("gamma", 0) < 0.1 for each in found)
    with pytest.raises(ValueError, match=r"require\.0: no setting"):
        search.set_params(require="C < 0").fit(*load_iris(return_X_y=True))


def test_searchcv_stops_at_its_target_and_resumes_with_another_guess(tmp_path):
    def depths(guess, **keys):
        space = {"max_depth": {"low": 1, "high": 50, "guess": guess}}
        search = SearchCV(
            DecisionTreeClassifier(), space, cv=2, random_state=0, out=tmp_path, **keys
        )
        search.fit(*load_iris(return_X_y=True))
        return search.cv_results_["param_max_depth"].tolist(), search.stopped_by_

    assert depths(1, trials=1) == ([1], "budget")
    assert depths(4, target=0.9) == depths(9, target=0.9) == ([1, 4], "target")


def test_the_service_keeps_to_rules_guesses_and_a_target(home):  # noqa: F811
    client, space = Client(), SPACE | {"width": SPACE["width"] | {"guess": 24}}
    study = STUDY | {"external": True, "space": space, "search": {"target": 0}}
    with pytest.raises(ValueError, match="no setting in the space meets"):
        client.submit(study | {"require": "width < heads - 3"})
    seen = []
    for trial in client.trials(client.submit(study | {"require": "width % heads == 0"})):
        seen.append(trial.params)
        trial.tell(4 - trial.number)
    assert [each["width"] % each["heads"] for each in seen] == [0] * 5
    assert seen[0]["width"] == 24
    assert home.service.folder.run("study").summary().stopped_by == "target"
