"""One verdict, which counts the seeds' noise and keeps tuning apart from blending."""

import json

import numpy as np
import pandas as pd
import pytest

from hpsearch import run_study

pytestmark = pytest.mark.usefixtures("inline", "in_tmp")


def study(space, rows=400, **more):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3)).round(3)
    y = X.sum(axis=1) + X[:, 0] * X[:, 1] + rng.normal(0, 0.1, rows)
    pd.DataFrame(X).add_prefix("x").assign(y=y.round(3)).to_csv("table.csv", index=False)
    return {
        "data": {"path": "table.csv", "target": "y", "test": 0.5},
        "validation": {"folds": 2},
        "preprocess": {"numeric": "standard"},
        "model": {"hidden_layer_sizes": [8], "max_iter": 20, "scaling_rate": 0},
        "space": space,
    } | more


def test_a_lucky_seed_is_not_tuning():
    """The seeds differ far more than these 4,000 test rows can, and the parameter does nothing."""
    inert = study({"plateau_divisor": [3, 4, 5]}, rows=4200, validation={"holdout": 0.5})
    inert["data"]["test"] = 0.95
    inert["model"] |= {"learning_rate": 0.03, "hidden_layer_sizes": [3]}
    results = [run_study(inert | {"seed": seed}, f"run{seed}") for seed in range(4)]
    assert any(each.test.untuned.gain.low > 0 for each in results)
    assert {each.verdict.kind for each in results} == {"unclear"}


@pytest.mark.parametrize("test", [0.5, 0])
@pytest.mark.parametrize(
    ("rates", "kind"),
    [([0.05, 0.06], "helped"), ([0.0006, 0.0007], "hurt"), ([0.003, 1e-5], "untuned_won")],
)
def test_every_view_has_the_one_verdict(rates, kind, test, hpsearch_cli):
    written = study({"learning_rate": rates}, rows=1000)
    result = run_study(written | {"data": written["data"] | {"test": test}})
    verdict = result.verdict
    assert verdict.kind == kind
    assert ("untuned" in {each.kind for each in result.findings}) == (kind != "helped")
    assert verdict.text in " ".join(hpsearch_cli("show", result.folder).stdout.split())
    assert verdict.text in (result.folder / "report.html").read_text()
    summary = json.loads((result.folder / "summary.json").read_text())
    assert summary["verdict"]["text"] == verdict.text
    if test and verdict.tuning:
        gains = verdict.tuning.value + verdict.blending.value
        assert gains == pytest.approx(result.test.untuned.value - result.test.value)


def test_the_same_trials_get_the_same_verdict_whatever_is_saved():
    written = study({"learning_rate": [0.01, 0.02]})
    best, *others = (
        run_study(written | {"final": final}, final).verdict
        for final in ("best", "ensemble", "compact")
    )
    for other in others:
        assert other.kind == best.kind
        assert dict(other.tuning) == pytest.approx(dict(best.tuning))


def test_one_trial_is_no_tuning_however_good():
    result = run_study(study({"learning_rate": [0.05]}))
    assert result.test.untuned.gain.low > 0
    assert result.verdict.text.endswith("With one trial, nothing was tuned.")


def test_a_few_rows_of_the_rarer_class_give_no_verdict():
    written = study({"l2": [0, 1e-3]})
    pd.read_csv("table.csv").assign(y=np.arange(400) % 50 == 0).to_csv("table.csv", index=False)
    assert "only 4 row(s) of the rarer class" in run_study(written).verdict.text


def test_a_run_without_a_model_does_not_reset_the_looks():
    written = study({"l2": [0]})
    looks = [run_study(written | {"final": final}).test for final in ("best", "none", "ensemble")]
    assert [each and each.looks for each in looks] == [1, None, 2]
