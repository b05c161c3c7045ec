import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

from hpsearch import load_model, run_study
from hpsearch.model.file.header import CAVEAT, early_caveat

pytestmark = pytest.mark.usefixtures("in_tmp", "inline")

ROWS = pd.DataFrame({"x": np.linspace(0, 1, 80), "y": np.linspace(0, 1, 80) ** 2})
NETWORK = {
    "data": {"path": "rows.csv", "target": "y"},
    "model": {"hidden_layer_sizes": [4], "max_iter": 2},
    "space": {},
    "final": "best",
    "validation": {"folds": 2},
    "time_limit": 600,
}
KEEPER = """
import threading
from sklearn.linear_model import Ridge

def double(x):
    return 2 * x

class Keeper(Ridge):
    def fit(self, X, y):
        def local(x):
            return x
        class Local:
            pass
        self.kept_ = KEPT
        return super().fit(X, y)
"""


def test_an_early_model_says_so_wherever_it_goes(hpsearch_cli, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    ROWS.to_csv("rows.csv", index=False)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("hpsearch.search.coordinator.Coordinator.run", interrupt)
        run_study(NETWORK, "run")
    shutil.copy("run/model.skops", "copy.skops")
    for way in ("run", "run/model.skops", "copy.skops"):
        with pytest.warns(UserWarning, match="an early model"):
            assert load_model(way).caveat_ == CAVEAT
        assert hpsearch_cli("predict", way, "rows.csv").stderr.count(CAVEAT) == 1
    assert CAVEAT in hpsearch_cli("export", "copy.skops").stderr
    facts = {each.key: each.value for each in onnx.load("model.onnx").metadata_props}
    assert json.loads(facts["warning"]) == CAVEAT

    run_study(NETWORK, "run")
    with warnings.catch_warnings(action="error"):
        assert load_model("run").caveat_ is None
    assert early_caveat(Path("copy.skops")) == CAVEAT


def keeper_study(name, kept, **more):
    Path(f"{name}.py").write_text(KEEPER.replace("KEPT", kept))
    ROWS.to_csv("rows.csv", index=False)
    return {"data": NETWORK["data"], "estimator": f"{name}.Keeper", "space": {}} | more


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("keeps_a_lambda", "lambda x: x"),
        ("keeps_a_closure", "{'deep': [local]}"),
        ("keeps_a_local_class", "Local()"),
        ("keeps_a_lock", "threading.Lock()"),
    ],
)
def test_a_model_that_would_not_load_fails_the_run(name, kept, write_study, hpsearch_cli):
    study = keeper_study(name, kept, space={"alpha": {"low": 0.1, "high": 1.0}})
    done = hpsearch_cli("run", write_study(study), "--out", "run", "--trials", 20)
    assert (pd.read_csv("run/trials.csv").state == "COMPLETE").sum() == 1
    assert done.returncode == 1 and "cannot be saved so that it loads" in done.stderr
    assert not Path("run/model.skops").exists()


def test_a_model_that_would_not_load_replaces_nothing(monkeypatch):
    study = keeper_study("keeps_a_function", "double", space={"alpha": {"low": 0.1, "high": 1.0}})
    model = run_study(study | {"search": {"trials": 1}}, "run").model
    assert model.members_[0][0].kept_(2) == 4
    before = Path("run/model.skops").read_bytes()
    monkeypatch.setattr("keeps_a_function.double", lambda x: x)
    monkeypatch.setattr("hpsearch.run.searching.loadable_archive", lambda *given: None)
    with pytest.raises(RuntimeError, match="<lambda>"):
        run_study(study | {"search": {"trials": 2}}, "run")
    assert Path("run/model.skops").read_bytes() == before
