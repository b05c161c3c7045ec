"""No stale model or winner passes for a fresh one."""

import sys
from pathlib import Path

import pytest

from hpsearch import load_model
from hpsearch.service.queue.studies import Entry, StudyState
from hpsearch.service.users import ADMIN
from hpsearch.utils.errors import InputError
from tests.fixtures.service import home  # noqa: F401

pytestmark = pytest.mark.usefixtures("inline")
STUDY = {
    "data": {"path": "rows.csv", "target": "y"},
    "estimator": "sklearn.linear_model.Ridge",
    "space": {"alpha": [1e6, 1e7]},
    "final": "best",
}


@pytest.fixture
def ran(write_study, hpsearch_cli):
    Path("rows.csv").write_text("a,c,y\n" + "".join(f"{i / 7},{i % 9},{i}.5\n" for i in range(60)))

    def run(**keys):
        assert hpsearch_cli("run", write_study(STUDY | keys), "--trials", 3).returncode == 0

    return run


def test_an_edited_study_file_is_told_and_an_outrun_model_is_renamed(
    ran, write_study, hpsearch_cli
):
    def said():
        commands = [["show", "study.yaml"], ["predict", "study.yaml", "rows.csv"]]
        return [hpsearch_cli(*each).stderr for each in commands]

    ran()
    assert said() == ["", ""]
    write_study(STUDY | {"space": {"alpha": [1, 2]}, "data": {"path": "rows.csv", "target": "c"}})
    assert all("stale" in e and "`space`" in e and "`data.target`" in e for e in said())
    assert load_model("runs/study").caveat_ is None
    ran(space={"alpha": [1, 1e6, 1e7]}, final="none")
    assert "there is no model" in said()[1] and Path("runs/study/outdated-model.skops").exists()


def test_a_model_whose_code_was_edited_says_so(ran, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    code = "from sklearn.linear_model import Ridge\nclass M(Ridge): pass\n"
    Path("stale_own.py").write_text(code)
    ran(estimator="stale_own.M")
    Path("stale_own.py").write_text(f"{code}# A remark.")
    assert load_model("runs/study", ["stale_own.M"]).caveat_ is None
    Path("stale_own.py").write_text(f"{code}M.predict = None")
    for run in ("runs/study", "study.yaml", "runs/study/model.skops"):
        with pytest.warns(UserWarning, match="stale: stale_own.py changed"):
            load_model(run, ["stale_own.M"])


def test_the_service_refuses_a_done_study_whose_code_was_edited(home, write_study, hpsearch_cli):  # noqa: F811
    study = {"name": "study", "command": ["sh", "job.sh", "{x}"], "space": {"x": [1]}}
    study |= {"metric": "loss", "direction": "minimize"}
    Path("job.sh").write_text("""echo 'hpsearch: {"loss": 1}'""")
    hpsearch_cli("run", write_study(study), "--out", home.service.folder.run("study").path)
    home.service.queue.add(entry := Entry("study", study, StudyState.DONE))
    assert home.service.submit(study, ADMIN) == (entry, False)
    Path("job.sh").write_text("""echo 'hpsearch: {"loss": 2}'""")
    for again in (
        lambda: home.service.submit(study, ADMIN),
        lambda: home.service.resume("study", ADMIN),
    ):
        with pytest.raises(InputError, match=r"job\.sh changed since"):
            again()
