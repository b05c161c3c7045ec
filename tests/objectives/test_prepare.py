from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hpsearch.objectives.prepare import prepare
from hpsearch.spec.source import StudySource
from hpsearch.spec.writing import yaml_text
from hpsearch.utils.errors import InputError

FIVE = ["learning_rate", "l2", "batch_size", "momentum", "dropout"]
MORE = ["weight_decay", "scaling_rate", "hidden_layer_sizes", "activation"]
LAST = ["max_iter", "embedding_size", "periodic", "periodic_scale"]


def prepared(study):
    source = StudySource(
        study if isinstance(study, Path) else {"data": {"dataset": "iris"}} | study
    )
    with source.locating_errors():
        return prepare(source.spec, Path())


@pytest.mark.parametrize(
    ("study", "expected"),
    [
        ({"space": {"eta": [0.1]}}, "space.eta: .*Use `learning_rate`"),
        ({"model": {"learning_rate_init": 0.1}}, "Use `learning_rate`"),
        ({"space": {"n_bins": [8, 48]}}, "space.n_bins: .*from 0 to 24; got 48"),
        ({"model": {"input_groups": [4]}}, "model.input_groups: .*follows from the columns"),
        ({"space": {"lambda": [5]}}, "`l2`, which is λ/n"),
        ({"space": {"mu": [0.9]}}, "Use `momentum`"),
        ({"model": {"alpha": 1}}, "`l2`.*divided by its batch size"),
        ({"model": {"drop_out": 0.1}}, "Did you mean 'dropout'"),
        ({"space": {"dropout": {"low": 0, "high": 1.5}}}, "space.dropout: dropout must be"),
        ({"space": {"batch_size": {"low": 0.5, "high": 8}}}, "whole number"),
        ({"model": {"activation": "swish"}}, "model.activation: .*one of"),
        (
            {"model": {"solver": "lbfgs", "dropout": 0.2}},
            "dropout cannot be used with solver='lbfgs'",
        ),
        ({"space": {"solver": ["adam", "cg"], "dropout": [0, 0.2]}}, "solver='cg'"),
        ({"model": {"hidden_layer_sizes": [10**5, 10**5]}}, "limits are"),
        ({"model": {"class_weight": {"7": 2}}}, "'7', which is not a class"),
        ({"model": {"augment": {"shift": 1}}}, "augment needs images"),
        ({"metric": "acuracy"}, "metric: .*Did you mean 'accuracy'"),
        ({"metric": "r2"}, "does not suit classification"),
        ({"metric": "f1"}, "f1_macro"),
        ({"metric": "accuracy", "direction": "minimize"}, "accuracy is to maximize"),
        ({"search": {"start": [{"dropout": 0.9}]}}, "outside the space"),
    ],
)
def test_a_mistake_is_refused_before_any_training(study, expected):
    with pytest.raises(InputError, match=expected):
        prepared(study)


@pytest.mark.parametrize(
    ("model", "names"),
    [
        ({}, [*FIVE, *MORE, "dropout_schedule", *LAST]),
        ({"dropout": 0}, [*FIVE[:4], *MORE, *LAST]),
        ({"hidden_layer_sizes": [], "periodic": 0}, [*FIVE[:4], *MORE[:2], *LAST[:2]]),
        ({"solver": "SGD"}, FIVE),
        ({"solver": "lbfgs"}, ["l2"]),
    ],
)
def test_the_default_space_follows_the_fixed_settings(model, names):
    assert (
        list(prepared({"model": model, "preprocess": {"numeric": "standard"}}).space.dimensions)
        == names
    )


def test_ranges_take_their_parameters_types():
    space = {"dropout": {"low": 0, "high": 1}, "batch_size": {"low": 8, "high": 256}}
    space |= {"max_norm": {"low": 1, "high": 4}}
    study = prepared({"space": space})
    assert [each.type for each in study.space.dimensions.values()] == ["float", "int", "float"]


def test_values_are_read_as_people_type_them():
    model = {"early_stopping": "no", "max_norm": "None", "activation": "ReLU", "max_iter": 1e2}
    study = prepared({"model": model | {"hidden_layer_sizes": "(8, 4)"}, "metric": "neg_log_loss"})
    network = study.evaluator.build({}, 0)
    assert (network.early_stopping, network.max_norm, network.activation) == (False, None, "relu")
    assert (network.max_iter, network.hidden_layer_sizes) == (100, [8, 4])
    assert (study.spec.metric, study.direction) == ("log_loss", "minimize")


@pytest.mark.slow
@pytest.mark.parametrize("model", [{}, {"solver": "sgd", "l2": 0}, {"solver": "cg"}])
def test_the_filled_in_study_is_the_same_study(write_study, model):
    first = prepared({"model": model})
    again = prepared(write_study(yaml_text(first.spec.as_mapping())))
    assert again.identity == first.identity
    assert again.spec.as_mapping() == first.spec.as_mapping()


def test_a_timeout_alone_lifts_the_default_trials():
    assert prepared({}).spec.search.trials == 60
    assert prepared({"search": {"timeout": 5}}).spec.search.trials is None


def test_each_fold_is_scaled_by_its_own_training_rows(in_tmp):
    rng = np.random.default_rng(0)
    pd.DataFrame({"x": rng.lognormal(size=200), "y": rng.normal(size=200)}).to_csv("t.csv")
    data = {"path": "t.csv", "target": "y"}
    for fold in prepared({"data": data, "preprocess": {"numeric": "standard"}}).evaluator.folds:
        assert (fold.X.mean(), fold.X.std()) == pytest.approx((0, 1), abs=1e-5)
        assert abs(fold.X_val.mean()) > 1e-3
