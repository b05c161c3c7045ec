import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.base import clone

from hpsearch.final.model import random_parts
from hpsearch.model.intervals import bounds, calibrate, caveats, fit_spread, missing_warning


def fan(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.random(rows)
    return pd.DataFrame({"x": x, "y": 10 * x + (0.2 + 2 * x) * rng.normal(size=rows)})


def inside(ends, truth):
    return (ends[:, 0] <= truth) & (truth <= ends[:, 1])


def test_intervals_cover_new_rows_and_widen_with_the_noise(fit_table, hpsearch_cli):
    fan(300, 2).to_csv("test.csv", index=False)
    result, new = fit_table(fan(1500, 0), data={"test": "test.csv"}), fan(10_000, 1)
    model = result.model
    covered = inside(model.predict_interval(new, 0.9), new.y)
    assert 0.87 < covered.mean() < 0.93
    assert covered[new.x > 0.7].mean() > 0.84
    assert inside(model.predict_interval(new, 0.5), new.y).mean() == pytest.approx(0.5, abs=0.04)
    widths = np.ptp(model.predict_interval([{"x": 0.2}, {"x": 0.8}]), axis=1)
    assert widths == pytest.approx(2 * norm.ppf(0.95) * np.array([0.6, 1.8]), rel=0.2)

    done = hpsearch_cli("predict", "run", "test.csv", "--interval", 0.9)
    table = pd.read_csv(io.StringIO(done.stdout))
    assert (list(table), done.stderr) == (["y", "y_low", "y_high"], "")
    assert inside(table.to_numpy()[:, 1:], fan(300, 2).y).mean() == result.test.coverage
    assert f"covers {result.test.coverage:.1%}" in hpsearch_cli("show", "run").stdout
    assert "such as 0.9" in hpsearch_cli("predict", "run", "test.csv", "--interval", 90).stderr
    with pytest.warns(UserWarning, match="too few for a level of 0.9999"):
        model.predict_interval(new[:1], 0.9999)
    for refitted in (clone(model), model):
        with pytest.raises(ValueError, match="no prediction intervals"):
            refitted.fit(new[:50], new.y[:50]).predict_interval(new)


def test_each_target_has_its_own_interval_and_groups_are_owned_up_to(fit_table):
    rows = fan(400, 0).assign(big=lambda own: -100 * own.y, ward=np.arange(400) % 20)
    result = fit_table(rows, data={"target": ["y", "big"]}, validation={"group": "ward"})
    ends = result.model.predict_interval(rows[:5])
    assert ends.shape == (5, 2, 2)
    assert ends[:, 1] == pytest.approx(-100 * ends[:, 0, ::-1], rel=0.1)
    summary = json.loads((result.folder / "summary.json").read_text())
    assert "only 16 group(s)" in summary["interval_caveats"][0]


def test_a_model_of_format_1_says_why_it_has_none(repository, in_tmp, hpsearch_cli):
    shutil.copytree(repository / "tests/formats/1-regression", in_tmp, dirs_exist_ok=True)
    done = hpsearch_cli("predict", "run", "rows.csv.gz", "--interval", 0.9)
    assert done.returncode == 2
    assert "an earlier release" in done.stderr


def test_noise_is_found_in_levels_gaps_and_dates():
    rng, count = np.random.default_rng(0), 3000
    typed = pd.DataFrame(
        {
            "shop": pd.Categorical(rng.choice(["a", "b", "c"], count)),
            "size": np.where(rng.random(count) < 0.3, np.nan, 1.0),
            "day": np.datetime64("2020-01-01", "ms") + np.arange(count) * np.timedelta64(1, "D"),
        }
    )
    noisy = [typed.shop == "b", typed["size"].isna(), typed.index > 2000]
    truth, zero = 3.0 ** np.sum(noisy, axis=0) * rng.normal(size=count), np.zeros(count)
    calibration = calibrate(typed, zero, truth, random_parts(count, None, 5))
    covered = inside(bounds(calibration, typed, zero, 0.9), truth)
    assert [covered[rows].mean() for rows in noisy] == pytest.approx([0.9] * 3, abs=0.04)


def test_a_rows_spread_owes_nothing_to_its_own_residual():
    rows, parts = fan(500, 0), random_parts(500, None, 5)
    sizes, typed = (rows.y - 10 * rows.x).abs().to_numpy(), rows[["x"]]
    others = sizes.copy()
    others[parts == 0] = sizes[parts == 0][::-1]
    one, other = (fit_spread(typed, np.zeros(500), each, parts)[1] for each in (sizes, others))
    assert one[parts == 0] == pytest.approx(other[parts == 0], rel=1e-4)
    assert one[parts == 1] != pytest.approx(other[parts == 1], rel=1e-2)


@pytest.mark.parametrize("level", [0.05, 0.5, 0.9])
def test_skewed_errors_get_their_level_and_the_prediction_stays_inside(level):
    scores = np.sort(np.random.default_rng(0).exponential(size=999) - 1)
    ends = bounds({"terms": [], "scores": scores}, pd.DataFrame(), np.zeros(1), level)
    assert ends[0, 0] <= 0 <= ends[0, 1]
    assert inside(ends, scores).sum() - 1 == round(1000 * level)


def test_what_weakens_intervals_is_said():
    assert caveats(1000, None, False, False) == []
    few, drift, sample = caveats(36, None, True, True)
    assert "off by 10 points" in few
    assert "drifts" in drift
    assert "sample" in sample


def test_intervals_of_counts_reach_zero_and_no_lower(fit_table):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.random(600)}).assign(y=lambda own: rng.poisson(3 * own.x))
    result = fit_table(rows, data={"task": "regression"}, metric="mean_poisson_deviance")
    ends = result.model.predict_interval(rows)
    assert ends.min() == 0
    assert inside(ends, rows.y).mean() == pytest.approx(0.9, abs=0.04)


def test_a_gap_that_calibration_never_met_draws_a_warning():
    typed = pd.DataFrame({"x": np.arange(50.0), "z": np.r_[np.nan, np.arange(49.0)]})
    calibration = calibrate(typed, np.zeros(50), np.cos(typed.x.to_numpy()), np.arange(50) % 2)
    assert missing_warning(calibration, typed) is None
    assert "missing values in 'x', and" in missing_warning(calibration, typed * np.nan)
