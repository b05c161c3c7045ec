from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hpsearch.data.rows import Rows
from hpsearch.final.selection import blend_weights, hedged_weights
from hpsearch.model.metrics.choice import MetricChoice
from hpsearch.results.evaluation.bootstrap import Bootstrap
from hpsearch.results.evaluation.verdict import Comparison, SeedNoise, decide

ACCURACY = MetricChoice("classification", [2], ["predict_proba"]).choose("accuracy")


def assessed(tuned_right, untuned_right=None, groups=None, seed_noise=0.0):
    """Outputs that are right on the given rows, with balanced classes."""
    y = np.arange(len(tuned_right)) % 2
    rows = Rows(pd.DataFrame(index=y), y, groups)

    def outputs(right):
        return np.eye(2)[np.where(right, y, 1 - y)]

    constant = ACCURACY.outputs.constant(y, len(y))
    tuned, untuned = (
        outputs(tuned_right),
        outputs(tuned_right if untuned_right is None else untuned_right),
    )
    sides = {"model": [tuned], "winner": [tuned], "untuned": [untuned], "constant": [constant]}
    scores = Bootstrap(ACCURACY, rows, sides)
    verdict = decide(scores, Comparison(noise=SeedNoise(seed_noise, 2)), "test", True)
    return SimpleNamespace(**dict(scores.score("model")), verdict=verdict.text)


@pytest.mark.parametrize("rows", [1000, 40_000])
def test_the_interval_of_an_accuracy_is_the_binomial_one(rows):
    score = assessed(np.arange(rows) < 0.8 * rows)
    half = 1.96 * (0.8 * 0.2 / rows) ** 0.5
    assert score.value == 0.8
    assert (score.value - score.low, score.high - score.value) == pytest.approx(
        (half, half), rel=0.15
    )


def test_rows_of_one_group_count_as_one():
    right = np.arange(1000) < 800
    score = assessed(right, groups=np.arange(1000) // 10)
    assert score.high - score.low == pytest.approx(2 * 1.96 * (0.8 * 0.2 / 100) ** 0.5, rel=0.15)


def test_with_few_groups_the_interval_is_as_wide_as_students():
    shares = stats.norm.ppf((np.arange(10) + 0.5) / 10, 0.7, 0.1).round(2)
    right = np.concatenate([np.arange(100) < round(100 * share) for share in shares])
    score = assessed(right, groups=np.arange(1000) // 100)
    expected = stats.ttest_1samp(shares, 0).confidence_interval()
    assert score.high - score.low == pytest.approx(expected.high - expected.low, rel=0.08)


@pytest.mark.parametrize("groups", [1, 4])
def test_too_few_groups_give_no_verdict(groups):
    rows = np.arange(400)
    score = assessed(rows < 350, rows < 250, groups=rows * groups // 400)
    assert f"only {groups} group(s): too few" in score.verdict
    assert score.low < score.value < score.high


@pytest.mark.parametrize(
    ("tuned", "untuned", "verdict"),
    [
        (900, 880, "helped"),
        (900, 899, "no clear"),
        (880, 900, "did not help"),
        (510, 400, "constant"),
    ],
)
def test_the_verdict_compares_on_the_same_rows(tuned, untuned, verdict):
    assert verdict in assessed(np.arange(1000) < tuned, np.arange(1000) < untuned).verdict


def test_a_gain_within_the_seeds_noise_is_no_gain():
    rows = np.arange(1000)
    assert "no clear" in assessed(rows < 900, rows < 880, seed_noise=0.01).verdict


def test_a_blend_weighs_independent_errors_by_their_precision():
    rng = np.random.default_rng(0)
    errors = [rng.normal(0, scale, (5000, 1)) for scale in (1, 1, 2**0.5, 30)]
    weights = blend_weights(errors, lambda blend: np.square(blend).mean())
    assert weights == pytest.approx([0.4, 0.4, 0.2, 0], abs=0.05)
    assert weights.sum() == pytest.approx(1)


def test_a_blend_is_never_worse_than_its_best_member():
    errors = [np.full((9, 1), size) for size in (5.0, 0.1, 6.0)]
    assert blend_weights(errors, lambda blend: np.square(blend).mean()).tolist() == [0, 1, 0]


def test_members_that_tie_with_the_best_all_count():
    errors = [np.full((9, 1), size) for size in (0.0, 0.01, 0.02, 0.03, 0.04, 5.0)]
    weights = blend_weights(errors, np.mean, tie=0.1)
    assert (weights > 0).tolist() == [True] * 5 + [False]


def test_in_order_of_time_all_that_are_near_the_best_weigh_the_same():
    assert hedged_weights([7.9, 8.1, 8.6, 9.0]).tolist() == pytest.approx([1 / 3] * 3 + [0])


@pytest.mark.parametrize("name", ["log_loss", "accuracy"])
@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_resampling_each_rows_score_is_resampling_its_outputs(
    monkeypatch, name, classes, is_weighted
):
    rng = np.random.default_rng(0)
    y, outputs = np.arange(60) % classes, rng.dirichlet([0.05] * classes, 60).astype(np.float32)
    rows = Rows(pd.DataFrame(index=y), y, weights=rng.random(60) if is_weighted else None)
    metric = MetricChoice("classification", [classes], ["predict_proba"]).choose(name)
    quick = Bootstrap(metric, rows, {"model": [outputs]}).score("model")
    monkeypatch.setattr(type(metric), "of_each_row", lambda *_: None)
    assert dict(quick) == pytest.approx(dict(Bootstrap(metric, rows, {"m": [outputs]}).score("m")))
