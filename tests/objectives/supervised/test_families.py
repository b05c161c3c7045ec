"""A new model family is one class and one line of the registry."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

from hpsearch import load_model, run_study
from hpsearch.objectives.kinds import FAMILIES, kind_of
from hpsearch.objectives.supervised.estimator_trainer import EstimatorTrainer
from hpsearch.objectives.supervised.family import ModelFamily, Tuning
from hpsearch.spec.dimensions import Choices
from hpsearch.spec.source import StudySource
from hpsearch.spec.space import Space
from hpsearch.utils.errors import InputError

X = np.linspace(-3, 3, 120)
TABLE = pd.DataFrame({"x": X, "y": np.sin(X)}).sample(frac=1, random_state=0)


class Tree(ModelFamily):
    def tuning(self, task, folds, numeric):
        fixed = task.spec.model
        trainer = EstimatorTrainer(model_class=DecisionTreeRegressor, fixed=fixed, folds=folds)
        space = Space(task.spec.space or {"min_samples_leaf": Choices(values=[1, 10, 20])}, fixed)
        return Tuning(trainer, space, start=[{"min_samples_leaf": 20}])


def test_a_registered_family_runs_to_a_saved_model(inline, in_tmp, monkeypatch):
    monkeypatch.setitem(FAMILIES, "tree", f"{__name__}:Tree")
    TABLE.to_csv("table.csv", index=False)
    study = {"data": {"path": "table.csv", "target": "y"}, "estimator": "tree"}
    result = run_study(study | {"validation": {"folds": 2}}, "run")
    tried = pd.read_csv("run/trials.csv").filter(like="min_samples_leaf").squeeze().tolist()
    assert tried[0] == 20 and sorted(tried) == [1, 10, 20]
    assert result.best.params == {"min_samples_leaf": 1}
    model, new = load_model("run/model.skops"), pd.DataFrame({"x": [-1.0, 0.5, 2.0]})
    assert isinstance(model.members_[0][0], DecisionTreeRegressor)
    assert model.predict(new) == pytest.approx(np.sin(new.x), abs=0.1)


@pytest.mark.parametrize("name", FAMILIES)
def test_each_name_is_that_of_a_family(name):
    spec = StudySource({"data": {"path": "t.csv", "target": "y"}, "estimator": name}).spec
    assert issubclass(kind_of(spec), ModelFamily)


def test_naming_the_network_makes_the_default_study(study_on):
    named, usual = study_on(TABLE, estimator="network"), study_on(TABLE)
    assert named.identity == usual.identity
    assert named.spec.as_mapping() == usual.spec.as_mapping()


def test_an_unknown_name_is_refused(study_on):
    with pytest.raises(InputError, match=r"network.*sklearn\.svm\.SVC"):
        study_on(TABLE, estimator="netwerk", space=None)
