from pathlib import Path

from hpsearch.objectives.prepare import prepare
from hpsearch.report.introduction import default_lines, introduction
from hpsearch.spec.source import StudySource


def prepared(study):
    written = StudySource({"data": {"dataset": "iris"}} | study).spec
    return written, prepare(written, Path())


def defaults_told(study):
    written, resolved = prepared(study)
    return "\n".join(default_lines(written, resolved.spec)), resolved.spec


def test_a_default_study_is_introduced_in_a_few_short_lines():
    _, study = prepared({})
    lines = introduction(study)
    assert len(lines) <= 5 and max(map(len, lines)) <= 120
    assert f"{len(study.space.dimensions)} hyperparameters (learning_rate, " in lines[-1]


def test_every_value_that_was_supplied_is_told_once():
    recipe = {"hidden_layer_sizes": [30], "solver": "sgd", "learning_rate": 0.5, "momentum": 0}
    told, spec = defaults_told({"model": recipe, "space": {}})
    for name, value in spec.model.items():
        assert told.count(f" {name}: ") == (name not in recipe), value
    assert "dropout: 0.1" in told and "l2: 0.0001" in told and "folds: 5" in told
    assert "dropout" not in defaults_told({"model": {"dropout": 0}})[0]


def test_rows_without_labels_are_counted_apart():
    told = " ".join(introduction(prepared({"data": {"dataset": "iris", "labels": 30}})[1]))
    assert "30 train with their labels (90 more have none)" in told
