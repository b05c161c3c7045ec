"""Each study file in docs/guides/recipes.md runs, and does what the page says."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from hpsearch import run_study

PAGE = (Path(__file__).parents[2] / "docs/guides/recipes.md").read_text()
BLOCKS = map(YAML(typ="safe", pure=True).load, re.findall(r"```yaml\n(.*?)```", PAGE, re.S))
RECIPES = {study["data"]["path"]: study for study in BLOCKS}
ROWS = 200
X, NOISE = np.random.default_rng(0).normal(size=(2, ROWS))


@pytest.fixture
def cook(in_tmp, inline, small_plan):
    def run(path, **columns):
        pd.DataFrame(columns).to_csv(path, index=False)
        study = RECIPES[path] | {"space": {}, "final": "best"}
        study["validation"] = study.get("validation", {}) | {"folds": 2}
        study["model"] = {"hidden_layer_sizes": [4], "max_iter": 8, "learning_rate": 0.05}
        result = run_study(study, "run")
        assert result.test.constant.gain.value > 0
        return result.model, json.loads(Path("run/summary.json").read_text())

    return run


def test_every_recipe_has_a_test():
    assert list(RECIPES) == ["payments.csv", "houses.csv", "sales.csv", "tickets.csv", "visits.csv"]


def test_rare_events(cook):
    _, summary = cook("payments.csv", amount=X, outcome=np.where(X + NOISE / 4 > 1, "fraud", "ok"))
    assert summary["decision"]["cost"] < summary["decision"]["never"]


@pytest.mark.slow
def test_prices(cook):
    model, summary = cook("houses.csv", area=X, price=np.exp(12 + X / 2 + NOISE / 10))
    low, high = model.predict_interval({"area": 0.0}, 0.9)[0]
    assert low < np.exp(12) < high
    assert summary["test"]["coverage"] > 0.7


def test_sales(cook):
    dates = pd.date_range("2024-01-01", periods=ROWS)
    _, summary = cook("sales.csv", date=dates, price=X, units=50 - 10 * X + NOISE)
    assert "drifts" in " ".join(summary["interval_caveats"])


def test_text(cook):
    words = np.where(X > 0, "please refund my invoice", "the app crashes at login")
    messages = [f"{each} order {i}" for i, each in enumerate(words)]
    model, summary = cook("tickets.csv", message=messages, team=np.where(X > 0, "billing", "app"))
    assert summary["data"]["text"] == ["message"]
    assert model.predict({"message": "refund my invoice please"}).tolist() == ["billing"]


def test_patients(cook):
    again = np.where(X + NOISE / 2 > 0, "yes", "no")
    model, _ = cook("visits.csv", patient=np.arange(ROWS) // 4, age=X, readmitted=again)
    assert model.feature_names_in_.tolist() == ["age"]
