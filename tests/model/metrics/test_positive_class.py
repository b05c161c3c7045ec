import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from hpsearch.data.positive import with_positive
from hpsearch.data.target import Target
from hpsearch.model.metrics.metric import Metric
from hpsearch.model.outputs import Outputs
from hpsearch.report.introduction import introduction
from hpsearch.search.storage.identity import changes
from hpsearch.utils.errors import InputError

RNG = np.random.default_rng(0)
A = RNG.normal(size=100)
FRAUD = pd.DataFrame({"a": A, "y": np.where(A + RNG.normal(size=100) > 0.8, "fraud", "ok")})


def positive_of(rare, common, given=None):
    classes = np.unique([rare, common])
    y = np.searchsorted(classes, [rare, common, common])
    target = Target(["y"], "classification", [classes])
    return with_positive(target, given, y, None).positive_label


@pytest.mark.parametrize(
    ("rare", "common", "expected"),
    [
        ("fraud", "ok", "fraud"),
        ("F", "M", "F"),
        (2, 1, 2),
        (0, 1, 1),
        (-1, 1, 1),
        (False, True, True),
        ("No", "Yes", "Yes"),
        ("N", "Y", "Y"),
        ("not junk", "junk", "junk"),
        ("none", "damage", "damage"),
    ],
)
def test_the_default_is_the_rarer_class_unless_the_labels_say(rare, common, expected):
    assert positive_of(rare, common) == expected


@pytest.mark.parametrize(
    ("other", "meant", "given"),
    [
        ("fraud", "ok", "OK"),
        ("yes", "no", False),
        ("Y", "N", False),
        (1, 0, False),
        (True, False, 0),
        (True, False, "no"),
        ("01", "007", 7),
        (2, 1, "1.0"),
        ("1.1", "1.10", "1.10"),
    ],
)
def test_a_label_is_found_however_yaml_typed_it(other, meant, given):
    assert positive_of(other, meant, given) == meant


def test_a_wrong_label_or_task_is_refused(study_on):
    with pytest.raises(InputError, match="Did you mean 'fraud'"):
        positive_of("fraud", "ok", "frod")
    with pytest.raises(InputError, match="two classes, and the task is regression"):
        study_on(FRAUD.assign(y=A**2), {"positive": 1})


@pytest.mark.parametrize("positive", [0, 1])
def test_scores_are_about_the_positive_class(positive):
    truth, shares = RNG.integers(2, size=60), RNG.dirichlet([1, 1], 60)
    shares[:5] = 0.5
    is_it, said = truth == positive, shares.argmax(axis=1) == positive
    expected = {
        name: getattr(metrics, f"{name}_score")(is_it, said)
        for name in ("f1", "precision", "recall", "jaccard")
    }
    expected["average_precision"] = metrics.average_precision_score(is_it, shares[:, positive])
    ratios = ["positive_likelihood_ratio", "neg_negative_likelihood_ratio"]
    expected |= zip(ratios, metrics.class_likelihood_ratios(is_it, said), strict=True)
    for name, value in expected.items():
        metric = Metric(name, Outputs("classification", [2]), positive)
        assert metric.of(truth, shares) == pytest.approx(value), name


def test_early_stopping_follows_the_positive_class(study_on, result_of):
    model = {"hidden_layer_sizes": [4], "max_iter": 4, "learning_rate": 0.1}
    study = study_on(FRAUD, metric="average_precision", model=model)
    network, fold = result_of(study.evaluator).models[0], study.evaluator.folds[0]
    fraud = network.predict_proba(fold.X_val)[:, 0]
    expected = metrics.average_precision_score(fold.y_val == 0, fraud)
    assert max(network.validation_scores_) == pytest.approx(expected)
    assert "The positive class is 'fraud'." in " ".join(introduction(study))


def test_it_identifies_a_study_only_where_it_changes_scores(study_on):
    def changed(**study):
        return list(
            changes(*(study_on(FRAUD, {"positive": p}, **study).identity for p in ("ok", None)))
        )

    assert changed(metric="roc_auc") == []
    assert changed(metric="f1") == changed(model={"scoring": "recall"}) == ["data.positive"]


def test_a_number_that_could_be_either_label_must_be_quoted():
    with pytest.raises(InputError, match="Put it in quotes"):
        positive_of("1.1", "1.10", 1.10)
    assert positive_of("1.1", "1.10", "1.10") == "1.10"
