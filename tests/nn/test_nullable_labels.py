import numpy as np
import pandas as pd
import pytest

from hpsearch import MultiTaskNetwork, NetworkClassifier

X = np.random.default_rng(0).normal(size=(12, 2))
TINY = {"hidden_layer_sizes": (), "max_iter": 1}
LABELS = [("Int64", [3, 2**60 + 1]), ("UInt8", [3, 7]), ("boolean", [False, True])]


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize(("dtype", "labels"), LABELS)
@pytest.mark.parametrize("form", [pd.Series, pd.DataFrame, pd.array])
def test_the_classifier_gives_nullable_labels_back_in_their_type(dtype, labels, form):
    y = form(labels * 6, dtype=dtype)
    network = NetworkClassifier(**TINY).fit(X, y, X_val=X, y_val=y)
    assert network.classes_.tolist() == labels
    assert type(network.predict(X).tolist()[0]) is type(labels[0])


@pytest.mark.parametrize(("dtype", "labels"), LABELS)
@pytest.mark.parametrize("other", ["classification", "regression"])
def test_so_does_the_multitask_network_around_gaps(dtype, labels, other):
    column = pd.array([*labels, None] * 4, dtype=dtype)
    y = pd.DataFrame({"a": column, "b": column if other == "classification" else X[:, 0]})
    network = MultiTaskNetwork(tasks=["classification", other], **TINY).fit(X, y)
    predicted = network.predict(X)[:, 0].tolist()
    assert set(predicted) <= set(labels)
    assert type(predicted[0]) is type(labels[0])
