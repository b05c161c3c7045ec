"""Properties of splits, on seeded random tables."""

import numpy as np
import pandas as pd
import pytest

from hpsearch.data.dataset import Rows, Target
from hpsearch.data.splits import hide_labels, hold_out, make_folds
from hpsearch.spec.data import ValidationSpec
from hpsearch.utils.errors import InputError

CLASSES = Target(["y"], "classification", [np.arange(3)])
NUMBER = Target(["y"], "regression", [None])
seeds = pytest.mark.parametrize("seed", range(12))


def random_rows(seed, groups=False, times=False):
    """Unequal classes, some unlabelled rows, unequal groups and tied times."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(150, 400))
    return Rows(
        pd.DataFrame(index=range(count)),
        rng.choice([-1, 0, 1, 2], count, p=[0.1, 0.5, 0.25, 0.15]),
        (rng.random(count) ** 2 * 60).astype(int) if groups else None,
        rng.integers(0, 40, count).astype(float) if times else None,
    )


def labelled(y):
    return Rows(pd.DataFrame(index=range(len(y))), np.array(y))


@seeds
@pytest.mark.parametrize("groups", [False, True])
@pytest.mark.parametrize("times", [False, True])
def test_nothing_leaks_across_a_split_or_a_split_of_it(seed, groups, times):
    rows = random_rows(seed, groups, times)
    schemes = [{"folds": 2 + seed % 4}, {"holdout": 0.25}, {"holdout": 20, "shuffle": False}]
    for scheme in schemes:
        for train, held in make_folds(rows, CLASSES, ValidationSpec(**scheme), seed):
            inner = hold_out(rows.take(train), CLASSES, 0.15, True, seed, "key")
            for learnt, scored in [(train, held), (train[inner[0]], train[inner[1]])]:
                assert len(learnt) and len(scored)
                assert not set(learnt) & set(scored)
                assert rows.labelled[scored].all()
                if groups:
                    assert not set(rows.groups[learnt]) & set(rows.groups[scored])
                if times:
                    assert rows.times[learnt].max() < rows.times[scored].min()


@seeds
@pytest.mark.parametrize("groups", [False, True])
def test_folds_score_each_labelled_row_once_and_train_on_the_rest(seed, groups):
    rows = random_rows(seed, groups)
    folds = make_folds(rows, CLASSES, ValidationSpec(folds=4), seed)
    scored = np.concatenate([held for _, held in folds])
    assert sorted(scored) == np.flatnonzero(rows.labelled).tolist()
    for train, held in folds:
        assert rows.labelled[train].sum() + len(held) == len(scored)
        assert 0.15 < len(held) / len(scored) < 0.35


@seeds
def test_classes_keep_their_shares_to_within_a_row(seed):
    rows = random_rows(seed)
    ideal = np.bincount(rows.y[rows.labelled]) / 5
    for _, held in make_folds(rows, CLASSES, ValidationSpec(folds=5), seed):
        assert np.abs(np.bincount(rows.y[held]) - ideal).max() < 1
    _, held = hold_out(rows, CLASSES, 40, True, seed, "key")
    assert len(held) == 40
    assert np.abs(np.bincount(rows.y[held]) - ideal * 40 / ideal.sum()).max() < 1


@seeds
def test_a_group_holdout_has_about_the_size_asked_for(seed):
    rows = random_rows(seed, groups=True)
    _, held = hold_out(rows, CLASSES, 0.3, True, seed, "key")
    assert 0.2 < len(held) / rows.labelled.sum() < 0.4


@pytest.mark.parametrize("groups", [False, True])
def test_the_seed_decides_the_split(groups):
    rows = random_rows(0, groups)
    first, again, other = (hold_out(rows, CLASSES, 0.2, True, s, "key")[1] for s in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_without_shuffling_a_holdout_is_the_last_rows():
    _, held = hold_out(labelled(np.arange(10.0)), NUMBER, 0.3, False, 0, "key")
    assert held.tolist() == [7, 8, 9]


def test_every_fold_trains_on_every_class():
    rows = labelled([0] * 20 + [1, 1, 2])
    for train, _ in make_folds(rows, CLASSES, ValidationSpec(folds=5), 0):
        assert set(rows.y[train]) == {0, 1, 2}


@pytest.mark.parametrize(
    ("extra", "scheme", "message"),
    [
        ({}, {"folds": 20}, "cannot make 20 folds from 10"),
        ({}, {"holdout": 10}, "of only 10"),
        ({}, {"holdout": 0.5, "shuffle": False}, "only one class"),
        ({"groups": np.arange(10) % 2}, {"folds": 3}, "in 2 group"),
        ({"groups": np.zeros(10, int)}, {"holdout": 0.2}, "in 1 group"),
        ({"times": np.ones(10)}, {"holdout": 0.2}, "only 1 distinct time"),
    ],
)
def test_an_impossible_split_says_why(extra, scheme, message):
    rows = Rows(pd.DataFrame(index=range(10)), np.repeat([0, 1], 5), **extra)
    with pytest.raises(InputError, match=message):
        make_folds(rows, CLASSES, ValidationSpec(**scheme), 0)


@seeds
def test_hiding_labels_keeps_the_count_and_every_class(seed):
    y = random_rows(seed).y
    hidden = hide_labels(y, 3 + seed, seed, CLASSES)
    kept = hidden >= 0
    assert kept.sum() == 3 + seed
    assert set(hidden[kept]) == {0, 1, 2}
    np.testing.assert_array_equal(hidden[kept], y[kept])


def test_the_test_split_keeps_groups_whole_and_out_of_the_features(clean, load):
    clean["patient"] = [f"p{i % 12}" for i in range(48)]
    dataset = load(clean, "churn", {"group": "patient"}, test=0.25)
    patient_of = dict(zip(clean.income, clean.patient, strict=True))
    train, test = ({patient_of[i] for i in s.X.income} for s in (dataset.train, dataset.test))
    assert (len(train), len(test), train & test) == (9, 3, set())
    assert "patient" not in dataset.schema.kinds


def test_the_test_split_is_the_latest_dates_however_they_are_written(clean, load):
    content = clean.to_csv(index=False, date_format="%d/%m/%Y")
    dataset = load(content, "churn", {"time": "joined"}, test=0.25)
    assert set(dataset.test.X.income) == set(clean.nlargest(12, "joined").income)
