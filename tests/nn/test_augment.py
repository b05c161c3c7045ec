"""Distortions against SciPy's, and their part in a fit."""

import numpy as np
import pytest
from scipy import ndimage, sparse
from sklearn.base import clone

from hpsearch.nn import Augment, NetworkClassifier
from hpsearch.nn.kernels.warp import warp

SIDE = 21


def moves(augment, count=2000):
    """Where each pixel is read from, less where it is: (count, SIDE, SIDE, 2)."""
    grid = np.indices((SIDE, SIDE), np.float32).transpose(1, 2, 0)
    augment.set_params(shape=grid.shape)
    images = augment(np.tile(grid.ravel(), (count, 1)), np.random.default_rng(0))
    return images.reshape(count, *grid.shape) - grid


def test_warp_matches_scipy():
    rng = np.random.default_rng(0)
    images = rng.random((3, 7, 10, 2), np.float32)
    affine = (np.eye(2, 3) + rng.normal(0, 0.4, (3, 2, 3))).astype(np.float32)
    fields, out = rng.standard_normal((3, 2, 7, 10), np.float32), np.empty_like(images)
    warp[images.dtype](images, affine, fields, out)
    centre = np.array([3, 4.5])[:, None, None]
    points = np.concatenate([np.indices((7, 10)) - centre, np.ones((1, 7, 10))])
    for n, channel in np.ndindex(3, 2):
        sources = np.tensordot(affine[n], points, 1) + centre + fields[n]
        expected = ndimage.map_coordinates(
            images[n, ..., channel], sources, order=1, mode="nearest"
        )
        np.testing.assert_allclose(out[n, ..., channel], expected, atol=1e-5)


def test_each_strength_is_in_its_stated_unit():
    assert not moves(Augment(), 2).any()
    assert np.abs(moves(Augment(shift=2))[:, 10, 10]).max() == pytest.approx(2, abs=0.01)
    # Five pixels to the right of the centre:
    turned, stretched = moves(Augment(rotation=30)), moves(Augment(scale=0.2))
    assert np.abs(turned[:, 10, 15, 0]).max() == pytest.approx(2.5, abs=0.01)
    assert stretched[:, 10, 15, 1].max() == pytest.approx(5 / 0.8 - 5, abs=0.01)
    elastic = moves(Augment(elastic=1.5, smoothness=3))[..., 0]
    assert elastic[:, 10, 10].std() == pytest.approx(1.5, rel=0.05)
    together = np.corrcoef(elastic[:, 10, 10], elastic[:, 10, 13])[0, 1]
    assert together == pytest.approx(np.exp(-1 / 4), abs=0.04)


def test_augmentation_helps_on_few_rows(digits):
    X, y, X_test, y_test = digits
    X, X_test = (np.kron(part.reshape(-1, 8, 8), np.ones((2, 2))) for part in (X[:60], X_test))
    X_test = Augment(shift=1.5, rotation=10)(X_test.reshape(-1, 256), np.random.default_rng(0))

    def accuracy(augment):
        network = NetworkClassifier(augment=augment, max_iter=200, random_state=0)
        return network.fit(X.reshape(-1, 256), y[:60]).score(X_test, y_test)

    assert accuracy({"shift": 1.5, "rotation": 10, "elastic": 0.3}) > accuracy(None) + 0.05


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_callable_sees_each_training_row_once_an_epoch_and_no_other(container):
    X, y, seen = np.arange(60.0)[:, None], np.arange(60) % 2, []

    def spoil(rows, rng):
        seen.append((rows[:, 0].copy(), rng.random()))
        rows[:] = 0
        return rows

    network = NetworkClassifier(augment=spoil, max_iter=3, early_stopping=False)
    network.fit(container(X[:40]), y[:40], X_val=X[40:], y_val=y[40:]).predict(X)
    assert [sorted(rows) for rows, _ in seen] == [list(range(40))] * 3
    assert len({draw for _, draw in seen}) == 3


def test_strengths_can_be_searched_without_changing_the_original():
    original = NetworkClassifier(augment={"shift": 1})
    changed = clone(original).set_params(augment__rotation=5)
    assert (changed.augment.shift, changed.augment.rotation) == (1, 5)
    assert original.augment == {"shift": 1}
    assert NetworkClassifier().set_params(augment__scale=0.1).get_params()["augment__scale"] == 0.1


@pytest.mark.parametrize(
    ("augment", "message"),
    [
        ({"rotate": 5}, "no setting 'rotate'"),
        ({"shift": -1}, "augment__shift must be"),
        ({"shift": 1}, "cannot read 8 features as images"),
        (lambda X, rng: X[:1], "returned"),
    ],
)
def test_bad_augment_is_named(linear, augment, message):
    with pytest.raises(ValueError, match=message):
        NetworkClassifier(augment=augment).fit(linear[0], linear[1] > 5)
