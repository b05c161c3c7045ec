"""A fit that goes on from its checkpoint is the unbroken fit, bit for bit."""

import io
from contextlib import closing
from itertools import islice

import numpy as np
import pytest

from hpsearch import NetworkClassifier

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 6))
y = (X[:, 0] * X[:, 1] + rng.normal(size=120) > 0).astype(int)


def network(**settings):
    usual = {"hidden_layer_sizes": 16, "max_iter": 12, "batch_size": 16, "random_state": 0}
    return NetworkClassifier(**usual | settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"dropout": 0.3, "schedule": "cosine", "averaging": 0.3},
        {"solver": "sgd", "schedule": "plateau", "n_iter_no_change": 1, "early_stopping": True},
        {"early_stopping": True, "learning_rate": 0.1, "n_iter_no_change": 3},
        {"periodic": 2, "embedding_size": 2, "scaling_rate": 2.0},
    ],
)
def test_a_paused_fit_equals_an_unbroken_one(settings):
    whole, state = network(**settings).fit(X, y), {}
    epochs = []
    for count in (1, 2, 4, None, None):
        with closing((part := network(**settings)).iter_fit(X, y, checkpoint=state)) as fit:
            epochs += [epoch.number for epoch in islice(fit, count)]
        np.savez(file := io.BytesIO(), **state)
        state = dict(np.load(io.BytesIO(file.getvalue())))
    assert epochs == list(range(1, whole.n_iter_ + 1))
    assert (part.loss_curve_, part.best_iter_) == (whole.loss_curve_, whole.best_iter_)
    assert part.validation_scores_ == whole.validation_scores_
    assert (part.predict_proba(X) == whole.predict_proba(X)).all()


def test_the_checkpoint_of_another_network_is_refused():
    list(network(max_iter=1).iter_fit(X, y, checkpoint=(state := {})))
    with pytest.raises(ValueError, match="other settings"):
        list(network(hidden_layer_sizes=64).iter_fit(X, y, checkpoint=state))
