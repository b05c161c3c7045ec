"""`search.warm_start`, from tables, run folders and Optuna's files."""

from pathlib import Path

import optuna
import pandas as pd
import pytest

from tests.run.earlier.studies import bowl, save_studies, tune

pytestmark = pytest.mark.usefixtures("inline", "in_tmp")


def gain(x, kind):
    """The same optimum, on another scale and in the other direction."""
    return -500 - 40 * bowl(x, kind)


def table():
    rows = "".join(f"{x / 10},{k},{bowl(x / 10, k) - 9}\n" for x in range(11) for k in "ab")
    Path("old.csv").write_text(f"x,kind,loss\n{rows}")
    return "old.csv", {"x": 0.3, "kind": "a"}


def folder():
    return "old", tune("old", gain, 12, metric="gain", direction="maximize").best.params


def optuna_file():
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    study.optimize(
        lambda t: gain(t.suggest_float("x", -1, 1), t.suggest_categorical("kind", ["a", "b"])), 20
    )
    return str(save_studies("old.db", [study])), study.best_params


@pytest.mark.parametrize("make", [table, folder, optuna_file])
def test_a_source_guides_and_never_competes(make):
    source, best = make()
    found = tune(trials=5, search={"warm_start": source})
    assert found.trials[["x", "kind"]].iloc[0].to_dict() == best
    assert (len(found.trials), found.warnings) == (5, [])
    assert 0 <= found.best.value < 0.01
    assert pd.read_csv("run/trials.csv").source.isna().all()


def test_a_resumed_search_goes_on_as_an_unbroken_one():
    search = {"warm_start": table()[0], "reproducible": True, "start": {"x": 0.9, "kind": "b"}}
    whole = tune("whole", trials=7, search=search).trials
    tune(trials=3, search=search)
    assert tune(trials=7, search=search).trials.x.tolist() == whole.x.tolist()
    assert whole.x[:2].tolist() == [0.9, 0.3]

    Path("old.csv").unlink()
    assert len(tune(trials=8, search=search).trials) == 8


def test_a_source_may_lack_a_parameter_but_not_all():
    Path("old.csv").write_text("x,loss\n0.25,1\n0.5,2\n")
    assert tune(trials=1, search={"warm_start": "old.csv"}).best.params["x"] == 0.25
    Path("old.csv").write_text("y,loss\n0.25,1\n0.5,2\n")
    with pytest.raises(ValueError, match="none of the study's parameters"):
        tune("other", search={"warm_start": "old.csv"})
