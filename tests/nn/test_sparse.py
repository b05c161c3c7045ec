"""Sparse rows take another path through the first layer, and give the same predictions."""

import numpy as np
import pytest
from scipy import sparse

from hpsearch.nn import MultiTaskNetwork, NetworkClassifier, NetworkRegressor

RNG = np.random.default_rng(0)
X = RNG.standard_normal((60, 30)) * (RNG.random((60, 30)) < 0.1)
X[3] = 0
Y = np.column_stack([100 + 50 * X.sum(axis=1), X[:, :9].sum(axis=1) > 0])


@pytest.mark.parametrize("hidden", [(), (9,), (9, 5)])
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "identity"])
def test_predictions_are_those_of_dense_rows(hidden, activation, monkeypatch):
    monkeypatch.setattr("hpsearch.nn.fitted.CHUNK_CELLS", 100)
    settings = {"hidden_layer_sizes": hidden, "activation": activation, "max_iter": 2}
    settings |= {"reconstruction": 0.1 * len(hidden), "random_state": 0}
    for predict in (
        NetworkClassifier(**settings).fit(X, Y[:, 1]).predict_proba,
        NetworkRegressor(**settings).fit(X, Y).predict,
        MultiTaskNetwork(**settings, tasks=["regression", "classification"]).fit(X, Y).predict,
    ):
        for form in (sparse.csr_array, sparse.csc_matrix, sparse.coo_array):
            np.testing.assert_allclose(predict(form(X)), predict(X), rtol=1e-5, atol=1e-4)


def test_sparse_rows_are_not_made_dense_to_predict(monkeypatch):
    network = NetworkRegressor(max_iter=1).fit(X, Y)
    monkeypatch.setattr(sparse.csr_array, "toarray", None)
    assert network.predict(sparse.csr_array(X)).shape == Y.shape
