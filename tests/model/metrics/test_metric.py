import numpy as np
import pytest
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.svm import LinearSVC

from hpsearch.model.metrics.choice import MetricChoice


@pytest.mark.parametrize(
    ("model", "width", "scorer"),
    [
        *(
            (LogisticRegression(), 2, each)
            for each in ("neg_log_loss", "roc_auc", "f1", "neg_brier_score")
        ),
        *((LogisticRegression(), 3, each) for each in ("accuracy", "roc_auc_ovr", "f1_macro")),
        *((LinearSVC(), 2, each) for each in ("average_precision", "balanced_accuracy")),
        *((Ridge(), 1, each) for each in ("r2", "neg_root_mean_squared_error", "neg_max_error")),
    ],
)
def test_a_metric_on_outputs_equals_the_scorer_on_the_model(model, width, scorer):
    if width == 1:
        task, (X, y) = "regression", make_regression(80, 4, noise=20, random_state=0)
    else:
        task = "classification"
        X, y = make_classification(90, n_informative=4, n_classes=width, flip_y=0.3, random_state=0)
    model.fit(X[:50], y[:50])
    metric = MetricChoice(task, [width], dir(model)).choose(scorer.removeprefix("neg_"))
    expected = get_scorer(scorer)(model, X[50:], y[50:])
    is_loss = scorer.startswith("neg_")
    assert metric.direction == ("minimize" if is_loss else "maximize")
    assert metric.of(y[50:], metric.outputs.of(model, X[50:])) == pytest.approx(
        -expected if is_loss else expected
    )


def test_a_class_that_the_model_never_saw_gets_an_empty_column():
    model = LogisticRegression().fit([[0], [1], [5], [6]], [0, 0, 2, 2])
    outputs = (
        MetricChoice("classification", [3], dir(model))
        .choose(None)
        .outputs.of(model, np.array([[6]]))
    )
    assert outputs[0, 1] == 0
    assert outputs.argmax() == 2
