"""Numbers that stand for a missing value."""

import numpy as np
import pandas as pd
import pytest


def sensors(code):
    frame = pd.DataFrame(np.random.default_rng(0).normal(20, 3, (400, 10))).add_prefix("s").round(2)
    frame.iloc[::10] = code
    return frame.rename(columns={"s9": "y"})


@pytest.mark.parametrize("code", [-200, -999, 9999, -99.9])
def test_a_usual_code_in_the_target_and_the_features_is_missing(code, load):
    dataset = load(sensors(code))
    assert dataset.warnings[0].startswith(f"{code} lies apart")
    assert dataset.fingerprint == load(sensors(np.nan)).fingerprint
    assert dataset.schema.apply(sensors(code)[:1]).isna().all(axis=None)


@pytest.mark.parametrize(
    ("code", "keys", "said"), [(-273.15, {}, 1), (0, {}, 1), (-200, {"not_missing": -200}, 0)]
)
def test_a_sentinel_that_stays_makes_no_leaks(code, keys, said, load):
    dataset = load(sensors(code), **keys)
    assert (dataset.rows, [str(code) in each for each in dataset.warnings]) == (400, [True] * said)
    assert (dataset.target.task, dataset.train.y[0]) == ("regression", pytest.approx(code))


def test_a_real_leak_shows_beside_a_sentinel(load):
    frame = sensors(-273.15).assign(s0=lambda f: f.y)
    assert ["'s0' alone" in each for each in load(frame).warnings] == [False, True]


def test_zeros_that_the_target_does_not_share_are_ordinary(load):
    assert not load(sensors(0).assign(y=np.arange(400) % 37 / 3)).warnings
