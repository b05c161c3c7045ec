"""What the coordinator and the engines count on, from every kind of objective."""

import json
import math
import pickle
import sys
import threading
from contextlib import closing
from dataclasses import dataclass

import cloudpickle
import psutil
import pytest
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from hpsearch import NetworkClassifier, SearchCV
from hpsearch.model.boosting.library import LIBRARIES, library_named
from hpsearch.objectives.prepare import prepare
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.search.backends.shared import read_shared, write_shared
from hpsearch.search.coordinator import Coordinator
from hpsearch.search.job import Failure, Job, Objective, Progress, Result, reports
from hpsearch.search.plan import SearchPlan
from hpsearch.spec.dimensions import Choices
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.source import StudySource
from hpsearch.spec.space import Space
from hpsearch.spec.trial import State

STEPS = 3
IRIS = {"data": {"dataset": "iris"}, "validation": {"folds": STEPS}}
NETWORK = {"hidden_layer_sizes": [4], "max_iter": STEPS}
PROGRAM = """
import json, math, sys
for step in 1, 2, 3:
    print("hpsearch:", json.dumps({"step": step, "loss": math.sqrt(float(sys.argv[1])) / step}))
"""
FUNCTION = "import math\ndef train(x):\n    yield from (math.sqrt(x) / step for step in (1, 2, 3))"


@dataclass
class Case:
    objective: Objective
    name: str
    values: list
    """Two that work, and one that fails."""

    def run(self, which, objective=None):
        job = Job(which, {self.name: self.values[which]}, seed=7)
        return [each for each in reports(objective or self.objective, job) if each is not None]


@pytest.fixture(
    scope="module",
    params=[
        *("network", "estimator", "command", "function", "search by fold", "search by epoch"),
        *LIBRARIES,
    ],
)
def case(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trials")

    def of_study(name, values, **study):
        spec = StudySource(study | {"space": {name: values[:2]}}).spec
        return Case(prepare(spec, folder).evaluator, name, values)

    def of_search(name, values, model):
        search = SearchCV(model, cv=STEPS, random_state=0)
        objective = search._objective(*load_iris(return_X_y=True), {}, {name: values}, seed=0)
        return Case(objective, name, values)

    match request.param:
        case "network":
            return of_study("learning_rate", [0.001, 0.1, -1], model=NETWORK, **IRIS)
        case "estimator":
            tree = "sklearn.tree.DecisionTreeClassifier"
            return of_study("max_depth", [1, 3, -1], estimator=tree, **IRIS)
        case library if library in LIBRARIES:
            model = {library_named(library).rounds: STEPS}
            return of_study("learning_rate", [0.1, 0.3, -1], estimator=library, model=model, **IRIS)
        case "command":
            (folder / "train.py").write_text(PROGRAM)
            command = [sys.executable, "-S", str(folder / "train.py"), "{x}"]
            return of_study("x", [1, 4, -1], command=command, metric="loss", direction="minimize")
        case "function":
            (folder / "contract.py").write_text(FUNCTION)
            keys = {"metric": "loss", "direction": "minimize", "directory": folder}
            return of_study("x", [1, 4, -1], function="contract.train", **keys)
        case "search by fold":
            return of_search("max_depth", [1, 3, -1], DecisionTreeClassifier())
    model = make_pipeline(StandardScaler(), NetworkClassifier(**NETWORK))
    return of_search("networkclassifier__learning_rate", [0.001, 0.1, -1], model)


def test_steps_rise_to_a_result_that_can_be_stored(case):
    *curve, result = case.run(0)
    assert [each.step for each in curve] == list(range(1, STEPS + 1))
    assert all(type(each.value) is float and math.isfinite(each.value) for each in [*curve, result])
    assert isinstance(result, Result) and not result.models
    assert json.loads(json.dumps(result.details)) == result.details
    assert pickle.loads(cloudpickle.dumps(result)) == result


def test_a_job_depends_on_its_settings_and_not_on_the_jobs_before(case):
    first, other, again = ([each.value for each in case.run(which)] for which in (0, 1, 0))
    assert first == again != other


def test_bad_settings_fail_with_a_reason_and_harm_no_later_job(case):
    failure = case.run(2)[-1]
    assert isinstance(failure, Failure) and not failure.crashed
    assert failure.cause and "\n" not in failure.cause and "Error" in failure.reason
    assert isinstance(case.run(0)[-1], Result)


def test_a_workers_read_only_copy_gives_the_same_values(case, tmp_path):
    with (tmp_path / "shared").open("w+b") as file:
        write_shared(case.objective, file)
        file.flush()
        copy = read_shared(file.fileno())
    copy.warm_up()
    assert [each.value for each in case.run(1, copy)] == [each.value for each in case.run(1)]


def test_closing_midway_leaves_nothing_running(case):
    def running():
        return {*threading.enumerate(), *psutil.Process().children(recursive=True)}

    before = running()
    with closing(case.objective.evaluate(Job(0, {case.name: case.values[0]}, 7))) as evaluation:
        assert isinstance(next(filter(None, evaluation)), Progress)
    assert running() <= before


def test_the_coordinator_can_search_it(case):
    backend = InlineBackend()
    backend.load(case.objective)
    space = Space({case.name: Choices(values=case.values)}, {})
    plan = SearchPlan(
        space, SearchSpec(sampler="grid"), Objectives.to("minimize"), seed=0, steps=STEPS
    )
    coordinator = Coordinator(plan, backend)
    coordinator.run()
    states = {trial.params[case.name]: trial.state for trial in coordinator.trials}
    assert [states[each] for each in case.values] == [State.COMPLETE, State.COMPLETE, State.FAIL]
