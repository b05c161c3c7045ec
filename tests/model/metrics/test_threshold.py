import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import get_scorer
from sklearn.tree import DecisionTreeClassifier

from hpsearch.model.metrics.metric import Metric
from hpsearch.model.metrics.threshold import FORMULAS, Counts, ThresholdRule
from hpsearch.model.outputs import Outputs
from hpsearch.spec.source import StudySource
from hpsearch.utils.errors import InputError

COSTS = {"false_positive": 1, "false_negative": 15}
BY_COSTS = ThresholdRule(True, costs=(1, 15))


def calibrated(rows, seed=0):
    rng = np.random.default_rng(seed)
    chances = expit(-3.6 + 1.5 * rng.normal(size=rows))
    return chances, rng.random(rows) < chances


def rare_table(rows):
    chances, truth = calibrated(rows)
    return pd.DataFrame({"a": logit(chances), "y": np.where(truth, "fraud", "ok")})


@pytest.mark.parametrize("scorer", FORMULAS)
def test_formulas_agree_with_scikit_learn(scorer):
    chances, truth = calibrated(200)
    weights, cuts = np.arange(200.0), np.array([0, chances[5], 0.1, 1])
    metric = Metric(scorer, Outputs("classification", [2]))
    votes = [np.eye(2)[(chances >= cut).astype(int)] for cut in cuts]
    score, y = get_scorer(scorer), truth.astype(int)
    echo = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    expected = [score(echo, each[:, 1:], y, sample_weight=weights) for each in votes]
    assert [metric.of(y, each, weights) for each in votes] == pytest.approx(expected)
    found = FORMULAS[scorer](Counts.at(cuts, chances, truth, weights))
    assert found == pytest.approx(expected, abs=1e-6)


def test_calibrated_probabilities_get_the_ratio_of_costs_and_not_the_curves_luck():
    chosen, lowest = [], []
    for chances, truth in (calibrated(1000, seed) for seed in range(30)):
        chosen.append(BY_COSTS.choose(chances, truth, None))
        lowest.append(chances[Counts.at(chances, chances, truth, 1).cost(1, 15).argmin()])
    ours, theirs = (np.abs(np.array(each) - 1 / 16).mean() for each in (chosen, lowest))
    assert ours < 0.6 * theirs
    assert np.mean(chosen) == pytest.approx(1 / 16, abs=0.005)


def test_skewed_scores_and_weights_move_it_as_they_should():
    chances, truth = calibrated(20_000)
    odds = logit(chances)
    skewed = BY_COSTS.choose(expit(odds / 2 + 2), truth, None)
    assert logit(skewed) == pytest.approx(logit(1 / 16) / 2 + 2, abs=0.05)
    margin = ThresholdRule(False, costs=(1, 15)).choose(1000 * odds, truth, None)
    assert margin == pytest.approx(1000 * logit(1 / 16), abs=100)
    assert BY_COSTS.choose(chances, truth, 1.0 + truth) == pytest.approx(1 / 31, rel=0.1)
    # The best for balanced accuracy is the class's share.
    share = ThresholdRule(True, scorer="balanced_accuracy").choose(chances, truth, None)
    assert share == pytest.approx(truth.mean(), rel=0.1)


def test_rows_that_belie_the_logistic_curve_win():
    rng = np.random.default_rng(0)
    scores = rng.random(5000)
    truth = rng.random(5000) < np.where(scores > 0.3, 0.3, 0)
    assert BY_COSTS.choose(scores, truth, None) == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize("scores", [np.full(400, 0.1), np.arange(400) // 10 % 2.0])
def test_scores_that_tell_nothing_give_always_or_never(scores):
    truth = np.arange(400) % 10 == 0
    assert (scores >= BY_COSTS.choose(scores, truth, None)).all()
    assert (scores < ThresholdRule(True, costs=(1, 2)).choose(scores, truth, None)).all()


def test_a_search_learns_f1_of_a_rare_class(study_on, result_of):
    model = {"hidden_layer_sizes": [4], "max_iter": 6, "learning_rate": 0.01}
    study = {"frame": rare_table(1000), "metric": "f1", "model": model}
    new = study_on(**study)
    result = result_of(new.evaluator)
    assert result.value > 0.25
    assert result.details["best_step"] > 1
    assert study_on(**study, decision=COSTS).identity == new.identity


def test_too_few_rows_are_told(study_on):
    study = study_on(rare_table(150), metric="f1")
    assert study.evaluator.metric.rule is None
    assert "stays at a probability of 0.5" in " ".join(study.warnings)
    assert "is rough" in " ".join(study_on(rare_table(150), decision=COSTS).warnings)
    assert study_on(rare_table(1000), metric="recall").evaluator.metric.rule is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"decision": COSTS | {"threshold": 0.3}}, "not both"),
        ({"decision": {"false_negative": 3}}, "both costs"),
        ({"decision": {}}, "both costs"),
        ({"decision": 0.3}, "threshold: 0.3"),
        ({"decision": COSTS | {"false_positive": 0}}, "above 0"),
        ({"decision": COSTS | {"false_positive": "high"}}, "must be a number"),
        ({"decision": {"threshold": 30}}, "below 1"),
        ({"final": "none"}, "makes no model"),
        ({"frame": pd.DataFrame({"a": np.arange(60) % 7, "y": list("abc") * 20})}, "there are 3"),
        ({"frame": rare_table(60).assign(y=np.sqrt(range(60)))}, "regression"),
        ({"estimator": "votes.Votes"}, "neither"),
    ],
)
def test_a_decision_is_refused_where_it_cannot_apply(study_on, tmp_path, changes, message):
    (tmp_path / "votes.py").write_text(
        "from sklearn.base import BaseEstimator, ClassifierMixin\n"
        "class Votes(ClassifierMixin, BaseEstimator):\n"
        "    def fit(self, X, y): return self\n"
        "    def predict(self, X): return X[:, 0] > 0\n"
    )
    study = {"frame": rare_table(150), "decision": COSTS, "directory": str(tmp_path)}
    with pytest.raises(InputError, match=message):
        study_on(**study | changes)


def test_a_command_has_no_decision():
    study = {"command": ["true"], "metric": "loss", "direction": "minimize", "space": {}}
    with pytest.raises(InputError, match="two classes"):
        _ = StudySource(study | {"decision": COSTS}).spec
